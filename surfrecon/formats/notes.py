"""What a mesh file's header says of its place: the CRS, and the way back to the scan's frame."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

FRAME_KEYS = ("origin", "scale", "axes")
UNTURNED = "x y z"
_AXIS = r"-?([1-9]\d{0,8}(\.\d+)?|0\.\d{0,8}[1-9]\d*)?[xyz]"
_TITLE_LENGTH = 79  # of STL's 80 bytes: a title that fills them all may have been cut


def axes_matrix(axes: str) -> np.ndarray:
    """One row for each word such as "x", "-z" or "0.3048z": a file's axes, in the scan's frame."""
    rows = [
        np.eye(3)["xyz".index(word[-1])] * float({"": "1", "-": "-1"}.get(word[:-1], word[:-1]))
        for word in axes.split()
    ]
    return np.array(rows)


def axes_words(matrix: np.ndarray) -> str:
    """The inverse of `axes_matrix`."""
    words = []
    for row in matrix:
        axis = np.abs(row).argmax()
        factor = np.format_float_positional(row[axis], 9, fractional=False, trim="-")
        words.append({"1": "", "-1": "-"}.get(factor, factor) + "xyz"[axis])
    return " ".join(words)


def header_notes(report: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """The notes that record a mesh's report."""
    notes = {"generator": "surfrecon"}
    if report.get("crs") and "axes" not in report:
        notes["crs"] = str(report["crs"])
    if any(report.get("origin", ())):
        notes["origin"] = " ".join(f"{value:.15g}" for value in report["origin"])
    if report.get("scale", 1) != 1:
        notes["scale"] = f"{report['scale']:.15g}"
    if report.get("axes", UNTURNED) != UNTURNED:
        notes["axes"] = report["axes"]
    return tuple(notes.items())


def noted_frame(lines: Iterable[str]) -> dict[str, Any]:
    """The report's `origin`, `scale` and `axes`, from the lines "name value" of one of our files.

    The origin is None if the file had no room for it.
    """
    notes = dict(line.strip().partition(" ")[::2] for line in lines)
    if notes.get("generator") != "surfrecon" or not notes.keys() & FRAME_KEYS:
        return {}
    axes = notes.get("axes", UNTURNED)
    try:
        x, y, z = map(float, notes.get("origin", "0 0 0").split())
        scale = float(notes.get("scale", "1"))
    except ValueError:
        x = y = z = scale = math.nan
    if not re.fullmatch(f"{_AXIS} {_AXIS} {_AXIS}", axes) or not set("xyz") <= set(axes):
        return {"origin": None}
    frame: dict[str, Any] = {} if axes == UNTURNED else {"axes": axes}
    if math.isfinite(x + y + z) and 0 < scale < math.inf:
        return {"origin": [x, y, z], "scale": scale} | frame
    return {"origin": None} | frame


def stl_title(notes: Iterable[tuple[str, str]], size: float) -> str:
    """The frame of a mesh of this `size` in one short line, with fewer digits if need be."""
    frame = {name: value for name, value in notes if name in FRAME_KEYS}
    title = " ".join(["surfrecon", *(f"{name} {value}" for name, value in frame.items())])
    origin = [float(value) for value in frame.get("origin", "0").split()]
    for digits in range(15, 6, -1):
        short = " ".join(f"{float(w):.{digits}g}" if w[-1].isdigit() else w for w in title.split())
        error = max(abs(float(f"{value:.{digits}g}") - value) for value in origin)
        # The vertices themselves are rounded to about 1e-7 of the size.
        if len(short) <= _TITLE_LENGTH and error * float(frame.get("scale", 1)) <= 1e-6 * size:
            return short
    return "surfrecon origin omitted" + (f" axes {frame['axes']}" if "axes" in frame else "")


def title_lines(title: str) -> list[str]:
    """The lines "name value" that an STL file's title stands for."""
    lines = re.split(r" (?=origin |scale |axes )", title.rstrip("\0 \r"))
    cut = len(title.rstrip("\0 \r")) > _TITLE_LENGTH
    return [f"generator {lines[0]}", *(["origin omitted"] if cut else lines[1:])]
