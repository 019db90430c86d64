"""The colour that a viewer shows of Gaussian splats, looking at a surface along its normal.

A splat's own colour says little: most are tiny, faint or hidden, and only their blend was fitted to
the photographs. So they are blended as in Kerbl et al. 2023, equation 3. Each is flattened along
the line of sight, and covers its share of what lies behind it, in the order of their centres.
Lines of sight that run close together form a bundle, whose splats are flattened and sorted once.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, jit, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.cloud.cloud import PointCloud, merge
from surfrecon.formats.splats import SHAPE, shape_of
from surfrecon.mesh.measures import fill_normals
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.clusters import cluster_within, label_means
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.rays import meets_box
from surfrecon.spatial.tree import MAX_DEPTH, Tree, around_boxes, build_tree
from surfrecon.spatial.triples import Vector, dot, minus, plus_scaled, row
from surfrecon.spatial.vectors import dots, inverse, plane_axes, spread_rows, unit

_CUTOFF = 3.0  # standard deviations, beyond which viewers draw nothing of a splat
# A line of sight starts and ends `_DEPTH` times as far from the surface as its `_LAYER` nearest
# splats lie. It then crosses the whole layer that makes the surface, but not things further off.
_LAYER, _DEPTH = 16, 3.0
_BUNDLE = 4.0  # pixels: the radius of a bundle of lines of sight
_SMOOTHING = 16  # steps along the mesh's edges
_UNSEEN = 1 / 255  # the cover under which viewers skip a splat
_OPAQUE = 0.998  # the cover behind which nothing changes a colour's byte
_FAINT = 0.01  # the cover below which splats give way to the colour that a place had before


class Splats(NamedTuple):
    """Splats in the order of their tree."""

    tree: Tree
    extents: np.ndarray  # (nodes, 6) the boxes from which a bundle can see each node's splats
    shapes: np.ndarray  # (n, 6) covariances, in the order of `SHAPE`
    paints: np.ndarray  # (n, 4) colour and opacity
    pixel: float  # the step between the places that are coloured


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
    tree = build_tree(cloud.points[rows] - anchor)
    rows = rows[tree.order]
    radii = _CUTOFF * np.sqrt(shapes[rows, :3].clip(0) + pixel**2 / 12) + _BUNDLE * pixel
    extents = around_boxes(tree, np.hstack([tree.points - radii, tree.points + radii])).boxes
    paints = np.column_stack([np.asarray(cloud.colors)[rows], opacities[rows]])
    return Splats(tree, extents, shapes[rows], paints, float(pixel))


def seen_colors(
    splats: Splats, places: np.ndarray, normals: np.ndarray, otherwise: np.ndarray
) -> np.ndarray:
    """(n, 3) colours from 0 to 255 at `places`. They are `otherwise` where no splat shows."""
    if not len(places):
        return np.zeros((0, 3))
    tree, normals, blends = splats.tree, unit(normals), np.zeros((len(places), 4))
    labels = _bundles(places, normals, _BUNDLE * splats.pixel)
    centres, axes = (label_means(labels, v, np.ones(len(labels))) for v in (places, normals))
    frames = np.stack([*plane_axes(unit(axes)), unit(axes)], axis=1)
    depths = _DEPTH * nearest(tree, centres, _LAYER)[1]
    members, bounds = np.argsort(labels, kind="stable"), np.append(0, np.bincount(labels).cumsum())

    def blend(start: int, stop: int) -> None:
        hits, stack = np.empty((len(tree.points), 11)), np.empty(MAX_DEPTH, np.int64)
        bundles = centres, frames, depths, bounds, members
        _blend(splats, *bundles, places, normals, blends, hits, stack, start, stop)

    map_blocks(blend, len(centres), 1024)
    # A mesh is opaque, so splats that cover a place only in part stand for the whole of it.
    spare = (_FAINT - blends[:, 3:]).clip(0)
    return (blends[:, :3] + spare * otherwise) / (blends[:, 3:] + spare)


def sight_lines(splats: Splats, vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The vertices' normals, smoothed about as widely as the layer of splats is deep.

    Lines of sight that followed each lump of the mesh would bend what lies over it or beneath it.
    """
    normals = np.zeros_like(vertices)
    fill_normals(vertices, faces, normals)
    width = np.median(nearest(splats.tree, vertices[spread_rows(len(vertices), 1000)], _LAYER)[1])
    first, second = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    steps = vertices[first] - vertices[second]
    weights = np.exp(-dots(steps, steps) / (_DEPTH * width + 1e-300) ** 2 * _SMOOTHING / 4)
    for _ in range(_SMOOTHING):
        pulls = [np.bincount(first, weights * axis[second], len(normals)) for axis in normals.T]
        normals = unit(normals + np.column_stack(pulls))
    return normals


def _bundles(places: np.ndarray, normals: np.ndarray, radius: float) -> np.ndarray:
    """Labels from 0 of the lines of sight that run close together, at the surface and over it."""
    tree, ones = build_tree(places + 3 * radius * normals), np.ones(len(places))
    labels = cluster_within(tree, radius * ones, normals[tree.order])[inverse(tree.order)]
    steps = places - label_means(labels, places, ones)[labels]
    alone = np.flatnonzero(dots(steps, steps) > radius**2)  # lines that only cross, in a hollow
    labels[alone] = len(labels) + alone
    return np.unique(labels, return_inverse=True)[1]


