"""The commands that describe, measure and show files."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from click import BadParameter
from click.exceptions import Exit

import surfrecon
from surfrecon._support.extras import require
from surfrecon._support.parallel import report
from surfrecon.cli import options
from surfrecon.cli.groups import Argument, Option
from surfrecon.cli.signals import ending_at_once
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import say, working
from surfrecon.errors import InputError

if TYPE_CHECKING:
    from surfrecon import Mesh, PointCloud

_PASS = "pass the --origin and --scale that its summary gave, and any --up that it was made with"
_NO_WINDOW = "cannot open a window here; --preview draws a picture without one"


def _percent(value: float) -> float:
    if not 0 <= value <= 100:
        raise BadParameter(f"it must be a percentage from 0 to 100, not {value:g}.")
    return value


@dataclass(frozen=True)
class Inspection:
    """How a part is held against its model."""

    title: ClassVar = "Inspection"
    align: Annotated[
        bool, Option("--align", help="First move the scan to its best fit, from any pose.")
    ] = False
    tolerance: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=options.positive, help="Count the points within this."),
    ] = None
    require: Annotated[
        float | None,
        Option(metavar="PERCENT", callback=_percent, help="Exit with 3 if fewer are within."),
    ] = None
    max_distance: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=options.positive, help="Leave out points beyond this."),
    ] = None
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.ply", help="Write the points with their deviation."),
    ] = None


def info(
    file: Annotated[Path, Argument(metavar="FILE", help="A cloud or a mesh.")],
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
        from surfrecon.spatial.boxes import box_around

        content = _read_mesh(file) or reading.read([file], fields=None, keep_outliers=True)
        if isinstance(content, surfrecon.Mesh):
            points, facts = content.vertices, {"kind": "mesh", **content.report}
            facts["crossings"] = content.topology.crossings
            names = ["colors"]
        else:
            points, facts = content.points, {"kind": "cloud", **_describe(content)}
            names = ["normals", "colors", "viewpoints", "classes", "weights"]
        facts["fields"] = [name for name in names if getattr(content, name) is not None]
        facts["fields"] += list(content.fields)
        facts["bounds"] = box_around(points).tolist()
    unit = [("Unit", facts["unit"])] if "unit" in facts else []
    show({"file": str(file), **facts}, as_json=run.json, more=unit)


def compare(
    mesh: Annotated[Path, Argument(metavar="MESH", help="PLY, OBJ, STL, GLB, OFF or 3MF.")],
    scans: options.Scans,
    inspection: Inspection,
    reading: options.Reading,
    frame: options.Frame,
    run: options.Running,
    preview: options.Preview = None,
) -> None:
    """Measure how far a scan and a mesh lie from each other.

    Distances are in the scan's units. The shift, turn and scale that the mesh's file records are
    undone; --origin, --scale and --up stand in for a record that is lost.

    \b
    Examples:
      surfrecon compare mesh.ply scan.xyz
      surfrecon compare part.stl part.xyz --preview deviation.png
      surfrecon compare part.stl scan.ply --align --tolerance 0.2 --require 98 -o deviation.ply
    """
    from surfrecon.formats.atomic import check_outputs
    from surfrecon.formats.write_file import check_format

    keywords = dict(vars(inspection))
    required, output = keywords.pop("require"), inspection.output
    if required is not None and inspection.tolerance is None:
        raise BadParameter("it needs a --tolerance.", param_hint="--require")
    check_outputs([output, preview], [mesh, *scans])
    for path, suffix in ((output, ".ply"), (preview, ".png")):
        if path:
            check_format(path, [suffix])
    with working(run):
        from surfrecon.checks import compare as checks

        if (surface := _read_mesh(mesh)) is None:
            raise InputError(f"{mesh}: it has no faces; name the mesh first and the scan second")
        surface = _with_frame(surface, mesh, frame)
        scan = reading.read(scans, fields=None if output else ())
        facts = checks.compare(surface, scan, preview=preview, **keywords)
    facts.pop("deviations", None)
    files = [
        (label, str(path)) for label, path in (("Preview", preview), ("Wrote", output)) if path
    ]
    show(facts, as_json=run.json, more=files)
    if required is not None and facts["within"] < required / 100:
        say(f"failed: {facts['within']:.3%} of the points are within tolerance, not {required:g}%")
        raise Exit(3)


def view(
    files: Annotated[list[Path], Argument(metavar="FILE", help="Clouds and meshes.")],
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
        shapes = [_for_open3d(o3d, _read_mesh(file) or reading.read([file])) for file in files]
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


def _with_frame(mesh: "Mesh", path: Path, given: options.Frame) -> "Mesh":
    """The mesh with a record of the transform that is `given`, or else of its file's."""
    from surfrecon.export.options import OutputOptions
    from surfrecon.formats.notes import FRAME_KEYS, UNTURNED
    from surfrecon.formats.write_file import up_axis
    from surfrecon.mesh.frame import Frame, direction, turn_between

    OutputOptions(**vars(given))  # It refuses what no mesh was written with.
    record = {key: mesh.report[key] for key in FRAME_KEYS if key in mesh.report}
    if given.origin is not None or given.scale is not None:
        record |= {"origin": given.origin or (0, 0, 0), "scale": given.scale or 1.0}
    elif record.get("origin", ()) is None:
        raise InputError(f"{path}: it had no room to record how the mesh was moved; {_PASS}")
    if given.up is not None:
        turn = turn_between(direction("up", given.up), direction("up", up_axis(path)))
        record["axes"] = Frame(turn=turn).record().get("axes", UNTURNED)
    return surfrecon.Mesh(mesh.vertices, mesh.faces, colors=mesh.colors, report=record)


def _read_mesh(path: Path) -> "Mesh | None":
    from surfrecon.formats.meshes import read_mesh

    report("Reading", 0, 0)
    found = read_mesh(path)
    if found is None:
        return None
    facts = found.frame | ({"unit": found.unit} if found.unit else {})
    return surfrecon.Mesh(found.vertices, found.faces, colors=found.colors, report=facts)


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
    vectors = o3d.utility.Vector3dVector
    shape = o3d.geometry.PointCloud(vectors(content.points))
    if content.normals is not None:
        shape.normals = vectors(content.normals)
    if content.colors is not None:
        shape.colors = vectors(content.colors / 255)
    return shape
