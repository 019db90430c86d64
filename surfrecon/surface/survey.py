"""Everything before the fit, block by block: samples, their sides, and layers made one sheet."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.jobs import Job, Store
from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.errors import InputError, InputWarning
from surfrecon.samples.layers import layer_radii, merge_layers
from surfrecon.samples.sparse import NO_SURFACE
from surfrecon.samples.stages import Sampling, average_points, choose_merged, choose_samples
from surfrecon.samples.table import Table
from surfrecon.sides.blocks import BlockSides, Surveyed, settle_blocks
from surfrecon.sides.local import orient_pieces
from surfrecon.sides.pieces import excerpt
from surfrecon.sides.support import is_one_thing_on_a_plane
from surfrecon.spatial.boxes import EVERYWHERE, holds
from surfrecon.spatial.vectors import spread_rows
from surfrecon.surface.options import Fitting
from surfrecon.views.beams import Beams

_LAYERED = 0.02  # of the samples: so many seem to lie in layers by chance, along creases
_EXCERPT = (30_000, 200)  # samples that stand for the whole scan, and at least for each piece


class Block(NamedTuple):
    box: np.ndarray
    load: Callable[[], PointCloud]  # the points in the box, and in a halo around it
    share: float  # of the scan's points
    disagreement: float = 0.0  # of the scan's views


class Barren(NamedTuple):
    """A block without a surface."""

    reason: str
    inside: np.ndarray  # for each point of its cloud, whether it is in its box


def survey_blocks(
    blocks: list[Block], fitting: Fitting, beams: Callable[[], Beams | None], store: Store
) -> tuple[list[Callable[[], Surveyed]], list[BlockSides], dict[str, Any]]:
    """The surveys of the blocks that hold a surface, their sides, and the start of the report."""
    sampling = _sampling(fitting, beams)
    jobs: dict[str, Job] = {
        f"survey-{n}": partial(_survey, block, sampling) for n, block in enumerate(blocks)
    }
    loads = store.run("Surveying tiles", jobs)
    points = sum(int(load().inside.sum()) for load in loads)
    shares = {load: block.share for load, block in zip(loads, blocks, strict=True)}
    loads = _with_surface(loads)
    settle = partial(settle_blocks, surface=fitting.surface, viewpoint=fitting.viewpoint)
    sides = settle(loads, search=False)
    facts = _facts(loads) | ({} if fitting.noise is None else {"noise": fitting.noise})
    # With no sensor to tell otherwise, two layers of a scan that is to be closed are a wall.
    walls = fitting.surface == "closed" and fitting.viewpoint is None
    walls = walls and not any(load().table.sensed.any() for load in loads)
    if not (walls or all((side.solid | (side.signs == 0)).all() for side in sides)):
        jobs = {
            f"layers-{n}": partial(_without_layers, load, side, sampling, shares[load])
            for n, (load, side) in enumerate(zip(loads, sides, strict=True))
        }
        pairs = zip(loads, store.run("Merging layers", jobs), strict=True)
        loads = [new if isinstance(new(), Surveyed) else old for old, new in pairs]
        sides = settle(loads, search=True)
    if is_one_thing_on_a_plane(sides[0].scan):
        facts["one_thing_on_a_plane"] = True
    return loads, sides, facts | {"points": points, "contested": round(sides[0].contested, 3)}


def survey_cloud(cloud: PointCloud, fitting: Fitting, beams: Beams | None) -> Table:
    """The samples of a cloud in memory, with normals whose sides are not settled."""
    block = _survey(Block(EVERYWHERE, lambda: cloud, 1.0), _sampling(fitting, lambda: beams))
    if isinstance(block, Barren):
        raise InputError(block.reason)
    return block.table


def _sampling(fitting: Fitting, beams: Callable[[], Beams | None]) -> Sampling:
    noise = fitting.noise if fitting.smooth else 0.0
    return Sampling(noise, fitting.keep_outliers, fitting.viewpoint, beams)


def _survey(block: Block, sampling: Sampling) -> Surveyed | Barren:
    cloud = block.load()
    inside = holds(block.box, cloud.points)
    points, means = average_points(cloud, sampling.noise, block.share, block.disagreement)
    if means.is_sparse and block.share < 1:  # a sparse shape is fitted whole or not at all
        return Barren(NO_SURFACE, inside)
    unsided = Surveyed(block.box, points, means, means, False, means, inside, inside, cloud.normals)
    return _sided(unsided, choose_samples, sampling, block.share)


def _without_layers(
    load: Callable[[], Surveyed], sides: BlockSides, sampling: Sampling, share: float
) -> Surveyed | Barren | None:
    """The block's survey anew, if it has layers."""
    block = load()
    if block.table.is_sparse or sides.exact or sampling.noise == 0:
        return None
    report("Merging layers", 0, 0)
    radii = layer_radii(block.table, sides.on_sheets(block.table))
    if np.mean(radii > 0) < _LAYERED:
        return None
    means = merge_layers(block.means, block.table, radii)
    return _sided(block._replace(means=means), choose_merged, sampling, share)


def _sided(
    block: Surveyed, choose: Callable[[Table, Sampling], Table], sampling: Sampling, share: float
) -> Surveyed | Barren:
    """The block with the table and the excerpt that follow from its means."""
    try:
        table = choose(block.means, sampling)
    except InputError as error:
        return Barren(str(error), block.inside)
    report("Estimating normals", 0, 0)
    table, exact = orient_pieces(table, sampling.noise, sampling.viewpoint is None)
    if block.given is None and table.is_sparse:  # the sides of variational normals mean nothing
        table = table._replace(vouched=np.zeros_like(table.vouched))
    if not (own := np.flatnonzero(holds(block.box, table.points))).size:
        return Barren("", block.inside)
    some, rows = excerpt(table, _EXCERPT[0] * share, _EXCERPT[1], own)
    return block._replace(table=table, exact=exact, excerpt=some, rows=rows)


def _with_surface(loads: list[Callable[[], Any]]) -> list[Callable[[], Surveyed]]:
    """Leave out the barren blocks, with a warning. Refuse a scan that has no others."""
    barren = {load: result for load in loads if isinstance(result := load(), Barren)}
    failed = [result for result in barren.values() if result.reason]
    if len(barren) == len(loads):
        raise InputError(failed[0].reason)
    if lost := sum(int(result.inside.sum()) for result in failed):
        message = f"{lost:,} points in {len(failed)} tiles gave no surface: {failed[0].reason}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return [load for load in loads if load not in barren]


def _facts(loads: list[Callable[[], Surveyed]]) -> dict[str, Any]:
    """The spacing and the noise of the typical point."""
    *squares, weights = np.hstack([_typical(load().table) for load in loads])
    spacing, noise = np.sqrt(
        np.quantile(squares, 0.5, axis=1, weights=weights, method="inverted_cdf")
    )
    return {"spacing": float(spacing), "noise": float(noise)}


def _typical(table: Table) -> list[np.ndarray]:
    """At some samples: the area and the variance of a point, and the points that each holds."""
    rows = spread_rows(len(table.masses), 10_000)
    masses, thickness = table.masses[rows], table.thickness[rows]
    # A mean of many points also errs by the shape, which is no noise of its points.
    most = np.where(thickness > 0, (1.2 * thickness) ** 2, np.inf)
    variances = np.minimum(table.variances[rows] * masses, most)
    return [table.areas[rows] / masses, variances, masses * rows.step]
