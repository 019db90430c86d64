"""Close a scan: the solid of least area that holds its samples and keeps out of its beams.

That solid is found on a grid. Where its boundary runs through unseen space, it yields guessed
samples, and θ is fitted to those and the measured ones together. So a seat that was seen from above
gets an underside, a box gets a back, and the measured surface keeps all its detail.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.samples import Samples, joined_samples, sorted_samples
from surfrecon.solvers.least_area import cheapest_region
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.graph import linked_components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit
from surfrecon.spatial.winding import build_dipoles, winding_numbers
from surfrecon.surface.evidence import Base, Evidence, with_foot, with_own_areas
from surfrecon.surface.space import WALL, Space, bare_cells, prices, space_around
from surfrecon.views.beams import Beams, seen_through

_FOOT = 5  # cells, by which a thing is carried on through its base, where its mesh is cut
_BOTTOM = 4  # cells: the thickness of a bottom that was not seen
_BLUR = 0.8  # cells, which takes the grid's steps out of the boundary
_NEAR = 12  # samples, among which a place on the boundary looks for one that accounts for it
_ALIKE = 0.5  # the least cosine between their normals
_DEEP = 5.0  # spacings, to which there is solid behind a lid, and none behind the back of a wall
_FLAT = 0.85  # the least length of a flat lid's mean normal
_THIN = 0.05  # of the area: so much guessed wall is worth telling of
_THINNEST = (1.0, 0.8)  # spacings: the least wall beside beams, and within them
_SPARSEST = 0.2  # of the grid's wall: the least spacing that counts, since guesses are no denser
_STEPS = 6
_ROUGH = 0.25  # of a guess's spacing: its standard deviation
_SKIN = (0.1, 0.85)  # the winding numbers between which a sample lies on the solid's skin
_DEBRIS = 0.1  # of the largest part of a thing: a smaller one that nothing joins to it is dropped


class Closing(NamedTuple):
    """What makes a solid of a scan."""

    guesses: Samples
    scan: Samples  # a share of the measured samples
    refuted: np.ndarray  # a mask of those that do not lie on the solid
    facts: dict[str, float]  # for the report, if it made many thin parts

    def completed(self, samples: Samples, box: np.ndarray) -> Samples:
        """A block's samples that lie on the solid, with the guesses in and around its box."""
        kept = ~self.refuted[nearest(self.scan.tree, samples.tree.points, 1)[0][:, 0]]
        near = holds(box, self.guesses.tree.points, 8 * np.sqrt(self.guesses.areas))
        pairs = (with_own_areas(samples), kept), (self.guesses, near)
        parts = [part.select(mask) for part, mask in pairs if mask.any()]
        whole = joined_samples(parts) if parts else samples
        return whole._replace(solid=np.ones_like(whole.solid))

    def is_guess(self, points: np.ndarray) -> np.ndarray:
        return nearest(self.guesses.tree, points, 1)[1] == 0


