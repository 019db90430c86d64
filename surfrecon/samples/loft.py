"""Points with normals on the skin of tubes, from splines through their matched sections.

A *tube* is an array (rings, places, 3). Each ring runs anticlockwise about the way to the next, or
clockwise if the tube is a bore, and a column holds places that match.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.spatial.clusters import cluster_within
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_POINTS, _GIRTH = 30_000, 32  # squares of one step in the whole skin, and at least around a tube
_FINER = 3  # how many times closer than a step the points of a thin wall can be
_WALL = 0.5  # steps: the least thickness of a wall


class Skin(NamedTuple):
    places: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3) unit, out of the solid
    areas: np.ndarray  # (n,)
    rims: np.ndarray  # (n,) 1 at an open end, and else 0


def loft_tubes(tubes: list[np.ndarray], bores: list[bool]) -> tuple[Skin, float]:
    """The skin of all tubes, with each branch joined to its trunk, and the step of its points."""
    girths = [_girths(tube).mean() for tube in tubes]
    area = np.dot(girths, [_knots(tube)[-1] for tube in tubes])
    step = float(min(np.sqrt(area / _POINTS), np.median(girths) / _GIRTH))
    spines = [_spine(tube) for tube in tubes]
    owners = np.repeat(np.arange(len(tubes)), [len(spine) for spine in spines])
    spine, kinds = np.vstack(spines), np.array(bores)[owners]
    skins = [
        _loft(_rooted(tube, spine[(owners != number) & (kinds == bores[number])]), step)
        for number, tube in enumerate(tubes)
    ]
    walls = [skin for skin, bore in zip(skins, bores, strict=True) if not bore]
    holes = [skin for skin, bore in zip(skins, bores, strict=True) if bore]
    return _joined([_union(group) for group in (walls, holes) if group]), step


def _joined(skins: list[Skin]) -> Skin:
    return Skin(*map(np.concatenate, zip(*skins, strict=True)))


def _union(skins: list[Skin]) -> Skin:
    """The places of each skin that lie within no other."""
    if len(skins) == 1:
        return skins[0]
    whole = _joined(skins)
    others = _own_windings(whole) - np.concatenate([_own_windings(skin) for skin in skins])
    return Skin(*(column[abs(others) < 0.45] for column in whole))


def _own_windings(skin: Skin) -> np.ndarray:
    tree = build_tree(skin.places)
    dipoles = build_dipoles(tree, skin.normals[tree.order], skin.areas[tree.order])
    return winding_numbers(dipoles, skin.places)


def _spine(tube: np.ndarray) -> np.ndarray:
    """(n, 4): close places along the middle of a tube, and its mean radius at each."""
    grid = _sections(tube[:, ::8], np.linspace(0, 1, 16 * len(tube)))
    centres = grid.mean(axis=1)
    return np.column_stack([centres, np.linalg.norm(grid - centres[:, None], axis=2).mean(axis=1)])


def _rooted(tube: np.ndarray, trunks: np.ndarray) -> np.ndarray:
    """The tube, with each end that points into a close spine of `trunks` carried on to that."""
    if not len(trunks) or _is_loop(tube):
        return tube
    centres, radii, usual = trunks[:, :3], trunks[:, 3], _knots(tube)[-1] / (len(tube) - 1)
    for _ in range(2):
        tube = tube[::-1, ::-1]
        end, way = tube[-1].mean(axis=0), unit((tube[-1:] - tube[-2]).mean(axis=1))[0]
        ahead = (centres - end) @ way
        misses = np.linalg.norm(centres - end - ahead[:, None] * way, axis=1) / radii
        misses[(ahead < usual / 10) | (ahead > 2 * usual + radii)] = np.inf
        if misses.min() < 1:
            tube = np.vstack([tube, tube[-1:] + ahead[misses.argmin()] * way])
    return tube


def _loft(tube: np.ndarray, step: float) -> Skin:
    """The skin of one tube, with places about `step` apart."""
    # Between rings of unlike size, the skin is longer than the way from centre to centre.
    spans = np.linalg.norm(np.diff(tube, axis=0), axis=2).mean(axis=1)
    counts, knots = np.append(0, np.ceil(_FINER * spans / step).cumsum()), _knots(tube)
    stride = tube.shape[1] * step / (_FINER * _girths(tube).max())
    shares = np.interp(np.arange(counts[-1] + 1), counts, knots / knots[-1])
    grid = _sections(tube[:, :: int(np.clip(stride, 1, 16))], shares)
    around = np.roll(grid, -1, axis=1) - np.roll(grid, 1, axis=1)
    moments = np.cross(around / 2, np.gradient(grid, axis=0))
    normals = unit(moments.reshape(-1, 3))
    rims = np.zeros(grid.shape[:2])
    # The ends of a long tube are too small a share of it to show that it is open, so they are
    # marked. An end that has begun to turn inward is the last slice of a solid.
    is_long = knots[-1] > 2 * _girths(tube).mean() and not _is_loop(tube)
    for end, inward in ((0, 1), (-1, -1)):
        way = unit((grid[end] - grid[end + inward]).mean(axis=0)[None])[0]
        rims[::inward][:_FINER] = is_long and np.mean(unit(moments[end]) @ way) < 0.5
    areas = dots(moments.reshape(-1, 3), normals)
    return _thinned(Skin(grid.reshape(-1, 3), normals, areas, rims.ravel()), step)


def _thinned(skin: Skin, step: float) -> Skin:
    """Places a `step` apart, from a finer skin.

    A wall that is thinner than the spacing of its points would get holes. So towards a trailing
    edge more of them stay, and the last of that edge is thickened.
    """
    tree = build_tree(skin.places)
    places, normals, areas, rims = (column[tree.order] for column in skin)
    behind = nearest(tree, places - 2 * step * normals, 1)[0][:, 0]
    walls = dots(places - places[behind], normals)
    walls[dots(normals, normals[behind]) > -0.5] = np.inf
    labels = cluster_within(tree, (walls / 2).clip(step / _FINER, step), normals)
    places += (_WALL * step - walls).clip(0)[:, None] / 2 * normals
    rows = np.unique(labels, return_index=True)[1]
    return Skin(places[rows], normals[rows], np.bincount(labels, areas), rims[rows])


def _sections(tube: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The tube's sections at these shares of its length."""
    from scipy.interpolate import Akima1DInterpolator, CubicSpline

    if len(tube) == 2:
        return tube[0] + shares[:, None, None] * (tube[1] - tube[0])
    knots, centres = _knots(tube), tube.mean(axis=1, keepdims=True)
    # A cubic follows a bend best, but would overshoot at a shoulder, which Akima's spline does not.
    outlines = Akima1DInterpolator(knots / knots[-1], tube - centres, method="makima")
    return CubicSpline(knots / knots[-1], centres)(shares) + outlines(shares)


def _knots(tube: np.ndarray) -> np.ndarray:
    """The distance along a tube to each of its rings."""
    return np.append(0, np.linalg.norm(np.diff(tube.mean(axis=1), axis=0), axis=1).cumsum())


def _girths(tube: np.ndarray) -> np.ndarray:
    return np.linalg.norm(tube - np.roll(tube, 1, axis=1), axis=2).sum(axis=1)


def _is_loop(tube: np.ndarray) -> bool:
    return bool(np.linalg.norm((tube[0] - tube[-1]).mean(axis=0)) < 1e-6 * _knots(tube)[-1])
