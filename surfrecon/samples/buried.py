"""What is buried is no surface: solids that overlap, each sampled whole, give their union.

A sample is buried if it has the inside on both sides. Given normals show that by their winding
number. Without them, a ball that rolls over the outside finds the skin, and what lies beneath that
is buried. A cavity lies beneath the skin too, but apart from it, while buried sheets run into it.
"""

import numpy as np

from surfrecon.samples.roughness import FLAT, NEAR, NEIGHBOURS, SMOOTH
from surfrecon.samples.table import Table, with_neighbours
from surfrecon.spatial.graph import linked_components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.rays import blocked
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, spread_rows, unit
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_PROBES, _RAYS = 1000, (1, 12, 150)  # samples that seek a way out, and their rays on each side
_TRIAL = 20_000  # samples or balls that stand for all
_STRIDE = 4  # every so many samples speak for their group
_INSIDE, _DEEP = 0.8, 1.3  # winding numbers: clear of the skin's ½, and of a crevice's 1
_CLEAR = 0.75  # of its radius: a ball is free if no sample is nearer, which allows for noise
_ROLL = 0.6  # of its radius: so short a step between free places leads through no sheet
_BENEATH = 0.1  # of the ball's radius: how far behind its neighbours' planes the skin itself may be
_VALLEY = 0.05  # the least share of a buried sheet's border that lies in a valley of the skin


def without_buried(table: Table) -> Table:
    """The table without the samples that lie within another solid than their own."""
    # Estimated normals can be wrong where sheets cross, so the ball looks at what they leave.
    for find in (_under_normals, _under_skin)[table.given is None :]:
        size = len(table.masses)
        if (buried := find(table, np.arange(size)[spread_rows(size, _PROBES)])).size:
            table = with_neighbours(table.take(np.delete(np.arange(size), buried)))
    return table


def _under_normals(table: Table, probes: np.ndarray) -> np.ndarray:
    """The rows of the sheets where the given normals' winding number is not ½, but 1½ or more."""
    assert table.given is not None
    # A haze whose normals were turned outward would bury the object within it.
    in_sheets = table.hoods.average(table.roughness) < FLAT[2]
    dipoles = build_dipoles(table.tree, table.given * in_sheets[:, None], table.areas)
    probed = winding_numbers(dipoles, table.points[probes])
    if not _are_sealed(table, probes[probed > _DEEP * _one_solid(probed)]):
        return probes[:0]
    windings = winding_numbers(dipoles, table.points) / _one_solid(probed)
    # Where the sheets cross it is 1. A narrow gap there closes well, but a stub would be a ridge.
    groups, border = _groups(table, windings > _INSIDE)
    deep = np.bincount(groups, windings > _DEEP) >= np.maximum(np.bincount(groups) / 3, NEAR)
    return np.flatnonzero((deep & (np.bincount(groups, border) >= NEAR))[groups])


def _under_skin(table: Table, probes: np.ndarray) -> np.ndarray:
    """The rows of the sheets under the skin. Those of a slot have no room on one side, and stay."""
    if not _are_sealed(table, _with_room(table, probes)):
        return probes[:0]
    # The walls between rooms are sealed too. A share of a large scan tells them apart sooner.
    if (size := len(table.masses)) > 2 * _TRIAL:
        share = np.arange(size)[spread_rows(size, _TRIAL)]
        trial = with_neighbours(table.take(share))
        if len(_with_room(table, share[trial.tree.order[_sunk_sheets(trial) >= 0]])) < 2:
            return probes[:0]
    sheets = _sunk_sheets(table)
    roomy = _with_room(table, np.flatnonzero(sheets >= 0)[::_STRIDE])
    # The ball does not reach into the folds of a robe either, but rays get out of those.
    shares = {n: _sealed(table, roomy[sheets[roomy] == n]) for n in np.unique(sheets[roomy])}
    buried = [n for n, rounds in shares.items() if np.prod(rounds) > 0.5]
    return np.flatnonzero(np.isin(sheets, buried))


def _sunk_sheets(table: Table) -> np.ndarray:
    """Labels of the sheets that go on under the skin from a valley between solids, or else -1.

    A room's furniture meets the skin where that is flat, and a narrow bore where it is convex.
    """
    radius = _ball_radius(table)
    sides = _roll_ball(table, radius)
    depths, hollows = _beneath(table, sides)
    groups, border = _groups(table, depths > _BENEATH * radius + table.thickness)
    valleys = np.bincount(groups, border & (hollows > _BENEATH / 2 * radius))
    found = valleys >= np.maximum(_VALLEY * np.bincount(groups, border), NEAR)
    # A rough patch is out of the ball's reach too, but the skin is not closed without it.
    rows = np.flatnonzero(found[groups])[::_STRIDE]
    skin = build_dipoles(table.tree, table.normals * sides[:, None], table.areas)
    probed = winding_numbers(skin, table.points[spread_rows(len(sides), _PROBES)])
    inside = winding_numbers(skin, table.points[rows]) > _INSIDE * _one_solid(probed)
    found &= np.bincount(groups[rows], inside - 0.5, len(found)) > 0
    return np.where(found[groups], groups, -1)


def _one_solid(windings: np.ndarray) -> float:
    """The winding number within a solid, from those at samples. On thin limbs it is under 1."""
    return float(np.clip(2 * np.quantile(windings, 0.25), 0.7, 1))


