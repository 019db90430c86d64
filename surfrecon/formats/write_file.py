"""Choose a writer by a file's suffix, and write through it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.atomic import PathLike, all_or_none, replacing
from surfrecon.formats.notes import UNTURNED, axes_matrix
from surfrecon.formats.write_3mf import encode_3mf
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_glb import encode_glb
from surfrecon.formats.write_obj import encode_obj, textured_files
from surfrecon.formats.write_off import encode_off
from surfrecon.formats.write_ply import encode_ply
from surfrecon.formats.write_trimesh import encode_stl
from surfrecon.spatial.boxes import box_around

_ENCODERS = {
    ".ply": encode_ply,
    ".obj": encode_obj,
    ".stl": encode_stl,
    ".glb": encode_glb,
    ".off": encode_off,
    ".3mf": encode_3mf,
}
MESH_SUFFIXES = tuple(_ENCODERS)
CLOUD_SUFFIXES = (".ply", ".obj")


def check_format(path: PathLike, suffixes: Sequence[str], *, ascii: bool = False) -> str:
    """Return the suffix of `path` in lower case. Raise `InputError` unless it is in `suffixes`."""
    suffix = Path(path).suffix.lower()
    if suffix not in suffixes:
        raise InputError(f"cannot write {os.fspath(path)}: its name must end in {_or(suffixes)}")
    if ascii and suffix in (".glb", ".3mf"):
        name = suffix[1:].upper()
        raise InputError(f"cannot write {os.fspath(path)} as ASCII: {name} is a binary format")
    return suffix


def check_room(path: PathLike, *, texture: bool, fields: bool) -> None:
    """Raise `InputError` if the format of `path` has no place for what is asked of it."""
    for asked, what, suffixes in (
        (texture, "a texture", (".glb", ".obj")),
        (fields, "fields", (".ply",)),
    ):
        if asked and Path(path).suffix.lower() not in suffixes:
            raise InputError(
                f"cannot write {os.fspath(path)} with {what}: its name must end in {_or(suffixes)}"
            )


def up_axis(path: PathLike) -> str:
    """The axis that programs take as up in the format of `path`."""
    return "y" if Path(path).suffix.lower() == ".glb" else "z"


def write_file(path: PathLike, geometry: Geometry, *, ascii: bool = False) -> None:
    """Replace the file at `path` with `geometry`, in the format that its suffix names."""
    suffixes = CLOUD_SUFFIXES if geometry.faces is None else MESH_SUFFIXES
    suffix = check_format(path, suffixes, ascii=ascii)
    if suffix in (".stl", ".glb", ".3mf"):
        _warn_of_rounding(geometry, suffix[1:].upper())
    files: dict[Path, Iterable[bytes]] = {Path(path): _ENCODERS[suffix](geometry, ascii)}
    if suffix == ".obj" and geometry.texture:
        files = textured_files(Path(path), geometry, geometry.texture)
    with all_or_none():
        for name, blocks in files.items():
            with replacing(name) as file:
                file.writelines(blocks)


def _or(choices: Sequence[str]) -> str:
    return " or ".join(", ".join(choices).rsplit(", ", 1))


def _warn_of_rounding(geometry: Geometry, name: str) -> None:
    """Warn if single precision would move vertices noticeably, and suggest an origin."""
    vertices, faces = geometry.vertices, geometry.faces
    if faces is None or not len(faces):
        return
    some = faces[:: max(1, len(faces) // 1000)]
    edge = np.median(np.linalg.norm(vertices[some[:, 0]] - vertices[some[:, 1]], axis=1))
    error = np.abs(vertices - vertices.astype(np.float32)).max()
    low, high = box_around(vertices)
    size = (high - low).max() or 1.0
    # The second limit is passed only by a mesh that lies hundreds of its sizes from zero.
    if error <= min(edge / 100, size * 1e-5):
        return
    # The centre, rounded to the mesh's own size so that it is short to type.
    centre = np.round((low + high) / 2, -int(np.floor(np.log10(size)))) + 0.0
    moved = dict(geometry.notes)
    centre = centre @ axes_matrix(moved.get("axes", UNTURNED))
    centre = centre / float(moved.get("scale", 1)) + np.array(
        moved.get("origin", "0").split(), float
    )
    warnings.warn(
        f"{name} holds single precision, which moves these vertices by up to {error:.2g}; "
        f"write PLY, or shift the mesh with --origin {' '.join(f'{c:.15g}' for c in centre)} "
        "(Mesh.transformed in Python)",
        InputWarning,
        stacklevel=4,
    )
