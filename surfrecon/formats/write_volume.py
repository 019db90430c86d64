"""Values on a lattice in three dimensions, as NumPy's .npz or as VTK's image data, .vti."""

import os
import shutil
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.write_file import check_format

VOLUME_SUFFIXES = (".npz", ".vti")
_VTI_HEAD = """<?xml version="1.0"?>
<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
  <ImageData WholeExtent="{extent}" Origin="{origin}" Spacing="{steps}">
    <Piece Extent="{extent}">
      <PointData Scalars="distance">
        <DataArray type="Float32" Name="distance" format="appended" offset="0"/>
      </PointData>
    </Piece>
  </ImageData>
  <AppendedData encoding="raw">
    _"""
_VTI_FOOT = b"\n  </AppendedData>\n</VTKFile>\n"


def require_disk(path: PathLike, size: int) -> None:
    """Raise `InputError` unless a file of `size` bytes fits at `path`."""
    if size > (free := shutil.disk_usage(Path(os.path.realpath(path)).parent).free):
        raise InputError(
            f"cannot write {os.fspath(path)}: it needs {size / 1e9:.3g} GB, and its disk has "
            f"{free / 1e9:.3g} GB free"
        )


def write_volume(
    path: PathLike, values: np.ndarray, origin: np.ndarray, steps: np.ndarray, crs: str | None
) -> None:
    """Write `values[i, j, k]`, which lies at `origin + steps * (i, j, k)`. A .vti names no CRS."""
    suffix = check_format(path, VOLUME_SUFFIXES)
    with replacing(path) as file:
        if suffix == ".vti":
            _write_vti(file, values, origin, steps)
        else:
            system: dict[str, Any] = {"crs": crs} if crs else {}
            np.savez(file, values=values, origin=origin, step=steps, **system)


def _write_vti(file: BinaryIO, values: np.ndarray, origin: np.ndarray, steps: np.ndarray) -> None:
    head = _VTI_HEAD.format(
        extent=" ".join(f"0 {count - 1}" for count in values.shape),
        origin=" ".join(map(repr, origin.tolist())),
        steps=" ".join(map(repr, steps.tolist())),
    )
    file.write(head.encode() + (4 * values.size).to_bytes(8, "little"))
    # In VTK x runs fastest. Turning one layer at a time saves a copy of the whole grid.
    for layer in values.T:
        file.write(layer.astype("<f4", copy=False).tobytes())
    file.write(_VTI_FOOT)
