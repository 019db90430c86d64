"""The quadric error of an edge collapse, in the memoryless form of Lindstrom and Turk (1998).

The two ends of an edge merge at the point that is closest, by least squares, to the planes of the
faces now around them. That keeps the volume, so the new faces straddle the old ones. Since nothing
is remembered of earlier faces, noise that one collapse has averaged out does not hinder the next.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.mesh.fans import lists
from surfrecon.spatial.triples import Vector, cross, dot, minus, row

Quadric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz
Planes = tuple[Quadric, float, Vector]  # see `planes_around`

_RIM = 0.05  # a rim edge's weight against a face's: where a scan ends is known only roughly
_CENTRING = 3e-3  # the pull to the middle of the neighbours, which decides only on flat surface
_SHORTNESS = 1e-4  # a squared slope: on surface that is flatter than this, short edges go first


@inner
def promise(planes: Planes, edge: Vector) -> float:
    """A quick guess at an edge's error, from one end's planes. It only ranks that end's edges."""
    return dot(edge, _times(planes[0], edge)) + _SHORTNESS * planes[1] * dot(edge, edge)


@inner
def merged(near: Planes, far: Planes, edge: Vector) -> tuple[Vector, float, float]:
    """Where an edge's ends meet, from the near one; the mean squared error; and the faces' area."""
    area = near[1] + far[1] + 1e-300
    middle = _scaled(plus(near[2], plus(far[2], _scaled(edge, far[1]))), 1 / area)
    place = _least(near[0], far[0], edge, middle, _CENTRING * area)
    offset = minus(place, edge)
    error = dot(place, _times(near[0], place)) + dot(offset, _times(far[0], offset))
    # On an exact plane, the edge's length stands in for the rounding error.
    return place, max(error, 0.0) / area + 1e-12 * dot(edge, edge), area


@inner
def pinned(planes: Planes, pin: bool) -> Planes:
    """With `pin`, the planes of a rim vertex that is to keep its place.

    The planes on a notch's two edges would let its tip slide inward, and cut a slit.
    """
    q, weight = planes[0], pin * _RIM * planes[1]
    return (q[0] + weight, q[1] + weight, q[2] + weight, q[3], q[4], q[5]), planes[1], planes[2]


@uncounted
def planes_around(
    points: np.ndarray, vertex: int, without: int, fan: np.ndarray, size: int, on_rim: bool
) -> Planes:
    """Σ area·n·nᵀ, Σ area and Σ area·(middle of the far edge) of the faces `without` a vertex.

    A rim edge adds the plane that stands upright on it.
    """
    origin = row(points, vertex)
    quadric, total, middle = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0, (0.0, 0.0, 0.0)
    for face in range(size):
        b, c = fan[face, 1], fan[face, 2]
        u, v = minus(row(points, b), origin), minus(row(points, c), origin)
        normal = cross(u, v)
        area = 0.5 * np.sqrt(dot(normal, normal))
        weight = 0.25 / area if area > 0 else 0.0
        if on_rim:
            for side in range(2):
                if fan[face, 1 + side] != without and not lists(
                    fan, size, 2 - side, fan[face, 1 + side]
                ):
                    upright = cross(v if side else u, normal)
                    quadric = _with_plane(quadric, upright, 4 * _RIM * weight**2)
        counted = (b != without) & (c != without)
        quadric = _with_plane(quadric, normal, counted * weight)
        total += counted * area
        middle = plus(middle, _scaled(plus(u, v), 0.5 * counted * area))
    return quadric, total, middle


@inner
def _least(near: Quadric, far: Quadric, edge: Vector, middle: Vector, pull: float) -> Vector:
    """The x that minimises x·near·x + (x - edge)·far·(x - edge); of many, one near `middle`."""
    xx, yy, zz = near[0] + far[0] + pull, near[1] + far[1] + pull, near[2] + far[2] + pull
    xy, xz, yz = near[3] + far[3], near[4] + far[4], near[5] + far[5]
    adjugate = (
        yy * zz - yz * yz,
        xx * zz - xz * xz,
        xx * yy - xy * xy,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xy * xz - xx * yz,
    )
    scale = 1 / (xx * adjugate[0] + xy * adjugate[3] + xz * adjugate[4])
    wanted = _times(far, edge)
    # The second step is pulled to the first one's result, so a crease or a rim is not worn down.
    for _ in range(2):
        middle = _scaled(_times(adjugate, plus(wanted, _scaled(middle, pull))), scale)
    return middle


@inner
def _with_plane(q: Quadric, normal: Vector, weight: float) -> Quadric:
    (a, b, c), (x, y, z) = normal, _scaled(normal, weight)
    return q[0] + a * x, q[1] + b * y, q[2] + c * z, q[3] + a * y, q[4] + a * z, q[5] + b * z


@inner
def _times(q: Quadric, v: Vector) -> Vector:
    return dot((q[0], q[3], q[4]), v), dot((q[3], q[1], q[5]), v), dot((q[4], q[5], q[2]), v)


@inner
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inner
def _scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor
