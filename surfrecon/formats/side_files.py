"""The files that a GIS keeps beside a raster, and believes over it."""

from pathlib import Path

# Overviews, statistics with a georeference of their own, and masks, by GDAL and ArcGIS.
_ADDED = (".ovr", ".aux.xml", ".msk", ".msk.ovr", ".ovr.aux.xml", ".msk.aux.xml", ".aux")
_WORLD_FILES = (".tfw", ".tifw", ".tiffw")
_PYRAMIDS = (".aux", ".rrd")  # of ERDAS, which hold the name of the raster that they are for
# Formats that keep their system in a .prj of the same stem, as an ASCII grid does.
_WITH_PRJ = (
    ".shp",
    ".bil",
    ".bip",
    ".bsq",
    ".flt",
    ".sdat",
    ".dxf",
    ".dwg",
    ".csv",
    ".xyz",
    ".txt",
)


def side_files(raster: Path) -> list[Path]:
    """The files that describe the raster at this path, and no other file. Not its .prj."""
    found = _beside(raster, raster.name, _ADDED)
    if raster.suffix.lower() != ".asc" and raster.exists():
        found += _beside(raster, raster.stem, _WORLD_FILES)
    for path in _beside(raster, raster.stem, _PYRAMIDS):
        with path.open("rb") as file:
            found += [path] * (raster.name.encode(errors="replace") in file.read(1 << 16))
    return found


def prj_owner(grid: Path) -> Path | None:
    """Another file that the .prj of an ASCII grid belongs to as well, such as a shapefile."""
    others = _beside(grid, grid.stem, _WITH_PRJ) if grid.with_suffix(".prj").exists() else []
    return next(iter(others), None)


def _beside(path: Path, start: str, endings: tuple[str, ...]) -> list[Path]:
    """The files in the same folder with these names. GDAL also tries an ending in capitals."""
    names = (start + spelled for ending in endings for spelled in (ending, ending.upper()))
    return [other for name in names if (other := path.with_name(name)).is_file()]