def paint_vertices(mesh: Mesh, clouds: Iterable[PointCloud]) -> None:
    """Give the vertices the colours that the scan's splats show, if it has any."""
    if mesh.colors is None or not len(mesh.faces):
        return
    anchor, ends = mesh.vertices.mean(axis=0), mesh.vertices[mesh.faces[:, :2]]
    edge = float(np.median(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)))
    if splats := gather_splats(clouds, anchor, edge):
        places = mesh.vertices - anchor
        colors = seen_colors(splats, places, sight_lines(splats, places, mesh.faces), mesh.colors)
        mesh.colors = colors.round().astype(np.uint8)


@jit
def _blend(
    splats: Splats,
    centres: np.ndarray,
    frames: np.ndarray,
    depths: np.ndarray,
    bounds: np.ndarray,
    members: np.ndarray,
    places: np.ndarray,
    normals: np.ndarray,
    blends: np.ndarray,
    hits: np.ndarray,
    stack: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add up in `blends` the colour and the cover along each line of sight of some bundles."""
    for bundle in range(start, stop):
        centre, frame, depth = row(centres, bundle), frames[bundle], depths[bundle]
        found = hits[: _flatten(splats, centre, frame, depth, hits, stack)]
        found = found[np.argsort(-found[:, 2])]
        for i in members[bounds[bundle] : bounds[bundle + 1]]:
            x, y, z = _turned(frame, minus(row(places, i), centre))
            nx, ny, nz = _turned(frame, row(normals, i))
            for hit in range(len(found)):
                height = found[hit, 2] - z
                u, v = found[hit, 0] - x - height * nx / nz, found[hit, 1] - y - height * ny / nz
                squared = found[hit, 3] * u * u + found[hit, 4] * u * v + found[hit, 5] * v * v
                if squared >= found[hit, 10]:
                    continue
                # A wide, slanted splat meets the line far from the height of its centre.
                if abs(height - found[hit, 6] * u - found[hit, 7] * v) <= depth:
                    share = found[hit, 8] * np.exp(-0.5 * squared) * (1 - blends[i, 3])
                    for channel in range(3):
                        blends[i, channel] += share * splats.paints[int(found[hit, 9]), channel]
                    blends[i, 3] += share
                    if blends[i, 3] >= _OPAQUE:
                        break


@uncounted
def _flatten(
    splats: Splats,
    centre: Vector,
    frame: np.ndarray,
    depth: float,
    hits: np.ndarray,
    stack: np.ndarray,
) -> int:
    """Flatten the splats around a bundle along its axis, and return their count.

    A row of `hits` has a splat's centre in the `frame`, the three factors of its squared distance
    in deviations, its two slopes, its cover in the middle, its number, and the squared distance
    at which it ends.
    """
    (points, _, spans, _), extents, shapes, paints, pixel = splats
    axis, blur, margin = row(frame, 2), pixel**2 / 12, _BUNDLE * pixel
    start, (x, y, z) = (
        plus_scaled(centre, -depth, axis),
        plus_scaled((1e-200, 1e-200, 1e-200), 2 * depth, axis),
    )
    count, top, stack[0] = 0, 1, 1
    while top:
        top -= 1
        node = stack[top]
        if not meets_box(extents, node, start, (1 / x, 1 / y, 1 / z)):
            continue
        if 2 * node < len(spans):
            stack[top], stack[top + 1] = 2 * node, 2 * node + 1
            top += 2
            continue
        for j in range(spans[node, 0], spans[node, 1]):
            u, v, w = _turned(frame, minus(row(points, j), centre))
            uu, uv, uw = _turned(frame, _times(shapes, j, row(frame, 0)))
            if max(abs(u) - margin, 0.0) ** 2 > _CUTOFF**2 * (uu + blur):
                continue
            _, vv, vw = _turned(frame, _times(shapes, j, row(frame, 1)))
            sharp, uu, vv = max(uu * vv - uv * uv, 0.0), uu + blur, vv + blur
            area = uu * vv - uv * uv
            # Blurring spreads a splat, and must not make it cover more (Yu et al. 2024).
            peak = paints[j, 3] * np.sqrt(sharp / area)
            deep = shapes[j, 0] + shapes[j, 1] + shapes[j, 2] - uu - vv + 2 * blur
            if not peak > _UNSEEN or max(abs(w) - depth - margin, 0.0) ** 2 > _CUTOFF**2 * deep:
                continue
            # A tangent to the splat's outline may part it from the bundle.
            s, t, limit = (
                vv * u - uv * v,
                uu * v - uv * u,
                min(2 * np.log(peak / _UNSEEN), _CUTOFF**2),
            )
            along = s * u + t * v
            if along - margin * np.sqrt(s * s + t * t) > np.sqrt(limit * along * area):
                continue
            hits[count, 0], hits[count, 1], hits[count, 2] = u, v, w
            hits[count, 3], hits[count, 4], hits[count, 5] = vv / area, -2 * uv / area, uu / area
            hits[count, 6], hits[count, 7] = (uw * vv - vw * uv) / area, (vw * uu - uw * uv) / area
            hits[count, 8], hits[count, 9], hits[count, 10] = peak, j, limit
            count += 1
    return count


@inner
def _turned(frame: np.ndarray, vector: Vector) -> Vector:
    return dot(row(frame, 0), vector), dot(row(frame, 1), vector), dot(row(frame, 2), vector)


@inner
def _times(shapes: np.ndarray, j: int, vector: Vector) -> Vector:
    """A splat's covariance times a vector."""
    (xx, yy, zz), xy, xz, yz = row(shapes, j), shapes[j, 3], shapes[j, 4], shapes[j, 5]
    return dot((xx, xy, xz), vector), dot((xy, yy, yz), vector), dot((xz, yz, zz), vector)
