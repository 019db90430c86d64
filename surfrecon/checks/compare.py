"""How far a mesh and a scan lie from each other, both ways."""

import os
from typing import Any

import numpy as np

from surfrecon._support.parallel import Progress, report, running
from surfrecon.checks.sampling import MeshSample, sample_mesh
from surfrecon.checks.verdict import Check
from surfrecon.cloud.read import as_cloud
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, check_outputs
from surfrecon.formats.local_frame import local_frame
from surfrecon.formats.meshes import read_mesh
from surfrecon.formats.write_file import check_format
from surfrecon.mesh.distance import deviation, summarise
from surfrecon.mesh.local import side_by_side
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

_MOVED = (
    "the scan lies far from the mesh; if that was moved, pass the --origin and --scale that its "
    "summary gave, and any --up that it was made with"
)


def compare(
    mesh: Mesh | PathLike,
    cloud: Any,
    *,
    preview: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure a mesh, or a mesh file, against anything that `reconstruct` takes.

    Any shift, turn or scale that the mesh records is undone, so lengths are in the scan's units.
    `preview` is a PNG file to draw the result in. The keys are those of `surfrecon compare --json`:

    deviation: statistics of the distance from each point to the mesh.
    gap: those of the distance from the mesh, sampled by area, to the nearest point.
    missed: the share of the points that lie off the mesh, judged at their spacing and noise.
    unsupported: the share of the mesh's area that has no point near it.
    warnings: what was warned of, as a list of lines.
    """
    if preview is not None:
        check_outputs([preview], [])
        check_format(preview, [".png"])
    with running(threads, progress):
        surface, scan = _as_mesh(mesh), as_cloud(cloud)
        surface, (scan,) = side_by_side(surface, [scan], local_frame(scan.crs, scan.points))
        sample = sample_mesh(surface.vertices, surface.faces)
        if not len(sample.places):
            raise InputError("the mesh has no area")
        distances = measure(surface, scan.points, preview, scan.weights)
        size = min(np.ptp(points, axis=0).max() for points in (surface.vertices, scan.points))
        cause = _MOVED if 0 < size < 4 * distances["median"] else None
        return {
            "points_read": len(scan),
            "dropped": scan.dropped,
            "deviation": distances,
            "gap": _gaps(sample, scan.points),
            **Check(scan).judge(sample, cause=cause),
        }


def measure(
    mesh: Mesh, points: np.ndarray, preview: PathLike | None, weights: np.ndarray | None = None
) -> dict[str, float]:
    """Statistics of the points' distances from the mesh. Draws them too if `preview` is a path."""
    deviations = deviation(mesh.vertices, mesh.faces, points)
    if preview:
        report("Drawing", 0, 0)
        from surfrecon.checks.preview import save_preview

        save_preview(preview, mesh, points, deviations, weights)
    return summarise(deviations)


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
