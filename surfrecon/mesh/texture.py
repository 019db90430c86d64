"""Bake a scan's colour into a texture atlas, whose charts xatlas cuts and packs."""

from collections.abc import Iterable, Iterator

import numpy as np

from surfrecon._support.arguments import whole
from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.extras import require
from surfrecon._support.parallel import map_blocks, report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.errors import InputError
from surfrecon.formats.write_arrays import Texture
from surfrecon.mesh.fields import NEIGHBOURS, shepard_weight
from surfrecon.mesh.splat_colors import gather_splats, has_splats, seen_colors, sight_lines
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import Tree, build_tree, gap
from surfrecon.spatial.triples import plus_scaled, row

NO_COLOUR = "the scan has no colour to make a texture from; use one that has, or leave it out"
# Texels around each chart that carry its colour on. Bilinear filtering reaches 1.5 past an edge.
_GUTTER = 2
_MOST_PIXELS = 8192  # what most graphics processors take
_REGION = 2000  # faces that are cut into charts at a time: the cost grows with the square of that
_ROOMY = 1000  # texels for each face
_BAND = 1 << 16  # texels that a thread colours at a time
_POINTS = 1 << 20  # that are averaged at a time
_weight = inner(shepard_weight)


def checked_pixels(pixels: int) -> int:
    """The side of an image that can be baked here. Raises `InputError` if xatlas is missing."""
    if whole("texture", pixels, least=64) > _MOST_PIXELS:
        raise InputError(f"texture must be at most {_MOST_PIXELS} pixels, not {pixels}")
    require("xatlas", "texture")
    return int(pixels)