def find_closing(
    evidence: Evidence, beams: Beams | None, base: Base | None, room: float
) -> Closing | None:
    """None if the scan lacks only flat lids, which θ and the mesher put exactly on their rims.

    There is `room` in memory for so many points.
    """
    space = space_around(evidence.scan, base, room)
    if base is not None:
        evidence = with_foot(evidence, base, _FOOT * space.size)
    scan, (space, inside) = evidence.scan, _solid(space, evidence, beams, base)
    if (skin := _boundary(space, inside, scan, even=base is not None)) is None:
        return None

    def behind(samples: Samples, depths: np.ndarray) -> np.ndarray:
        return _at(inside, space.cells(samples.tree.points - depths[:, None] * samples.normals))

    walls = WALL * space.size * space.sizes(scan.areas)
    refuted = evidence.blurred | (behind(scan, walls / 2) < 0.4)
    unseen = _unseen(skin, scan, walls, ~refuted)
    deep = behind(skin, _DEEP * np.sqrt(skin.areas)) > 0.5
    above = base is None or (skin.tree.points - base.point) @ base.up > 0
    lids = unseen & (base is None and _is_flat_lid(skin, unseen, deep))
    if not (guessed := unseen & ~lids).any():
        return None
    guesses = skin.select(guessed)
    # A thing has the grid to itself, so that its walls are thin enough.
    if base is None and beams is not None:
        guesses = _drawn_in(guesses, scan, walls, beams)
    # Only the winding number tells a buried sample from one in a crevice that the grid misses.
    parts = [(scan, ~refuted), (guesses, guesses.solid), (skin, lids)]
    windings = sum(
        winding_numbers(build_dipoles(p.tree, p.normals * used[:, None], p.areas), scan.tree.points)
        for p, used in parts
    )
    refuted |= (windings < _SKIN[0]) | (windings > _SKIN[1])
    if (foot := evidence.added & ~refuted).any():
        guesses = joined_samples([guesses, scan.select(foot)])
    facts = {}
    if np.average(thin := guessed & ~deep & above, weights=skin.areas) > _THIN:
        depths = nearest(scan.tree, skin.tree.points[thin], 1)[1]
        blurred = np.average(evidence.blurred & ~evidence.rough, weights=scan.areas)
        facts["wall"] = float(max(np.median(walls), np.median(depths)))
        facts["too_thin"] = round(float(blurred), 3)
    return Closing(guesses, scan, refuted, facts)


def _solid(
    space: Space, evidence: Evidence, beams: Beams | None, base: Base | None
) -> tuple[Space, np.ndarray]:
    """The grid with the foot of a thing, and how far each of its cells is inside, from 0 to 1."""
    from scipy.ndimage import gaussian_filter, label

    inside = cheapest_region(prices(space, evidence, beams, base))
    if base is not None:
        parts = label(gaussian_filter(inside, _BLUR) > 0.5)[0]
        sizes = np.bincount(parts.ravel())[1:]
        inside *= np.r_[True, sizes > _DEBRIS * sizes.max(initial=0)][parts]
        # A pot has a bottom, even if that was not seen or was taken for a bump of the support.
        # Within a ring, the support shows at its own level.
        foot = inside[:, :, : int(2 * base.band / space.size) + _BOTTOM].max(axis=2)
        holes, (i, j, layers) = label(foot < 0.5)[0], bare_cells(space, base)
        raised = space.size * layers > base.band
        shown = np.bincount(holes[i, j], 0.5 - raised, holes.max() + 1) > 0
        shown[[0, holes[0, 0]]] = True
        inside[~shown[holes], :_BOTTOM] = 1
        inside = np.pad(inside, [(0, 0), (0, 0), (_FOOT, 0)], mode="edge")
        inside = np.pad(inside, [(0, 0), (0, 0), (3, 0)])
        space = space._replace(origin=space.points(np.array([0, 0, -_FOOT - 3])))
    return space._replace(shape=inside.shape), gaussian_filter(inside, _BLUR)


