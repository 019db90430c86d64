"""Survey a scan block by block, and settle the sides of all blocks at once."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.flaps import find_flaps, measure_skin
from surfrecon.cloud.layer import sheet_areas
from surfrecon.cloud.orientation import CLEAR, Ballot, smooth_sides
from surfrecon.cloud.samples import Samples
from surfrecon.cloud.sides import Kind, settle_sides
from surfrecon.cloud.sparse import NO_SURFACE
from surfrecon.cloud.survey import Findings, Survey, joined_surveys, survey_cloud
from surfrecon.cloud.thin import with_thin_parts
from surfrecon.cloud.votes import Votes, merge_nodes
from surfrecon.errors import InputError, InputWarning
from surfrecon.spatial.boxes import holds, route
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots, follow, spread_rows

_EXCERPT = (30_000, 200)  # samples that stand for the whole scan, and at least for each piece


class Block(NamedTuple):
    box: np.ndarray
    load: Callable[[], PointCloud]  # the points in the box, and in a halo around it
    share: float  # of the scan's points


class Surveyed(NamedTuple):
    box: np.ndarray
    findings: Findings
    excerpt: Survey  # of the samples in the box
    rows: np.ndarray  # of the excerpt in the survey
    inside: np.ndarray  # for each point of the cloud, whether it is in the box
    # For each point of the cloud, 1 if its given normal faces as its sample's, -1 if not, else 0.
    agreement: np.ndarray

    @property
    def points(self) -> int:
        """How many are in the box."""
        return int(self.inside.sum())


class Barren(NamedTuple):
    """A block without a surface."""

    reason: str
    points: int


class BlockSides(NamedTuple):
    """The `Sides` of the whole scan, for one block's pieces and excerpt."""

    signs: np.ndarray
    solid: np.ndarray
    hints: np.ndarray
    flip: bool
    exact: bool  # whether most of the scan's normals say more than its points do
    size: int  # the count of the block's samples
    scan: Samples  # the excerpts of all blocks, on their sides

    def applied(self, block: Surveyed) -> tuple[Samples, np.ndarray]:
        """The block's samples on their final sides, and each surveyed one's new row, or -1."""
        findings, survey = block.findings, block.findings.survey
        kept = self.signs[survey.pieces] != 0
        solid = self.solid[survey.pieces] & kept
        sheet = sheet_areas(findings.hoods, findings.thickness)
        areas = np.where(solid & (not self.flip), findings.hoods.areas, sheet)
        samples = survey.samples._replace(normals=self._normals(block), areas=areas, solid=solid)
        if findings.keep_outliers or not solid.any():
            samples, rows = samples.renumbered(kept)
        else:
            samples, rows = self._mended(samples, kept, findings)
        if self.flip:
            samples = samples._replace(normals=-samples.normals, solid=np.zeros_like(samples.solid))
        return samples, rows

    def hints_for(self, block: Surveyed) -> np.ndarray:
        """The hints as votes of the block's surveyed samples."""
        masses = block.findings.survey.masses
        hints = np.zeros(len(masses))
        # Each speaks for the samples that it stands for, but more softly than a neighbour.
        hints[block.rows] = CLEAR * self.hints * block.excerpt.masses / masses[block.rows]
        return hints

    def _normals(self, block: Surveyed) -> np.ndarray:
        """The block's normals, turned with their pieces and then by the hints."""
        survey, hoods = block.findings.survey, block.findings.hoods
        normals = survey.samples.normals * np.where(self.signs < 0, -1, 1)[survey.pieces, None]
        if not (self.hints < 0).any():
            return normals
        noise = np.sqrt(survey.samples.variances)
        signs = Ballot(hoods, normals, survey.trust, noise).hinted(self.hints_for(block))
        return smooth_sides(hoods, signs[:, None] * normals, noise)

    def _mended(
        self, samples: Samples, kept: np.ndarray, findings: Findings
    ) -> tuple[Samples, np.ndarray]:
        """The samples, where those of solids all have the inside behind them, and their rows."""
        hoods, trust = findings.hoods, findings.survey.trust
        skin = measure_skin(samples, hoods, trust, self.scan)
        if (turned := skin.inside_out(hoods)).any():
            samples = samples._replace(normals=samples.normals * np.where(turned, -1, 1)[:, None])
            skin = measure_skin(samples, hoods, trust, self.scan)
        flaps = find_flaps(samples, hoods, skin, findings.thickness, self.exact, self.scan)
        return with_thin_parts(samples, hoods, kept & ~flaps, skin, findings.thickness)


def reading_facts(cloud: PointCloud, count: int) -> dict[str, Any]:
    """What the report says of the reading of `count` points, of which `cloud` holds some or all."""
    return {
        "points_read": count + cloud.dropped,
        "dropped": cloud.dropped,
        "classed_as_noise": cloud.classed_as_noise,
        "crs": cloud.crs,
    }


def survey_block(
    block: Block, noise: float | None, keep_outliers: bool, viewpoint: np.ndarray | None
) -> Surveyed | Barren:
    """The options are those of `surfrecon.fit_surface`."""
    cloud = block.load()
    inside = holds(block.box, cloud.points)
    try:
        findings = survey_cloud(cloud, noise, keep_outliers, viewpoint, block.share)
    except InputError as error:
        return Barren(str(error), int(inside.sum()))
    # A sparse shape is fitted whole or not at all.
    if not findings.thickness.any() and block.share < 1:
        return Barren(NO_SURFACE, int(inside.sum()))
    survey = findings.survey
    own = np.flatnonzero(holds(block.box, survey.samples.tree.points))
    if not own.size:
        return Barren("", int(inside.sum()))
    excerpt, rows = survey.thinned(_EXCERPT[0] * block.share, _EXCERPT[1], own)
    agreement = np.zeros(len(cloud), np.int8)
    if cloud.normals is not None:
        places = follow(findings.points.places, findings.places)
        cosines = dots(cloud.normals, survey.samples.normals.take(places, axis=0))
        agreement[:] = np.sign(cosines) * (places >= 0)
    return Surveyed(block.box, findings, excerpt, rows, inside, agreement)


