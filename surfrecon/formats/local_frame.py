"""A frame in which a scan has its true shape, with z up, whatever its coordinate system.

Degrees, feet over metres and Web Mercator stretch a scan, Earth-centred coordinates tilt it, and an
axis of depth mirrors it. Over the extent of a scan each of these is a linear map, so undoing it is
one matrix, and the way back is exact.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from surfrecon.formats.crs import describes, geographic_place, ground_scale, units_of

KEY = "local_frame"  # of a report


class LocalFrame(NamedTuple):
    """A point p of the scan lies at `matrix @ p`.

    Lengths are on the ground, in the unit of the plan, or in metres if that is an angle.
    """

    matrix: np.ndarray = np.eye(3)

    @classmethod
    def recorded(cls, report: Mapping[str, Any]) -> "LocalFrame":
        """The frame that a report records."""
        return cls(np.array(report[KEY], float).reshape(3, 3)) if KEY in report else cls()

    def record(self) -> dict[str, Any]:
        """The keys of a report: none for a scan that is true as it is."""
        return {} if self.is_identity else {KEY: self.matrix.tolist()}

    @property
    def is_identity(self) -> bool:
        """Whether the scan's own coordinates are true, as most are."""
        return bool((self.matrix == np.eye(3)).all())

    @property
    def keeps_boxes(self) -> bool:
        """Whether its axes are parallel to the scan's."""
        return np.count_nonzero(self.matrix) == 3

    @property
    def determinant(self) -> float:
        """The true volume of a unit cube of the scan. Negative if the frame mirrors it."""
        return float(np.linalg.det(self.matrix))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points of the scan, in this frame."""
        return points if self.is_identity else points @ self.matrix.T

    def undo(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points in this frame, in the scan's coordinates."""
        return points if self.is_identity else points @ np.linalg.inv(self.matrix).T

    def box_around(self, box: np.ndarray) -> np.ndarray:
        """The corners (low, high) of the least box in this frame that holds a box of the scan."""
        terms = box[:, None, :] * self.matrix
        return np.array([terms.min(axis=0).sum(axis=1), terms.max(axis=0).sum(axis=1)])


def local_frame(crs: str | None, points: np.ndarray) -> LocalFrame:
    """The frame of a scan in `crs`, at the middle of its (n, 3) `points`."""
    if (units := units_of(crs)) is None or not describes(crs, place := middle(points)):
        return LocalFrame()
    matrix = np.eye(3)
    if units.is_geocentric:
        longitude, latitude = np.radians(geographic_place(crs, place))
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        up = np.array([east[1] * np.cos(latitude), -east[0] * np.cos(latitude), np.sin(latitude)])
        return LocalFrame(np.array([east, np.cross(up, east), up]))
    matrix[:2, :2] = ground_scale(crs, place)
    matrix[2, 2] = units.up * (units.height_scale if units.stretches_heights else 1)
    return LocalFrame(matrix)


def middle(points: np.ndarray) -> np.ndarray:
    """A place among the points that a few strays do not move."""
    return np.median(points[:: len(points) // 1000 + 1], axis=0)
