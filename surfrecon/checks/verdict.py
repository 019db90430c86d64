"""The check of every result: two shares for the report, and warnings where they are large."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import together
from surfrecon.checks.agreement import Agreement, find_agreement
from surfrecon.checks.crossed import crossed_share
from surfrecon.checks.sampling import FARTHEST, SIZE, MeshSample, sample_scan
from surfrecon.cloud.cloud import PointCloud
from surfrecon.errors import InputError, InputWarning
from surfrecon.samples.samples import Samples
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

# Sound scans stay under half of this, with their rims and small filled holes.
_LARGE = 0.1
# A dirty but sound scan has up to one stray in twenty points, which the mesh must miss.
_MISSED = 0.07
# Sheets cross along lines, which hold few of the points. Sound scans stay under half of this.
_CROSSED = 0.007
_FINE = (2000, 20)  # probes among samples, and the degrees by which their sheets may bend
_MANY = 10  # scraps: fewer are more likely small things that were meant to be scanned
# A degree is 100 km, so land in degrees is hundreds of times taller than it is wide.
_TALL = 30


class Check:
    """What is kept of a scan to judge its meshes by. A random part of the scan will do.

    Make it before the fit: it warns at once of what the points alone give away.
    """

    def __init__(self, cloud: PointCloud) -> None:
        self._scan = sample_scan(cloud.points, cloud.weights)
        # The sample will not do here: it merges a plan that is minute beside its heights.
        rows = generator("units").choice(len(cloud), min(len(cloud), SIZE), replace=False)
        self._doubts = _doubts_about_units(cloud.points[rows].clip(-FARTHEST, FARTHEST))
        self._heard = [*cloud.warnings, *_say(self._doubts)]

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add the likely cause to a refusal of the fit or the mesher, if one is known."""
        try:
            yield
        except InputError as error:
            if not self._doubts:
                raise
            raise InputError(f"{error}; {self._doubts[0]}") from error

    def judge(
        self,
        mesh: MeshSample,
        scraps: np.ndarray | None = None,
        *,
        partial: bool = False,
        leeway: float = 0.0,
        cause: str | None = None,
        more: Iterable[str] = (),
        samples: Samples | None = None,
    ) -> dict[str, Any]:
        """Warn of what is wrong, and return `missed`, `unsupported` and `warnings` for the report.

        `scraps` are the areas of its separate sheets on which few samples lie.
        A mesh is `partial` if the caller asked for only some of it, so that points must be missed.
        `leeway` is how far from the points the caller has allowed it to lie.
        A `cause` that the caller knows is warned of in place of the likely ones, and `more` faults
        that it has found before them. The `samples` of its fit show finer crossings than this
        check's own few points do.
        """
        if not len(mesh.places):
            return {"missed": 1.0, "unsupported": 0.0, "warnings": list(self._heard)}
        found, fine = together(
            lambda: find_agreement(self._scan, mesh, leeway), lambda: _finely_crossed(samples)
        )
        found = found._replace(crossed=max(found.crossed, fine))
        # Whatever else is wrong follows from coordinates in degrees, which were warned of.
        faults = [] if self._doubts else [*more, *_faults(found, partial), *_shreds(mesh, scraps)]
        return {
            "missed": round(found.missed, 3),
            "unsupported": round(found.unsupported, 3),
            "warnings": self._heard + _say([cause] if cause else faults),
        }


def _finely_crossed(samples: Samples | None) -> float:
    if samples is None or samples.solid.all():
        return 0.0
    return crossed_share(samples.tree, samples.normals, np.ones(len(samples.areas)), *_FINE)


def _faults(found: Agreement, partial: bool) -> Iterator[str]:
    if found.crossed > _CROSSED:
        yield (
            f"sheets of points pass through each other, and {found.crossed:.0%} of the points lie "
            "where they cross: unless they are solids that overlap, the views are probably not "
            "aligned; pass each as a file of its own, so that they can be"
        )
    if found.missed > _MISSED and not partial:
        yield (
            f"the mesh misses {found.missed:.0%} of the points: they may be foliage, false points, "
            "lone scan lines, buried faces, splats within the object, or views that are not "
            "aligned; see where with --preview, then align the views, or keep such points with "
            "--keep-outliers"
        )
    if found.unsupported > _LARGE:
        yield (
            f"{found.unsupported:.0%} of the mesh's area has no point near it: it spans what was "
            "never scanned, so sizes and volumes there are guesses; see where with --preview, "
            "then scan those sides, or leave them out with --surface open and a small --fill-holes"
        )
    if found.layered > _LARGE:
        yield (
            f"{found.layered:.0%} of the points lie in two layers with the mesh between them: the "
            "views are not aligned, or a wall is too thin to tell from the noise; align the "
            "views, or give the scanner's true --noise and its normals"
        )


def _shreds(mesh: MeshSample, scraps: np.ndarray | None) -> Iterator[str]:
    if scraps is None or len(scraps) < _MANY:
        return
    if (share := scraps.sum() / mesh.areas.sum()) > _LARGE:
        yield (
            f"{share:.0%} of the mesh's area is in {len(scraps):,} scraps of few points each, "
            "whose shapes are guesses: they may be foliage, or things that a scanner only grazed "
            "from afar; scan those from closer by, or leave them out with --crop or --keep-largest"
        )


def _doubts_about_units(points: np.ndarray) -> list[str]:
    """Say if x and y look like longitude and latitude, in either order, and z like a height."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    (width, depth, height), farthest = high - low, np.sort(np.maximum(-low, high)[:2])
    is_tall = height > _TALL * max(width, depth) and min(width, depth) > 0
    if not is_tall or (farthest > (90, 360)).any():
        return []
    # A pole or a shaft is tall too, but neighbours in its plan lie at any height.
    plan = build_tree(points * [1, 1, 0])
    heights = points[plan.order, 2][nearest(plan, plan.points, 2)[0]]
    if np.median(np.ptp(heights, axis=1)) > height / 5:
        return []
    return [
        f"x and y look like degrees of longitude and latitude, since z spans "
        f"{height / max(width, depth):,.0f} times as much as they do; project the points first "
        "(to UTM, say)"
    ]


def _say(messages: list[str]) -> list[str]:
    for message in messages:
        warnings.warn(message, InputWarning, stacklevel=4)
    return messages
