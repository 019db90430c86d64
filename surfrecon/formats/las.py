"""Points from LAS and LAZ, through laspy."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.crs import describes, parsed, units_of
from surfrecon.formats.fields import FieldChoice
from surfrecon.formats.files import library_errors
from surfrecon.formats.geokeys import height_unit, in_units, keyed_crs
from surfrecon.formats.scan import NORMAL, Scan, locate

# Points decoded at once. A compressed file's size does not bound its count, so a false count
# must fail in the decoder before it can claim memory.
_PIECE = 1 << 20
_DOUBLES = 34736  # the record that holds the GeoTIFF keys' real numbers
_NOISE = (7, 18)  # The specification's "low point" and "high noise".
_NOT_FIELDS = ("X", "Y", "Z", "red", "green", "blue", "classification", "withheld")

on_all_cores = ContextVar("on_all_cores", default=False)
"""Whether lazrs may use its pool of threads, which hangs in a process forked after its first use.

So it is only for the command, whose process is its own.
"""


def read(path: Path, chunk: int | None, wanted: FieldChoice) -> Iterator[Scan]:
    """Yield the points, `chunk` at a time at the most. Withheld points count as deleted."""
    with _open(path) as reader:
        header = reader.header
        names = list(header.point_format.dimension_names)
        extra = list(header.point_format.extra_dimension_names)
        found = locate(extra)
        normal_names = [extra[found[name]] for name in NORMAL if name in found]
        others = [name for name in names if name not in _NOT_FIELDS]
        others = [name for name in others if name not in normal_names or len(normal_names) < 3]
        others = [n for n in others if header.point_format.dimension_by_name(n).num_elements == 1]
        field_names = wanted.pick(others, has_classes=True).values()
        crs, step = _crs(header), min(chunk or _PIECE, _PIECE)
        blanks = _no_data(header)
        for records in _records(reader, step):
            if (withheld := np.asarray(records["withheld"], bool)).any():
                records = records[~withheld]
            normals = [_values(records, name, blanks) for name in normal_names]
            yield Scan(
                _stack(records, ["x", "y", "z"]),
                normals=np.column_stack(normals) if len(normals) == 3 else None,
                colors=_stack(records, ["red", "green", "blue"]) if "red" in names else None,
                classes=np.array(records["classification"], np.uint8),
                noise_classes=_NOISE,
                fields={name: _values(records, name, blanks) for name in field_names},
                crs=crs,
            )


def count(path: Path) -> int:
    """Return the point count that the header declares."""
    with _open(path) as reader:
        return int(reader.header.point_count)


def header_of(path: Path) -> tuple[Any, str | None]:
    """Return laspy's header, and the CRS."""
    with _open(path) as reader:
        return reader.header, _crs(reader.header)


def records_of(path: Path, step: int) -> Iterator[Any]:
    """Yield laspy's records of all the points as they are stored, `step` at a time."""
    with _open(path) as reader:
        yield from _records(reader, step)


def _records(reader: Any, step: int) -> Iterator[Any]:
    declared = reader.header.point_count
    for done in range(0, declared, step):
        records = reader.read_points(step)
        if len(records) < min(step, declared - done):
            raise _truncated(declared)
        yield records


def _stack(records: Any, names: list[str]) -> np.ndarray:
    return np.column_stack([np.asarray(records[name]) for name in names])


def _no_data(header: Any) -> dict[str, Any]:
    """For each field in the extra bytes that has one, the stored value that stands for none."""
    return {
        field.format_name(): field.no_data[0]
        for record in header.vlrs.get("ExtraBytesVlr")
        for field in record.extra_bytes_structs
        if field.data_type and field.no_data is not None
    }


def _values(records: Any, name: str, blanks: dict[str, Any]) -> np.ndarray:
    """A field, with NaN for no data. The mark is compared before the field's scale is applied."""
    values = np.array(records[name])
    if name in blanks and (blank := records.array[name] == blanks[name]).any():
        values = values.astype(np.result_type(values, np.float32))
        values[blank] = np.nan
    return values


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    import laspy

    size = path.stat().st_size
    with path.open("rb") as file, library_errors():
        _check_records(file, size)
        reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
        header = reader.header
        if not header.point_count:
            raise InputError("it holds no points")
        if header.are_points_compressed:
            packed = _check_chunks(file, header, size)
            if packed and on_all_cores.get() and _has_sound_table(file, header, packed):
                reader.laz_backend = laspy.LazBackend.LazrsParallel
        elif header.offset_to_point_data + header.point_count * header.point_format.size > size:
            raise _truncated(header.point_count)
        yield reader


