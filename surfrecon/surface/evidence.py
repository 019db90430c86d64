"""What closing is told of a scan: an even share of its samples, and which of those to doubt."""

from typing import NamedTuple

import numpy as np

from surfrecon.samples.samples import Samples, joined_samples, sorted_samples
from surfrecon.samples.table import Table
from surfrecon.sides.blocks import Surveyed
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import average, disc_areas, nearest
from surfrecon.spatial.rays import blocked
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import unit
from surfrecon.spatial.winding import build_dipoles, winding_numbers

_NEAR = 12  # samples
_NOISY = 0.75  # spacings: the band of a support, which is three times its noise, in a noisy scan
_BLURRED = 0.28  # spacings: the scatter of the points at which a thin wall loses its shape
_OPPOSED = 0.65  # the length of the mean normal near by: a right-angled edge has 0.7
_ROUGH = (0.3, 0.42)  # the roughness that leaves no plane: in a slender part, and in any
_AFAR = 6  # samples, of which one is used to tell whether a part is slender
_SLENDER = 0.3  # its second variance over its first
_WITHIN = 1.5  # spacings behind a sample
_BODY = 0.55  # the winding number there: it is under a half behind a sheet
_HAZE = 0.15  # of the usual density of the points
_STEEP = 0.6  # the greatest cosine with up, of the normal of a side that runs down to the support


class Base(NamedTuple):
    """The plane that a thing stands on."""

    point: np.ndarray
    up: np.ndarray
    band: float  # the height up to which points were left out with it
    bare: np.ndarray  # (n, 3) places on it that were seen, so that nothing stands there


class Evidence(NamedTuple):
    scan: Samples
    blurred: np.ndarray  # a mask of those whose side is in doubt, such as on a thin wall in noise
    rough: np.ndarray  # and of those that have no plane at all, so that only their points count
    added: np.ndarray  # and of those that `with_foot` made
    points: Table | None  # those of a thing, which is always in one block


def block_evidence(
    block: Surveyed, samples: Samples, stride: int, base: Base | None
) -> Evidence | None:
    """From every so-manieth of a block's `samples`. Only a thing on a `base` has rough ones."""
    own = holds(block.box, samples.tree.points) & (np.arange(len(samples.areas)) % stride == 0)
    if not own.any():
        return None
    scan, table, hoods = with_own_areas(samples).select(own), block.table, block.table.hoods
    near = nearest(samples.tree, scan.tree.points, _NEAR)[0]
    opposed = np.linalg.norm(average(samples.normals, near), axis=1) < _OPPOSED
    # A sharp edge looks like scatter too, but only in a narrow band, which averaging thins out.
    scatter = table.thickness / np.sqrt(table.areas)
    for _ in range(4):
        scatter = hoods.average(scatter)
    # The support shows the scanner's own noise. Where that is slight, what seems rough is an edge.
    noisy = base is not None and base.band > _NOISY * np.sqrt(np.median(table.areas))
    rough = _is_rough(table) if noisy else np.zeros(len(scatter), bool)
    rows = nearest(table.tree, scan.tree.points, 1)[0][:, 0]
    rough, blurred = rough[rows], opposed & (scatter[rows] > _BLURRED)
    scan = scan._replace(areas=stride * scan.areas)
    if base is not None and (rough | blurred).any():
        thin = ~_is_on_a_body(scan, base)
        rough, blurred = rough & thin, blurred & thin
    if base is not None:
        turned = _is_upside_down(scan, base.up)
        scan = scan._replace(normals=np.where(turned[:, None], -scan.normals, scan.normals))
        blurred |= turned
    return Evidence(
        scan,
        rough | blurred,
        rough,
        np.zeros(len(rows), bool),
        None if base is None else block.points,
    )


def joined_evidence(parts: list[Evidence]) -> Evidence:
    scan = joined_samples([part.scan for part in parts])
    masks = np.hstack([[part.blurred, part.rough, part.added] for part in parts])
    blurred, rough, added = masks[:, scan.tree.order]
    return Evidence(scan, blurred, rough, added, parts[0].points)


