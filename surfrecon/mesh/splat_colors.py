"""The colour that a viewer shows of Gaussian splats, looking at a surface along its normal.

A splat's own colour says little: most are tiny, faint or hidden, and only their blend was fitted to
the photographs. So they are blended as in Kerbl et al. 2023, equation 3. Each is flattened along
the line of sight, and covers its share of what lies behind it, in the order of their centres.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.cloud import PointCloud, merge
from surfrecon.formats.splats import SHAPE, shape_of
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import MAX_DEPTH, Tree, around_boxes, build_tree
from surfrecon.spatial.vectors import unit

_CUTOFF = 3.0  # standard deviations, beyond which viewers draw nothing of a splat
# A line of sight starts and ends `_DEPTH` times as far from the surface as its `_LAYER` nearest
# splats lie. It then crosses the whole layer that makes the surface, but not things further off.
_LAYER, _DEPTH = 16, 3.0
_OPAQUE = 0.999  # the cover behind which nothing changes a colour's byte
_FAINT = 0.01  # the cover below which splats give way to the colour that a place had before


class Splats(NamedTuple):
    """Splats in the order of their tree."""

    tree: Tree
    extents: np.ndarray  # (nodes, 6) the boxes that hold all that is drawn of each node's splats
    shapes: np.ndarray  # (n, 6) covariances, in the order of `SHAPE`
    paints: np.ndarray  # (n, 4) colour and opacity
    blur: float  # the variance of a pixel


def has_splats(cloud: PointCloud) -> bool:
    """Whether a cloud is one of splats, with their colours, opacities and shapes."""
    return cloud.colors is not None and cloud.weights is not None and bool(shape_of(cloud.fields))


def gather_splats(clouds: Iterable[PointCloud], anchor: np.ndarray, pixel: float) -> Splats | None:
    """The splats of a scan about `anchor`, to be seen at steps of `pixel`. None if it has none."""
    if not (parts := list(filter(has_splats, clouds))):
        return None
    cloud = merge(parts)
    opacities = np.asarray(cloud.weights).clip(0, 1)
    shapes = np.column_stack([cloud.fields[name] for name in SHAPE]).astype(np.float64)
    # The points of another scan that was merged with the splats have no shape.
    rows = np.flatnonzero(np.isfinite(shapes).all(axis=1) & (opacities > 0))
    if not len(rows):
        return None
    tree, blur = build_tree(cloud.points[rows] - anchor), float(pixel) ** 2 / 12
    rows = rows[tree.order]
    radii = _CUTOFF * np.sqrt(shapes[rows, :3].clip(0) + blur)
    extents = around_boxes(tree, np.hstack([tree.points - radii, tree.points + radii])).boxes
    paints = np.column_stack([np.asarray(cloud.colors)[rows], opacities[rows]])
    return Splats(tree, extents, shapes[rows], paints, blur)


def seen_colors(
    splats: Splats, places: np.ndarray, normals: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    """(n, 3) colours from 0 to 255 at `places`. They are `otherwise` where no splat shows."""
    tree, normals, blends = splats.tree, unit(normals), np.zeros((len(places), 4))
    depths = _DEPTH * nearest(tree, places, _LAYER)[1]

    def blend(start: int, stop: int) -> None:
        rays = places[start:stop], normals[start:stop], depths[start:stop], blends[start:stop]
        scratch = np.empty((len(tree.points), 3)), np.empty(MAX_DEPTH, np.int64)
        _blend(tree.points, tree.spans, *splats[1:], *rays, *scratch)

    map_blocks(blend, len(places), 4096)
    # A mesh is opaque, so splats that cover a place only in part stand for the whole of it.
    spare = (_FAINT - blends[:, 3:]).clip(0)
    return (blends[:, :3] + spare * otherwise) / (blends[:, 3:] + spare)


def paint_vertices(mesh: Mesh, clouds: Iterable[PointCloud]) -> None:
    """Give the vertices the colours that the scan's splats show, if it has any."""
    if mesh.colors is None or not len(mesh.faces):
        return
    anchor, ends = mesh.vertices.mean(axis=0), mesh.vertices[mesh.faces[:, :2]]
    edge = float(np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)))
    if splats := gather_splats(clouds, anchor, edge):
        colors = seen_colors(splats, mesh.vertices - anchor, mesh.normals, mesh.colors)
        mesh.colors = colors.round().astype(np.uint8)


