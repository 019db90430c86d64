"""The command that draws plans and profiles: `section`."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import surfrecon
from surfrecon.cli import options
from surfrecon.cli.groups import Argument, Option
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working
from surfrecon.errors import InputError

if TYPE_CHECKING:
    from surfrecon import Mesh

_LISTED = 40  # outlines in the summary


def section(
    files: Annotated[
        list[Path], Argument(metavar="SCAN|MESH", help="One mesh, or scans to reconstruct.")
    ],
    output: options.Output,
    at: Annotated[
        str, Option(metavar="PLANE", help="Such as z=1.2; or with --normal a point, such as 4,2,0.")
    ],
    normal: Annotated[
        options.Point | None, Option(metavar="X Y Z", help="Of a plane through a point.")
    ] = None,
    every: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=options.positive, help="Repeat the cut, both ways."),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=options.positive, help="How uneven a straight wall is."),
    ] = None,
    *,
    reading: options.Reading,
    cleaning: options.Cleaning,
    fitting: options.Fitting,
    run: options.Running,
) -> None:
    """Cut a scan or a mesh by a plane, and write the outlines: GeoJSON, DXF or SVG.

    \b
    Examples:
      surfrecon section room.e57 --at z=1.2 -o plan.dxf
      surfrecon section tunnel.ply --at x=0 --every 5 -o profiles.geojson
      surfrecon section part.stl --at 10,0,4 --normal 1 1 0 -o profile.svg
    """
    started = time.perf_counter()
    with working(run):
        from surfrecon.formats.atomic import check_outputs
        from surfrecon.formats.write_file import check_format
        from surfrecon.formats.write_lines import LINE_SUFFIXES
        from surfrecon.mesh.section import checked_plane

        check_format(output, LINE_SUFFIXES)
        check_outputs([output], files)
        plane = checked_plane(_place(at), normal)
        mesh = _mesh(files, reading, cleaning, fitting)
        facts = mesh.section(*plane, every=every, tolerance=tolerance).save(output)
    if run.json or not run.quiet:
        facts["seconds"] = round(time.perf_counter() - started, 3)
        show(facts, as_json=run.json, more=_lines(facts))


def _place(at: str) -> str | list[float]:
    """The point that `--at` gives, or else its words."""
    try:
        x, y, z = map(float, at.replace(",", " ").split())
    except ValueError:
        return at
    return [x, y, z]


def _mesh(
    files: list[Path],
    reading: options.Reading,
    cleaning: options.Cleaning,
    fitting: options.Fitting,
) -> "Mesh":
    from surfrecon.formats.local_frame import local_frame
    from surfrecon.formats.meshes import read_mesh

    if len(files) == 1 and (found := read_mesh(files[0])):
        if any(given != type(given)() for given in (reading, cleaning, fitting)):
            raise InputError(f"{files[0]} is a mesh, and takes no options for reading or fitting")
        noted = (line.removeprefix("crs ") for line in found.notes if line.startswith("crs "))
        crs = None if found.frame else "".join(noted) or None
        facts = {"crs": crs} | local_frame(crs, found.vertices).record()
        return surfrecon.Mesh(found.vertices, found.faces, report=facts)
    keywords = cleaning.keywords() | vars(fitting)
    sensors = keywords.pop("viewpoint") if len(cleaning.viewpoint or ()) > 1 else None
    cloud = reading.read(files, keep_outliers=cleaning.keep_outliers, viewpoints=sensors)
    return surfrecon.reconstruct(cloud, **keywords)


def _lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    outlines, normal = facts["outlines"], facts["normal"]
    axis = f"{'xyz'[normal.index(1)]}=" if 1 in normal else "at "
    for number, outline in enumerate(outlines[:_LISTED], 1):
        area = "open" if outline["area"] is None else f"area {outline['area']:.6g}"
        segments = f"{outline['segments']:,} segment{'s' * (outline['segments'] > 1)}"
        measures = f"length {outline['length']:.6g}, {area}, {segments}"
        yield f"Outline {number}", f"{axis}{outline['position']:.10g}: {measures}"
    if len(outlines) > _LISTED:
        yield "", f"and {len(outlines) - _LISTED:,} more, which --json lists"
