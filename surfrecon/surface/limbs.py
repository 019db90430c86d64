"""Matter where a thing has points but no usable samples: in limbs no wider than the scan's noise.

The tubes of a chair have no planes to fit, and a leg that the scanner only grazed is dropped as
clutter. Both show in the density of the points. A limb is a ridge of that density, and a part that
is left loose is joined to the rest along the densest path.
"""

import numpy as np
from scipy import ndimage, sparse

_BLUR = (1.5, 4.0)  # cells: across a limb, and around it
_CREST = 0.42  # of the highest density near by, at which a limb ends
_LINE = 2.6  # times the density around: a sheet of flying pixels stays under this
# Of the usual density on the scan: what counts in any shape, as a line, and as a path.
_DENSE, _FAINT, _TRACE = 0.18, 0.02, 0.002
_ROD = 2.2  # cells: the radius of a path
_LEGS = (8, 3)  # legs are sought at this part of the height, and this part of the width apart
# Of the points in the largest part: a lighter one is debris, if it reaches that height and if not.
_PART = (0.002, 0.02)


def with_limbs(
    matter: np.ndarray,
    cells: np.ndarray,
    masses: np.ndarray,
    loose: np.ndarray,
    floor: int,
) -> np.ndarray:
    """`matter`, from 0 to 1, with the limbs that the `loose` ones of the points in `cells` form.

    The lowest layers, up to `floor`, hold the noise of the support, and limbs run straight through.
    """
    flat = np.ravel_multi_index(tuple(cells.T), matter.shape)

    def density(weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(flat, weights, matter.size).astype(np.float32)
        return ndimage.gaussian_filter(counts.reshape(matter.shape), _BLUR[0], truncate=3)

    whole, own = density(masses), density(masses * loose)
    usual = np.median(whole.ravel()[flat])
    around = ndimage.gaussian_filter(own, _BLUR[1], truncate=2.5)
    least = (_LINE * around).clip(_FAINT * usual, _DENSE * usual)
    own = np.minimum(2 * own, np.maximum(own, whole * (whole > least)))
    least = np.maximum(least, _CREST * ndimage.maximum_filter(whole, 7))
    limbs = (3 * own / least - 2.5).clip(0, 1)
    limbs[:, :, :floor] = limbs[:, :, floor, None]
    matter = np.maximum(matter, limbs)
    for path in _paths(matter > 0.5, ndimage.gaussian_filter(whole / usual, 1.5), floor):
        _add_rod(matter, path)
    return matter


def _paths(solid: np.ndarray, density: np.ndarray, floor: int) -> list[np.ndarray]:
    """Smooth lines of cells from the largest part to each other, and down each leg."""
    parts = ndimage.label(solid)[0]
    sizes = np.bincount(parts.ravel(), density.ravel())
    if len(sizes) < 2:
        return []
    body, knee = 1 + sizes[1:].argmax(), max(2 * floor, solid.shape[2] // _LEGS[0])
    # A path goes on through the faint stubs of the largest part, which are too thin to hold it.
    core = (parts == body) & (density > _DENSE / 2)
    usable = (density > _TRACE) & ~core
    usable |= core & ndimage.maximum_filter(usable, 3)
    usable[:, :, :knee] = False
    cells = np.argwhere(usable)
    owners, ends = parts[*cells.T], core[*cells.T]
    if not ends.any():
        return []
    costs, before, _ = sparse.csgraph.dijkstra(
        _steps(cells, density),
        directed=False,
        indices=np.flatnonzero(ends),
        return_predecessors=True,
        min_only=True,
    )

    def path_from(node: np.intp) -> np.ndarray:
        nodes = [node]
        while before[nodes[-1]] >= 0:
            nodes.append(before[nodes[-1]])
        return cells[nodes].astype(float)

    found = []
    standing = np.isin(np.arange(len(sizes)), owners[cells[:, 2] == knee])
    for part in np.flatnonzero(sizes >= np.where(standing, *_PART) * sizes[body]):
        rows = np.flatnonzero((owners == part) & np.isfinite(costs))
        if part not in (0, body) and rows.size:
            found.append(path_from(rows[costs[rows].argmin()]))
    level = density[:, :, min(knee, solid.shape[2] - 1)]
    peaks = level == ndimage.maximum_filter(level, max(level.shape) // _LEGS[1] + 1)
    for node in np.flatnonzero((cells[:, 2] == knee) & peaks[*cells.T[:2]] & ~ends):
        path = path_from(node)
        if (rise := path[-1, 2] - knee) >= knee and rise > 0.8 * len(path):
            heights = np.arange(path[-1, 2] + 2)
            found.append(np.vander(heights, 2) @ np.polyfit(path[:, 2], path, 1))
    return found


def _steps(cells: np.ndarray, density: np.ndarray) -> sparse.csr_array:
    """The graph of these cells, in which a step to a neighbour costs more the emptier both are."""
    numbers = np.full(np.add(density.shape, 2), -1, np.int32)
    numbers[*(cells + 1).T] = np.arange(len(cells))
    tolls, edges = density[*cells.T] ** -0.5, []
    for step in np.array(list(np.ndindex(3, 3, 3))[14:]):
        others = numbers[*(cells + step).T]
        rows = np.flatnonzero(others >= 0)
        lengths = np.linalg.norm(step - 1) * (tolls[rows] + tolls[others[rows]])
        edges.append((lengths, rows.astype(np.int32), others[rows]))
    lengths, first, second = map(np.concatenate, zip(*edges, strict=True))
    return sparse.csr_array((lengths, (first, second)), shape=(len(cells), len(cells)))


def _add_rod(matter: np.ndarray, path: np.ndarray) -> None:
    steps = np.array(list(np.ndindex(7, 7, 7))) - 3
    for place in ndimage.gaussian_filter1d(path, 1.5, axis=0, mode="nearest"):
        cells = (place.round().astype(int) + steps).clip(0, np.subtract(matter.shape, 1))
        shares = (_ROD + 0.5 - np.linalg.norm(cells - place, axis=1)).clip(0, 1)
        matter[*cells.T] = np.maximum(matter[*cells.T], shares)
