"""From scans to a mesh file within a memory budget: in one piece where that fits, else in tiles."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from surfrecon._support.parallel import Progress, report, running
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import Paths
from surfrecon.errors import InputError
from surfrecon.export.options import OutputOptions
from surfrecon.export.result import write_result
from surfrecon.extract.options import FillHoles, Meshing, checked_meshing
from surfrecon.extract.surface import local_meshing
from surfrecon.formats.atomic import PathLike
from surfrecon.kernels import Kernel
from surfrecon.mesh.local import in_scan_coordinates
from surfrecon.mesh.splat_colors import has_splats, paint_vertices
from surfrecon.pipeline import checked_mesh, fitted_surface, local_fitting, split_viewpoint
from surfrecon.sides.settle import Kind
from surfrecon.surface.options import Fitting, checked_fitting
from surfrecon.tiles.budget import memory_budget
from surfrecon.tiles.source import Source, as_source
from surfrecon.views.views import pose_array, posed, view_names, with_views

if TYPE_CHECKING:
    from distributed import Client

    from surfrecon.tiles.run import Tiling

_CHUNK = 100_000  # points of a scan in tiles that are held at once, to colour or compare its mesh


def reconstruct_file(
    paths: Paths,
    output: PathLike,
    *,
    memory: str | float | None = None,
    client: "Client | None" = None,
    workdir: PathLike | None = None,
    save_surface: PathLike | None = None,
    columns: str | Sequence[str] | None = None,
    crop: ArrayLike | None = None,
    classes: int | Iterable[int] | None = None,
    kernel: Kernel | None = None,
    noise: float | None = None,
    smooth: float = 1.0,
    surface: Kind = "auto",
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
    align: bool = True,
    isolate: bool = False,
    voxel_size: float | None = None,
    tolerance: float | None = None,
    bounds: ArrayLike | None = None,
    trim: float | None = None,
    fill_holes: FillHoles = None,
    keep_largest: bool = False,
    ascii: bool = False,
    faces: int | None = None,
    preview: PathLike | None = None,
    clip: ArrayLike | None = None,
    thickness: float | None = None,
    up: str | None = None,
    size: float | None = None,
    on_bed: bool = False,
    origin: ArrayLike | None = None,
    scale: float | None = None,
    texture: int | None = None,
    fields: str | Sequence[str] | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Turn scans of any size into a mesh file, and return the mesh's report.

    Scans that do not fit in memory are streamed into tiles, which takes binary PLY, LAS or LAZ. The
    report then has the key "tiles". If such a run is interrupted, the same call goes on from its
    finished tiles. A mesh that does not fit either can only be written as PLY.

    memory: the most that a process may take, in bytes or as "2GB". By default what is available.
    client: a Dask client, on whose workers the tiles then run, however small the scan.
    workdir: where the tiles' folder is made, which workers must share. By default beside `output`.
    save_surface: a file to keep θ in, for `load_surface`.
    ascii: write PLY or STL as text.
    faces: simplify to at most this many faces.
    preview: a PNG file, to draw the mesh and its deviation from the points in.
    clip: the corners (low, high) of the box to cut the mesh to, in the scan's coordinates.
    thickness: of a wall behind a sheet, in the scan's units, or with `size` in those of the size.
    up: the scan's up axis, such as "y" or "-z". The mesh is turned to the format's own.
    size: the length to scale the longest side to.
    on_bed: centre the mesh, and stand it on zero.
    origin, scale: write `(point - origin) * scale`.
    texture: the side in pixels of an image that holds the scan's colour, for GLB and OBJ.
    fields: names of the scan's per-point properties to carry to the vertices of a PLY.

    The other options are those of `read_points` and `reconstruct`.
    """
    start = time.perf_counter()
    writing = OutputOptions(
        ascii=bool(ascii),
        faces=faces,
        preview=preview,
        clip=clip,
        thickness=thickness,
        up=up,
        size=size,
        on_bed=bool(on_bed),
        origin=origin,
        scale=scale,
        texture=texture,
        fields=fields,
    )
    viewpoint, viewpoints = split_viewpoint(viewpoint)
    source = as_source(
        paths,
        columns=columns,
        crop=crop,
        classes=classes,
        fields=writing.field_names,
        keep_outliers=bool(keep_outliers),
        viewpoints=viewpoints,
    )
    writing.check_files(output, source.paths, surface=save_surface)
    fitting = checked_fitting(
        kernel, "patches", noise, smooth, surface, keep_outliers, viewpoint, flip, align, isolate
    )
    meshing = checked_meshing(voxel_size, tolerance, bounds, trim, fill_holes, keep_largest)
    budget = memory_budget(memory)
    with running(threads, progress):
        cloud = source.whole(budget, meshing) if client is None else None
        if cloud is not None:
            names = view_names(source.paths)
            facts = _in_memory(cloud, names, fitting, meshing, writing, Path(output), save_surface)
        elif isolate:
            raise InputError(
                "an object is isolated in one piece, and this run needs tiles; crop the scan to "
                "the object and some of its support, or allow more memory, and use no cluster"
            )
        else:
            from surfrecon.tiles.run import Tiling

            folder = Path(output).parent if workdir is None else Path(workdir)
            tiling = Tiling(budget, client, threads, folder)
            facts = _in_tiles(source, fitting, meshing, writing, Path(output), save_surface, tiling)
    if save_surface is not None:
        facts["other_files"] = [*facts.get("other_files", ()), str(save_surface)]
    return facts | {"seconds": time.perf_counter() - start}


