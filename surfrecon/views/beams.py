"""What the sensors saw to be empty: a range image for each view with a fixed sensor.

A beam says that nothing lies between its sensor and its point. Each pixel holds the shortest beam
in its directions, so a place is only called empty if all the beams around it went further. The
pixels are those of Lambert's azimuthal projection, which suits a camera and a panorama alike.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.cloud import PointCloud
from surfrecon.spatial.triples import Vector, dot, minus, row
from surfrecon.spatial.vectors import plane_axes, unit

_PER_PIXEL = 3.0  # beams: with fewer, many pixels would be empty by chance
_MOST_PIXELS = 4_000_000  # of all views together
_MOST_VIEWS = 100  # that are asked: each costs time at every sample
_CLEAR = (2.0, 0.3)  # deviations of the points, and spacings, by which a beam must pass a surface
GRAZING = 0.15  # the cosine below which a view tells little: the normal's error can turn it
SQUARE = 0.5  # and from which a beam has met a side beyond doubt


class Beams(NamedTuple):
    """The range images of some views."""

    views: np.ndarray  # (k,) the number of each one's view, ascending
    sensors: np.ndarray  # (k, 3)
    frames: np.ndarray  # (k, 3, 3) whose rows are the image's two axes and its middle direction
    grids: np.ndarray  # (k, 3) the image's lowest corner in the projection, and its pixels' side
    shapes: np.ndarray  # (k, 3) where the image starts in `ranges`, and its rows and columns
    ranges: np.ndarray  # float32, and infinite in a pixel without a beam
    disagreement: float  # how far the views lie from each other where they overlap

    def record(self, cloud: PointCloud) -> None:
        """Enter the beams to these points."""
        views = np.zeros(len(cloud), np.int32) if cloud.views is None else cloud.views
        images = np.full(max(views.max(), self.views[-1]) + 1, -1, np.int32)
        images[self.views] = np.arange(len(self.views))
        _record(self, cloud.points, images[views])


def blank_beams(
    points: np.ndarray,
    views: np.ndarray,
    sensors: np.ndarray,
    counts: np.ndarray,
    disagreement: float,
) -> Beams | None:
    """Images that suit views of `counts` points, from some of those. None if no sensor is known.

    `sensors` has a row for each view, which is NaN unless its sensor stood still.
    """
    sizes = np.bincount(views, minlength=len(sensors))
    known = np.flatnonzero(np.isfinite(sensors[:, 0]) & (sizes > 10 * _PER_PIXEL))
    if not len(known):
        return None
    known = known[:: -(-len(known) // _MOST_VIEWS)]
    members = np.split(np.argsort(views, kind="stable"), np.cumsum(sizes))
    per_pixel = max(_PER_PIXEL, counts[known].sum() / _MOST_PIXELS)

    def lay_out(image: int, _: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rays = points.take(members[view := known[image]], axis=0) - sensors[view]
        return _lay_out(unit(rays), counts[view] / per_pixel)

    frames, grids, shapes = map(np.array, zip(*map_blocks(lay_out, len(known), 1), strict=True))
    starts = np.cumsum([0, *shapes.prod(axis=1)])
    ranges = np.full(starts[-1], np.inf, np.float32)
    return Beams(
        known, sensors[known], frames, grids, np.c_[starts[:-1], shapes], ranges, disagreement
    )


def _lay_out(directions: np.ndarray, pixels: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frame, grid and shape of an image in which such directions fill so many pixels."""
    middle = unit(np.einsum("nd->d", directions)[None])
    frame = np.vstack([*plane_axes(middle), middle])
    local = frame @ directions.T
    places = local[:2] * np.sqrt(2 / (1 + local[2]).clip(1e-12))
    low, sides = places.min(axis=1), np.ptp(places, axis=1) + 1e-9
    # The share of the image that holds beams shows in a coarse grid, with ten to a cell.
    steps = int(np.sqrt(len(directions) / 10)) + 1
    down, across = ((places - low[:, None]) / sides[:, None] * steps).astype(int)
    cells = down * steps + across
    filled = max(np.count_nonzero(np.bincount(cells)) / steps**2, 1 / 8)
    pixel = max(np.sqrt(sides.prod() * filled / pixels), sides.max() / pixels)
    return frame, np.append(low, pixel), (sides / pixel).astype(np.int64) + 1


