"""Shaded pictures of a mesh, from a z-buffer that needs no screen and no OpenGL."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.compiled import inner, uncounted
from surfrecon.formats.write_arrays import Texture
from surfrecon.spatial.boxes import box_around
from surfrecon.spatial.triples import Vector, dot, face_normal, plus_scaled, row

_CLAY = np.array([222.0, 214.0, 200.0])
_BACK = (255.0, 0.0, 130.0)
# Right, up and towards the camera. The strong light comes from the side, so that relief shows.
_LIGHTS = (-0.36, 0.40, 0.36), (0.16, -0.04, 0.12), (0.0, 0.0, 0.22)
_AMBIENT = 0.2
_SAMPLES = 2  # Along each side of a pixel.

Colors = np.ndarray | Texture | Callable[[np.ndarray], np.ndarray] | None
"""RGB from 0 to 255 for each vertex, a texture, or a function that gives it at points."""


class View:
    """An orthographic view of a mesh, of which pictures can be painted in several ways.

    The camera looks along `direction`. `size` is the side, or (width, height), in pixels. The view
    shows the whole mesh, unless it is told the point at its `center` or the `extent` of its shorter
    side.
    """

    def __init__(
        self,
        vertices: np.ndarray,
        faces: np.ndarray,
        *,
        direction: ArrayLike,
        up: ArrayLike = (0, 0, 1),
        size: int | tuple[int, int] = 800,
        center: ArrayLike | None = None,
        extent: float | None = None,
    ) -> None:
        width, height = (size, size) if isinstance(size, int) else size
        self._vertices = vertices if len(faces) else np.zeros((1, 3))
        self._faces = np.require(faces, np.int32, ["C", "W"])
        anchor = self._vertices[0] if center is None else np.asarray(center, float)
        seen = _camera_axes(direction, up) @ (self._vertices - anchor).T
        if center is None:
            seen -= (seen.min(axis=1) + seen.max(axis=1))[:, None] / 2
        if extent is None:
            pixel = (2.1 * np.abs(seen[:2]).max(axis=1) / (width, height)).max() or 1.0
        else:
            pixel = extent / min(width, height)
        self._seen = np.multiply(seen.T, _SAMPLES / pixel, order="C")
        self._seen[:, :2] += np.array([width, height]) * _SAMPLES / 2 - 0.5
        self._nearest = z_buffer(self._seen, self._faces, (height * _SAMPLES, width * _SAMPLES))[1]

    def picture(self, colors: Colors = None) -> np.ndarray:
        """(height, width, 3) uint8, on white. Back faces are pink."""
        seen, faces, nearest = self._seen, self._faces, self._nearest
        samples, rows = np.empty(nearest.size, np.int64), np.zeros_like(nearest)
        if colors is not None:
            # A function is slow to ask, so the samples of a pixel share one answer.
            side = _SAMPLES if callable(colors) else 1
            samples = samples[: _list_samples(nearest, side, samples, rows)]

        def at_samples(values: np.ndarray, corners: np.ndarray) -> np.ndarray:
            mixed = np.empty((len(samples), values.shape[1]))
            values = np.ascontiguousarray(values, float)
            _interpolate(seen, faces, nearest, samples, values, corners, mixed)
            return mixed

        if colors is None:
            paint = _CLAY[None]
        elif isinstance(colors, Texture):
            corners = np.arange(faces.size, dtype=np.int32).reshape(-1, 3)
            u, v = at_samples(colors.uv.reshape(-1, 2), corners).T.clip(1e-6, 1 - 1e-6)
            depth, across = colors.image.shape[:2]
            paint = colors.image[((1 - v) * depth).astype(int), (u * across).astype(int)]
        elif callable(colors):
            paint = colors(at_samples(self._vertices, faces))
        else:
            paint = at_samples(colors, faces)
        picture = np.empty((*np.floor_divide(nearest.shape, _SAMPLES), 3), np.uint8)
        _shade(seen, faces, nearest, np.ascontiguousarray(paint, float), rows, picture)
        return picture


def render_points(
    points: np.ndarray,
    normals: np.ndarray,
    colors: np.ndarray,
    *,
    direction: ArrayLike,
    up: ArrayLike,
    size: int,
) -> np.ndarray:
    """A square view like a `View`, of points whose normals may point either way."""
    axes = _camera_axes(direction, up)
    seen, normals = points @ axes.T, normals @ axes.T
    seen = seen[:, :2] - (seen[:, :2].min(axis=0) + seen[:, :2].max(axis=0)) / 2
    pixels = (seen * (size - 4) / (2.1 * np.abs(seen).max() or 1) + size / 2).astype(int)
    normals *= np.copysign(1, normals[:, 2:])
    shaded = (
        colors
        * (2 * _AMBIENT + 0.8 * (normals @ np.transpose(_LIGHTS)).clip(0).sum(axis=1))[:, None]
    )
    # Each point covers two pixels by two, and of those on a pixel the nearest wins.
    order, nearest = np.argsort(points @ axes[2]), np.full((size, size), -1)
    for x, y in np.ndindex(2, 2):
        np.maximum.at(nearest, (pixels[order, 1] + y, pixels[order, 0] + x), np.arange(len(order)))
    return np.vstack([shaded[order], [255] * 3])[nearest[::-1]].clip(0, 255).astype(np.uint8)


def views(
    vertices: np.ndarray, normals: np.ndarray, closed: bool, up: np.ndarray | None = None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Three directions to look along, and up: around a solid, or at the front of a sheet.

    `up` is a unit vector. Where it is not known, it is taken as z, or as y if z is the front.
    """
    facing = normals.mean(axis=0)
    one_sided = not closed and np.linalg.norm(facing) > 0.2
    axis = np.abs(facing).argmax() if one_sided else np.ptp(box_around(vertices), axis=0).argmin()
    front = np.eye(3)[axis] * (np.sign(facing[axis]) if one_sided else 1)
    up = np.eye(3)[1 if axis == 2 else 2] if up is None else up
    angles = [(0, 0), (45, 5), (0, -55)] if one_sided else [(0, 15), (130, 25), (220, -40)]
    if abs(height := front @ up) > np.sqrt(0.5):  # It lies flat, so its front is its top or base.
        front, sign = np.eye(3)[np.abs(up).argmin()], -1 if one_sided and height < 0 else 1
        angles = [(0, 50 * sign), (130, 35 * sign), (220, 35 * sign if one_sided else -40)]
    front = front - (front @ up) * up
    front /= np.linalg.norm(front)
    side = np.cross(up, front)
    return [
        -np.cos(rise) * (np.cos(turn) * front + np.sin(turn) * side) - np.sin(rise) * up
        for turn, rise in np.radians(angles)
    ], up


