"""Finish a mesh for its purpose, and write its files."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.export.options import OutputOptions
from surfrecon.formats.atomic import PathLike
from surfrecon.mesh.distance import deviation, summarise
from surfrecon.mesh.mesh import Mesh

Chunks = Callable[[], Iterable[PointCloud]]
"""Goes through a scan once for each call, in clouds that fit in memory."""


def write_result(
    mesh: Mesh, scan: Chunks | None, output: PathLike, options: OutputOptions
) -> dict[str, Any]:
    """Write `mesh`, which lies in the scan's coordinates, and return the report of the result.

    `scan` is called only if `options.needs_scan`, and one of its clouds is held at a time.
    """
    mesh = mesh.simplified(options.faces) if options.faces else mesh
    frame: dict[str, Any] = {"origin": options.origin, "scale": options.scale}
    frame = {name: value for name, value in frame.items() if value is not None}
    placed = mesh.transformed(**frame) if frame else mesh
    report("Writing", 0, 0)
    placed.save(output, ascii=options.ascii)
    facts = dict(placed.report)
    if options.preview and scan:
        from surfrecon.checks.preview import save_preview

        points = np.concatenate([cloud.points for cloud in scan()])
        deviations = deviation(mesh.vertices, mesh.faces, points)
        report("Drawing", 0, 0)
        save_preview(options.preview, mesh, points, deviations)
        facts["deviation"] = summarise(deviations)
    return facts
