"""What a scene stands on, and the thing on it that the scan is of.

The support is a large plane, bent a little to follow its samples. What rises from it falls into
connected things. A thing stands on the support if the support runs on around its foot, which is
not so for a wall, nor for the rest of a box on one of its own faces. A thing that touches a wall
is found once the walls are taken away.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.samples import Samples
from surfrecon.samples.table import Table
from surfrecon.sides.upright import largest_plane
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import plane_axes, spread_rows

_PLANES = 4  # are tried: the largest may be a wall, or a side of the thing itself
_DEGREE = 6  # of the polynomial that a support follows: two or three waves across it
_LEVEL = 0.85  # the least cosine between the normal of a support and those of its samples
_SECTORS = 24
_AROUND = 0.6  # of the directions from a thing lead to its support. A wall has half.
_WALLED = 0.3  # of those directions, for a thing in a corner
_WALLS = 4  # at most
_UPRIGHT = 0.2  # the greatest cosine between the normals of a wall and its floor
_ALONE = 0.8  # of the area off a support: a thing that has so much is the only one


class Scene(NamedTuple):
    """Samples, with normals on either side."""

    points: np.ndarray
    normals: np.ndarray
    areas: np.ndarray
    masses: np.ndarray  # how many points each stands for
    thickness: np.ndarray  # the scatter of those points

    @classmethod
    def of(cls, table: Table) -> "Scene":
        return cls(table.points, table.normals, table.areas, table.masses, table.thickness)

    def take(self, rows: np.ndarray | slice) -> "Scene":
        return Scene(*(column[rows] for column in self))


class Support(NamedTuple):
    point: np.ndarray  # (3,) on its plane, beneath the thing
    up: np.ndarray  # (3,) unit
    band: float  # the height up to which a point may be the support's
    on_it: np.ndarray  # a mask of the samples
    thing: np.ndarray  # another
    contact: float = np.inf  # if walls were taken away: the area of the thing right by the support


def find_support(scene: Scene, planes: int = _PLANES, walls: int = _WALLS) -> Support | None:
    """Of the largest planes on which something stands, the one with the most points.

    A thing by a wall seems to stand on that too. It then stands on the one that it touches most.
    """
    found, left = [], np.ones(len(scene.areas), bool)
    for _ in range(planes):
        rest = scene.take(left)
        if len(rest.areas) < 100 or (plane := largest_plane(*rest[:3])) is None:
            break
        flat = np.zeros_like(left)
        flat[left] = plane.on_it
        left &= ~flat
        if support := _support_in(scene, flat, plane.normal, walls):
            found.append(support)
            if (
                np.isinf(support.contact)
                and scene.masses[support.on_it].sum() > scene.masses[left].sum()
            ):
                break
    best = max(found, key=lambda each: (each.contact, scene.masses[each.on_it].sum()), default=None)
    return best and _beneath_the_thing(scene, best)


def is_one_thing_on_a_plane(scan: Samples) -> bool:
    """Whether the scan is little else. A few thousand samples tell, at almost no cost."""
    scene = Scene(scan.tree.points, scan.normals, scan.areas, scan.areas, 0 * scan.areas)
    scene = scene.take(spread_rows(len(scan.areas), 4000))
    if scan.solid.all() or (support := find_support(scene, planes=1, walls=0)) is None:
        return False
    above = (scene.points - support.point) @ support.up > support.band
    things = scene.areas[above & ~support.on_it].sum()
    return bool(scene.areas[support.thing].sum() > _ALONE * things)


def main_part(scene: Scene) -> np.ndarray:
    """A mask of the connected part with the most points, and of the parts within its box."""
    labels = _parts(scene.points)
    main = scene.points[labels == np.bincount(labels, scene.masses).argmax()]
    within = ((main.min(axis=0) <= scene.points) & (scene.points <= main.max(axis=0))).all(axis=1)
    return _share(labels, within)[labels] > 0.9


def is_over_the_thing(points: np.ndarray, scene: Scene, support: Support) -> np.ndarray:
    """A mask of the points within the thing's outline, between its support and its top."""
    plan, heights = _over(points, support.point, support.up)
    outline, tops = _over(scene.points[support.thing], support.point, support.up)
    return _within(plan, 1.1 * outline) & (heights > 2 * support.band) & (heights < tops.max())


