"""Scale selection: how far one must look, place by place, to see the points as a sheet.

A place is settled at the first level of the hierarchy where its neighbourhoods are flat. What is
flat at no level, such as a crease, a thin limb or a stray point, takes the scale of the sheet that
outweighs it there.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import rowwise, together
from surfrecon.samples.hierarchy import LEAST_THICKNESS, Level
from surfrecon.samples.probes import probe_noise
from surfrecon.samples.roughness import FLAT, ROUND
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.tree import Tree
from surfrecon.spatial.vectors import dots

THICK = 8  # radius over thickness, under which a sheet is thick: its points must be averaged
_LENIENCY = 1.22  # on those limits, in a region that they leave without a sheet
_EVEN = 1.4  # how far a thick sheet's scale may differ from that of its region
_FAR = 3  # levels up, which reach about five times as far
_MOST = 0.7  # the share of that which makes a flat spot no chance
_GROWTH = (1.3, 1.6)  # of the thickness: a plain sheet's stays within the first, a bent one's not
_STRAIGHT = 0.004  # thickness over radius that a fit follows from a few points: a turn of 2°
_DOUBT = 2.0  # how many times too low probes can read, where close points share their errors
_WIDEST = 3.2  # times the radius: wider means would blur rims, small holes and colours


class Scale(NamedTuple):
    """Arrays are by cluster of the finest level. All are 0 if no place is a sheet."""

    thickness: np.ndarray  # the standard deviation across the sheet
    radius: np.ndarray  # of the neighbourhood in which it first looks flat
    plain: np.ndarray  # of the widest one that shows no more detail than a sample would hold
    smooth: np.ndarray  # 1 where no crease, limb or wall is within five spacings, falling to 0
    share: float  # of the whole mass that is clearly in a sheet
    labels: np.ndarray  # each point's cluster


def find_scale(tree: Tree, masses: np.ndarray, levels: list[Level]) -> Scale:
    """The scale of the points that the levels were built from."""
    zeros = np.zeros(1)
    nowhere = Scale(zeros, zeros, zeros, zeros, 0.0, np.zeros(len(masses), np.int32))
    if not levels:
        return nowhere
    roughness, upright = together(
        lambda: [level.pooled(level.roughness) for level in levels],
        lambda: [_upright(levels[number:][: _FAR + 2]) for number in range(len(levels))],
    )
    excess = [rough / FLAT[min(number, 2)] for number, rough in enumerate(roughness)]
    thin = excess[0] < 1
    (scales, share), noise = together(
        partial(_log_scales, levels, excess, upright),
        lambda: probe_noise(tree, masses, levels[0].means[thin]) if thin.any() else 0.0,
    )
    if scales is None:
        return nowhere
    thickness, radius = np.exp(scales.T)
    # The thickness of a thin sheet can as well be its relief, which must not be averaged away.
    thickness[thin] = np.minimum(thickness[thin], _DOUBT * noise + LEAST_THICKNESS * radius[thin])
    # A sheet that only shows from afar is made of clumps, with no detail in between.
    afar = np.interp(radius / np.exp(levels[0].scales[:, 1]), (1.3, 2), (0.4, 1))
    plain = rowwise(partial(_plain_radii, levels), thickness, radius, np.arange(len(radius)))
    plain = np.maximum(plain, afar * radius)
    smooth = np.interp(roughness[:3][-1], (FLAT[0], FLAT[1]), (1, 0))
    for level in reversed(levels[1:3]):
        smooth = smooth[level.labels]
    return Scale(thickness, radius, plain, smooth, share, levels[0].labels)


def _log_scales(
    levels: list[Level], excess: list[np.ndarray], upright: list[np.ndarray]
) -> tuple[np.ndarray | None, float]:
    """Each first cluster's log thickness and log radius, and the share that is clearly a sheet.

    `excess` is each level's roughness over its limit. There are no scales if hardly any is flat.
    """
    clear = _in_sheets(levels, _find_sheets(levels, [ratios < 1 for ratios in excess], upright))
    flats = _leniently_flat(levels, excess, clear)
    # The last level's pools reach over so much of the scan that its noise can differ within them.
    regions = levels[:-1] or levels
    (scales, settled), bounds, vague = together(
        lambda: _settle(levels, _find_sheets(levels, flats, upright)),
        partial(_thickest, levels, upright),
        # Where most is clearly a sheet, flat spots in it are its clumps, and no sides of a wall.
        lambda: _regional(regions, clear) < _MOST,
    )
    if settled < 0.1:
        return None, 0.0
    scales -= (vague * (scales[:, 0] - bounds).clip(0))[:, None]
    return _evened(regions, scales, flats[0]), float(np.average(clear, weights=levels[0].masses))


def _leniently_flat(
    levels: list[Level], excess: list[np.ndarray], clear: np.ndarray
) -> list[np.ndarray]:
    """For each level, a mask of the flat clusters, from their roughness over its limit.

    Thin limbs in heavy noise are nowhere quite a sheet. So where few of the first level's clusters
    are in a `clear` one, the flattest places must do.
    """
    flats = [ratios < 1 for ratios in excess]
    # Small, sharp objects are nearly flat on the first level, and a layer of them is no sheet.
    vague = ~clear & (excess[0] > _LENIENCY)
    for number, (lower, upper) in enumerate(pairwise(levels), 1):
        vague = label_means(upper.labels, vague, lower.masses)
        lenient = _regional(levels[number:][:_FAR], vague) > 1 - _MOST
        flats[number] |= lenient & (excess[number] < _LENIENCY)
    return flats


def _thickest(levels: list[Level], upright: list[np.ndarray]) -> np.ndarray:
    """A bound on each log thickness: that of any level which is already flatter than a volume.

    The two sides of a thin wall blur each other, so the first clear sheet is the whole wall. Noise
    that thick would have left the finer neighbourhoods round.
    """
    bounds = np.full(len(levels[-1].masses), np.inf)
    for number, level in reversed(list(enumerate(levels))[1:]):
        roughness, thickness = level.pooled(np.c_[level.roughness, level.scales[:, 0]]).T
        flatter = (roughness < ROUND[number > 1]) & ~upright[number]
        bounds = np.minimum(bounds, np.where(flatter, thickness, np.inf))
        bounds = bounds[level.labels]
    return bounds


def _evened(levels: list[Level], scales: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The log scales, held near the mean of their region where most of that is a thick sheet.

    Limbs that lie side by side look like one very thick sheet, and a few clumps like a thin one.
    """
    thick = ~flat | (scales[:, 1] > levels[0].scales[:, 1] + np.log(2))
    # What is far thinner than its own neighbourhood has that scale from a sharp sheet beside it.
    weights = thick * np.exp((scales[:, 0] - levels[0].scales[:, 0]).clip(max=0))
    shares, totals, sums = _regional(levels, np.c_[thick, weights, weights * scales[:, 0]]).T
    excess = scales[:, 0] - sums / (totals + 1e-300)
    excess -= excess.clip(-np.log(_EVEN), np.log(_EVEN))
    evened = scales - np.where(shares > np.where(thick, 0.5, _MOST), excess, 0)[:, None]
    # A spot that was exactly flat gets a thousand times its thickness, but needs no such radius.
    evened[:, 1] = np.minimum(evened[:, 1], np.maximum(scales[:, 1], evened[:, 0] + np.log(THICK)))
    return evened


