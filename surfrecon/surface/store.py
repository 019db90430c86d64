"""Saved surfaces: a NumPy .npz archive of plain arrays and one JSON header. No pickle.

docs/api.md describes the format. Any change to what the arrays mean needs a new VERSION, and
files of every earlier one must still open.
"""

import json
import os
import tokenize
import zipfile
import zlib
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.lanes import WIDTH
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.formats.local_frame import LocalFrame
from surfrecon.kernels import Kernel
from surfrecon.kernels.parse import is_builtin, parse_kernel
from surfrecon.samples.samples import Samples
from surfrecon.solvers.patches import Patches, make_patches, tail_order
from surfrecon.solvers.tail import exponents
from surfrecon.spatial.tree import build_tree
from surfrecon.surface.blend import Blending
from surfrecon.views.beams import Beams

FORMAT = "surfrecon surface"
VERSION = 4
# Version 1 did not store these. They are what its files mean, and must never change.
_VERSION_1 = Blending(0.2, 0.15, 0.35, 0.15, 2.0, 0.25, np.inf)
_LEVEL_ARRAYS = ("radii", "sites", "weights", "bases", "noise", "amplitudes", "stretches")
# zipfile raises a RuntimeError for a flag that asks for a password or an unknown method.
# NumPy reads an array's header as Python, before the archive has checked the sum of its bytes.
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class Model(NamedTuple):
    """All that defines θ. Its arrays are in the `LocalFrame` that its report records."""

    kernel: Kernel
    levels: list[list[Patches]]  # finest first, each in one part for each block that fitted it
    samples: Samples
    blending: Blending
    report: dict[str, Any]
    beams: Beams | None = None
    guessed: np.ndarray | None = None  # a mask of the samples that closing added


def write_model(model: Model, path: PathLike) -> None:
    """Write `model`, replacing any old file whole or not at all."""
    parts = [part for level in model.levels for part in level]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kernel": repr(model.kernel),
        "builtin": is_builtin(model.kernel),
        "fingerprint": fingerprint(model.kernel).tolist(),
        "blending": model.blending._asdict(),
        "parts": [len(level) for level in model.levels],
        "supports": [part.support for part in parts],
        "report": model.report,
    }
    samples = model.samples._asdict()
    arrays = {"header": np.array(json.dumps(header)), "points": samples.pop("tree").points}
    arrays |= {name: values for name, values in samples.items() if values is not None}
    for number, part in enumerate(parts):
        arrays[f"centres{number}"] = part.tree.points
        arrays |= {f"{name}{number}": getattr(part, name) for name in _LEVEL_ARRAYS}
    if model.beams is not None:
        arrays |= {f"beam_{name}": np.asarray(part) for name, part in model.beams._asdict().items()}
    if model.guessed is not None:
        arrays["guessed"] = model.guessed
    with replacing(path) as file:
        np.savez(file, **arrays)


def read_model(path: PathLike, kernel: Kernel | None) -> Model:
    """Read a file of any version. `kernel` stands in for one that is not built in."""
    name = os.fspath(path)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            header = json.loads(str(archive["header"]))
            if header["format"] != FORMAT:
                raise ValueError
            if header["version"] > VERSION:
                raise InputError(f"it has format version {header['version']}; upgrade surfrecon")
            if not header["supports"] or not header["report"]["spacing"] > 0:
                raise ValueError
            if not 0 < abs(LocalFrame.recorded(header["report"]).determinant) < np.inf:
                raise ValueError
            if header["version"] == 1:
                header |= {"blending": _VERSION_1._asdict(), "parts": [1] * len(header["supports"])}
            if header["version"] == 2:
                header["blending"]["trusted"] = np.inf
            kernel = _kernel(header, kernel)
            parts = (
                _level(archive, n, float(s), kernel, header["version"])
                for n, s in enumerate(header["supports"])
            )
            levels = [list(islice(parts, count)) for count in header["parts"]]
            if not all(levels) or sum(header["parts"]) != len(header["supports"]):
                raise ValueError
            blending = Blending(*(float(header["blending"][name]) for name in Blending._fields))
            finite = blending._replace(trusted=min(blending.trusted, 1.0))  # it alone may be inf
            if not all(0 < value < np.inf for value in finite):
                raise ValueError
            samples, beams = _samples(archive, header), _beams(archive)
            guessed = None
            if "guessed" in archive:
                guessed = _array(archive, "guessed", np.bool_, len(samples.areas))
            return Model(kernel, levels, samples, blending, header["report"], beams, guessed)
    except InputError as error:
        raise InputError(f"cannot load {name}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot load {name}: {str(error.strerror).lower()}") from None
    except _DAMAGE:
        raise InputError(f"cannot load {name}: it is damaged, or not a saved surface") from None