def _camera_axes(direction: ArrayLike, up: ArrayLike) -> np.ndarray:
    """Rows: right, up, and towards the camera."""
    back = -np.asarray(direction, float) / np.linalg.norm(np.asarray(direction, float))
    right = np.cross(np.asarray(up, float), back)
    if np.linalg.norm(right) < 1e-9:
        right = np.cross((0, 1, 0) if abs(back[1]) < 0.9 else (0, 0, 1), back)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(back, right), back])


def z_buffer(
    vertices: np.ndarray, faces: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The greatest z at each whole [y, x], and the face that has it. Without one, -inf and -1."""
    depth, nearest = np.full(shape, -np.inf), np.full(shape, -1, np.int32)
    _rasterise(vertices, faces, depth, nearest)
    return depth, nearest


@uncounted
def _rasterise(seen: np.ndarray, faces: np.ndarray, depth: np.ndarray, nearest: np.ndarray) -> None:
    height, width = depth.shape
    for face in range(len(faces)):
        a, b, c = _corners(seen, faces, face)
        left, right = max(min(a[0], b[0], c[0]), 0.0), min(max(a[0], b[0], c[0]), width - 1.0)
        low, high = max(min(a[1], b[1], c[1]), 0.0), min(max(a[1], b[1], c[1]), height - 1.0)
        if left > right or low > high:
            continue
        for y in range(np.uint32(np.ceil(low)), np.uint32(high + 1)):
            for x in range(np.uint32(np.ceil(left)), np.uint32(right + 1)):
                u, v, w = _shares(a, b, c, x, y)
                z = u * a[2] + v * b[2] + w * c[2]
                # The margin keeps rounding from opening cracks along shared edges.
                shows = (u >= -1e-9) & (v >= -1e-9) & (w >= -1e-9) & (z > depth[y, x])
                depth[y, x] = z if shows else depth[y, x]
                nearest[y, x] = face if shows else nearest[y, x]


@uncounted
def _list_samples(nearest: np.ndarray, side: int, samples: np.ndarray, rows: np.ndarray) -> int:
    """List and count one covered sample of each square of this side. `rows` point to them."""
    count, (height, width) = 0, nearest.shape
    for top in range(0, height, side):
        for left in range(0, width, side):
            covered = False
            for y in range(top, top + side):
                for x in range(left, left + side):
                    rows[y, x] = count
                    if nearest[y, x] >= 0:
                        samples[count], covered = y * width + x, True
            count += covered
    return count


@uncounted
def _interpolate(
    seen: np.ndarray,
    faces: np.ndarray,
    nearest: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
    corners: np.ndarray,
    mixed: np.ndarray,
) -> None:
    """Mix the rows of `values` that `corners` names for each sample's face."""
    for sample in range(len(samples)):
        y, x = divmod(samples[sample], nearest.shape[1])
        face = nearest[y, x]
        a, b, c = _corners(seen, faces, face)
        shares = _shares(a, b, c, x, y)
        i, j, k = corners[face, 0], corners[face, 1], corners[face, 2]
        for column in range(values.shape[1]):
            ends = values[i, column], values[j, column], values[k, column]
            mixed[sample, column] = dot(shares, ends)


@uncounted
def _shade(
    seen: np.ndarray,
    faces: np.ndarray,
    nearest: np.ndarray,
    paint: np.ndarray,
    rows: np.ndarray,
    picture: np.ndarray,
) -> None:
    """Light each sample by its face's own normal: smoothed normals would hide faults."""
    last, light, behind = -1, 0.0, False
    for line in range(len(picture)):
        for column in range(picture.shape[1]):
            total = 0.0, 0.0, 0.0
            for sample in range(_SAMPLES**2):
                y, x = _SAMPLES * line + sample // _SAMPLES, _SAMPLES * column + sample % _SAMPLES
                face = nearest[y, x]
                if face < 0:
                    total = plus_scaled(total, 255.0, (1.0, 1.0, 1.0))
                    continue
                if face != last:
                    normal = face_normal(seen, faces[face, 0], faces[face, 1], faces[face, 2])
                    last, light, behind = face, _AMBIENT, normal[2] < 0
                    scale = (-1 if behind else 1) / np.sqrt(dot(normal, normal))
                    for lamp in _LIGHTS:
                        light += max(scale * dot(normal, lamp), 0.0)
                total = plus_scaled(total, light / (1 + behind), row(paint, rows[y, x]))
                total = plus_scaled(total, behind * light / 2, _BACK)
            for channel in range(3):
                picture[-1 - line, column, channel] = min(total[channel] / _SAMPLES**2 + 0.5, 255)


@inner
def _corners(seen: np.ndarray, faces: np.ndarray, face: int) -> tuple[Vector, Vector, Vector]:
    return row(seen, faces[face, 0]), row(seen, faces[face, 1]), row(seen, faces[face, 2])


@inner
def _shares(a: Vector, b: Vector, c: Vector, x: int, y: int) -> Vector:
    """The weights of a face's corners at (x, y). Of a face seen edge on, one is NaN or -inf."""
    scale = 1 / ((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]))
    u = ((b[0] - x) * (c[1] - y) - (b[1] - y) * (c[0] - x)) * scale
    v = ((c[0] - x) * (a[1] - y) - (c[1] - y) * (a[0] - x)) * scale
    return u, v, 1 - u - v
