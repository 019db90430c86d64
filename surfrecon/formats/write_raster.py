"""Rasters of heights, written a band of rows at a time: GeoTIFF and ESRI ASCII grid."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surfrecon._support.extras import require
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, all_or_none, replacing
from surfrecon.formats.crs import parsed

GEOTIFF_SUFFIXES = (".tif", ".tiff")
RASTER_SUFFIXES = (*GEOTIFF_SUFFIXES, ".asc")
NODATA = -9999


class Raster(NamedTuple):
    """Where square cells lie. Rows run from north to south, and a value is at its cell's centre."""

    west: float
    north: float
    cell_size: float
    columns: int
    rows: int


def write_raster(
    path: PathLike, raster: Raster, bands: Iterable[np.ndarray], crs: str | None
) -> None:
    """Write (rows, columns) `bands` of float32, from the north. NaN stands for no value."""
    tiff = Path(path).suffix.lower() in GEOTIFF_SUFFIXES
    free, cells = shutil.disk_usage(Path(path).resolve().parent).free, raster.columns * raster.rows
    if (needed := cells * (4 if tiff else 10)) > free:
        raise InputError(
            f"a cell size of {raster.cell_size:.3g} gives {cells:.2g} cells, which would fill the "
            f"disk; {1.1 * raster.cell_size * (needed / max(free, 1)) ** 0.5:.2g} or more would fit"
        )
    filled = (np.nan_to_num(band, nan=NODATA) for band in bands)
    (_write_geotiff if tiff else _write_ascii)(Path(path), raster, filled, crs)


def _write_geotiff(
    path: Path, raster: Raster, bands: Iterable[np.ndarray], crs: str | None
) -> None:
    rasterio, system = require("rasterio", "geotiff"), parsed(crs)
    west, north, cell, columns, rows = raster
    profile = {
        "driver": "GTiff", "width": columns, "height": rows, "count": 1, "dtype": "float32",
        "nodata": NODATA, "transform": rasterio.Affine(cell, 0, west, 0, -cell, north),
        "crs": system and system.to_wkt(),
        "tiled": True, "compress": "deflate", "predictor": 3, "zlevel": 1, "bigtiff": "if_safer",
    }  # fmt: skip
    # GDAL would cache a twentieth of the machine's memory, and leave a file beside the draft.
    with rasterio.Env(GDAL_CACHEMAX=1 << 25, GDAL_PAM_ENABLED="NO"), replacing(path) as draft:
        top = 0
        with rasterio.open(draft.name, "w", **profile) as file:
            for band in bands:
                file.write(band, 1, window=((top, top + len(band)), (0, columns)))
                top += len(band)
        # GDAL does not report a disk that fills up while it closes the file.
        with rasterio.open(draft.name) as file:
            file.read(1, window=((rows - 1, rows), (0, columns)))


def _write_ascii(path: Path, raster: Raster, bands: Iterable[np.ndarray], crs: str | None) -> None:
    west, north, cell, columns, rows = raster
    header = {
        "ncols": columns, "nrows": rows, "xllcorner": west, "yllcorner": north - rows * cell,
        "cellsize": cell, "NODATA_value": NODATA,
    }  # fmt: skip
    with all_or_none():
        with replacing(path) as file:
            file.write("".join(f"{name} {value:.15g}\n" for name, value in header.items()).encode())
            for band in bands:
                np.savetxt(file, band, "%.7g")
        if system := parsed(crs):
            with replacing(path.with_suffix(".prj")) as file:
                file.write(system.to_wkt("WKT1_ESRI").encode())