def _with_room(table: Table, rows: np.ndarray) -> np.ndarray:
    """Those of the rows that lie on a flat sheet with empty space on both its sides."""
    rows = rows[table.roughness[rows] < SMOOTH]
    return rows[_place_balls(table, rows, table.reach[rows])[1].all(axis=0)]


def _are_sealed(table: Table, rows: np.ndarray) -> bool:
    """Whether no ray gets out from some of the rows. Most scans end here, at little cost."""
    return _sealed(table, rows)[-1] > 0.5


def _sealed(table: Table, rows: np.ndarray) -> list[float]:
    """For each round of rays, the share of the rows that are left from which none gets out."""
    radii, shares = np.minimum(table.reach, 2 * _ball_radius(table)), []
    # A scanned room has few gaps, so those that are left try ever more ways, and most get out.
    for count in _RAYS:
        if len(rows) < 2:
            break
        rows = rows[spread_rows(len(rows), 2 * _PROBES // count)]
        normals = np.array([table.normals[rows], -table.normals[rows]])[:, :, None]
        ways = np.random.default_rng(0).normal(size=(len(rows), count, 3))
        ways = ways * np.sign(dots(normals, ways))[..., None] + normals / np.sqrt(count)
        starts = table.points[rows, None] + radii[rows, None, None] / 2 * normals
        escaped = _escapes(table, radii, np.broadcast_to(starts, ways.shape), ways)
        sealed = ~escaped.reshape(2, -1, count).any(axis=(0, 2))
        rows = rows[sealed]
        shares.append(float(sealed.mean()))
    return shares if len(rows) > 1 else [0.0]


def _ball_radius(table: Table) -> float:
    """The radius of a ball that falls through no gap between the samples of the sparsest sheets."""
    rows = spread_rows(len(table.masses), _PROBES)
    flat = table.roughness[rows] <= np.quantile(table.roughness[rows], 0.7)
    reach, areas = table.reach[rows][flat], table.areas[rows][flat]
    return float(np.quantile(reach, 0.9, weights=areas, method="inverted_cdf"))


def _place_balls(table: Table, rows: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, ...]:
    """The (2, n, 3) centres of balls on the front and the back of samples, and which are free."""
    centres = table.points[rows] + np.array([radii, -radii])[..., None] * table.normals[rows]
    gaps = nearest(table.tree, centres.reshape(-1, 3), 1)[1]
    return centres, gaps.reshape(2, -1) > _CLEAR * radii


def _roll_ball(table: Table, radius: float) -> np.ndarray:
    """For each sample, 1 if a ball from outside touches only its front, -1 if its back, else 0."""
    radii = np.full(len(table.masses), radius)
    centres, free = _place_balls(table, np.arange(len(radii)), radii)
    if not free.any():
        return 0 * radii
    tree = build_tree(centres[free])
    backs, rows = (index[tree.order] for index in np.nonzero(free))
    near, signs = nearest(tree, tree.points, NEAR)[0], 1 - 2 * backs
    steps = tree.points[near] - tree.points[:, None]
    spaces = linked_components(near, dots(steps, steps) < (_ROLL * radius) ** 2)
    # A space is open if a ray gets out of it. A share of the balls try, and one of every space.
    some = np.arange(len(rows))[spread_rows(len(rows), _TRIAL)]
    some = np.union1d(some, np.unique(spaces, return_index=True)[1])
    ways = signs[some, None] * table.normals[rows[some]]
    escaped = _escapes(table, radii, tree.points[some], ways)
    return np.bincount(rows, signs * (np.bincount(spaces[some], escaped) > 0)[spaces], len(radii))


def _beneath(table: Table, sides: np.ndarray) -> np.ndarray:
    """(2, n): how deep each sample without a side lies under the skin, and how hollow that is.

    The ball does not reach the floor of a valley. The skin there lies in the planes of its walls.
    Hollowness counts from the skin's usual bend, since a valley between balls bulges along itself.
    """
    # Where a sheet meets the skin from beneath, the planes lean towards it, as if in a valley.
    skin = np.flatnonzero(sides * (table.roughness < SMOOTH))
    measures = np.zeros((2, len(sides)))
    if skin.size:
        tree, usual = build_tree(table.points[skin]), skin[spread_rows(len(skin), _PROBES)]
        own = np.append(usual, np.flatnonzero(sides == 0))
        rows = skin[tree.order][nearest(tree, table.points[own], 2 * NEIGHBOURS)[0]]
        steps = table.points[rows] - table.points[own, None]
        normals = table.normals[rows] * sides[rows, None]
        bends = dots(steps - steps.mean(axis=1, keepdims=True), normals).mean(axis=1)
        measures[0, own] = np.quantile(dots(steps, normals), 0.8, axis=1) * (sides[own] == 0)
        measures[1, own] = np.median(bends[: len(usual)]) - bends
    return measures


def _escapes(table: Table, radii: np.ndarray, starts: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """Whether each ray leaves the scan without meeting a disc about a sample."""
    starts, size = starts.reshape(-1, 3), np.ptp(table.tree.boxes[1].reshape(2, 3), axis=0).sum()
    ends = starts + size * unit(ways.reshape(-1, 3))
    return ~blocked(table.tree, table.normals, radii, starts, ends)


def _groups(table: Table, beneath: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels of the connected groups in a mask, and a mask of their members beside other samples.

    Each sample outside the mask has a label of its own.
    """
    within = beneath[table.neighbours]
    labels = linked_components(table.neighbours, within & beneath[:, None])
    return labels, beneath & ~within.all(axis=1)