def _support_in(scene: Scene, flat: np.ndarray, normal: np.ndarray, walls: int) -> Support | None:
    """The support that the `flat` samples are of, if a thing stands on either side of it."""
    if flat.sum() < 50:
        return None
    point = scene.points[flat].mean(axis=0)
    plan, heights = _over(scene.points, point, normal)
    heights, band = _over_the_bends(plan, heights, flat, scene)
    # A bump that the polynomial does not follow is still level, unlike the foot of a thing.
    on_it = np.abs(heights) < band * np.where(np.abs(scene.normals @ normal) > _LEVEL, 2, 1)
    found = []
    for side in (1, -1):
        above = (side * heights > 0) & ~on_it
        thing, contact = _thing(plan, side * heights, above, on_it, band, scene, _AROUND), np.inf
        free = _without_walls(scene, above, on_it, normal, band, walls)
        if (above & ~free if thing is None else thing & ~free).any():
            other = _thing(plan, side * heights, free, on_it, band, scene, _WALLED)
            if other is not None:
                low = side * heights < 2 * band + 2 * np.sqrt(scene.areas)
                thing, contact = other, float(scene.areas[other & low].sum())
        if thing is not None:
            found.append(Support(point, side * normal, band, on_it, thing, contact))
    return max(found, key=lambda support: scene.masses[support.thing].sum(), default=None)


def _without_walls(
    scene: Scene, above: np.ndarray, on_it: np.ndarray, up: np.ndarray, band: float, most: int
) -> np.ndarray:
    """The mask `above`, less the upright planes at which the support ends."""
    free, left = above.copy(), above.copy()
    for _ in range(most):
        if left.sum() < 100 or (plane := largest_plane(*scene.take(left)[:3])) is None:
            break
        rows = np.flatnonzero(left)[plane.on_it]
        left[rows] = False
        offsets = scene.points @ plane.normal
        offsets -= np.median(offsets[rows])
        offsets *= np.sign(np.median(offsets[on_it]))
        depth = max(2 * band, 4 * np.median(np.abs(offsets[rows])))
        if abs(plane.normal @ up) < _UPRIGHT and np.mean(offsets[on_it] < -depth) < 0.02:
            free &= offsets > depth
            left &= free
    return free