def _find_sheets(
    levels: list[Level], flats: list[np.ndarray], upright: list[np.ndarray]
) -> list[np.ndarray]:
    """For each level, a mask of the clusters that lie in a sheet.

    Flat spots also occur by chance, and in the grid of a camera's pixels. A sheet stays flat one
    level up or else, like the skin of a thin wall, is all that there is far around.
    """
    sheets = []
    for number, flat in enumerate(flats):
        above = levels[number : number + _FAR + 1]
        shares = _regional(above, flat)
        lasting = flats[number + 1][above[1].labels] if len(above) > 1 else False
        sheets.append(flat & (lasting | (shares > _MOST)) & ~upright[number])
    return sheets


def _in_sheets(levels: list[Level], sheets: list[np.ndarray]) -> np.ndarray:
    """A mask of the first level's clusters that lie in a sheet of any level."""
    found = sheets[-1]
    for upper, sheet in zip(levels[:0:-1], sheets[-2::-1], strict=True):
        found = sheet | found[upper.labels]
    return found


def _upright(levels: list[Level]) -> np.ndarray:
    """A mask of the first level's clusters whose planes stand upright on a clearly flat, wider one.

    Where a scanner's lines are very dense, the noise along its beams makes each line such a fence.
    """

    def stands(normals: np.ndarray, rows: np.ndarray) -> np.ndarray:
        upright = np.zeros(len(rows), bool)
        for level in levels[1:]:
            rows = level.labels.take(rows)
            cosines = dots(normals, level.normals.take(rows, axis=0))
            upright |= (level.roughness.take(rows) < FLAT[0]) & (np.abs(cosines) < 0.5)
        return upright

    upright = rowwise(stands, levels[0].normals, np.arange(len(levels[0].masses)))
    return levels[0].pooled(upright) > 0.5