def bake(
    vertices: np.ndarray, faces: np.ndarray, clouds: Iterable[PointCloud], pixels: int
) -> Texture:
    """An image `pixels` square, in the colours of a scan that comes in `clouds`."""
    anchor = vertices.mean(axis=0)
    vertices = vertices - anchor
    report("Unwrapping", 0, 0)
    uv = _unwrap(vertices, faces, pixels)
    texels = np.stack([uv[..., 0], 1 - uv[..., 1]], axis=2) * pixels - 0.5
    texel = np.sqrt(_area(vertices[faces]) / _area(np.insert(texels, 2, 0, axis=2)))
    parts: list[PointCloud] = []
    tree, colors = _colour_samples(_keeping_splats(clouds, parts), anchor, texel)
    splats = gather_splats(parts, anchor, texel)
    normals = sight_lines(splats, vertices, faces) if splats else vertices[:0]
    owners = np.full((pixels, pixels), -1, np.int32)
    _claim_texels(texels, owners, np.full(owners.shape, _GUTTER**2, np.float32))
    image = np.zeros((pixels, pixels, 3), np.uint8)

    def paint(top: int, bottom: int) -> None:
        y, x = np.divmod(np.flatnonzero(owners[top:bottom] >= 0) + top * pixels, pixels)
        places, shades = np.empty((2, len(y), 3))
        _places(vertices, faces, texels, owners, x, y, places)
        _mix(tree.points, colors, places, *nearest(tree, places, NEIGHBOURS), shades)
        if splats:
            facing = np.empty_like(places)
            _places(normals, faces, texels, owners, x, y, facing)
            shades = seen_colors(splats, places, facing, shades)
        image[y, x] = shades.round()

    map_blocks(paint, pixels, _BAND // pixels, "Baking the texture")
    # With a texel's three bytes as one item, NumPy copies them several times sooner.
    flooded = _flooded(image.view("V3")[..., 0], owners >= 0)
    return Texture(uv, flooded[..., None].view(np.uint8))


def _keeping_splats(clouds: Iterable[PointCloud], kept: list[PointCloud]) -> Iterator[PointCloud]:
    """Pass on a scan that can be read only once, and add its clouds of splats to `kept`."""
    for cloud in clouds:
        kept += [cloud] * has_splats(cloud)
        yield cloud


def _area(corners: np.ndarray) -> float:
    a, b, c = corners.swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def _unwrap(vertices: np.ndarray, faces: np.ndarray, pixels: int) -> np.ndarray:
    """The (m, 3, 2) texture coordinates of the faces' corners."""
    xatlas = require("xatlas", "texture")
    atlas, packing = xatlas.Atlas(), xatlas.PackOptions()
    # Its tolerances are absolute, and it leaves out the faces that fall under them.
    scaled = vertices * (1000 / longest_side(vertices))
    tree = build_tree(vertices[faces].mean(axis=1))
    count = 1 << ((len(faces) - 1) // _REGION).bit_length()
    regions = [tree.order[start:stop] for start, stop in tree.spans[count : 2 * count]]
    for region in regions:
        corners, rows = drop_unused(faces[region], len(vertices))
        atlas.add_mesh(scaled[rows].astype(np.float32), corners.astype(np.uint32))
    # The time to pack grows with the texels. Where the charts are large, a quarter pack as tightly.
    step = _GUTTER if pixels**2 > _ROOMY * len(faces) else 1
    packing.resolution, packing.padding = pixels // step, _GUTTER // step
    atlas.generate(pack_options=packing)
    # It enlarges an atlas that its charts do not fit, and the gutters shrink with it.
    if max(atlas.width, atlas.height) > _GUTTER * packing.resolution:
        raise InputError(
            f"a texture of {pixels} pixels is too small for the {atlas.chart_count:,} pieces that "
            "this mesh unwraps into; ask for more pixels, or fewer faces"
        )
    uv = np.empty((len(faces), 3, 2))
    for number, region in enumerate(regions):
        _, corners, places = atlas[number]
        uv[region] = places[corners]
    # Charts touch the border, past which a viewer may take its colour from the far side.
    return (uv * (pixels - 2 * _GUTTER) + _GUTTER) / pixels


def _colour_samples(
    clouds: Iterable[PointCloud], anchor: np.ndarray, texel: float
) -> tuple[Tree, np.ndarray]:
    """The mean place and colour of the points in each cell of a texel's size, in tree order.

    Averaging keeps a dense scan from aliasing, and bounds the memory by the image's size.
    """
    keys, sums = np.empty(0, np.int64), np.empty((7, 0))
    for cloud in (cloud for cloud in clouds if cloud.colors is not None):
        for start in range(0, len(cloud), _POINTS):
            part = cloud.select(slice(start, start + _POINTS))
            places = part.points - anchor
            cells = np.floor(places / texel).clip(-(1 << 20), (1 << 20) - 1).astype(np.int64)
            keys = np.r_[keys, cells @ [1 << 42, 1 << 21, 1]]
            keys, cell = np.unique(keys, return_inverse=True)
            shares = np.ones(len(part)) if part.weights is None else part.weights + 1e-12
            columns = shares * np.vstack([np.ones(len(part)), places.T, np.asarray(part.colors).T])
            sums = np.array([np.bincount(cell, own) for own in np.hstack([sums, columns])])
    if not len(keys):
        raise InputError(NO_COLOUR)
    means = (sums[1:] / sums[0]).T
    tree = build_tree(means[:, :3])
    return tree, np.ascontiguousarray(means[tree.order, 3:])


def _flooded(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Fill the image between its charts from near them (pull-push), for a viewer's mipmaps."""
    if known.all() or len(image) == 1:
        return image
    coarse, any_known = image[::2, ::2].copy(), known[::2, ::2].copy()
    for y, x in ((0, 1), (1, 0), (1, 1)):
        mask = known[y::2, x::2]
        block = slice(mask.shape[0]), slice(mask.shape[1])
        np.copyto(coarse[block], image[y::2, x::2], where=mask)
        any_known[block] |= mask
    fine = _flooded(coarse, any_known).repeat(2, axis=0).repeat(2, axis=1)
    return np.where(known, image, fine[: len(image), : len(image)])


@inner
def _nearest_on_face(
    texels: np.ndarray, face: int, x: int, y: int
) -> tuple[float, int, float, float]:
    """The squared distance from a texel to a face in the image, and the nearest place on it.

    That is a corner, and the shares of the way from it to the next and to the last corner.
    """
    best, inside = (np.inf, 0, 0.0, 0.0), 0
    for corner in range(3):
        ax, ay = texels[face, corner, 0], texels[face, corner, 1]
        bx, by = texels[face, (corner + 1) % 3, 0] - ax, texels[face, (corner + 1) % 3, 1] - ay
        cx, cy = texels[face, (corner + 2) % 3, 0] - ax, texels[face, (corner + 2) % 3, 1] - ay
        px, py, area = x - ax, y - ay, bx * cy - by * cx
        inside += (bx * py - by * px) * area > 0
        if inside == 3:
            return 0.0, corner, (px * cy - py * cx) / area, (bx * py - by * px) / area
        along = min(max((px * bx + py * by) / (bx * bx + by * by + 1e-30), 0.0), 1.0)
        squared = (px - along * bx) ** 2 + (py - along * by) ** 2
        if squared < best[0]:
            best = squared, corner, along, 0.0
    return best


@uncounted
def _claim_texels(texels: np.ndarray, owners: np.ndarray, gaps: np.ndarray) -> None:
    """Give each texel to the nearest face, if that is nearer than the root of its gap."""
    for face in range(len(texels)):
        left = right = texels[face, 0, 0]
        low = high = texels[face, 0, 1]
        for corner in (1, 2):
            left, right = min(left, texels[face, corner, 0]), max(right, texels[face, corner, 0])
            low, high = min(low, texels[face, corner, 1]), max(high, texels[face, corner, 1])
        for y in range(max(int(low) - _GUTTER, 0), min(int(high) + _GUTTER + 1, len(owners))):
            for x in range(max(int(left) - _GUTTER, 0), min(int(right) + _GUTTER + 1, len(owners))):
                if gaps[y, x] > 0:
                    squared = _nearest_on_face(texels, face, x, y)[0]
                    if squared < gaps[y, x]:
                        gaps[y, x], owners[y, x] = squared, face


@uncounted
def _places(
    vertices: np.ndarray,
    faces: np.ndarray,
    texels: np.ndarray,
    owners: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    places: np.ndarray,
) -> None:
    """Where on the mesh each texel (x, y) lies."""
    for i in range(len(xs)):
        face = owners[ys[i], xs[i]]
        _, corner, u, v = _nearest_on_face(texels, face, xs[i], ys[i])
        a, b, c = faces[face, corner], faces[face, (corner + 1) % 3], faces[face, (corner + 2) % 3]
        for axis in range(3):
            places[i, axis] = (1 - u - v) * vertices[a, axis]
            places[i, axis] += u * vertices[b, axis] + v * vertices[c, axis]


@uncounted
def _mix(
    points: np.ndarray,
    colors: np.ndarray,
    places: np.ndarray,
    rows: np.ndarray,
    reach: np.ndarray,
    shades: np.ndarray,
) -> None:
    """The colour at each place, from its `rows` of the points."""
    for i in range(len(places)):
        shade, total, (x, y, z) = (0.0, 0.0, 0.0), 0.0, row(places, i)
        for k in range(rows.shape[1]):
            weight = _weight(np.sqrt(gap(points, rows[i, k], x, y, z)), reach[i])
            shade, total = plus_scaled(shade, weight, row(colors, rows[i, k])), total + weight
        for channel in range(3):
            shades[i, channel] = shade[channel] / total
