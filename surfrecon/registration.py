"""The one call from loose views to one cloud."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.parallel import Progress, report, running
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import as_cloud, reading_facts
from surfrecon.cloud.systems import in_local_frame
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.atomic import PathLike, check_outputs
from surfrecon.formats.local_frame import local_frame
from surfrecon.formats.write_file import check_format
from surfrecon.views.place import place_views
from surfrecon.views.poses import overlaps
from surfrecon.views.views import Views, pose_array, posed, sample_views, view_names, with_views


@dataclass(frozen=True, eq=False)
class Aligned:
    """Views in one frame."""

    cloud: PointCloud
    """The points of the views that were placed, in their order, with all that they carried."""
    poses: list[np.ndarray | None]
    """For each view, the 4×4 matrix that took it to its place, or None if it was left out."""
    report: dict[str, Any]
    """The keys of `surfrecon align --json`."""


def align(
    scans: Any,
    *,
    viewpoints: ArrayLike | None = None,
    preview: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Aligned:
    """Place views that come in any order and any pose, and refine them all.

    scans: a list of paths, arrays or clouds, or one file or cloud that holds several views.
    viewpoints: where the sensor stood in each item's own coordinates: (3,), or one row for each.
    preview: a PNG file to draw each view in, in a colour of its own.

    A view that fits nowhere, or equally well in several ways, is left out with a warning. Raises
    `InputError` if no two views fit together.
    """
    if preview is not None:
        check_outputs([preview], [])
        check_format(preview, [".png"])
    with running(threads, progress):
        cloud = as_cloud(scans, fields=None, viewpoints=viewpoints)
        return align_cloud(cloud, view_names(scans), preview)


def align_cloud(cloud: PointCloud, names: Sequence[str], preview: PathLike | None) -> Aligned:
    """`align` for a cloud that was read from files of these `names`."""
    cloud, frame = with_views(cloud), local_frame(cloud.crs, cloud.points)
    sample = sample_views(in_local_frame(cloud, frame), sensed=True)
    if len(np.unique(sample.views)) < 2:
        raise InputError("there is only one view, so nothing to align; give two or more scans")
    placement = place_views(sample, insist=True)
    poses, radius = placement.alignment.poses, placement.alignment.radius
    count = len(poses)
    names = placement.named(names)
    remarks = placement.remarks(names)
    if np.isfinite(poses[:, 0, 0]).sum() < 2:
        name, cause = next(pair for pair in zip(names, placement.causes, strict=True) if pair[1])
        raise InputError(
            f"no two views could be joined ({name}: {cause}); they must share a fifth of their "
            "surface, with some relief, and be in the same unit"
        )
    for remark in remarks:
        warnings.warn(remark, InputWarning, stacklevel=3)
    sample = sample.moved(poses)
    facts = reading_facts(cloud, len(cloud)) | Views(placement, None).facts(frame)
    assert cloud.views is not None
    sizes = np.bincount(cloud.views, minlength=count).tolist()
    shares, residuals = np.array(overlaps(sample.points, sample.views, count, radius)).tolist()
    facts["views"] = [
        {"name": name, "points": size, "overlap": _known(share), "residual": _known(residual)}
        for name, size, share, residual in zip(names, sizes, shares, residuals, strict=True)
    ]
    facts["warnings"] = [*cloud.warnings, *remarks]
    cloud = posed(cloud, matrices := pose_array(facts["poses"]))
    cloud = replace(cloud, warnings=tuple(facts["warnings"]))
    if preview is not None:
        report("Drawing", 0, 0)
        from surfrecon.checks.view_preview import save_views

        save_views(preview, sample.points, sample.views, facts["views"])
    found = [pose if np.isfinite(pose).all() else None for pose in matrices]
    return Aligned(cloud, found, facts | {"points_used": len(cloud)})


def _known(value: float) -> float | None:
    return value if np.isfinite(value) else None
