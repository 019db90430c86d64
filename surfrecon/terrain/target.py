"""Whether a terrain can be written to a file, which is asked before any work is done."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from surfrecon._support.extras import require
from surfrecon.errors import InputError
from surfrecon.export.options import OutputOptions
from surfrecon.formats.atomic import PathLike, check_outputs
from surfrecon.formats.write_file import MESH_SUFFIXES, check_format
from surfrecon.formats.write_lines import LINE_SUFFIXES
from surfrecon.formats.write_raster import GEOTIFF_SUFFIXES, RASTER_SUFFIXES


def check_target(
    path: PathLike,
    inputs: Iterable[PathLike],
    cell_size: float | None,
    tolerance: float | None,
    interval: float | None,
    options: dict[str, Any],
) -> str:
    """Return the suffix of a file for `Terrain.save`, unless it or its options cannot work."""
    suffix = check_format(path, (*RASTER_SUFFIXES, ".xml", *MESH_SUFFIXES, *LINE_SUFFIXES))
    check_outputs([path, Path(path).with_suffix(".prj") if suffix == ".asc" else None], inputs)
    is_gridded = suffix in (*RASTER_SUFFIXES, *LINE_SUFFIXES)
    unused = {"tolerance": tolerance} if is_gridded else {"cell size": cell_size}
    unused |= {} if suffix in LINE_SUFFIXES else {"interval": interval}
    if suffix in MESH_SUFFIXES:
        finish = OutputOptions(**options)
        finish.check_files(path, inputs)
        unused |= {name: options.get(name) for name in ("texture", "fields")}
    else:
        unused |= options
    for name, value in unused.items():
        if value is not None and value is not False:
            raise InputError(f"cannot write {path}: a terrain as {suffix} takes no {name}")
    if suffix in GEOTIFF_SUFFIXES:
        require("rasterio", "geotiff")
    return suffix
