"""Scale selection: how far one must look, place by place, to see the points as a sheet.

The points are merged into ever larger clusters, which keep their covariance. A place is settled at
the first level where its neighbourhoods are flat. What is flat at no level, such as a crease, a
thin limb or a stray point, takes the scale of the sheet that outweighs it there.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from surfrecon.spatial.clusters import Clusters, label_means, merge_clusters, nearest_leaders
from surfrecon.spatial.neighbours import average, nearest, spread_neighbourhoods
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.tree import Tree, build_tree
from surfrecon.spatial.vectors import dots, inverse

NEAR = 10  # points in a plane: so few that they stay on one side of a wall two spacings thick
# The mean roughness of a sheet at most, by level. Points in a volume have 0.66, 0.75 and then 0.8.
_FLAT = (0.33, 0.48, 0.55)
_LINE = 0.35  # the breadth below which points span no plane: 3% of random sheets are so narrow
_POOL = 16  # neighbourhoods that judge a place together, since any one can be flat by chance
_LENIENCY = (1.0, 1.22)  # on those limits, while most of a cloud is in no sheet
_EVEN = 1.4  # how far a thick sheet's scale may differ from that of its region
_FAR = 3  # levels up, which reach about five times as far
_MOST = 0.7  # the share of that which makes a flat spot no chance
_GROWTH = (1.3, 1.6)  # of the thickness: a plain sheet's stays within the first, a bent one's not
_STRAIGHT = 0.004  # thickness over radius that a fit follows from a few points: a turn of 2°
_WIDEST = 3.2  # times the radius: wider means would blur rims, small holes and colours


class Scale(NamedTuple):
    """Arrays are by point, in tree order. All are 0 if no place is a sheet."""

    thickness: np.ndarray  # the standard deviation across the sheet
    radius: np.ndarray  # of the neighbourhood in which it first looks flat
    plain: np.ndarray  # of the widest one that shows no more detail than a sample would hold
    smooth: np.ndarray  # 1 where no crease, limb or wall is within five spacings, falling to 0
    share: float  # of the whole mass that is in a sheet, or outweighed by one


class _Level(NamedTuple):
    labels: np.ndarray  # for each cluster of the level below, its cluster here
    masses: np.ndarray
    scales: np.ndarray  # (n, 2) the log thickness and log radius of each cluster's neighbourhood
    roughness: np.ndarray  # of that neighbourhood
    normals: np.ndarray  # of its plane
    pools: np.ndarray  # (n, _POOL) the nearest clusters

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The mean by mass of (n, k) values over each pool."""
        sums = average(np.column_stack([self.masses, self.masses[:, None] * values]), self.pools)
        return sums[:, 1:] / sums[:, :1]


def find_scale(tree: Tree, masses: np.ndarray, normals: np.ndarray | None) -> Scale:
    """Masses and any given normals are in tree order."""
    levels = _build_levels(tree, masses, normals)
    roughness = [level.pooled(level.roughness[:, None])[:, 0] for level in levels]
    # Thin limbs in heavy noise are nowhere quite a sheet. Then their flattest places must do.
    shares = []
    for leniency in _LENIENCY:
        limits = (_FLAT[0], *(leniency * _FLAT[min(n, 2)] for n in range(1, len(levels))))
        flats = [rough < limit for rough, limit in zip(roughness, limits, strict=False)]
        scales, share = _settle(levels, _find_sheets(levels, flats)) if levels else (None, 0.0)
        shares.append(share)
        if share > 0.5:
            break
    if scales is None or share < 0.1:
        zeros = np.zeros(len(masses))
        return Scale(zeros, zeros, zeros, zeros, shares[0])
    thickness, radius = np.exp(_evened(levels, scales, flats[0]).T)
    rows = levels[0].labels
    # A sheet that only shows from afar is made of lines or clumps, with no detail in between.
    afar = np.interp(radius / np.exp(levels[0].scales[:, 1]), (1.3, 2), (0.4, 1))
    plain = np.maximum(_plain_radii(levels, thickness, radius), afar * radius)
    smooth = np.interp(roughness[:3][-1], (_FLAT[0], _FLAT[1]), (1, 0))
    for level in reversed(levels[1:3]):
        smooth = smooth[level.labels]
    return Scale(thickness[rows], radius[rows], plain[rows], smooth[rows], shares[0])


