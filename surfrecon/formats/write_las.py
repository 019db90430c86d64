"""LAS and LAZ with new classes, through laspy: copies of such files, or other points as LAS."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.crs import name_of, parsed, units_of
from surfrecon.formats.files import naming, shown
from surfrecon.formats.las import header_of, on_all_cores, records_of
from surfrecon.formats.reproject import conversion
from surfrecon.formats.scan import Scan

LAS_SUFFIXES = (".las", ".laz")
Reclassify = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Given (n, 3) points and the classes that they have, returns their new classes."""

_STEPS = 1e9  # that a coordinate may lie from the offset: half of what its 32 bits hold
_NAME = 32  # bytes, of an extra field


def check_alike(paths: Sequence[Path]) -> None:
    """Refuse LAS files whose records cannot go into one file unchanged."""
    (first, crs), *others = map(_header, paths)
    for path, (header, own) in zip(paths[1:], others, strict=True):
        way, shift = conversion(own, crs, header.mins), (header.offsets - first.offsets)
        ratios = np.append(header.scales / first.scales, 0)
        furthest = np.abs([header.mins - first.offsets, header.maxs - first.offsets]) / first.scales
        if header.point_format != first.point_format:
            cause = "their points have different fields"
        elif way.moves or way.doubt:
            cause = f"they are in {name_of(crs)} and {name_of(own)}"
        elif np.abs(ratios - ratios.round()).max() > 1e-6:
            cause = "the second has finer steps of x, y or z, which would be rounded; name it first"
        elif shift.any() and furthest.max() >= 2**31:
            cause = "they lie too far apart for the steps of x, y and z"
        else:
            continue
        raise InputError(
            f"cannot join {shown(paths[0])} and {shown(path)} in one file: {cause}. "
            "They can be classified one at a time"
        )


def copy_las(paths: Sequence[Path], output: PathLike, reclassify: Reclassify) -> None:
    """Join files that `check_alike` passes, under the first's header. Only the classes change."""
    header, _ = _header(paths[0])
    # The index of a cloud-optimised file holds offsets, which would be wrong in the copy.
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    with _writer(output, header) as writer:
        for path in paths:
            for points in _records(path):
                live = ~np.asarray(points["withheld"], bool)
                classes = np.array(points["classification"], np.uint8)
                places = np.column_stack([np.asarray(points[axis]) for axis in "xyz"])
                classes[live] = reclassify(places[live], classes[live])
                points["classification"] = classes
                if (points.scales != header.scales).any() or (
                    points.offsets != header.offsets
                ).any():
                    points.change_scaling(header.scales, header.offsets)
                writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def write_las(output: PathLike, scans: Iterable[Scan], box: np.ndarray) -> None:
    """Write LAS 1.4 of points within the corners `box`, with the fields that the first part has."""
    import laspy

    first = next(scans := iter(scans))
    header = laspy.LasHeader(version="1.4", point_format=6 if first.colors is None else 7)
    units = units_of(first.crs)
    finest = [1e-10, 1e-10, 1e-4] if units and units.is_geographic else 1e-4
    header.offsets = box.mean(axis=0).round()
    reach = np.abs(box - header.offsets).max(axis=0)
    header.scales = 10 ** np.ceil(np.log10(np.maximum(reach / _STEPS, finest)) - 1e-9)
    if system := parsed(first.crs):
        header.add_crs(system)
    own, names = {name.lower() for name in header.point_format.dimension_names} | {*"xyz"}, {}
    for name, values in _fields(first).items():
        is_whole = values.dtype.kind == "u" and values.itemsize <= 2
        if name.lower() == "intensity" and is_whole:
            names[name] = "intensity"
            continue
        label = ("scan_" * (name.lower() in own) + name).encode("ascii", "replace").decode()
        names[name] = label if len(label) < _NAME else f"{label[: _NAME - 5]}_{len(names)}"
        kind = np.dtype(np.uint8) if values.dtype == bool else values.dtype.newbyteorder("=")
        header.add_extra_dim(laspy.ExtraBytesParams(names[name], kind))
    with _writer(output, header) as writer:
        for scan in itertools.chain([first], scans):
            points = laspy.ScaleAwarePointRecord.zeros(len(scan.points), header=header)
            points.x, points.y, points.z = scan.points.T
            points["classification"] = scan.classes
            points["return_number"] = points["number_of_returns"] = np.ones(len(points), np.uint8)
            if first.colors is not None and scan.colors is not None:
                points.red, points.green, points.blue = scan.colors.T * np.uint16(257)
            for name, values in _fields(scan).items():
                if name in names:
                    points[names[name]] = values
            writer.write_points(points)


def _fields(scan: Scan) -> dict[str, np.ndarray]:
    if scan.normals is None:
        return scan.fields
    normals = zip(("NormalX", "NormalY", "NormalZ"), scan.normals.T.astype(np.float32), strict=True)
    return scan.fields | dict(normals)


def _header(path: Path) -> tuple[Any, str | None]:
    with naming(path):
        return header_of(path)


def _records(path: Path) -> Iterator[Any]:
    with naming(path):
        yield from records_of(path, 1 << 18)


@contextmanager
def _writer(output: PathLike, header: Any) -> Iterator[Any]:
    import laspy

    backend = laspy.LazBackend.LazrsParallel if on_all_cores.get() else laspy.LazBackend.Lazrs
    options = {"do_compress": Path(output).suffix.lower() == ".laz", "closefd": False}
    with (
        replacing(output) as file,
        laspy.LasWriter(file, header, laz_backend=backend, **options) as writer,
    ):
        yield writer
