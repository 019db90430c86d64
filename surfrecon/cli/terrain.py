"""The commands for ground that has one height at each place: `terrain` and `volume`."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

from surfrecon.cli import options
from surfrecon.cli.groups import Option
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working
from surfrecon.cli.tiling import connected
from surfrecon.errors import InputError

Building = Annotated[
    float | None,
    Option(
        metavar="WIDTH",
        callback=options.positive,
        help="Of the largest building on the ground.  [default: 100 m]",
    ),
]


@dataclass(frozen=True)
class Site:
    """The keywords of `fit_terrain` that say where there is terrain."""

    title: ClassVar = "Site"
    boundary: Annotated[Path | None, Option(metavar="FILE", help="A GeoJSON polygon.")] = None
    fill_holes: Annotated[
        float | None,
        Option(metavar="SIZE", parser=options.size_or_all, help="Leave wider gaps void."),
    ] = None


@dataclass(frozen=True)
class Detail:
    """The keywords of `Terrain.save` that say how fine the result is."""

    title: ClassVar = "Detail"
    cell_size: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=options.positive, help="Of a raster's cells."),
    ] = None
    tolerance: Annotated[
        float | None,
        Option(metavar="HEIGHT", callback=options.positive, help="How far a mesh may be off."),
    ] = None
    interval: Annotated[
        float | None,
        Option(metavar="HEIGHT", callback=options.positive, help="From one contour to the next."),
    ] = None


def terrain(
    scans: options.Scans,
    to: options.Destination,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw a hillshade with contours.")
    ] = None,
    *,
    reading: options.Reading,
    all_points: Annotated[
        bool, Option("--all-points", help="The surface as scanned, with its trees and roofs.")
    ] = False,
    building: Building = None,
    site: Site,
    detail: Detail,
    frame: options.Frame,
    tiling: options.Tiling,
    run: options.Running,
) -> None:
    """Turn a survey into bare earth: a raster (TIF, ASC), LandXML (XML), a mesh or contours.

    A LAS file's ground class is used if it has one, and otherwise the ground is found. Contours
    are GeoJSON, DXF or SVG. The cell size, the tolerance and the interval follow the points,
    unless they are given.

    \b
    Examples:
      surfrecon terrain survey.laz -o dtm.tif --cell-size 0.5 --preview dtm.png
      surfrecon terrain site.csv --boundary fence.geojson --tolerance 0.02 -o site.xml
      surfrecon terrain drone.laz --interval 0.5 -o contours.dxf
      surfrecon terrain county/*.laz --memory 2GB --fill-holes 50 -o county.tif
    """
    started, saving = time.perf_counter(), {"ascii": to.ascii, **vars(frame)}
    with working(run), ExitStack() as stack:
        from surfrecon.terrain.fit import open_terrain
        from surfrecon.terrain.target import check_target

        inputs = _inputs(scans, site, preview, to.output)
        check_target(to.output, inputs, detail.cell_size, detail.tolerance, detail.interval, saving)
        keywords = _keywords(stack, reading, site, tiling, run, to.output.parent)
        keywords |= {"all_points": all_points, "building": building}
        ground = stack.enter_context(open_terrain(scans, **keywords))
        facts = ground.save(to.output, preview=preview, **vars(detail), **saving)
    if run.json or not run.quiet:
        facts |= {"output": str(to.output), "seconds": round(time.perf_counter() - started, 3)}
        show(facts, as_json=run.json, more=_lines(facts))


def volume(
    scans: options.Scans,
    base: Annotated[
        list[str] | None,
        Option(metavar="LEVEL|SCAN", help="A height, or an earlier survey. Repeat for its files."),
    ] = None,
    preview: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the cut and the fill.")
    ] = None,
    *,
    reading: options.Reading,
    clear: Annotated[
        bool, Option("--ground", help="Clear plants and machines off a raw scan first.")
    ] = False,
    building: Building = None,
    site: Site,
    tiling: options.Tiling,
    run: options.Running,
) -> None:
    """Measure the fill above a base and the cut below it.

    By default the base is the taut surface through the rim of the boundary, or of the points.

    \b
    Examples:
      surfrecon volume yard.laz --boundary toe.geojson --preview pile.png
      surfrecon volume pit.ply --base 312.5
      surfrecon volume june.laz --base may.laz --json
    """
    started, level = time.perf_counter(), _level(base or [])
    earlier = [] if level is not None else [Path(name) for name in base or []]
    with working(run), ExitStack() as stack:
        from surfrecon.terrain.fit import open_terrain
        from surfrecon.tiles.budget import BASE, memory_budget

        _inputs([*scans, *earlier], site, preview)
        keywords = _keywords(stack, reading, site, tiling, run, Path())
        keywords |= {"classify": clear, "building": building}
        if earlier:  # Two surveys are open at once, and share what the program itself leaves.
            keywords["memory"] = (memory_budget(tiling.memory) + BASE) / 2
        ground = stack.enter_context(open_terrain(scans, **keywords))
        keywords["like"] = ground
        under = stack.enter_context(open_terrain(earlier, **keywords)) if earlier else level
        facts = ground.volume(under, preview=preview)
    facts |= {"other_files": [str(preview)]} if preview else {}
    facts["seconds"] = round(time.perf_counter() - started, 3)
    show(facts, as_json=run.json, more=_lines(facts))


def _level(base: list[str]) -> float | None:
    """The height that `--base` gives, or None if it names files."""
    try:
        (level,) = map(float, base)
    except ValueError:
        return None
    if not math.isfinite(level):
        raise InputError(f"--base must be a finite height or a scan, not {level}")
    return level


def _inputs(
    scans: list[Path], site: Site, preview: Path | None, output: Path | None = None
) -> list[Path]:
    """The files that are read. Refuses outputs that would overwrite them."""
    from surfrecon.formats.atomic import check_outputs
    from surfrecon.formats.write_file import check_format

    inputs = [*scans, site.boundary] if site.boundary else scans
    check_outputs([output, preview], inputs)
    if preview:
        check_format(preview, [".png"])
    return inputs


def _keywords(
    stack: ExitStack,
    reading: options.Reading,
    site: Site,
    tiling: options.Tiling,
    run: options.Running,
    folder: Path,
) -> dict[str, Any]:
    """Those of `open_terrain`."""
    client = stack.enter_context(connected(tiling.scheduler, None))
    place = {"memory": tiling.memory, "client": client, "workdir": tiling.workdir or folder}
    return reading.keywords() | vars(site) | place | {"threads": run.threads}


def _lines(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What the summary adds for a terrain or a volume."""
    from surfrecon.formats.crs import name_of
    from surfrecon.terrain.scans import GROUND

    plan, height = (f" {facts[key]}" if facts[key] else "" for key in ("unit", "height_unit"))
    square, cubic = (f" {power}{plan}" if plan else "" for power in ("square", "cubic"))
    if classes := facts["classes_used"]:
        yield "Classes", ", ".join(map(str, classes)) + " (ground)" * (set(classes) <= set(GROUND))
    if others := facts["not_ground"]:
        yield (
            "Ground",
            f"{facts['points_used']:,} points kept, and {others:,} found not to be ground",
        )
    if facts["no_data"]:
        yield "No data", f"{facts['no_data']:,} of the points have a mark in place of a height"
    if facts["projected_from"]:
        yield "Projected", f"from {name_of(facts['projected_from'])} to {name_of(facts['crs'])}"
    if (scale := facts["ground_scale"]) != 1:
        yield (
            "Scale",
            f"{scale:.4f} from the CRS to the ground; areas and volumes are on the ground",
        )
    errors = ", ".join(f"{name} {value:.3g}" for name, value in facts["leave_one_out"].items())
    how = "with their stretch of line" if facts["on_lines"] else "one at a time"
    yield "Error", f"{errors}{height}, at points left out {how}"
    yield "Area", f"{facts['area']:,.7g}{square}"
    if "cell_size" in facts:
        yield (
            "Raster",
            f"{facts['columns']:,} x {facts['rows']:,} cells of {facts['cell_size']:g}{plan}",
        )
    if "contours" in facts:
        yield "Contours", f"{facts['contours']:,} lines, every {facts['interval']:g}{height}"
    if "fill" not in facts:
        return
    bases = {"rim": "the taut surface through the rim", "scan": "the other survey"}
    yield "Base", bases.get(facts["base"]) or f"the level {facts['base']:.10g}{height}"
    # Digits down to the second of the uncertainty.
    size = max(facts["uncertainty"], 1e-6 * (facts["fill"] + facts["cut"]), 1e-12)
    digits = max(1 - math.floor(math.log10(size)), 0)
    fill, cut, net, spread = (
        f"{facts[k]:,.{digits}f}" for k in ("fill", "cut", "net", "uncertainty")
    )
    yield "Fill", f"{fill}{cubic} above the base"
    yield "Cut", f"{cut}{cubic} below the base"
    yield "Net", f"{net} +/- {spread}{cubic} (fill - cut, one standard deviation)"
    unknown = {
        "rim": "what the ground under the pile really does",
        "scan": "any offset between the two surveys",
    }.get(facts["base"], "any offset of the survey from the level's datum")
    yield "", f"The +/- leaves out {unknown}, and any error in the survey's scale"
