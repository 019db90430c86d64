"""What every writer is given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Geometry(NamedTuple):
    """A mesh, or a cloud if `faces` is None. A format leaves out what it has no place for."""

    vertices: np.ndarray
    faces: np.ndarray | None = None
    normals: np.ndarray | None = None
    colors: np.ndarray | None = None
    quality: np.ndarray | None = None
    notes: tuple[tuple[str, str], ...] = ()
    """Names with their values, for the file's header."""


def header_notes(report: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    """What a reader needs to put the coordinates back on the map."""
    notes = {"generator": "surfrecon"}
    if report.get("crs"):
        notes["crs"] = str(report["crs"])
    if any(report.get("origin", ())):
        notes["origin"] = " ".join(f"{value:.15g}" for value in report["origin"])
    if report.get("scale", 1) != 1:
        notes["scale"] = f"{report['scale']:.15g}"
    return tuple(notes.items())