def fingerprint(kernel: Kernel) -> np.ndarray:
    """The kernel's values between fixed points of the unit ball, at short and long distances."""
    turns = np.arange(8.0)
    points = np.column_stack([np.cos(2.4 * turns), np.sin(2.4 * turns), np.cos(turns)])
    return kernel(0.7 * 0.6 ** turns[:, None] * points).ravel()


def _kernel(header: dict[str, Any], given: Kernel | None) -> Kernel:
    if given is None and not header["builtin"]:
        raise InputError(
            f"it was made with the kernel {header['kernel']!r}, which is not built in; "
            "pass it as kernel= or --kernel"
        )
    kernel = parse_kernel(header["kernel"]) if given is None else given
    saved = np.array(header["fingerprint"])
    if np.abs(fingerprint(kernel) - saved).max() > 1e-9 * np.abs(saved).max():
        raise InputError(f"it was made with the kernel {header['kernel']!r}, not with {kernel!r}")
    return kernel


def _array(archive: Any, name: str, dtype: type, *shape: int) -> np.ndarray:
    """Compiled loops check no index, so every shape is checked here, and every value."""
    array: np.ndarray = np.ascontiguousarray(archive[name], dtype)
    if not array.size or array.shape != (len(array) if shape[0] < 0 else shape[0], *shape[1:]):
        raise ValueError
    # An absent row has infinite noise, and a pixel without a beam an infinite range.
    if (
        np.isnan(array) if name.startswith(("noise", "beam_ranges")) else ~np.isfinite(array)
    ).any():
        raise ValueError
    if name.startswith(("areas", "variances", "radii", "amplitudes")) and array.min() < 0:
        raise ValueError
    return array


def _samples(archive: Any, header: dict[str, Any]) -> Samples:
    points = _array(archive, "points", np.float64, -1, 3)
    return Samples(
        build_tree(points, sort=False),
        _array(archive, "normals", np.float64, *points.shape),
        _array(archive, "areas", np.float64, len(points)),
        _array(archive, "variances", np.float64, len(points)),
        np.full(len(points), bool(header["closed"]))
        if header["version"] == 1
        else _array(archive, "solid", np.bool_, len(points)),
        _array(archive, "colors", np.uint8, *points.shape) if "colors" in archive else None,
    )


def _beams(archive: Any) -> Beams | None:
    if "beam_views" not in archive:
        return None
    views = _array(archive, "beam_views", np.int64, -1)
    shapes = _array(archive, "beam_shapes", np.int64, len(views), 3)
    ranges = _array(archive, "beam_ranges", np.float32, -1)
    ends = shapes[:, 0] + shapes[:, 1:].astype(float).prod(axis=1)
    if shapes.min() < 0 or ends.max() > len(ranges):
        raise ValueError
    return Beams(
        views,
        _array(archive, "beam_sensors", np.float64, len(views), 3),
        _array(archive, "beam_frames", np.float64, len(views), 3, 3),
        _array(archive, "beam_grids", np.float64, len(views), 3),
        shapes,
        ranges,
        float(_array(archive, "beam_disagreement", np.float64, 1)[0]),
    )


def _level(archive: Any, number: int, support: float, kernel: Kernel, version: int) -> Patches:
    centres = _array(archive, f"centres{number}", np.float64, -1, 3)
    bases = _array(archive, f"bases{number}", np.int64, -1)
    count, rows, terms = len(centres), len(bases), len(exponents(3, tail_order(kernel)))
    if rows % WIDTH or bases.max() >= rows:
        raise ValueError
    return make_patches(
        build_tree(centres, sort=False),
        support,
        _array(archive, f"radii{number}", np.float64, count),
        _array(archive, f"sites{number}", np.float32, count, 3, rows),
        _array(archive, f"weights{number}", np.float64, count, rows + terms),
        bases,
        _array(archive, f"noise{number}", np.float32, count, rows),
        _array(archive, f"amplitudes{number}", np.float64, count),
        np.zeros((count, 3), np.float32)
        if version == 1
        else _array(archive, f"stretches{number}", np.float32, count, 3),
    )
