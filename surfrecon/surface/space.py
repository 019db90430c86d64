"""What a scan tells of the space around it, as a price for calling each cell of a grid solid.

There is matter in a wall behind each sample. There is air before it, and wherever a beam passed.
All other cells are free, so that only the area of the solid's boundary decides on them.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.samples.samples import Samples
from surfrecon.solvers.least_area import finer
from surfrecon.spatial.boxes import box_around
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.triples import dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import plane_axes
from surfrecon.surface.evidence import Base, Evidence
from surfrecon.views.beams import Beams, in_open_air

_MOST_CELLS = 4_000_000
_CELLS_PER_POINT = 14  # that take as much memory
_FINEST = 0.7  # of the finer samples' spacing: the side of a cell, where there are few enough
_LEAST = 1.3  # cells: the least size of a sample, whose wall is then two whole cells thick
_LARGEST = 8  # cells: the widest spacing that counts, which bounds the cost of a lone sample
_COARSE = 0.6  # of its spacing: the size of a sample that is far coarser than the cells
WALL = 1.6  # sizes of a sample: the depth of the matter behind it, which θ can still tell apart
_CLEAR = 2.0  # sizes: the depth of the air before it
_DISC = 2.8  # spacings, over which a sample's say fades, so that its neighbours leave no pinholes
# Prices of a cell, where a face costs 1. A wall must outweigh both its sides, and the air before a
# sample the side that filling a hollow would save.
_MATTER, _AIR, _BEAM, _SIGHT, _BORDER = -6.0, 1.5, 2.0, 0.2, 10.0
_GAP = -0.95  # for the whole depth of a wall: at more than a side costs, it would lift a lid


class _Sums(NamedTuple):
    """Over the samples, for each cell. All but the balls fade with the sample's say."""

    walls: np.ndarray  # the share of the cell that lies in the sample's wall
    shares: np.ndarray  # and the share of the wall's depth that lies in the cell
    cover: np.ndarray  # whether the cell touches the wall
    near: np.ndarray  # whether it is within another wall's depth of it
    air: np.ndarray  # the share of the depth of the air that lies in the cell
    balls: np.ndarray  # the most that the cell lies in any sample's ball


