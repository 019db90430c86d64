"""Rasters of heights, written a band of rows at a time: GeoTIFF and ESRI ASCII grid."""

import errno
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from surfrecon._support.extras import require
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.atomic import PathLike, all_or_none, replacing
from surfrecon.formats.crs import name_of, parsed, parts_of, units_of, wkt1
from surfrecon.formats.files import shown
from surfrecon.formats.side_files import prj_owner, side_files
from surfrecon.formats.text import decode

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
) -> tuple[list[Path], list[Path]]:
    """Write (rows, columns) `bands` of float32, from the north. NaN stands for no value.

    Returns the other files that it wrote, and those that described the old raster. The caller
    deletes those, once `all_or_none` has put the new one in its place.
    """
    tiff = (path := Path(path)).suffix.lower() in GEOTIFF_SUFFIXES
    free, cells = shutil.disk_usage(path.resolve().parent).free, raster.columns * raster.rows
    if (needed := cells * (4 if tiff else 10)) > free:
        raise InputError(
            f"a cell size of {raster.cell_size:.3g} gives {cells:.2g} cells, which would fill the "
            f"disk; {1.1 * raster.cell_size * (needed / max(free, 1)) ** 0.5:.2g} or more would fit"
        )
    filled = (np.nan_to_num(band, nan=NODATA) for band in bands)
    stale = side_files(path)
    if tiff:
        unit = units.height if (units := units_of(crs)) else ""
        _write_geotiff(path, raster, filled, _held(path, crs, _in_geotiff), unit)
        return [], stale
    prj, wkt = path.with_suffix(".prj"), _held(path, crs, partial(wkt1, dialect="ESRI"))
    if owner := prj_owner(path):
        _share_prj(prj, owner, wkt)
    with all_or_none():
        _write_ascii(path, raster, filled)
        if wkt and not owner:
            with replacing(prj) as file:
                file.write(wkt.encode())
            return [prj], stale
    return [], stale if owner else [*stale, prj]


def _held(path: Path, crs: str | None, spelled: Callable[[Any], str | None]) -> str | None:
    """As much of `crs` as a format can hold, as WKT. Warns of the rest."""
    if not crs:
        return None
    if (system := parsed(crs)) is None:
        lost, wkt = f"the scan's CRS, {name_of(crs)}, cannot be read, so the file has none", None
    # Neither format has a projection with a third axis, for heights above the ellipsoid.
    elif (len(system.axis_info) == 2 or system.is_compound) and (wkt := spelled(system)):
        return wkt
    elif wkt := spelled(parts_of(crs)[0]):
        axis = system.axis_info[-1]
        kind = "depths" if axis.direction == "down" else "heights"
        lost = (
            "its format holds the plan's CRS, but cannot add that the values are "
            f"{'ellipsoidal ' * (not system.is_compound)}{kind} in the unit {axis.unit_name!r}"
        )
    else:
        lost = f"its format cannot hold the CRS {name_of(crs)}, so the file has none"
    warnings.warn(f"{shown(path)}: {lost}", InputWarning, stacklevel=2)
    return wkt


def _in_geotiff(system: Any) -> str | None:
    """The WKT of a system, unless GDAL would drop it, or the unit or direction of its heights."""
    rasterio = require("rasterio", "geotiff")
    shape = {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
    with rasterio.Env(GDAL_PAM_ENABLED="NO"), rasterio.MemoryFile() as trial:
        place = rasterio.Affine(2, 0, 0, 0, -2, 0)
        trial.open(driver="GTiff", crs=system.to_wkt(), transform=place, **shape).close()
        with trial.open() as file:
            found = parsed(file.crs.to_wkt()) if file.crs else None
    if found is None:
        return None
    given, kept = (
        [(axis.direction, round(axis.unit_conversion_factor, 9)) for axis in each.axis_info[2:]]
        for each in (system, found)
    )
    return str(system.to_wkt()) if given == kept else None


def _share_prj(prj: Path, owner: Path, wkt: str | None) -> None:
    """Refuse to change a .prj that is another file's too."""
    theirs = decode(prj.read_bytes()).strip()
    if wkt is None:
        message = (
            f"{shown(prj)} belongs to {shown(owner)} and stays; a GIS will use it for the grid"
        )
        warnings.warn(message, InputWarning, stacklevel=2)
    elif theirs != wkt and not (parsed(theirs) and parsed(theirs).equals(parsed(wkt))):
        raise InputError(
            f"cannot write {shown(prj)}: it belongs to {shown(owner)}, and holds another "
            "coordinate system; give the grid another name"
        )


def _write_geotiff(
    path: Path, raster: Raster, bands: Iterable[np.ndarray], wkt: str | None, unit: str
) -> None:
    rasterio = require("rasterio", "geotiff")
    west, north, cell, columns, rows = raster
    profile = {
        "driver": "GTiff", "width": columns, "height": rows, "count": 1, "dtype": "float32",
        "nodata": NODATA, "transform": rasterio.Affine(cell, 0, west, 0, -cell, north),
        "crs": wkt,
        "tiled": True, "compress": "deflate", "predictor": 3, "zlevel": 1, "bigtiff": "if_safer",
    }  # fmt: skip
    # GDAL would cache a twentieth of the machine's memory, and leave a file beside the draft.
    settings = rasterio.Env(GDAL_CACHEMAX=1 << 25, GDAL_PAM_ENABLED="NO")
    with settings, replacing(path) as draft, _true_cause(draft, rasterio.errors.RasterioError):
        top = 0
        with rasterio.open(draft.name, "w", **profile) as file:
            file.units = [unit]
            for band in bands:
                file.write(band, 1, window=((top, top + len(band)), (0, columns)))
                top += len(band)
        # GDAL does not report a disk that fills up while it closes the file.
        with rasterio.open(draft.name) as file:
            file.read(1, window=((rows - 1, rows), (0, columns)))


@contextmanager
def _true_cause(draft: BinaryIO, failure: type[Exception]) -> Iterator[None]:
    """Raise the system's error for GDAL's, which says only that a write or a read failed."""
    try:
        yield
    except failure as error:
        # Whatever stopped GDAL, such as a full disk or a quota, stops this write too.
        draft.seek(0, os.SEEK_END)
        draft.write(bytes(1 << 22))
        draft.flush()
        os.fsync(draft.fileno())
        raise OSError(errno.EIO, f"GDAL could not write it ({error})") from error


def _write_ascii(path: Path, raster: Raster, bands: Iterable[np.ndarray]) -> None:
    west, north, cell, columns, rows = raster
    header = {
        "ncols": columns, "nrows": rows, "xllcorner": west, "yllcorner": north - rows * cell,
        "cellsize": cell, "NODATA_value": NODATA,
    }  # fmt: skip
    with replacing(path) as file:
        file.write("".join(f"{name} {value:.15g}\n" for name, value in header.items()).encode())
        for band in bands:
            np.savetxt(file, band, "%.7g")