def _evened(levels: list[_Level], scales: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The log scales, held near the mean of their region where most of that is a thick sheet.

    Limbs that lie side by side look like one very thick sheet, and a few clumps like a thin one.
    """
    thick = ~flat | (scales[:, 1] > levels[0].scales[:, 1] + np.log(2))
    shares, sums = _regional(levels, np.column_stack([thick, thick * scales[:, 0]])).T
    excess = scales[:, 0] - sums / (shares + 1e-300)
    excess -= excess.clip(-np.log(_EVEN), np.log(_EVEN))
    return scales - np.where(shares > np.where(thick, 0.5, _MOST), excess, 0)[:, None]


def _build_levels(tree: Tree, masses: np.ndarray, normals: np.ndarray | None) -> list[_Level]:
    """Levels, finest first, each with about a third of the clusters of the last."""
    clusters, levels = Clusters(masses, tree.points, np.empty((0, 6))), []
    while len(clusters.masses) >= 10 * NEAR:
        leaders, rows, reach = spread_neighbourhoods(tree, NEAR // 2, NEAR)
        planes = fit_planes(tree.points, rows, clusters.masses, clusters.covariances)
        roughness, thickness = sheet_roughness(planes), planes.spreads[:, 0]
        if normals is not None and len(clusters.masses) == len(masses):
            rough = np.flatnonzero(roughness > _FLAT[0] / 2)
            slopes = chord_slopes(tree.points, normals, rows[rough])
            roughness[rough] = np.minimum(roughness[rough], slopes)
            thickness[rough] = np.minimum(thickness[rough], slopes * reach[rough] / 2)
        scales = np.log(np.column_stack([thickness + 1e-4 * reach, reach]) + 1e-150)
        labels = nearest_leaders(tree.points, leaders, rows)
        clusters = merge_clusters(clusters, labels)
        tree = build_tree(clusters.means)
        clusters, order = clusters.select(tree.order), tree.order
        pools = nearest(tree, tree.points, _POOL)[0]
        levels.append(
            _Level(
                inverse(order)[labels],
                clusters.masses,
                scales[order],
                roughness[order],
                planes.normals[order],
                pools,
            )
        )
    return levels


def _find_sheets(levels: list[_Level], flats: list[np.ndarray]) -> list[np.ndarray]:
    """For each level, a mask of the clusters that lie in a sheet.

    Flat spots also occur by chance, and in the grid of a camera's pixels. A sheet stays flat one
    level up or else, like the skin of a thin wall, is all that there is far around.
    """
    sheets = []
    for number, flat in enumerate(flats):
        above = levels[number : number + _FAR + 1]
        shares = _regional(above, flat[:, None])[:, 0]
        lasting = flats[number + 1][above[1].labels] if len(above) > 1 else False
        sheets.append(flat & (lasting | (shares > _MOST)) & ~_upright(levels[number:][: _FAR + 2]))
    return sheets


def _upright(levels: list[_Level]) -> np.ndarray:
    """A mask of the first level's clusters whose planes stand upright on a clearly flat, wider one.

    Where a scanner's lines are very dense, the noise along its beams makes each line such a fence.
    """
    first, rows = levels[0], np.arange(len(levels[0].masses))
    upright = np.zeros(len(rows), bool)
    for level in levels[1:]:
        rows = level.labels[rows]
        upright |= (level.roughness[rows] < _FLAT[0]) & (
            np.abs(dots(first.normals, level.normals.take(rows, axis=0))) < 0.5
        )
    return first.pooled(upright[:, None])[:, 0] > 0.5


def _regional(levels: list[_Level], values: np.ndarray) -> np.ndarray:
    """For (n, k) values on the first of some levels, their mean over its pools on the last."""
    for lower, upper in pairwise(levels):
        values = label_means(upper.labels, values, lower.masses)
    values = levels[-1].pooled(values)
    for upper in reversed(levels[1:]):
        values = values[upper.labels]
    return values


def _settle(levels: list[_Level], sheets: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The log thickness and log radius of each first cluster, and the share that sheets settle."""
    # For each cluster: the share of its mass that is settled, and that share times its log scale.
    settled, founds = np.zeros((len(levels[0].masses), 3)), []
    for number, (level, sheet) in enumerate(zip(levels, sheets, strict=True)):
        if number:
            settled = label_means(level.labels, settled, levels[number - 1].masses)
        around = level.pooled(np.column_stack([level.scales, settled]))
        found = np.where(sheet[:, None], around[:, :2], np.nan)
        outweighed = around[:, 2] > 0.5
        found[outweighed] = around[outweighed, 3:] / around[outweighed, 2:3]
        found[settled[:, 0] > 1 - 1e-9] = np.nan
        done = np.isfinite(found[:, 0])
        settled[done, 1:] += (1 - settled[done, :1]) * found[done]
        settled[done, 0] = 1
        founds.append((found, done & ~outweighed))

    share, *sums = levels[-1].masses @ settled
    scales, overruled = np.divide(sums, share or 1)[None], np.zeros(1, bool)
    above = np.zeros(len(settled), np.intp)
    for level, (found, new) in zip(reversed(levels), reversed(founds), strict=True):
        scales = np.where(np.isnan(found) | overruled[above, None], scales[above], found)
        # A new sheet takes over the few finer ones within it.
        overruled, above = overruled[above] | new, level.labels
    return scales, share / levels[-1].masses.sum()


def _plain_radii(levels: list[_Level], thickness: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """For each cluster of the first level, how far its sheet goes on without growing thicker."""
    plain, unbroken, rows = np.zeros(len(radius)), np.ones(len(radius)), np.arange(len(radius))
    for level in levels[1:]:
        rows = level.labels[rows]
        across, along = np.exp(level.scales).take(rows, axis=0).T
        growth = across / (thickness + _STRAIGHT * along)
        unbroken = np.minimum(unbroken, np.interp(growth, _GROWTH, (1, 0)))
        plain = np.maximum(plain, unbroken * np.minimum(along, _WIDEST * radius) * (along > radius))
        unbroken[along > _WIDEST * radius] = 0
        if not unbroken.any():
            break
    return plain


def sheet_roughness(planes: Planes) -> np.ndarray:
    """The planes' roughness, but 1 for a line, whose noise can happen to lie in one plane."""
    return np.where(planes.breadth < _LINE, 1.0, planes.roughness)


def chord_slopes(points: np.ndarray, normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How badly normals explain each neighbourhood, in the units of a plane's roughness.

    On a circle, a chord is at right angles to the mean of its ends' normals. So this measure hardly
    feels shape, and true normals vouch for a wire or a crease that no plane fits.
    """
    own, others = normals[rows[:, :1]], normals[rows[:, 1:5]]
    steps = points[rows[:, 1:5]] - points[rows[:, :1]]
    rises = np.abs(dots(steps, own + others)).sum(axis=1)
    slopes = rises / (np.sqrt(dots(steps, steps)).sum(axis=1) + 1e-300)
    return np.where(np.abs(dots(own, others)).min(axis=1) > 0, slopes, 1.0)
