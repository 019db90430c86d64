"""The commands that write a mesh or a cloud."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import surfrecon
from surfrecon.cli import options
from surfrecon.cli.kernel import kernel_files, load_kernel
from surfrecon.cli.outputs import check_outputs
from surfrecon.cli.summary import show
from surfrecon.cli.terminal import working
from surfrecon.cli.tiling import connected


def reconstruct(
    scans: options.Scans,
    to: options.Destination,
    reading: options.Reading,
    cleaning: options.Cleaning,
    fitting: options.Fitting,
    kernel: options.KernelText = None,
    *,
    meshing: options.Meshing,
    faces: options.FaceCount = None,
    frame: options.Frame,
    preview: options.Preview = None,
    save_surface: Annotated[
        Path | None,
        Option(metavar="FILE", readable=False, help="Keep the fit, for `surfrecon mesh`."),
    ] = None,
    tiling: options.Tiling,
    run: options.Running,
) -> None:
    """Turn scans into a mesh: PLY, OBJ, STL, GLB or OFF.

    Lengths are in the scan's units.

    \b
    Examples:
      surfrecon reconstruct scan.ply -o mesh.obj
      surfrecon reconstruct front.e57 back.e57 -o mesh.glb --preview mesh.png
      surfrecon reconstruct survey.laz --classes 2 -o terrain.ply
      surfrecon reconstruct part.xyz --surface closed --scale 1000 --faces 200000 -o part.stl
      surfrecon reconstruct city.laz --memory 2GB -o city.ply
    """
    started = time.perf_counter()
    from surfrecon.formats.write_file import MESH_SUFFIXES

    outputs = (to.output, MESH_SUFFIXES), (preview, [".png"]), (save_surface, None)
    check_outputs([*scans, *kernel_files(kernel)], *outputs, ascii=to.ascii)
    with working(run):
        fit = {"kernel": load_kernel(kernel), **vars(cleaning), **vars(fitting)}
        with connected(tiling.scheduler, kernel) as client:
            facts = surfrecon.reconstruct_file(
                scans,
                to.output,
                memory=tiling.memory,
                client=client,
                workdir=tiling.workdir,
                save_surface=save_surface,
                ascii=to.ascii,
                faces=faces,
                preview=preview,
                threads=run.threads,
                **reading.keywords(),
                **fit,
                **vars(meshing),
                **frame.given(),
            )
    _conclude(facts, to, run, started)


def mesh(
    surface: Annotated[
        Path, Argument(metavar="SURFACE", readable=False, help="A file from --save-surface.")
    ],
    to: options.Destination,
    meshing: options.Meshing,
    frame: options.Frame,
    run: options.Running,
    faces: options.FaceCount = None,
    kernel: options.KernelText = None,
) -> None:
    """Mesh a saved surface again, without fitting it again.

    A surface that was fitted with your own kernel needs the same --kernel.

    \b
    Examples:
      surfrecon reconstruct scan.ply -o draft.ply --save-surface scan.surface
      surfrecon mesh scan.surface --voxel-size 0.0005 -o fine.ply
    """
    started = time.perf_counter()
    from surfrecon.formats.write_file import MESH_SUFFIXES

    check_outputs([surface, *kernel_files(kernel)], (to.output, MESH_SUFFIXES), ascii=to.ascii)
    with working(run):
        from surfrecon.export.options import OutputOptions
        from surfrecon.export.result import write_result

        theta = surfrecon.load_surface(surface, kernel=load_kernel(kernel))
        result = surfrecon.extract_mesh(theta, **vars(meshing))
        writing = OutputOptions(ascii=to.ascii, faces=faces, **frame.given())
        facts = write_result(result, None, to.output, writing)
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
    from surfrecon.formats.write_arrays import Geometry, header_notes
    from surfrecon.formats.write_file import CLOUD_SUFFIXES, write_file

    check_outputs(scans, (to.output, CLOUD_SUFFIXES))
    with working(run):
        cloud = reading.read(scans)
        clean = surfrecon.clean_cloud(cloud, **vars(cleaning))
        facts = {
            "points_read": len(cloud),
            "points_used": len(clean),
            "outliers": len(cloud) - len(clean),
            "dropped": cloud.dropped,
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
