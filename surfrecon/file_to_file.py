"""From scans to a mesh file within a memory budget: in one piece where that fits, else in tiles."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.parallel import Progress, report, running
from surfrecon.cloud.clean import Kind
from surfrecon.cloud.read import Paths
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, check_writable
from surfrecon.formats.write_file import MESH_SUFFIXES, check_format
from surfrecon.kernels import Kernel
from surfrecon.mesh.mesh import Mesh
from surfrecon.pipeline import check_lengths, reconstruct
from surfrecon.surface.fit import checked_fitting
from surfrecon.tiles.budget import memory_budget
from surfrecon.tiles.source import Source, as_source

if TYPE_CHECKING:
    from distributed import Client


def reconstruct_file(
    paths: Paths,
    output: PathLike,
    *,
    memory: str | float | None = None,
    client: "Client | None" = None,
    workdir: PathLike | None = None,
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
    voxel_size: float | None = None,
    trim: float | None = None,
    fill_holes: float | None = None,
    keep_largest: bool = False,
    origin: ArrayLike | None = None,
    scale: float | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Turn scans of any size into a mesh file, and return the mesh's report.

    Scans that do not fit in memory are streamed into tiles, which takes binary PLY, LAS or LAZ and
    writes PLY. The report then has the key "tiles". If such a run is interrupted, the same call
    goes on from its finished tiles.

    memory: the most that a process may take, in bytes or as "2GB". By default what is available.
    client: a Dask client, on whose workers the tiles then run, however small the scan.
    workdir: where the tiles' folder is made, which workers must share. By default beside `output`.

    The other options are those of `read_points`, `reconstruct` and `Mesh.transformed`.
    """
    start = time.perf_counter()
    source = as_source(paths, columns=columns, crop=crop, classes=classes)
    check_writable(output, inputs=source.paths)
    check_format(output, MESH_SUFFIXES)
    fitting = checked_fitting(
        kernel, "patches", noise, smooth, surface, keep_outliers, viewpoint, flip
    )
    check_lengths(voxel_size, trim, fill_holes)
    meshing: dict[str, Any] = {"voxel_size": voxel_size, "trim": trim, "fill_holes": fill_holes}
    meshing["keep_largest"] = keep_largest
    frame: dict[str, Any] = {"origin": origin, "scale": scale}
    frame = {name: value for name, value in frame.items() if value is not None}
    if frame:
        Mesh(np.empty((0, 3)), np.empty((0, 3), int)).transformed(**frame)
    budget = memory_budget(memory)
    with running(threads, progress):
        clouds = [source.whole(budget, voxel_size) if client is None else None]
        if clouds[0] is None:
            facts = in_tiles(
                source, output, budget, client, workdir, threads, frame, fitting._asdict(), meshing
            )
        else:
            facts = save_mesh(
                reconstruct(clouds.pop(), **fitting._asdict(), **meshing), output, frame
            )
    return facts | {"seconds": time.perf_counter() - start}


def in_tiles(
    source: Source,
    output: PathLike,
    budget: float,
    client: "Client | None",
    workdir: PathLike | None,
    threads: int | None,
    frame: dict[str, Any],
    fit: dict[str, Any],
    meshing: dict[str, Any],
) -> dict[str, Any]:
    """The tiled half of `reconstruct_file`. `fit` and `meshing` are keywords of `reconstruct`."""
    from surfrecon.tiles.run import reconstruct_tiled
    from surfrecon.tiles.workers import Workers

    target = Path(output)
    if target.suffix.lower() != ".ply":
        raise InputError(
            f"cannot write {target}: this scan is reconstructed in tiles, and only binary PLY can "
            "be streamed out; end the name in .ply"
        )
    return reconstruct_tiled(
        source,
        target,
        checked_fitting(**fit),
        budget=budget,
        workers=Workers(client, threads),
        workdir=target.parent if workdir is None else Path(workdir),
        frame=frame,
        **meshing,
    )


def save_mesh(
    mesh: Mesh, output: PathLike, frame: dict[str, Any], ascii: bool = False
) -> dict[str, Any]:
    """Write the mesh in its final frame, and return its report."""
    report("Writing", 0, 0)
    mesh = mesh.transformed(**frame) if frame else mesh
    mesh.save(output, ascii=ascii)
    return dict(mesh.report)