def _regional(levels: list[Level], values: np.ndarray) -> np.ndarray:
    """For values on the first of some levels, their mean over its pools on the last."""
    for lower, upper in pairwise(levels):
        values = label_means(upper.labels, values, lower.masses)
    values = levels[-1].pooled(values)
    for upper in reversed(levels[1:]):
        values = values.take(upper.labels, axis=0)
    return values


def _settle(levels: list[Level], sheets: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The log thickness and log radius of each first cluster, and the share that sheets settle."""
    # For each cluster: the share of its mass that is settled, and that share times its log scale.
    settled, founds = np.zeros((len(levels[0].masses), 3)), []
    for number, (level, sheet) in enumerate(zip(levels, sheets, strict=True)):
        if number:
            settled = label_means(level.labels, settled, levels[number - 1].masses)
            around = level.pooled(np.column_stack([level.scales, settled]))
        else:  # nothing is settled yet
            around = np.column_stack([level.pooled(level.scales), settled])
        settled, found, new = rowwise(_settled_on_level, settled, around, sheet)
        founds.append((found, new))

    share, *sums = levels[-1].masses @ settled
    scales, overruled = np.divide(sums, share or 1)[None], np.zeros(1, bool)
    above = np.zeros(len(settled), np.intp)
    for level, (found, new) in zip(reversed(levels), reversed(founds), strict=True):
        overruled, scales = overruled.take(above), scales.take(above, axis=0)
        np.copyto(scales, found, where=~(np.isnan(found[:, 0]) | overruled)[:, None])
        # A new sheet takes over the few finer ones within it.
        overruled, above = overruled | new, level.labels
    return scales, share / levels[-1].masses.sum()


def _settled_on_level(
    settled: np.ndarray, around: np.ndarray, sheet: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is `settled` after a level, the scales found on it or NaN, and which are of new sheets.

    `around` holds each pool's mean log scales, and then its mean of `settled`.
    """
    outweighed = around[:, 2] > 0.5
    found = np.where(outweighed[:, None], around[:, 3:] / around[:, 2:3].clip(0.5), around[:, :2])
    done = (sheet | outweighed) & (settled[:, 0] <= 1 - 1e-9)
    gains = (done * (1 - settled[:, 0]))[:, None] * np.column_stack([np.ones(len(done)), found])
    return settled + gains, np.where(done[:, None], found, np.nan), done & ~outweighed


def _plain_radii(
    levels: list[Level], thickness: np.ndarray, radius: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """For these `rows` of the first level, how far their sheet goes on without growing thicker."""
    plain, unbroken = np.zeros(len(radius)), np.ones(len(radius))
    for level in levels[1:]:
        rows = level.labels[rows]
        across, along = np.exp(level.scales.take(rows, axis=0)).T
        growth = across / (thickness + _STRAIGHT * along)
        unbroken = np.minimum(unbroken, np.interp(growth, _GROWTH, (1, 0)))
        # A strip stays as thin however long it gets, but is no wider for that.
        wider = (along > radius) & (level.roughness[rows] < FLAT[0])
        plain = np.maximum(plain, unbroken * np.minimum(along, _WIDEST * radius) * wider)
        unbroken[along > _WIDEST * radius] = 0
        if not unbroken.any():
            break
    return plain