def with_foot(evidence: Evidence, base: Base, depth: float) -> Evidence:
    """The evidence with the sides of a thing carried on to this `depth` beneath its base.

    Its lowest points were left out with the support. A fit would round off what is left, short of
    the support. So the lowest samples are repeated downward, and the mesh is cut on the plane.
    """
    scan = evidence.scan
    heights, rises = (scan.tree.points - base.point) @ base.up, scan.normals @ base.up
    spacings = np.sqrt(scan.areas)
    # On a bump of the support, the thing starts a little higher. Much higher, it overhangs.
    start = np.quantile(heights, 0.003).clip(base.band, 3 * base.band)
    lowest = (heights < start + 1.5 * spacings) & (np.abs(rises) < _STEEP) & ~evidence.blurred
    counts = np.ceil((heights + depth) / (1.5 * spacings)).astype(int) * lowest
    if not (rows := np.arange(len(counts)).repeat(counts.clip(0))).size:
        return evidence
    drops = 1.5 * spacings[rows] * (np.arange(len(rows)) - np.searchsorted(rows, rows) + 1)
    foot = sorted_samples(
        scan.tree.points[rows] - drops[:, None] * base.up,
        unit(scan.normals[rows] - rises[rows, None] * base.up),
        *(None if column is None else column[rows] for column in scan[2:]),
    )
    no = np.zeros(len(rows), bool)
    return joined_evidence([evidence, Evidence(foot, no, no, ~no, None)])


def with_own_areas(samples: Samples) -> Samples:
    """A sheet's samples claim the gaps beside them too, which on a solid would count twice."""
    points = samples.tree.points
    areas = disc_areas(*nearest(samples.tree, points, _NEAR), np.arange(len(points)))
    return samples._replace(areas=np.minimum(samples.areas, 2 * areas))


def _is_upside_down(scan: Samples, up: np.ndarray) -> np.ndarray:
    """A mask of the samples that face the support, and have nothing above them.

    The bottom of a cup does so, where its wall is one sheet of samples that faces out.
    """
    spacings, turned = np.sqrt(scan.areas), scan.normals @ up < -_STEEP
    starts = scan.tree.points[turned] + spacings[turned, None] * up
    ends = starts + 2 * np.ptp(scan.tree.points @ up) * up
    turned[turned] = ~blocked(scan.tree, scan.normals, 1.5 * spacings, starts, ends)
    return turned


def _is_on_a_body(scan: Samples, base: Base) -> np.ndarray:
    """A mask of the samples with an inside behind them, so that θ can average their noise away."""
    dipoles = build_dipoles(scan.tree, scan.normals, scan.areas)
    places = scan.tree.points - _WITHIN * np.sqrt(scan.areas)[:, None] * scan.normals
    # The thing's mirror image closes its base.
    mirrored = places - 2 * np.outer((places - base.point) @ base.up, base.up)
    windings = winding_numbers(dipoles, places) + winding_numbers(dipoles, mirrored)
    near = nearest(scan.tree, scan.tree.points, 2 * _NEAR)[0]
    bodily = average(average(windings, near), near) > _BODY
    # In a thing of sheets and thin limbs, only layers of noise wind so often.
    return bodily & (np.average(bodily, weights=scan.areas) > 0.4)


def _is_rough(table: Table) -> np.ndarray:
    """A mask of the samples in noisy limbs, or in the haze of flying pixels around them."""
    hoods, density = table.hoods, table.masses / table.areas
    usual = np.quantile(density, 0.5, weights=table.masses, method="inverted_cdf")
    few = build_tree(table.points[::_AFAR])
    near = few.points[nearest(few, few.points, 2 * _NEAR)[0]]
    near -= near.mean(axis=1, keepdims=True)
    spreads = np.linalg.eigvalsh(near.mT @ near)
    slender = (spreads[:, 1] < _SLENDER * spreads[:, 2])[nearest(few, table.points, 1)[0][:, 0]]
    rough = hoods.average(table.roughness) > np.where(slender, *_ROUGH)
    rough |= hoods.average(density) < _HAZE * usual
    # A few smooth samples among rough ones would pinch the limb.
    return hoods.average(rough) > 0.3