def _in_memory(
    cloud: PointCloud,
    names: list[str],
    fitting: Fitting,
    meshing: Meshing,
    writing: OutputOptions,
    output: Path,
    save_surface: PathLike | None,
) -> dict[str, Any]:
    writing.check_scan(cloud)
    writing.check_reach(cloud.points)
    theta, kept = fitted_surface(cloud, fitting, names)
    mesh = checked_mesh(theta, meshing)
    if save_surface is not None:
        report("Saving the surface", 0, 0)
        theta.save(save_surface)
    del theta
    if writing.needs_scan or writing.preview is not None:
        cloud = posed(with_views(cloud), pose_array(mesh.report["poses"]))
    left_out = None
    if kept is not None and writing.needs_scan:
        cloud, left_out = cloud.select(kept), cloud.select(~kept)
    return write_result(mesh, lambda: [cloud], output, writing, left_out)


def _in_tiles(
    source: Source,
    fitting: Fitting,
    meshing: Meshing,
    writing: OutputOptions,
    output: Path,
    save_surface: PathLike | None,
    tiling: "Tiling",
) -> dict[str, Any]:
    from surfrecon.tiles.run import in_tiles
    from surfrecon.tiles.stream import must_stream, stream_ply

    if writing.needs_scan:
        writing.check_scan(next(source.stream(_CHUNK, "Reading")))
    local, crs = source.localised()
    frame, bounds = local.frame, meshing.bounds
    fitting, meshing = local_fitting(fitting, frame), local_meshing(meshing, frame)
    with in_tiles(local, output, fitting, meshing, tiling) as (open_field, welded, facts):
        facts, cut = facts | {"crs": crs}, bounds is not None and not frame.keeps_boxes
        streamed = must_stream(welded.faces, tiling.budget, output, writing, cut)
        if save_surface is not None:
            report("Saving the surface", 0, 0)
            open_field().whole(facts, tiling.budget).save(save_surface)
        if streamed:
            return stream_ply(welded, output, writing, facts)
        mesh, poses = welded.whole(facts), pose_array(facts["poses"])
        clouds = local._replace(poses=poses).stream(_CHUNK, "Reading")
        paint_vertices(mesh, takewhile(has_splats, clouds))
        scan = partial(source._replace(poses=poses).stream, _CHUNK, "Reading")
        mesh = in_scan_coordinates(mesh, frame, bounds)
        return write_result(mesh, scan, output, writing)
