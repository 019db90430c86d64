"""Shaded pictures of a mesh, from a z-buffer that needs no screen and no OpenGL."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.compiled import jit
from surfrecon.formats.write_arrays import Texture

_CLAY = np.array([222.0, 214.0, 200.0])
_BACK = np.array([255.0, 0.0, 130.0])
# Right, up and towards the camera. The strong light comes from the side, so that relief shows.
_LIGHTS = np.array([[-0.36, 0.40, 0.36], [0.16, -0.04, 0.12], [0.0, 0.0, 0.22]])
_AMBIENT = 0.2
_SAMPLES = 2  # Along each side of a pixel.


def render(
    vertices: np.ndarray,
    faces: np.ndarray,
    *,
    direction: ArrayLike,
    up: ArrayLike = (0, 0, 1),
    size: int | tuple[int, int] = 800,
    colors: np.ndarray | Texture | Callable[[np.ndarray], np.ndarray] | None = None,
    center: ArrayLike | None = None,
    extent: float | None = None,
) -> np.ndarray:
    """An orthographic view on white, as (height, width, 3) uint8. Back faces are pink.

    The camera looks along `direction`. `size` is the side, or (width, height), in pixels.
    `colors` is RGB from 0 to 255 for each vertex, a texture, or a function that gives it for points
    on the mesh. The picture shows the whole mesh, unless it is told the point at its `center` or
    the `extent` of its shorter side.
    """
    width, height = (size, size) if isinstance(size, int) else size
    if not len(faces):
        return np.full((height, width, 3), 255, np.uint8)
    faces = np.require(faces, np.int32, ["C", "W"])
    anchor = vertices[0] if center is None else np.asarray(center, float)
    seen = (vertices - anchor).astype(float) @ _camera_axes(direction, up).T
    if center is None:
        seen -= (seen.min(axis=0) + seen.max(axis=0)) / 2
    if extent is None:
        pixel = (2.1 * np.abs(seen[:, :2]).max(axis=0) / (width, height)).max() or 1.0
    else:
        pixel = extent / min(width, height)
    seen *= _SAMPLES / pixel
    seen[:, :2] += np.array([width, height]) * _SAMPLES / 2 - 0.5

    shape = (height * _SAMPLES, width * _SAMPLES)
    nearest, weights = np.full(shape, -1, np.int32), np.zeros((*shape, 3), np.float32)
    _rasterise(seen, faces, np.full(shape, -np.inf), nearest, weights)
    picture = np.full((*shape, 3), 255, np.float32)
    covered = nearest >= 0
    corners, weights = faces[nearest[covered]], weights[covered]
    if colors is None:
        paint = _CLAY
    elif isinstance(colors, Texture):
        u, v = np.einsum("sc,sck->ks", weights, colors.uv[nearest[covered]]).clip(1e-6, 1 - 1e-6)
        rows, columns = colors.image.shape[:2]
        paint = colors.image[((1 - v) * rows).astype(int), (u * columns).astype(int)]
    elif callable(colors):
        paint = colors(anchor + np.einsum("sc,sck->sk", weights, vertices[corners] - anchor))
    else:
        paint = np.einsum("sc,sck->sk", weights, colors[corners])
    picture[covered] = _shade(seen, corners, paint)
    picture = picture[::-1].reshape(height, _SAMPLES, width, _SAMPLES, 3).mean(axis=(1, 3))
    return picture.round().clip(0, 255).astype(np.uint8)


def render_points(
    points: np.ndarray,
    normals: np.ndarray,
    colors: np.ndarray,
    *,
    direction: ArrayLike,
    up: ArrayLike,
    size: int,
) -> np.ndarray:
    """A square view like that of `render`, of points whose normals may point either way."""
    axes = _camera_axes(direction, up)
    seen, normals = points @ axes.T, normals @ axes.T
    seen = seen[:, :2] - (seen[:, :2].min(axis=0) + seen[:, :2].max(axis=0)) / 2
    pixels = (seen * (size - 4) / (2.1 * np.abs(seen).max() or 1) + size / 2).astype(int)
    normals *= np.copysign(1, normals[:, 2:])
    shaded = colors * (2 * _AMBIENT + 0.8 * (normals @ _LIGHTS.T).clip(0).sum(axis=1))[:, None]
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
    axis = np.abs(facing).argmax() if one_sided else np.ptp(vertices, axis=0).argmin()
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


def _shade(seen: np.ndarray, corners: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """Light each sample by its face's own normal: smoothed normals would hide faults."""
    first = seen[corners[:, 0]]
    normals = np.cross(seen[corners[:, 1]] - first, seen[corners[:, 2]] - first)
    behind = normals[:, 2] < 0
    normals /= np.copysign(np.linalg.norm(normals, axis=1), normals[:, 2])[:, None]
    light = _AMBIENT + (normals @ _LIGHTS.T).clip(0).sum(axis=1, keepdims=True)
    shaded = light * paint
    shaded[behind] = (shaded[behind] + light[behind] * _BACK) / 2
    return shaded


@jit
def _rasterise(
    seen: np.ndarray, faces: np.ndarray, depth: np.ndarray, nearest: np.ndarray, weights: np.ndarray
) -> None:
    """Find the nearest face at each whole (x, y), and the weights of its corners there."""
    height, width = depth.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, bx, cx = seen[a, 0], seen[b, 0], seen[c, 0]
        ay, by, cy = seen[a, 1], seen[b, 1], seen[c, 1]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        left, right = max(min(ax, bx, cx), 0.0), min(max(ax, bx, cx), width - 1.0)
        low, high = max(min(ay, by, cy), 0.0), min(max(ay, by, cy), height - 1.0)
        if area == 0 or left > right or low > high:
            continue
        for y in range(int(np.ceil(low)), int(high) + 1):
            for x in range(int(np.ceil(left)), int(right) + 1):
                u = ((bx - x) * (cy - y) - (by - y) * (cx - x)) / area
                v = ((cx - x) * (ay - y) - (cy - y) * (ax - x)) / area
                w = 1 - u - v
                z = u * seen[a, 2] + v * seen[b, 2] + w * seen[c, 2]
                # The margin keeps rounding from opening cracks along shared edges.
                if min(u, v, w) >= -1e-9 and z > depth[y, x]:
                    depth[y, x], nearest[y, x] = z, face
                    weights[y, x, 0], weights[y, x, 1], weights[y, x, 2] = u, v, w
