"""The commands that write a mesh or a cloud."""

import time
from pathlib import Path
from typing import Annotated, Any

import surfrecon
from surfrecon.cli import options
from surfrecon.cli.groups import Argument, Option
from surfrecon.cli.kernel import kernel_files, load_kernel
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working
from surfrecon.cli.tiling import connected


def reconstruct(
    scans: options.Scans,
    to: options.Destination,
    preview: options.Preview = None,
    save_surface: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the fit, for `surfrecon mesh`.")
    ] = None,
    *,
    reading: options.Reading,
    cleaning: options.Cleaning,
    isolate: options.Isolate = False,
    fitting: options.Fitting,
    no_align: Annotated[bool, Option("--no-align", help="Trust the poses of the views.")] = False,
    kernel: options.KernelText = None,
    meshing: options.Meshing,
    faces: options.FaceCount = None,
    printing: options.Printing,
    carrying: options.Carrying,
    frame: options.Frame,
    tiling: options.Tiling,
    run: options.Running,
) -> None:
    """Turn scans into a mesh: PLY, OBJ, STL, GLB, OFF or 3MF.

    Lengths are in the scan's units.

    \b
    Examples:
      surfrecon reconstruct scan.ply -o mesh.obj
      surfrecon reconstruct front.e57 back.e57 -o mesh.glb --preview mesh.png
      surfrecon reconstruct survey.laz --classes 2 -o terrain.ply
      surfrecon reconstruct bust.ply --up y --size 80 --on-bed -o print.3mf
      surfrecon reconstruct desk.ply --object --size 80 --on-bed -o thing.stl
      surfrecon reconstruct statue.ply --faces 20000 --texture 2048 -o asset.glb
      surfrecon reconstruct city.laz --memory 2GB -o city.ply
    """
    started = time.perf_counter()
    from surfrecon.formats.atomic import check_outputs

    check_outputs([to.output, preview, save_surface], kernel_files(kernel))
    keywords = reading.keywords() | cleaning.keywords() | vars(fitting) | vars(meshing)
    keywords |= vars(printing) | vars(carrying) | vars(frame)
    with working(run, fits=True):
        keywords["kernel"] = load_kernel(kernel)
        with connected(tiling.scheduler, kernel) as client:
            facts = surfrecon.reconstruct_file(
                scans,
                to.output,
                memory=tiling.memory,
                client=client,
                workdir=tiling.workdir,
                save_surface=save_surface,
                align=not no_align,
                isolate=isolate,
                ascii=to.ascii,
                faces=faces,
                preview=preview,
                threads=run.threads,
                **keywords,
            )
    _conclude(facts, to, run, started)


def mesh(
    surface: Annotated[Path, Argument(metavar="SURFACE", help="A file from --save-surface.")],
    to: options.Destination,
    meshing: options.Meshing,
    faces: options.FaceCount = None,
    kernel: options.KernelText = None,
    *,
    printing: options.Printing,
    carrying: options.Carrying,
    frame: options.Frame,
    run: options.Running,
) -> None:
    """Mesh a saved surface again, without fitting it again.

    A surface that was fitted with your own kernel needs the same --kernel.

    \b
    Examples:
      surfrecon reconstruct scan.ply -o draft.ply --save-surface scan.surface
      surfrecon mesh scan.surface --voxel-size 0.0005 -o fine.ply
    """
    started = time.perf_counter()
    with working(run):
        from surfrecon.export.options import OutputOptions
        from surfrecon.export.result import write_result

        finishing = vars(printing) | vars(carrying) | vars(frame)
        finish = OutputOptions(ascii=to.ascii, faces=faces, **finishing)
        finish.check_files(to.output, [surface, *kernel_files(kernel)])
        finish.check_scan(None)
        theta = surfrecon.load_surface(surface, kernel=load_kernel(kernel))
        facts = write_result(
            surfrecon.extract_mesh(theta, **vars(meshing)), None, to.output, finish
        )
    _conclude(facts, to, run, started)


def normals(
    scans: options.Scans,
    to: options.Destination,
    reading: options.Reading,
    cleaning: options.Cleaning,
    run: options.Running,
) -> None:
    """Write the cleaned, oriented cloud as PLY or OBJ.

    \b
    Examples:
      surfrecon normals scan.xyz -o oriented.ply
      surfrecon normals wall.las --viewpoint 0 0 1.6 -o wall.ply
    """
    started = time.perf_counter()
    from surfrecon.formats.atomic import check_outputs
    from surfrecon.formats.notes import header_notes
    from surfrecon.formats.write_arrays import Geometry
    from surfrecon.formats.write_file import CLOUD_SUFFIXES, check_format, write_file

    check_outputs([to.output], scans)
    check_format(to.output, CLOUD_SUFFIXES)
    with working(run):
        keywords = cleaning.keywords()
        sensors = keywords.pop("viewpoint") if len(cleaning.viewpoint or ()) > 1 else None
        cloud = reading.read(scans, keep_outliers=cleaning.keep_outliers, viewpoints=sensors)
        clean = surfrecon.clean_cloud(cloud, **keywords)
        facts = {
            "points_read": len(cloud),
            "points_used": len(clean),
            "outliers": len(cloud) - len(clean),
            "dropped": cloud.dropped,
            "classed_as_noise": cloud.classed_as_noise,
            "crs": cloud.crs,
        }
        geometry = Geometry(
            clean.points, None, clean.normals, clean.colors, None, header_notes(facts)
        )
        write_file(to.output, geometry, ascii=to.ascii)
    _conclude(facts, to, run, started)


def _conclude(
    facts: dict[str, Any], to: options.Destination, run: options.Running, started: float
) -> None:
    if run.json or not run.quiet:
        seconds = round(time.perf_counter() - started, 3)
        show(facts | {"output": str(to.output), "seconds": seconds}, as_json=run.json)