def seen_through(
    beams: Beams,
    places: np.ndarray,
    normals: np.ndarray,
    noise: np.ndarray,
    areas: np.ndarray,
    pixels: int = 1,
) -> np.ndarray:
    """For each place, by how many more views it was seen through than seen.

    The other arrays are of the surface that might lie there. A beam must clear its noise, the
    views' disagreement and some of its samples' spacing, or else it may have ended on it. A view
    saw a place if the beams of so many of the four `pixels` around it ended there.
    """
    margins = _CLEAR[0] * np.hypot(beams.disagreement, noise) + _CLEAR[1] * np.sqrt(areas)
    return _balance(beams, places, normals, margins, pixels)


def in_open_air(beams: Beams, places: np.ndarray, margin: float) -> np.ndarray:
    """A mask of the places that more views saw through, by this margin, than saw."""
    # With no surface to go by, every beam counts as grazing, which widens its margin by so much.
    margin = GRAZING * (margin + _CLEAR[0] * beams.disagreement)
    return _balance(beams, places, np.zeros(places.shape), np.full(len(places), margin)) > 0


def _balance(
    beams: Beams, places: np.ndarray, normals: np.ndarray, margins: np.ndarray, pixels: int = 1
) -> np.ndarray:
    places, balance = np.ascontiguousarray(places), np.zeros(len(places), np.int32)

    def look(start: int, stop: int) -> None:
        part = slice(start, stop)
        _look(beams, places[part], normals[part], margins[part], pixels, balance[part])

    map_blocks(look, len(places), 8192)
    return balance


@inner
def _project(beams: Beams, image: int, ray: Vector, length: float) -> tuple[float, float]:
    """Where a ray of this length meets an image, in pixels from its corner."""
    frame, grid = beams.frames[image], beams.grids[image]
    scale = np.sqrt(2 / (length * (length + dot(ray, row(frame, 2))) + 1e-300))
    down, across = scale * dot(ray, row(frame, 0)), scale * dot(ray, row(frame, 1))
    return (down - grid[0]) / grid[2], (across - grid[1]) / grid[2]


@uncounted
def _record(beams: Beams, points: np.ndarray, images: np.ndarray) -> None:
    for i in range(len(points)):
        if images[i] < 0:
            continue
        ray = minus(row(points, i), row(beams.sensors, images[i]))
        length = np.sqrt(dot(ray, ray))
        down, across = _project(beams, images[i], ray, length)
        start, rows, columns = beams.shapes[images[i]]
        if 0 <= down < rows and 0 <= across < columns and length > 0:
            pixel = start + int(down) * columns + int(across)
            beams.ranges[pixel] = min(beams.ranges[pixel], length)


@uncounted
def _look(
    beams: Beams,
    places: np.ndarray,
    normals: np.ndarray,
    margins: np.ndarray,
    pixels: int,
    balance: np.ndarray,
) -> None:
    for image in range(len(beams.sensors)):
        start, rows, columns = beams.shapes[image]
        for i in range(len(places)):
            ray = minus(row(places, i), row(beams.sensors, image))
            length = np.sqrt(dot(ray, ray))
            down, across = _project(beams, image, ray, length)
            if not (0.5 <= down < rows - 0.5 and 0.5 <= across < columns - 0.5):
                continue
            # A beam that comes in at a slant goes further before it is clear of the surface.
            margin = margins[i] / max(abs(dot(ray, row(normals, i))) / length, GRAZING)
            corner, ended, passed = start + int(down - 0.5) * columns + int(across - 0.5), 0, 0
            for pixel in (corner, corner + 1, corner + columns, corner + columns + 1):
                beyond = beams.ranges[pixel] - length
                ended += abs(beyond) <= margin
                passed += margin < beyond < np.inf
            balance[i] += int(passed == 4) - int(ended >= pixels)