def _over(points: np.ndarray, point: np.ndarray, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of points in a plane, as complex numbers, and their heights over it."""
    (first,), (second,) = plane_axes(up[None])
    return (points - point) @ (first + 1j * second), (points - point) @ up


def _over_the_bends(
    plan: np.ndarray, heights: np.ndarray, flat: np.ndarray, scene: Scene
) -> tuple[np.ndarray, float]:
    """Heights over a polynomial through the `flat` samples, and the band that holds those."""
    rows = np.flatnonzero(flat)[spread_rows(int(flat.sum()), 3000)]
    # Beyond its samples a polynomial runs wild, so there it keeps the value at their edge.
    x, y = (
        np.interp(axis, (axis[rows].min(), axis[rows].max()), (-1, 1))
        for axis in (plan.real, plan.imag)
    )
    kept = np.ones(len(rows), bool)
    # The plane comes first. It sheds the top of a low thing, which the bends would follow.
    for degree in (1, 1, 1, 2, _DEGREE, _DEGREE):
        terms = np.polynomial.chebyshev.chebvander2d(x[rows], y[rows], (degree, degree))
        orders = np.add.outer(*2 * [np.arange(degree + 1)]).ravel()
        terms *= orders <= degree
        # The penalty keeps it calm under the thing, where there are no samples.
        stiffness = np.diag(1e-9 + 0.01 * orders * (orders > 1))
        known = terms[kept]
        weights = np.linalg.solve(known.T @ known + stiffness, known.T @ heights[rows[kept]])
        errors = np.abs(heights[rows] - terms @ weights)
        kept = errors <= 5 * np.median(errors[kept])
    bends = np.polynomial.chebyshev.chebval2d(x, y, weights.reshape(_DEGREE + 1, -1))
    scatter = np.hypot(1.48 * np.median(errors[kept]), np.median(scene.thickness[rows]))
    return heights - bends, float(max(3 * scatter, np.sqrt(np.median(scene.areas[rows])) / 4))


def _thing(
    plan: np.ndarray,
    heights: np.ndarray,
    above: np.ndarray,
    on_it: np.ndarray,
    band: float,
    scene: Scene,
    around: float,
) -> np.ndarray | None:
    """A mask of the thing with the most points, of those `above` that stand on the support."""
    rows = np.flatnonzero(above)
    if len(rows) < 30:
        return None
    labels = _parts(scene.points[rows])
    masses = np.bincount(labels, scene.masses[rows])
    for label in np.argsort(-masses)[:8]:
        # A crumb on a wall is not what a scan of something far larger is of.
        if np.sum(labels == label) < 30 or masses[label] < masses.max() / 50:
            break
        own = rows[_with_its_parts(plan[rows], heights[rows], labels, label)]
        levels = np.sort(heights[own])
        low, top = levels[[0, -1]]
        foot = own[heights[own] < low + (top - low) / 4]
        stands = top > 3 * band and np.diff(levels, prepend=0).max() < top / 2
        if stands and _surrounded(plan[foot], plan[on_it]) > around:
            return np.bincount(own, minlength=len(plan)) > 0
    return None


def _with_its_parts(
    plan: np.ndarray, heights: np.ndarray, labels: np.ndarray, label: int
) -> np.ndarray:
    """A mask of a part, and of those within its outline.

    Shadows cut a thing up: they part the bottom of a cup from its wall, and a seat from its legs.
    """
    own = labels == label
    within = _within(plan, plan[own]) & (heights < 1.2 * heights[own].max())
    return own | (_share(labels, within) > 0.5)[labels]


def _parts(points: np.ndarray) -> np.ndarray:
    """The label of each point's connected part. A lone point between two does not join them."""
    tree = build_tree(points)
    rows, reach = nearest(tree, tree.points, 12)
    first, second = np.arange(len(rows)).repeat(rows.shape[1]), rows.ravel()
    lengths = np.linalg.norm(tree.points[first] - tree.points[second], axis=1)
    near = lengths <= 2 * reach[second]
    return components(len(points), tree.order[first[near]], tree.order[second[near]])


def _share(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.bincount(labels, mask) / np.bincount(labels)


def _within(places: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """A mask of the places in a convex polygon drawn tightly around those of `outline`."""
    within = np.ones(len(places), bool)
    for turn in np.exp(2j * np.pi * np.arange(_SECTORS) / _SECTORS):
        within &= (places * turn).real <= (outline * turn).real.max()
    return within


def _surrounded(foot: np.ndarray, support: np.ndarray) -> float:
    """The share of the directions in which the support lies beyond a foot."""
    middle = foot.mean()
    beyond = support[~_within(support - middle, 1.1 * (foot - middle))] - middle
    sectors = (np.angle(beyond) / (2 * np.pi) % 1 * _SECTORS).astype(int) % _SECTORS
    return float(np.mean(np.bincount(sectors, minlength=_SECTORS) > 2))


def _beneath_the_thing(scene: Scene, support: Support) -> Support:
    """The support with the plane that it has around the thing, where an uneven one differs."""
    plan, _ = _over(scene.points, support.point, support.up)
    level = np.flatnonzero(support.on_it & (np.abs(scene.normals @ support.up) > _LEVEL))
    # What lies within its outline may be the thing's own bottom.
    level = level[~_within(plan[level], plan[support.thing])]
    ranges = np.abs(plan - plan[support.thing].mean())
    reach = max(1.5 * ranges[support.thing].max(), np.sort(ranges[level])[:200].max(initial=0))
    near = scene.take(level[ranges[level] <= reach])
    if len(near.areas) < 3:
        return support
    middle = np.average(near.points, axis=0, weights=near.areas)
    up = np.linalg.eigh((near.points - middle).T * near.areas @ (near.points - middle))[1][:, 0]
    up *= np.sign(up @ support.up)
    centre = scene.points[support.thing].mean(axis=0)
    return support._replace(point=centre - (centre - middle) @ up * up, up=up)
