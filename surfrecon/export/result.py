"""Finish a mesh for its purpose, and write its files."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud, merge
from surfrecon.cloud.read import as_cloud
from surfrecon.export.options import OutputOptions
from surfrecon.formats.atomic import PathLike, all_or_none
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.formats.write_file import up_axis
from surfrecon.formats.write_obj import companions
from surfrecon.mesh.clip import checked_box
from surfrecon.mesh.distance import deviation, summarise
from surfrecon.mesh.fields import fields_at
from surfrecon.mesh.frame import Frame, direction
from surfrecon.mesh.halfedges import link
from surfrecon.mesh.local import side_by_side
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.standing import stood, support_frame
from surfrecon.mesh.texture import bake
from surfrecon.spatial.boxes import longest_side

Chunks = Callable[[], Iterable[PointCloud]]
"""Goes through a scan once for each call, in clouds that fit in memory."""

_PREVIEW_POINTS = 2_000_000  # of a streamed scan: several for each pixel of a view


def write_result(
    mesh: Mesh,
    scan: Chunks | None,
    output: PathLike,
    options: OutputOptions,
    left_out: PointCloud | None = None,
) -> dict[str, Any]:
    """Write `mesh`, which lies in the scan's coordinates, and return the report of the result.

    `scan` is called only if `options.needs_scan`, and one of its clouds is held at a time.
    The preview also shows the points that were `left_out` of it, around an object.
    """
    mesh = _clipped_and_simplified(mesh, options)
    if options.thickness is not None:
        report("Thickening", 0, 0)
        mesh = _thickened(mesh, options.thickness, options.size)
    placed = _placed(mesh, options, up_axis(output))
    if scan and options.texture:
        true, clouds = side_by_side(mesh, scan())
        placed.texture = bake(true.vertices, mesh.faces, clouds, int(options.texture))
    if scan and (names := options.field_names):
        report("Carrying the fields", 0, 0)
        true, clouds = side_by_side(mesh, (as_cloud(c, fields=names) for c in scan()))
        placed.fields = fields_at(true.vertices, clouds)
    facts = dict(placed.report)
    beside = (
        companions(Path(output)) if placed.texture and Path(output).suffix.lower() == ".obj" else ()
    )
    if others := [os.fspath(path) for path in (*beside, scan and options.preview) if path]:
        facts["other_files"] = others
    with all_or_none():
        report("Writing", 0, 0)
        placed.save(output, ascii=options.ascii)
        if scan and options.preview:
            mesh.texture = placed.texture
            clouds = iter([_points_to_draw(scan, options), *filter(None, [left_out])])
            true, (cloud, *rest) = side_by_side(mesh, clouds)
            up = _up_in_scan(placed, options, up_axis(output))
            facts["deviation"] = _draw(options.preview, true, cloud, up, *rest)
    return facts


def _draw(
    path: PathLike,
    mesh: Mesh,
    cloud: PointCloud,
    up: np.ndarray | None,
    left_out: PointCloud | None = None,
) -> dict[str, float]:
    """Write the preview, and return statistics of the points' distances from the mesh."""
    from surfrecon.checks.preview import save_preview

    deviations = deviation(mesh.vertices, mesh.faces, cloud.points)
    report("Drawing", 0, 0)
    around = None if left_out is None else left_out.points
    save_preview(path, mesh, cloud.points, deviations, cloud.weights, up=up, left_out=around)
    return summarise(deviations)


def _up_in_scan(placed: Mesh, options: OutputOptions, up: str) -> np.ndarray | None:
    """The direction in the scan's local frame that is the file's `up`. None if nothing tells."""
    if options.up is None and (frame := support_frame(placed.report)):
        return frame.turn[2]
    if options.up is None and not options.on_bed and "axes" not in placed.report:
        return direction("up", "z") if placed.report.get("crs") else None
    upward = np.linalg.solve(Frame.recorded(placed.report).turn, direction("up", up))
    upward = LocalFrame.recorded(placed.report).matrix @ upward
    return upward / np.linalg.norm(upward)


def _clipped_and_simplified(mesh: Mesh, options: OutputOptions) -> Mesh:
    """The clipped mesh, with no more than `options.faces` faces once it has its wall.

    Simplifying would bend a cap and its rim, so it is done before the cut, until the cut fits.
    """
    while True:
        cut = mesh if options.clip is None else mesh.clipped(options.clip)
        count = len(cut.faces)
        if options.thickness is not None and (cut.volume or 0) <= 0:
            count = 2 * (count + int((link(cut.faces, len(cut.vertices)).twins < 0).sum()))
        if options.faces is None or count <= options.faces:
            return cut
        # A rim keeps its faces longer than the rest. Aiming a little low saves further rounds.
        aim = options.faces if count == len(mesh.faces) else 0.98 * options.faces
        wanted = max(int(len(mesh.faces) * aim / count), 1)
        mesh = mesh.simplified(wanted)
        if len(mesh.faces) > wanted:  # It has warned that it can go no further.
            return mesh if options.clip is None else mesh.clipped(options.clip)


def _thickened(mesh: Mesh, thickness: float, size: float | None) -> Mesh:
    """The mesh with a wall that is `thickness` thick after any scaling to `size`."""
    if size is None:
        return mesh.thickened(thickness)
    share, longest = thickness / size, longest_side(mesh.vertices * mesh._stretch)
    solid = mesh.thickened(share * longest)
    growth = longest_side(solid.vertices * mesh._stretch) / longest - 1
    # Where the wall adds to the longest side, the solid is scaled down more than the sheet alone.
    return solid if growth < 0.005 else mesh.thickened(share * longest / max(1 - growth, share))


def _placed(mesh: Mesh, options: OutputOptions, up: str) -> Mesh:
    """The mesh in the frame of the file, whose up axis is `up`."""
    wants_up = options.on_bed or options.size is not None or up != "z"
    if wants_up and options.up is None and support_frame(mesh._history):
        mesh = stood(mesh, up, options.origin)
    elif options.origin is not None:
        mesh = mesh.transformed(origin=options.origin)
    if options.up is not None:
        mesh = mesh.turned(options.up, up)
    if options.scale is not None:
        mesh = mesh.transformed(scale=options.scale)
    if options.size is not None:
        mesh = mesh.resized(options.size)
    return mesh.on_bed(up) if options.on_bed else mesh


def _points_to_draw(scan: Chunks, options: OutputOptions) -> PointCloud:
    """The points inside the clip: all of a scan in one piece, and a sample of a long stream."""
    box = checked_box([-np.inf] * 3 + [np.inf] * 3 if options.clip is None else options.clip)
    random, share = generator("points to draw"), 1.0
    kept: list[PointCloud] = []
    for cloud in scan():
        if sum(map(len, kept)) > _PREVIEW_POINTS:
            kept, share = [part.select(random.random(len(part)) < 0.5) for part in kept], share / 2
        inside = ((box[0] <= cloud.points) & (cloud.points <= box[1])).all(axis=1)
        kept.append(cloud.select(inside & (random.random(len(cloud)) < share)))
    return merge(kept) if any(map(len, kept)) else cloud