class Space(NamedTuple):
    """A grid, whose cell (i, j, k) has its middle at `origin + size * (i, j, k) @ axes`."""

    origin: np.ndarray
    axes: np.ndarray
    size: float
    shape: tuple[int, ...]

    def cells(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes.T / self.size

    def points(self, cells: np.ndarray) -> np.ndarray:
        return self.origin + self.size * cells @ self.axes

    def sizes(self, areas: np.ndarray) -> np.ndarray:
        """In cells, the sizes of samples with these areas: about their spacing."""
        spacings = np.sqrt(areas) / self.size
        return np.maximum(_COARSE * spacings, np.minimum(spacings, 1 / _FINEST)).clip(
            _LEAST, _LARGEST
        )


def space_around(scan: Samples, base: Base | None, room: float) -> Space:
    """A grid along the scan's own axes. Its lowest layer lies on the `base`, if there is one."""
    points, spacing = scan.tree.points, np.sqrt(np.quantile(scan.areas, 0.3))
    if base is None:
        middle = points.mean(axis=0)
        axes = np.linalg.eigh((points - middle).T @ (points - middle))[1].T
    else:
        middle, axes = base.point, np.vstack([*plane_axes(base.up[None]), base.up])
    local = (points - middle) @ axes.T
    (low, high), size = box_around(local), _FINEST * spacing
    while True:
        margin = 3 * size + 2 * np.sqrt(scan.areas.max()).clip(size, _LARGEST * size)
        corner = low - margin
        if base is not None:
            corner[2] = size / 2
        counts = np.ceil((high + margin - corner) / size)
        if counts.prod() <= min(_MOST_CELLS, _CELLS_PER_POINT * room):
            return Space(middle + corner @ axes, axes, float(size), tuple(map(int, counts)))
        size *= 1.05


def prices(space: Space, evidence: Evidence, beams: Beams | None, base: Base | None) -> np.ndarray:
    """The price of each cell: negative for matter, and positive for air."""
    scan, sound = evidence.scan, ~evidence.rough
    places, normals = space.cells(scan.tree.points[sound]), scan.normals[sound] @ space.axes.T
    areas, sizes = scan.areas[sound] / space.size**2, space.sizes(scan.areas[sound])
    matter, air = _discs(space, places, normals, areas, sizes)
    if base is not None:
        matter = _with_limbs(matter, space, evidence, base)
    if beams is None:
        _look_out(places, normals, areas, sizes, matter, base is not None, air)
    else:
        air += _BEAM * _seen_through(space, beams)
    if base is not None:
        i, j, _ = bare_cells(space, base)
        air[i, j, :2] += _BEAM
        if beams is None:  # What was seen within a ring was seen from above.
            open_above = matter[i, j].max(axis=1) < 0.5
            air[i[open_above], j[open_above]] += _BEAM
    # Any gain takes a cell in, so a cell that is less than half matter must offer none.
    found = np.where(matter > 0.5, _MATTER * (2 * matter - 1), air.clip(max=4 * (1 - 2 * matter)))
    found[[0, -1]] = found[:, [0, -1]] = found[:, :, -1] = _BORDER
    if base is None:
        found[:, :, 0] = _BORDER
    return found


def bare_cells(space: Space, base: Base) -> np.ndarray:
    """(3, n): the columns of the grid in which the support was seen, and its layer in each."""
    bare = space.cells(base.bare).round().astype(int)
    return bare[((bare >= 0) & (bare < space.shape))[:, :2].all(axis=1)].T


def _discs(
    space: Space, places: np.ndarray, normals: np.ndarray, areas: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How far each cell is matter, from 0 to 1, and its price if it is not."""
    sums = _Sums(*np.zeros((len(_Sums._fields), *space.shape), np.float32))
    _spread(places, normals, areas, sizes, sums)
    # A whole sheet adds up to 1, its rim to a half, and the two sides of a thin wall to 2.
    matter = np.maximum((4 * sums.walls / sums.cover.clip(1) - 1.3).clip(0, 1), sums.balls)
    # In a chance gap between samples, a wall pays for part of its sides. So it closes a hole, which
    # saves that hole's rim too, and grows no further at its own rim.
    gaps = (sums.cover > 0.05) & (sums.near < 0.5)
    return matter, _AIR * sums.air + _GAP * gaps * sums.shares / sums.cover.clip(0.05)


def _with_limbs(matter: np.ndarray, space: Space, evidence: Evidence, base: Base) -> np.ndarray:
    """The matter of the samples, and that of the points on no sample that has a plane."""
    from surfrecon.surface.limbs import with_limbs

    table = evidence.points
    assert table is not None
    cells = space.cells(table.points).round().astype(int)
    within = ((cells >= 0) & (cells < space.shape)).all(axis=1)
    rows, gaps = nearest(evidence.scan.tree, table.points[within], 1)
    loose = evidence.rough[rows[:, 0]] | (gaps > 1.5 * np.sqrt(evidence.scan.areas[rows[:, 0]]))
    floor = min(int(2 * base.band / space.size) + 2, space.shape[2] - 1)
    return with_limbs(matter, cells[within], table.masses[within], loose, floor)


def _seen_through(space: Space, beams: Beams) -> np.ndarray:
    """A mask of the cells that beams crossed. One test serves eight cells."""
    shape = tuple((count + 1) // 2 for count in space.shape)
    places = space.points(2 * np.indices(shape).reshape(3, -1).T + 0.5)
    return finer(in_open_air(beams, places, space.size).reshape(shape), space.shape)


@inner
def _between(height: float, low: float, high: float) -> float:
    """The share of a cell at this height that lies between two others."""
    return min(max(min(height - low, high - height) + 0.5, 0.0), 1.0)


@uncounted
def _spread(
    places: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    sizes: np.ndarray,
    sums: _Sums,
) -> None:
    walls, shares, cover, near, air, balls = sums
    for sample in range(len(places)):
        place, normal, size = row(places, sample), row(normals, sample), sizes[sample]
        radius, wall = _DISC * max(size, min(np.sqrt(areas[sample]), _LARGEST)), WALL * size
        weight, core = 3 * areas[sample] / (np.pi * radius**2), wall / 2
        x, y, z = place
        reach = radius + 1
        for i in range(max(int(x - reach) + 1, 0), min(int(x + reach) + 1, air.shape[0])):
            for j in range(max(int(y - reach) + 1, 0), min(int(y + reach) + 1, air.shape[1])):
                for k in range(max(int(z - reach) + 1, 0), min(int(z + reach) + 1, air.shape[2])):
                    step = minus((float(i), float(j), float(k)), place)
                    height = dot(step, normal)
                    aside = dot(step, step) - height**2
                    if aside >= radius**2:
                        continue
                    say = weight * (1 - aside / radius**2) ** 2
                    # A limb that is one sample wide adds up to too little, so each has a ball too.
                    ball = _between(np.sqrt(aside + (height + core) ** 2), -core, core)
                    balls[i, j, k] = max(balls[i, j, k], ball)
                    walls[i, j, k] += say * _between(height, -wall, 0.0)
                    shares[i, j, k] += say * _between(height, -wall, 0.0) / wall
                    near[i, j, k] += say * (-2 * wall < height < wall)
                    cover[i, j, k] += say * (-wall - 0.5 < height < 0.5)
                    clear = _between(height, 0.0, _CLEAR * size)
                    air[i, j, k] += say * clear / (_CLEAR * size)


@uncounted
def _look_out(
    places: np.ndarray,
    normals: np.ndarray,
    areas: np.ndarray,
    sizes: np.ndarray,
    matter: np.ndarray,
    based: bool,
    air: np.ndarray,
) -> None:
    """With no beams, add air along each normal that leads into the open.

    Each sample was seen from somewhere. Without this, a cup would get a lid over its own bottom.
    """
    rows, columns, depth = air.shape
    for sample in range(len(places)):
        normal = row(normals, sample)
        start = plus_scaled(row(places, sample), _CLEAR * sizes[sample], normal)
        for marking in (False, True):
            x, y, z = start[0] + 0.5, start[1] + 0.5, start[2] + 0.5
            blocked = False
            while 0 <= x < rows and 0 <= y < columns and 0 <= z < depth and not blocked:
                blocked = matter[int(x), int(y), int(z)] > 0.5
                air[int(x), int(y), int(z)] += marking * _SIGHT * areas[sample]
                x, y, z = plus_scaled((x, y, z), 1.0, normal)
            if blocked or (based and z < 0):
                break