def settle_blocks(
    loads: list[Callable[[], Any]], surface: Kind, viewpoint: np.ndarray | None, flip: bool
) -> tuple[list[Callable[[], Surveyed]], list[BlockSides], dict[str, Any]]:
    """The results of `survey_block` that hold a surface, their sides, and facts to report."""
    points = sum(load().points for load in loads)
    loads = _with_surface(loads)
    sizes, counts, exacts, excerpts = zip(*map(_outline, loads), strict=True)
    starts = np.cumsum([0, *sizes])
    pieces, turns = merge_nodes(starts[-1], _seam_votes(loads, starts))
    numbered = zip(starts, excerpts, strict=False)
    whole = joined_surveys([part._replace(pieces=start + part.pieces) for start, part in numbered])
    samples = whole.samples._replace(normals=whole.samples.normals * turns[whole.pieces, None])
    present, labels = np.unique(pieces[whole.pieces], return_inverse=True)
    sides = settle_sides(whole._replace(samples=samples, pieces=labels), surface, viewpoint)

    # A piece that lies in a halo alone, and meets none of the next block's, is debris.
    signs, solid, hints = np.zeros(len(pieces)), np.zeros(len(pieces), bool), np.empty(len(labels))
    signs[present], solid[present], hints[samples.tree.order] = sides
    normals = samples.normals * sides.signs[labels, None]
    scan = samples._replace(normals=normals, solid=sides.solid[labels], colors=None)
    exact = bool(np.average(exacts, weights=counts) > 0.5)
    shares = zip(
        np.split(signs[pieces] * turns, starts[1:-1]),
        np.split(solid[pieces], starts[1:-1]),
        np.split(hints, np.cumsum([len(part.masses) for part in excerpts])[:-1]),
        counts,
        strict=True,
    )
    facts = _facts(loads) | {"points": points}
    return (
        loads,
        [BlockSides(*share[:3], flip, exact, share[3], scan) for share in shares],
        facts,
    )


def _outline(load: Callable[[], Surveyed]) -> tuple[int, int, bool, Survey]:
    """A block's counts of pieces and samples, whether its normals are exact, and its excerpt."""
    block = load()
    survey, findings = block.findings.survey, block.findings
    return (
        survey.pieces.max() + 1,
        len(survey.pieces),
        findings.exact,
        deepcopy(block.excerpt),  # so that the block's file is let go
    )


def _with_surface(loads: list[Callable[[], Any]]) -> list[Callable[[], Surveyed]]:
    """Leave out the barren blocks, with a warning. Refuse a scan that has no others."""
    barren = {load: result for load in loads if isinstance(result := load(), Barren)}
    failed = [result for result in barren.values() if result.reason]
    if len(barren) == len(loads):
        raise InputError(failed[0].reason)
    if lost := sum(result.points for result in failed):
        message = f"{lost:,} points in {len(failed)} tiles gave no surface: {failed[0].reason}"
        warnings.warn(message, InputWarning, stacklevel=2)
    return [load for load in loads if load not in barren]


def _seam_votes(loads: list[Callable[[], Surveyed]], starts: np.ndarray) -> Votes:
    """Votes between the pieces of different blocks, from the samples that both have."""
    boxes, edges = np.array([load().box for load in loads]), [np.empty((3, 0))]
    for number, load in enumerate(loads):
        survey = load().findings.survey
        halo = np.flatnonzero(~holds(boxes[number], survey.samples.tree.points))
        points = survey.samples.tree.points[halo]
        for owner, rows in route(boxes, points, np.zeros(len(halo))):
            theirs, ours = loads[owner]().findings.survey, halo[rows]
            twins, gaps = nearest(theirs.samples.tree, points[rows], 1)
            twins, near = twins[:, 0], gaps**2 < survey.samples.areas[ours]
            votes = near * dots(survey.samples.normals[ours], theirs.samples.normals[twins])
            pairs = [starts[number] + survey.pieces[ours], starts[owner] + theirs.pieces[twins]]
            distinct, which = np.unique(pairs, axis=1, return_inverse=True)
            edges.append(np.vstack([distinct, np.bincount(which.ravel(), votes)]))
    first, second, votes = np.hstack(edges)
    return Votes(first.astype(np.int32), second.astype(np.int32), votes.astype(np.float32))


def _facts(loads: list[Callable[[], Surveyed]]) -> dict[str, Any]:
    """The spacing and the noise of the typical point."""
    columns = []
    for findings in (load().findings for load in loads):
        survey = findings.survey
        rows = spread_rows(len(survey.masses), 10_000)
        masses, thickness = survey.masses[rows], findings.thickness[rows]
        # A mean of many points also errs by the shape, which is no noise of its points.
        most = np.where(thickness > 0, (1.2 * thickness) ** 2, np.inf)
        columns.append(
            [
                survey.samples.areas[rows] / masses,
                np.minimum(survey.samples.variances[rows] * masses, most),
                masses * rows.step,
            ]
        )
    *squares, weights = np.hstack(columns)
    spacing, noise = np.sqrt(
        np.quantile(squares, 0.5, axis=1, weights=weights, method="inverted_cdf")
    )
    return {"spacing": float(spacing), "noise": float(noise)}
