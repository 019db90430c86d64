"""The shift, quarter turns and scale that lead from a scan's coordinates to a mesh's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.notes import FRAME_KEYS, UNTURNED, axes_matrix, axes_words
from surfrecon.spatial.boxes import longest_side

AXES = ("x", "y", "z", "-x", "-y", "-z")
# Single precision, in which other programs take areas from a mesh, holds the square of this.
LARGEST = 1e18


class Frame(NamedTuple):
    """A point p of the scan lies at `turn @ (p - origin) * scale`.

    `turn` also stretches the axes, where the scan's coordinates did not have its true shape.
    """

    origin: np.ndarray = np.zeros(3)
    scale: float = 1.0
    turn: np.ndarray = np.eye(3)

    @classmethod
    def recorded(cls, report: Mapping[str, Any]) -> "Frame":
        """The frame of a report's `origin`, `scale` and `axes`."""
        origin = np.array(report.get("origin", (0, 0, 0)), float)
        return cls(origin, report.get("scale", 1.0), axes_matrix(report.get("axes", UNTURNED)))

    def record(self) -> dict[str, Any]:
        """The keys of a report. `axes` is there only for a mesh that is turned."""
        axes = axes_words(self.turn)
        record = {"origin": (self.origin + 0.0).tolist(), "scale": float(self.scale)}
        return record if axes == UNTURNED else record | {"axes": axes}

    @classmethod
    def from_matrix(cls, matrix: list[list[float]]) -> "Frame":
        """The frame of a 4×4 `matrix`, which holds any turn."""
        linear, shift = np.array(matrix)[:3, :3], np.array(matrix)[:3, 3]
        scale = float(np.linalg.norm(linear[0]))
        return cls(-np.linalg.solve(linear, shift), scale, linear / scale)

    def matrix(self) -> list[list[float]]:
        rows = np.column_stack([self.turn * self.scale, self.apply(np.zeros(3))])
        return [*rows.tolist(), [0.0, 0.0, 0.0, 1.0]]

    def then(self, step: "Frame") -> "Frame":
        """This frame, followed by another."""
        origin = self.undo(step.origin)
        return Frame(origin, self.scale * step.scale, step.turn @ self.turn)

    def check(self, points: np.ndarray) -> None:
        """Refuse a frame in which `points` would lose their shape, or outgrow a mesh file."""
        size = longest_side(points)
        if not size:
            return
        reach = float(np.abs(points - self.origin).max())
        # Doubles then keep about a millionth of the size.
        if min(reach, np.abs(self.origin).max()) > 1e10 * size:
            raise InputError(
                f"the origin lies {reach:.3g} from a mesh that is {size:.3g} across, "
                "which would round its shape away"
            )
        if not (size * self.scale > 1 / LARGEST and reach * self.scale < LARGEST):
            raise InputError(
                f"a scale of {self.scale:.3g} puts the mesh outside the range of a mesh file, "
                f"{1 / LARGEST:g} to {LARGEST:g}"
            )

    def apply(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) points of the scan, in this frame."""
        return (points - self.origin) @ self.turn.T * self.scale

    def undo(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) points in this frame, in the scan's."""
        return points @ np.linalg.inv(self.turn).T / self.scale + self.origin


def moved_history(history: Mapping[str, Any], step: Frame) -> dict[str, Any]:
    """A mesh's history after one more move. An object that was stood up has them in its pose."""
    if pose := history.get("object", {}).get("pose"):
        pose = Frame.from_matrix(pose).then(step).matrix()
        return {**history, "object": history["object"] | {"pose": pose}}
    rest = {key: value for key, value in history.items() if key not in FRAME_KEYS}
    return rest | Frame.recorded(history).then(step).record()


def unmoved_history(history: Mapping[str, Any]) -> tuple[Frame, dict[str, Any]]:
    """All the moves of a mesh, and its history without them."""
    rest = {key: value for key, value in history.items() if key not in FRAME_KEYS}
    found = history.get("object", {})
    if found:
        rest["object"] = {key: found[key] for key in found if key not in ("pose", "turned")}
    return Frame.from_matrix(found["pose"]) if "pose" in found else Frame.recorded(history), rest


def direction(name: str, axis: str) -> np.ndarray:
    """The unit vector of an `axis` such as "-y", which the argument `name` gave."""
    if not isinstance(axis, str) or axis not in AXES:
        raise InputError(f"{name} must be one of {', '.join(AXES)}, not {axis!r}")
    return axes_matrix(axis)[0]


def turn_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The least rotation that takes one axis to another. A half turn is about x, if it can be."""
    if start @ end < 0:
        pivot = np.eye(3)[1 if start[0] else 0]
        return 2 * np.outer(pivot, pivot) - np.eye(3)
    # Rodrigues' formula, for no turn or a quarter turn.
    swing = np.outer(end, start) - np.outer(start, end)
    return np.eye(3) + swing + swing @ swing