@inner
def _sink(heap: np.ndarray, at: int, count: int) -> None:
    """Move a row down a heap of `count` rows, whose first has the greatest first column."""
    while 2 * at + 1 < count:
        child = 2 * at + 1
        if child + 1 < count and heap[child + 1, 0] > heap[child, 0]:
            child += 1
        if heap[at, 0] >= heap[child, 0]:
            return
        for column in range(3):
            heap[at, column], heap[child, column] = heap[child, column], heap[at, column]
        at = child


@uncounted
def _blend(
    centres: np.ndarray,
    spans: np.ndarray,
    extents: np.ndarray,
    shapes: np.ndarray,
    paints: np.ndarray,
    blur: float,
    places: np.ndarray,
    normals: np.ndarray,
    depths: np.ndarray,
    blends: np.ndarray,
    hits: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Add up in `blends` the colour and the cover along each line of sight."""
    for i in range(len(places)):
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        # The picture's axes u and v, by Duff et al. 2017.
        sign = 1.0 if nz >= 0 else -1.0
        k = -1 / (sign + nz)
        ux, uy, uz = 1 + sign * nx * nx * k, sign * nx * ny * k, -sign * nx
        vx, vy, vz = nx * ny * k, sign + ny * ny * k, -ny
        count, top, stack[0] = 0, 1, 1
        while top:
            top -= 1
            node, low, high = stack[top], -depths[i], depths[i]
            for axis in range(3):
                step = normals[i, axis] if normals[i, axis] else 1e-30
                first = (extents[node, axis] - places[i, axis]) / step
                last = (extents[node, axis + 3] - places[i, axis]) / step
                low, high = max(low, min(first, last)), min(high, max(first, last))
            if low > high:
                continue
            if 2 * node < len(spans):
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
                continue
            for j in range(spans[node, 0], spans[node, 1]):
                dx, dy = centres[j, 0] - places[i, 0], centres[j, 1] - places[i, 1]
                dz = centres[j, 2] - places[i, 2]
                xx, yy, zz = shapes[j, 0], shapes[j, 1], shapes[j, 2]
                u, v = dx * ux + dy * uy + dz * uz, dx * vx + dy * vy + dz * vz
                if u * u + v * v > _CUTOFF**2 * (xx + yy + zz + blur):
                    continue
                xy, xz, yz = shapes[j, 3], shapes[j, 4], shapes[j, 5]
                ax, ay = xx * ux + xy * uy + xz * uz, xy * ux + yy * uy + yz * uz
                bx, by = xx * vx + xy * vy + xz * vz, xy * vx + yy * vy + yz * vz
                az, bz = xz * ux + yz * uy + zz * uz, xz * vx + yz * vy + zz * vz
                uu, uv = ax * ux + ay * uy + az * uz, ax * vx + ay * vy + az * vz
                vv = bx * vx + by * vy + bz * vz
                blurred = (uu + blur) * (vv + blur) - uv * uv
                s, t = ((vv + blur) * u - uv * v) / blurred, ((uu + blur) * v - uv * u) / blurred
                if not 0 <= s * u + t * v < _CUTOFF**2:
                    continue
                height = dx * nx + dy * ny + dz * nz
                # A wide, slanted splat meets the line far from the height of its centre.
                slant = s * (ax * nx + ay * ny + az * nz) + t * (bx * nx + by * ny + bz * nz)
                if abs(height - slant) > depths[i]:
                    continue
                # Blurring spreads a splat, and must not make it cover more (Yu et al. 2024).
                peak = paints[j, 3] * np.sqrt(max(uu * vv - uv * uv, 0.0) / blurred)
                hits[count, 0], hits[count, 1] = height, j
                hits[count, 2] = peak * np.exp(-0.5 * (s * u + t * v))
                count += 1
        # Most splats are hidden, so they are not all sorted: a heap gives the foremost of the rest.
        for at in range(count // 2 - 1, -1, -1):
            _sink(hits, at, count)
        while count and blends[i, 3] < _OPAQUE:
            share = hits[0, 2] * (1 - blends[i, 3])
            for channel in range(3):
                blends[i, channel] += share * paints[int(hits[0, 1]), channel]
            blends[i, 3] += share
            count -= 1
            for column in range(3):
                hits[0, column] = hits[count, column]
            _sink(hits, 0, count)
