"""Which format a file is in, and errors that name the file."""

import gzip
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from surfrecon.errors import InputError
from surfrecon.formats.text import decode, quote
from surfrecon.formats.write_text import printable

_TABLES = ("xyz", "csv", "txt", "asc", "pts", "tsv", "dat", "xyzn", "xyzi", "xyzrgb")
_SUFFIXES = {
    **{name: name for name in ("ply", "pcd", "las", "e57", "ptx", "obj", "stl", "glb", "off")},
    "npy": "npy",
    "3mf": "3mf",
    **{name: name for name in ("spz", "sog", "splat")},
    "laz": "las",
    **dict.fromkeys(_TABLES, "xyz"),
}
_SIGNATURES = {
    rb"ply\s+(format|comment)": "ply",
    rb"\x93NUMPY": "npy",
    rb"\x1f\x8b\x08": "gzip",
    rb"NGSP[\x01-\x08]\0\0\0": "spz",
    rb"LASF": "las",
    rb"glTF[\x01\x02]\0": "glb",
    rb"ASTM-E57": "e57",
    rb"# \.PCD": "pcd",
}
_STRANGERS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page or XML; download the raw file instead",
    rb"(?i)\s*ncols\s+\d+\s+nrows": "an Esri grid; convert it to x y z rows first",
    rb"PK\x03\x04": "a ZIP archive or a spreadsheet; unpack it, or save it as CSV",
}
_LARGEST_UNPACKED = 2 * 10**9  # Bytes. A small gzip file could otherwise fill the disk.


def identify(path: Path) -> str:
    """Return the name of a file's format, by its signature or else its suffix."""
    if path.is_dir():
        raise InputError("it is a folder, not a file")
    if path.exists() and not path.is_file():
        raise InputError("it is a pipe or a device; save the data to a file first")
    with path.open("rb") as file:
        head = file.read(256)
    if not head:
        raise InputError("the file is empty")
    if path.suffix.lower() in (".3mf", ".sog") and head.startswith(b"PK"):
        return path.suffix[1:].lower()
    for pattern, what in _STRANGERS.items():
        if re.match(pattern, head):
            raise InputError(f"it is {what}")
    for pattern, name in _SIGNATURES.items():
        if re.match(pattern, head):
            return name
    if re.fullmatch(r"(?i)points3d.*\.bin", path.name):
        return "colmap"
    name = _SUFFIXES.get(path.suffix[1:].lower(), "")
    if not name:
        known = ", ".join(f".{suffix}" for suffix in _SUFFIXES)
        raise InputError(f"unknown format; the suffix should be one of {known}")
    if name in ("las", "e57", "npy", "3mf"):
        raise InputError(f"not in {name.upper()} format: it starts with {quote(decode(head))}")
    return name


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Give `path` itself, or if it is compressed with gzip, a temporary file of its contents."""
    if identify(path) != "gzip":
        yield path
        return
    name = path.stem if path.suffix.lower() == ".gz" else path.name
    # After an error a reader may still have the file open, and Windows cannot delete it then.
    # That must not take the place of the error.
    with tempfile.TemporaryDirectory(prefix="surfrecon-", ignore_cleanup_errors=True) as folder:
        plain = Path(folder, name if name.strip(".") else "unpacked")
        with gzip.open(path) as source, plain.open("wb") as target:
            try:
                while target.write(source.read(1 << 20)):
                    if target.tell() > _LARGEST_UNPACKED:
                        limit = f"{_LARGEST_UNPACKED / 1e9:g} GB"
                        raise InputError(f"it unpacks to more than {limit}; unpack it first")
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InputError(
                    f"truncated or damaged: gzip stopped with {quote(str(error))}"
                ) from None
        if identify(plain) == "gzip":
            raise InputError("it is compressed with gzip twice; unpack it first")
        yield plain


@contextmanager
def library_errors() -> Iterator[None]:
    """Raise a library's failure to parse a file as an InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except BaseException as error:
        # Parsers fail with any type at all, and a panic in Rust is not even an Exception.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = quote(str(error).strip().partition("\n")[0] or type(error).__name__)
        raise InputError(f"truncated or damaged: its parser stopped with {cause}") from error


def shown(path: Path) -> str:
    """Return a path as it can be printed on one line."""
    return printable(os.fspath(path))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Raise what goes wrong with a file as an InputError that starts with its name."""
    try:
        if "\0" in os.fspath(path):
            raise FileNotFoundError
        yield
    except InputError as error:
        raise InputError(f"{shown(path)}: {error}") from error.__cause__
    except FileNotFoundError:
        raise InputError(f"{shown(path)}: no such file") from None
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read ({error.strerror or error})") from error
