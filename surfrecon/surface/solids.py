"""Which samples lie on solids, once the beams and the wish for a closed surface count too."""

from collections.abc import Callable
from functools import partial

import numpy as np

from surfrecon._support.jobs import Job, Store
from surfrecon._support.parallel import report
from surfrecon.samples.samples import Samples
from surfrecon.sides.blocks import BlockSides, Surveyed
from surfrecon.sides.sight import facing, far_off
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import plane_axes, spread_rows, unit
from surfrecon.spatial.winding import build_dipoles, winding_numbers
from surfrecon.surface.closing import Closing, find_closing
from surfrecon.surface.evidence import block_evidence, joined_evidence
from surfrecon.surface.options import Fitting
from surfrecon.views.beams import Beams, in_open_air

_MOST_SAMPLES = 120_000  # that are closed: about two for each cell of the grid that they lie in
_PROBES = 4000
_CLEAR = 3.0  # spacings from all samples, where no noise explains a beam within a solid
_IN_SIGHT = 0.05  # the mean cosine with the sky, over a piece, that settles its side
_HOLLOW = 0.01  # of the probes within a solid


def settle_solids(
    surveys: list[Callable[[], Surveyed]],
    sides: list[BlockSides],
    fitting: Fitting,
    beams: Callable[[], Beams | None],
    store: Store,
    room: float,
) -> tuple[list[BlockSides], Job]:
    """The blocks' sides anew, and a function that loads the scan's `Closing`, or None."""
    scan = sides[0].scan
    if scan.solid.any() and is_seen_through(scan, beams()):
        sides = _all_solid(sides, False)
    if fitting.surface != "closed":
        return sides, _nothing
    if any(load().table.is_sparse for load in surveys):  # too few points to draw a wall by
        return _all_solid(sides, True), _nothing
    if fitting.base is not None and fitting.viewpoint is None:
        sides = [_facing_the_sky(surveys[0](), sides[0], fitting.base.up)]
    if sides[0].scan.solid.all() and fitting.base is None:
        return sides, _nothing
    job = partial(_close, surveys, sides, fitting, beams, room)
    (closing,) = store.run("Closing", {"closing-0": job})
    return (_all_solid(sides, True) if closing() is None else sides), closing


def is_seen_through(scan: Samples, beams: Beams | None) -> bool:
    """Whether beams ran through the scan's solids, as they do through the collar of a shirt."""
    if beams is None:
        return False
    scan = scan if scan.solid.all() else scan.select(scan.solid)
    rows = spread_rows(len(scan.areas), _PROBES)
    points, spacing = scan.tree.points[rows], float(np.sqrt(np.median(scan.areas)))
    reach = max(longest_side(points) / 4, 2 * _CLEAR * spacing)
    depths = np.random.default_rng(0).uniform(_CLEAR * spacing, reach, len(points))
    probes = points - depths[:, None] * scan.normals[rows]
    if len(empty := probes[in_open_air(beams, probes, spacing)]) <= _HOLLOW * len(probes):
        return False
    empty = empty[nearest(scan.tree, empty, 1)[1] > _CLEAR * spacing]
    within = winding_numbers(build_dipoles(scan.tree, scan.normals, scan.areas), empty) > 0.5
    return bool(within.sum() > _HOLLOW * len(probes))


def _facing_the_sky(block: Surveyed, sides: BlockSides, up: np.ndarray) -> BlockSides:
    """The sides of a thing that was seen from around and above it, where no sensor is known.

    Else a seat and its back would face away from the sitter, as the skin of a solid does.
    """
    scan, (first, second) = block.excerpt, plane_axes(up[None])
    if scan.sensed.any():
        return sides
    turns = np.arange(6)[:, None] * np.pi / 3
    sky = np.vstack([up, up + np.cos(turns) * first + np.sin(turns) * second])
    seen = np.mean([facing(scan, far_off(scan, direction)) for direction in unit(sky)], axis=0)
    votes = np.bincount(scan.pieces, seen * scan.areas, len(sides.signs))
    areas = np.bincount(scan.pieces, scan.areas, len(sides.signs))
    signs = np.where(np.abs(votes) > _IN_SIGHT * areas, np.sign(votes), sides.signs)
    if sides.solid.all() and (signs == sides.signs).all():
        return sides
    return _all_solid([sides._replace(signs=signs, hints=seen * signs[scan.pieces])], False)[0]


def _all_solid(sides: list[BlockSides], solid: bool) -> list[BlockSides]:
    scan = sides[0].scan._replace(solid=np.full_like(sides[0].scan.solid, solid))
    return [side._replace(solid=np.full_like(side.solid, solid), scan=scan) for side in sides]


def _nothing() -> None:
    return None


def _close(
    surveys: list[Callable[[], Surveyed]],
    sides: list[BlockSides],
    fitting: Fitting,
    beams: Callable[[], Beams | None],
    room: float,
) -> Closing | None:
    """The closing of an even share of each block's samples."""
    report("Closing", 0, 0)
    stride, parts = sum(side.size for side in sides) // int(min(_MOST_SAMPLES, room / 2)) + 1, []
    for block, side in zip((load() for load in surveys), sides, strict=True):
        samples = side.applied(block, fitting.keep_outliers, False)[0]
        if part := block_evidence(block, samples, stride, fitting.base):
            parts.append(part)
    return find_closing(joined_evidence(parts), beams(), fitting.base, room) if parts else None
