"""The commands that describe, measure and show files."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

import surfrecon
from surfrecon._support.extras import require
from surfrecon._support.parallel import report
from surfrecon.cli import options
from surfrecon.cli.outputs import check_outputs
from surfrecon.cli.signals import ending_at_once
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import say, working
from surfrecon.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from surfrecon import Mesh, PointCloud

_NO_WINDOW = "cannot open a window here; --preview draws a picture without one"


def info(
    file: Annotated[Path, Argument(metavar="FILE", readable=False, help="A cloud or a mesh.")],
    reading: options.Reading,
    run: options.Running,
) -> None:
    """Describe a cloud or a mesh.

    \b
    Examples:
      surfrecon info survey.laz
      surfrecon info mesh.stl --json
    """
    with working(run):
        content = _read_either(file, reading)
        if isinstance(content, surfrecon.Mesh):
            points, facts = content.vertices, {"kind": "mesh", **content.report}
            names = ["colors"]
        else:
            points, facts = content.points, {"kind": "cloud", **_describe(content)}
            names = ["normals", "colors", "viewpoints", "classes"]
        facts["fields"] = [name for name in names if getattr(content, name) is not None]
        facts["bounds"] = [points.min(axis=0).tolist(), points.max(axis=0).tolist()]
    show({"file": str(file), **facts}, as_json=run.json)


def compare(
    mesh: Annotated[
        Path, Argument(metavar="MESH", readable=False, help="PLY, OBJ, STL, GLB or OFF.")
    ],
    scans: options.Scans,
    reading: options.Reading,
    frame: options.Frame,
    run: options.Running,
    preview: options.Preview = None,
) -> None:
    """Measure how far a scan's points lie from a mesh.

    If the mesh was written with --origin or --scale, give the same here. Distances are in the
    scan's units.

    \b
    Examples:
      surfrecon compare mesh.ply scan.xyz
      surfrecon compare part.stl part.xyz --scale 1000 --preview deviation.png
    """
    import numpy as np

    check_outputs([mesh, *scans], (preview, [".png"]))
    with working(run):
        if (surface := _read_mesh(mesh)) is None:
            raise InputError(f"{mesh}: it has no faces; name the mesh first and the scan second")
        if frame.given():
            scale = frame.scale or 1.0
            origin = -scale * np.array(frame.origin or (0, 0, 0))
            surface = surface.transformed(origin=origin, scale=1 / scale)
        cloud = reading.read(scans)
        facts = {"points_read": len(cloud), "dropped": cloud.dropped}
        deviation = measure(surface, cloud.points, preview)
    size = min(np.ptp(points, axis=0).max() for points in (surface.vertices, cloud.points))
    if 0 < size < 4 * deviation["median"]:
        say("warning: the scan lies far from the mesh; was that written with --origin or --scale?")
    show(facts | {"deviation": deviation}, as_json=run.json)


def view(
    files: Annotated[
        list[Path], Argument(metavar="FILE", readable=False, help="Clouds and meshes.")
    ],
    reading: options.Reading,
) -> None:
    """Show clouds and meshes together in Open3D's viewer.

    \b
    Examples:
      surfrecon view mesh.ply scan.laz
    """
    o3d = require("open3d", "open3d")
    # With no screen, Open3D opens a window that nobody can see or close, and waits.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError(_NO_WINDOW)
    with working(options.Running()):
        shapes = [_for_open3d(o3d, _read_either(file, reading)) for file in files]
    # The viewer draws in single precision, which would make steps of survey coordinates.
    centre = shapes[0].get_center()
    viewer = o3d.visualization.Visualizer()
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        if not viewer.create_window("surfrecon"):
            raise InputError(_NO_WINDOW)
    try:
        for shape in shapes:
            viewer.add_geometry(shape.translate(-centre))
        viewer.get_render_option().mesh_show_back_face = True
        with ending_at_once():
            viewer.run()
    finally:
        viewer.destroy_window()


def measure(mesh: "Mesh", points: "np.ndarray", preview: Path | None) -> dict[str, float]:
    """Statistics of the points' distances from the mesh. Draws them too if `preview` is a path."""
    from surfrecon.mesh.distance import deviation, summarise

    deviations = deviation(mesh.vertices, mesh.faces, points)
    if preview:
        report("Drawing", 0, 0)
        from surfrecon.checks.preview import save_preview

        save_preview(preview, mesh, points, deviations)
    return summarise(deviations)


def _read_mesh(path: Path) -> "Mesh | None":
    from surfrecon.formats.meshes import read_mesh

    report("Reading", 0, 0)
    found = read_mesh(path)
    return found and surfrecon.Mesh(found.vertices, found.faces, colors=found.colors)


def _read_either(path: Path, reading: options.Reading) -> "Mesh | PointCloud":
    return _read_mesh(path) or reading.read([path])


def _describe(cloud: "PointCloud") -> dict[str, Any]:
    import numpy as np

    classes = None
    if cloud.classes is not None:
        counts = np.bincount(cloud.classes).tolist()
        classes = {str(code): count for code, count in enumerate(counts) if count}
    return {
        "points_read": len(cloud),
        "dropped": cloud.dropped,
        "classes": classes,
        "crs": cloud.crs,
    }


def _for_open3d(o3d: Any, content: "Mesh | PointCloud") -> Any:
    if isinstance(content, surfrecon.Mesh):
        return content.to_open3d()
    vectors = o3d.utility.Vector3dVector  # It refuses read-only arrays.
    shape = o3d.geometry.PointCloud(vectors(content.points.copy()))
    if content.normals is not None:
        shape.normals = vectors(content.normals.copy())
    if content.colors is not None:
        shape.colors = vectors(content.colors / 255)
    return shape
