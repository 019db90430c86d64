"""How far a mesh and a scan lie from each other, both ways."""

import os
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from surfrecon._support.parallel import Progress, report, running
from surfrecon.checks.best_fit import Model
from surfrecon.checks.sampling import MeshSample, sample_mesh
from surfrecon.checks.verdict import Check
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import as_cloud
from surfrecon.cloud.systems import in_local_frame
from surfrecon.cloud.write import write_cloud
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, all_or_none, check_outputs
from surfrecon.formats.local_frame import LocalFrame, local_frame
from surfrecon.formats.meshes import read_mesh
from surfrecon.formats.write_file import check_format
from surfrecon.mesh.distance import summarise
from surfrecon.mesh.frame import Frame
from surfrecon.mesh.local import side_by_side
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.views.views import posed

_MOVED = (
    "the scan lies far from the mesh; if that was moved, pass the --origin and --scale that its "
    "summary gave, and any --up that it was made with; else pass --align"
)
_UNLIKE = (
    "even at its best fit, most of the scan lies far from the mesh: check that they are of the "
    "same part and in the same unit, and leave out a table or a fixture with --max-distance"
)
_HINT = ("; if the scan is in another frame, pass --align", "; check that it is the same part")


def compare(
    mesh: Mesh | PathLike,
    cloud: Any,
    *,
    align: bool = False,
    tolerance: float | None = None,
    max_distance: float | None = None,
    output: PathLike | None = None,
    preview: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure a mesh, or a mesh file, against anything that `reconstruct` takes.

    Any shift, turn or scale that the mesh records is undone, so lengths are in the scan's units.

    align: first move the scan to where it fits best, from any pose. Defects do not pull it.
    tolerance: the deviation, to either side, up to which a point counts as `within`.
    max_distance: leave points that lie further from the mesh out of all figures.
    output: a PLY file for the points, in their order and coloured, with a `deviation` field.
    preview: a PNG file to draw the result in.

    The keys are those of `surfrecon compare --json`:

    deviation: statistics of the distance from each point to the mesh.
    gap: those of the distance from the mesh, sampled by area, to the nearest point.
    missed: the share of the points that lie off the mesh, judged at their spacing and noise.
    unsupported: the share of the mesh's area that has no point near it.
    pose, within, beyond: the scan's 4×4 move, the share within the tolerance, and the count of
        points that are left out. Each comes with its option.
    warnings: what was warned of, as a list of lines.

    With any of the first four options, `deviations` has each point's signed distance, positive
    outside, or NaN if it is left out.
    """
    for name, length in (("tolerance", tolerance), ("max_distance", max_distance)):
        if length is not None and not (isinstance(length, Real) and 0 < length < np.inf):
            raise InputError(f"{name} must be a positive length, not {length!r}")
    sources = [mesh, *(cloud if isinstance(cloud, list | tuple) else [cloud])]
    check_outputs([output, preview], [s for s in sources if isinstance(s, str | os.PathLike)])
    for path, suffix in ((output, ".ply"), (preview, ".png")):
        if path is not None:
            check_format(path, [suffix])
    with running(threads, progress), all_or_none():
        mesh, given = _as_mesh(mesh), as_cloud(cloud, fields=() if output is None else None)
        frame = local_frame(given.crs, given.points)
        # A model that a scan must be aligned with is not in the scan's coordinate system.
        surface, _ = side_by_side(mesh, [], LocalFrame() if align else frame)
        scan = in_local_frame(given, frame)
        sample = sample_mesh(surface.vertices, surface.faces)
        if not len(sample.places):
            raise InputError("the mesh has no area")
        facts: dict[str, Any] = {"points_read": len(scan), "dropped": scan.dropped}
        model = Model(surface.vertices, surface.faces, max_distance)
        if align:
            report("Aligning", 0, 0)
            pose, count = (
                model.best_pose(scan.points),
                1 if scan.views is None else scan.views.max() + 1,
            )
            given = scan = posed(replace(scan, crs=None), np.tile(pose, (count, 1, 1)))
            pose[:3, :3] = pose[:3, :3] @ frame.matrix
            facts["pose"] = pose.tolist()
        each = model.gauge(scan.points, "Measuring deviation")[0]
        near, deviations = scan, each
        if max_distance is not None:
            if (far := np.abs(each) > max_distance).all():
                raise InputError(f"no point lies within {max_distance:g} of the mesh{_HINT[align]}")
            near, deviations, each = scan.select(~far), each[~far], np.where(far, np.nan, each)
            facts["beyond"] = int(far.sum())
        if tolerance is not None:
            facts["within"] = float(np.mean(np.abs(deviations) <= tolerance))
        facts |= {"deviation": summarise(deviations), "gap": _gaps(sample, near.points)}
        cause = _cause(model, near.points, facts["deviation"]["median"], align)
        facts |= Check(near).judge(sample, cause=cause)
        if output is not None:
            _write(output, given, Frame.recorded(mesh.report), surface, each, tolerance)
        if preview is not None:
            report("Drawing", 0, 0)
            from surfrecon.checks.preview import save_preview

            save_preview(preview, surface, near.points, deviations, near.weights, tolerance)
    asked = align or any(option is not None for option in (tolerance, max_distance, output))
    return facts | {"deviations": each} if asked else facts


def _cause(model: Model, points: np.ndarray, median: float, aligned: bool) -> str | None:
    """Why the deviation says little about the part, if that is so."""
    size = min(longest_side(model.vertices), longest_side(points))
    if aligned:
        return _UNLIKE if median > size / 50 else None
    if 0 < size < 4 * median:
        return _MOVED
    if (gain := model.gain_by_moving(points)) is None:
        return None
    return (
        "a rigid move of the scan would bring its median deviation from {:.3g} down to {:.3g}: "
        "it is probably not aligned with the mesh; pass --align".format(*gain)
    )


def _write(
    path: PathLike,
    scan: PointCloud,
    frame: Frame,
    mesh: Mesh,
    deviations: np.ndarray,
    tolerance: float | None,
) -> None:
    """Write the points, coloured by deviation, in the `frame` of the mesh's file."""
    from surfrecon.checks.chart import color_scale

    report("Writing", 0, 0)
    scale = color_scale(mesh.vertices, deviations, tolerance)
    moved = frame.record() != Frame().record()
    cloud = PointCloud(
        frame.apply(scan.points),
        colors=scale(deviations),
        classes=scan.classes,
        fields={**scan.fields, "deviation": deviations},
        crs=None if moved else scan.crs,
    )
    write_cloud(path, cloud)


def _gaps(mesh: MeshSample, points: np.ndarray) -> dict[str, float]:
    gaps = nearest(build_tree(points), mesh.places, 1)[1]
    median, p95 = np.quantile(gaps, [0.5, 0.95], weights=mesh.areas, method="inverted_cdf")
    return {
        "mean": float(np.average(gaps, weights=mesh.areas)),
        "rms": float(np.sqrt(np.average(gaps**2, weights=mesh.areas))),
        "median": float(median),
        "p95": float(p95),
        "max": float(gaps.max()),
    }


def _as_mesh(mesh: Any) -> Mesh:
    if isinstance(mesh, Mesh):
        return mesh
    if not isinstance(mesh, str | os.PathLike):
        raise InputError(f"compare takes a Mesh or its file first, not {type(mesh).__name__}")
    if (found := read_mesh(mesh)) is None:
        raise InputError(f"{mesh}: it has no faces; name the mesh first and the scan second")
    return Mesh(found.vertices, found.faces, colors=found.colors, report=found.frame)