def _check_records(file: BinaryIO, size: int) -> None:
    """Refuse counts of variable-length records that laspy would follow past the end."""
    head = file.read(247).ljust(247, b"\0")
    data_start, records = struct.unpack_from("<II", head, 96)
    start, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
    if size < max(227, data_start) or 54 * records > data_start:
        raise InputError("truncated or damaged: its header does not fit in the file")
    for _ in range(extended):
        file.seek(min(start + 20, size))
        start += 60 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise InputError("truncated: it ends before the records that follow its points")
    file.seek(0)


def _check_chunks(file: BinaryIO, header: Any, size: int) -> int:
    """Refuse a LAZ chunk table that is cut off, or that lazrs would abort the process over.

    Returns the bytes of all the chunks.
    """
    start = file.tell()
    record = header.vlrs.get("LasZipVlr")[0]
    laszip = record.record_data
    compressor, chunk_size = struct.unpack_from("<H10xI", laszip)
    if compressor == 1:
        # LASzip 1 had no chunks, and left their size unset. lazrs needs one that is never reached.
        record.record_data = laszip[:12] + struct.pack("<I", 2**32 - 2) + laszip[16:]
        return 0
    (table,) = struct.unpack("<q", file.read(8))
    if table == -1:
        file.seek(size - 8)
        (table,) = struct.unpack("<q", file.read(8))
    if not start < table <= size - 8:
        raise _truncated(header.point_count)
    file.seek(table + 4)
    (chunks,) = struct.unpack("<I", file.read(4))
    if chunks > size // 8 or header.point_count > chunks * chunk_size:
        raise _truncated(header.point_count)
    file.seek(start)
    return table - start - 8


def _has_sound_table(file: BinaryIO, header: Any, packed: int) -> bool:
    """Only the parallel decoder relies on the chunk table, and claims any memory that it names."""
    import lazrs

    start, laszip = file.tell(), header.vlrs.get("LasZipVlr")[0].record_data
    try:
        counts, sizes = zip(*lazrs.read_chunk_table(file, lazrs.LazVlr(laszip)), strict=True)
    except (lazrs.LazrsError, ValueError):
        return False
    finally:
        file.seek(start)
    return max(counts) <= _PIECE and sum(counts) >= header.point_count and sum(sizes) == packed


def _crs(header: Any) -> str | None:
    """Return the WKT, or the system of the GeoTIFF keys where there is none that can be read."""
    records = [*header.vlrs, *(header.evlrs or [])]
    texts = (getattr(r, "string", "").strip("\0 \r\n'") for r in records if r.record_id == 2112)
    wkt = next(filter(None, texts), None)
    doubles = [double.value for record in records for double in getattr(record, "doubles", [])]
    keys = {}
    for key in (key for record in records for key in getattr(record, "geo_keys", [])):
        if key.tiff_tag_location == 0:
            keys[key.id] = key.value_offset
        elif key.tiff_tag_location == _DOUBLES and key.value_offset < len(doubles):
            keys[key.id] = doubles[key.value_offset]
    keys = {key: value for key, value in keys.items() if np.isfinite(value)}
    if wkt and (system := parsed(wkt)):
        # Where the WKT has only the plan, a key may still give the unit of heights.
        return in_units(wkt, None, height_unit(keys)) if len(system.axis_info) == 2 else wkt
    crs = keyed_crs(keys)
    # Some programs write the model "geocentric" for points that they have not placed at all.
    if (units := units_of(crs)) and units.is_geocentric and not describes(crs, header.mins):
        return wkt
    return crs or wkt


def _truncated(points: int) -> InputError:
    return InputError(f"truncated: it ends before the {points:,} points that its header declares")