def _at(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The grid's values between its cells, and 0 beyond it."""
    from scipy.ndimage import map_coordinates

    return map_coordinates(values, cells.T, order=1)


def _boundary(space: Space, inside: np.ndarray, scan: Samples, even: bool) -> Samples | None:
    """Samples of the surface on which `inside` is a half, as dense as the scan's near by.

    `even` ones are all as dense as the cells allow, since a thin leg can lie by a coarse sample.
    """
    found = []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        cells = np.argwhere(np.diff(inside > 0.5, axis=axis))
        here, there = inside[*cells.T], inside[*(cells + step).T]
        found.append(cells + ((here - 0.5) / (here - there))[:, None] * step)
    if not len(cells := np.concatenate(found)):
        return None
    tree = build_tree(space.points(cells))
    cells = cells[tree.order]
    drops = [_at(inside, cells - step) - _at(inside, cells + step) for step in 0.6 * np.eye(3)]
    slopes = unit(np.column_stack(drops).astype(float))
    # A unit of area is crossed by so many edges of the grid as the sum of its normal's parts.
    areas, normals = space.size**2 / np.abs(slopes).sum(axis=1), slopes @ space.axes
    rows = nearest(scan.tree, tree.points, 1)[0][:, 0]
    labels = cluster_within(
        tree, 0.8 * space.size * space.sizes(scan.areas[rows] * (not even)), normals
    )
    points, normals = (label_means(labels, values, areas) for values in (tree.points, normals))
    areas, rows = np.bincount(labels, areas), rows[np.unique(labels, return_index=True)[1]]
    colors = None if scan.colors is None else scan.colors[rows]
    solid = np.ones(len(areas), bool)
    skin = sorted_samples(points, unit(normals), areas, _ROUGH**2 * areas, solid, colors)
    return skin._replace(normals=unit(_evened(skin, skin.normals)))


def _drawn_in(guesses: Samples, scan: Samples, walls: np.ndarray, beams: Beams) -> Samples:
    """The guesses in or beside the beams, moved towards the scan as far as its spacing allows.

    In a large scan the cells are coarse, and their `walls` would stand out into the beams.
    """
    points, normals = guesses.tree.points.copy(), guesses.normals
    spacings = np.maximum(np.sqrt(scan.areas), _SPARSEST * walls)

    def is_empty(places: np.ndarray, facing: np.ndarray) -> np.ndarray:
        return seen_through(beams, places, facing, 0 * places[:, 0], 0 * places[:, 0]) > 0

    rows = np.flatnonzero(
        is_empty(points + np.median(walls) * normals, normals) | is_empty(points, normals)
    )
    for _ in range(_STEPS):
        near, gaps = nearest(scan.tree, points[rows], 1)
        near, empty = near[:, 0], is_empty(points[rows], normals[rows])
        heights = dots(points[rows] - scan.tree.points[near], normals[rows])
        room = heights - np.where(empty, _THINNEST[1], _THINNEST[0]) * spacings[near]
        moving = (room > 0) & (empty | (gaps < 1.5 * walls[near]))
        rows, steps = rows[moving], np.minimum(room, walls[near] / _STEPS)[moving]
        points[rows] -= steps[:, None] * normals[rows]
    depths = _evened(guesses, dots(guesses.tree.points - points, normals)[:, None])
    return sorted_samples(guesses.tree.points - depths * normals, *guesses[1:])


def _evened(skin: Samples, values: np.ndarray) -> np.ndarray:
    """The means of (n, k) values over the near samples on the same side."""
    rows = nearest(skin.tree, skin.tree.points, _NEAR)[0]
    weights = dots(skin.normals[rows], skin.normals[:, None]).clip(0) ** 4
    return (weights[:, None] @ values[rows])[:, 0] / weights.sum(axis=1, keepdims=True)


def _unseen(skin: Samples, scan: Samples, walls: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """A mask of the skin that no `sound` sample accounts for."""
    rows = nearest(scan.tree, skin.tree.points, _NEAR)[0]
    steps, normals = skin.tree.points[:, None] - scan.tree.points[rows], scan.normals[rows]
    # The wall behind one side of a thin part sticks out of the other, which must not count.
    reach = np.maximum(1.6 * walls, 2 * np.sqrt(scan.areas))
    near = sound[rows] & (dots(steps, steps) < reach[rows] ** 2)
    return ~(near & (dots(normals, skin.normals[:, None]) > _ALIKE)).any(axis=1)


def _is_flat_lid(skin: Samples, unseen: np.ndarray, deep: np.ndarray) -> np.ndarray:
    """A mask of the `unseen` regions that are nearly plane, and mostly have `deep` solid behind."""
    rows = nearest(skin.tree, skin.tree.points, _NEAR)[0]
    regions = linked_components(rows, unseen[:, None] & unseen[rows])
    # The mean normal of a plane has length 1, that of a hemisphere ½, and that of a tube 0.
    flatness = np.linalg.norm(label_means(regions, skin.normals, skin.areas), axis=1)
    return ((flatness > _FLAT) & (label_means(regions, deep, skin.areas) > 0.7))[regions]
