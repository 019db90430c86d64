"""Clouds from one coordinate system to another, and into their local frame."""

from dataclasses import replace

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.crs import name_of, units_of
from surfrecon.formats.local_frame import LocalFrame, local_frame, middle
from surfrecon.formats.reproject import conversion


def in_local_frame(cloud: PointCloud, frame: LocalFrame) -> PointCloud:
    """The cloud in its true shape, with z up. If that moves it, it has no CRS any more."""
    if frame.is_identity:
        return cloud
    normals, sensors = cloud.normals, cloud.viewpoints
    return replace(
        cloud,
        points=frame.apply(cloud.points),
        normals=None if normals is None else normals @ normal_matrix(cloud.crs, frame),
        viewpoints=None if sensors is None else frame.apply(_distinct(sensors)),
        crs=None,
    )


def normal_matrix(crs: str | None, frame: LocalFrame) -> np.ndarray:
    """What a row of normals is multiplied by to be in the frame, but for its length.

    Programs find normals from the coordinates as they are stored, so those are distorted with the
    points. In degrees that gives nothing of use, so normals there are east, north and up already.
    """
    units = units_of(crs)
    return np.sign(frame.matrix) if units and units.is_geographic else np.linalg.inv(frame.matrix)


def in_system(cloud: PointCloud, crs: str | None) -> tuple[PointCloud, str | None]:
    """The cloud in `crs`, and a warning if it could not be brought there for certain."""
    if not len(cloud) or not cloud.crs or cloud.crs == crs:
        return cloud, None
    way = conversion(cloud.crs, crs, place := middle(cloud.points))
    doubt = way.doubt and (
        f"its coordinate system, {name_of(cloud.crs)}, is not that of the first scan, "
        f"{name_of(crs)}: {way.doubt}; check that they agree"
    )
    if not way.moves:
        return cloud, doubt
    points, normals, sensors = way(cloud.points), cloud.normals, cloud.viewpoints
    if normals is not None:
        start, end = local_frame(cloud.crs, cloud.points), local_frame(crs, points)
        # Between the two local frames the conversion is a turn, which these unit steps show.
        steps = end.apply(way(place + start.undo(np.eye(3))) - way(place[None]))
        back = np.linalg.inv(normal_matrix(crs, end))
        normals = normals @ (normal_matrix(cloud.crs, start) @ steps @ back)
    if sensors is not None:
        sensors = _distinct(sensors)
        sensors = way(sensors.reshape(-1, 3)).reshape(sensors.shape)
    return replace(cloud, points=points, normals=normals, viewpoints=sensors, crs=crs), doubt


def _distinct(viewpoints: np.ndarray) -> np.ndarray:
    """The one position, (3,), where all points share it."""
    return viewpoints[0] if viewpoints.strides[0] == 0 else viewpoints
