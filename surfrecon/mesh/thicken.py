"""Give a sheet a wall: an offset copy behind it, joined to it along its rims.

The copy folds over itself behind a ridge that is narrower than the wall. There it is replaced by
a membrane: a harmonic map with mean value weights (Floater 2003). Wherever faces still cross, as
between two layers that lie close together, the wall is made thinner until they do not.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from surfrecon.errors import InputError, InputWarning
from surfrecon.mesh.distance import deviation
from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.repair import corners_of, unsound_faces
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import drop_unused, touching
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.graph import components
from surfrecon.spatial.vectors import dots, unit

_MITRE = 3**0.5  # the deepest offset, in thicknesses: that at the corner of a cube
_RELIEF = 0.1  # of the sheet's shape stays in a membrane, whose faces would otherwise vanish
_RIM_PULL = 0.01  # of its weight, with which the inside of a membrane pulls on a rim
_ROUNDS = 12  # of growing a membrane by a ring of faces
_SMOOTHINGS = 6  # more would start to shrink rims and small parts to nothing
_THINNEST = 1e-5  # of the mesh's size: a wall that single precision can still hold


class _Sheet(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    solid: np.ndarray  # the faces of the sheet, then of its copy, then of the walls between them
    areas: np.ndarray  # (n,) that each vertex stands for
    normals: np.ndarray  # (n, 3), the mean of the faces' by angle
    neighbours: sparse.csr_array  # (n, n) mean value weights; each row sums to 1
    stiffness: sparse.csr_array  # (n, n) the cotangent Laplacian


def thicken(
    vertices: np.ndarray, faces: np.ndarray, thickness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The vertices and faces of the solid, and the old row that each vertex comes from.

    Beside sheets, parts that are closed stay as they are.
    """
    size = longest_side(vertices)
    if not _THINNEST * size <= thickness <= size:
        raise InputError(
            f"a wall of {thickness:.3g} does not suit a mesh that is {size:.3g} across; "
            "give the thickness in the scan's units, or with a size in those of the size"
        )
    parts = components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    rims = rim_edges(link(faces, len(vertices)))[0]
    is_open = np.isin(parts, parts[rims])[faces[:, 0]] | (not len(rims))
    centred, least = vertices - vertices.mean(axis=0), _THINNEST * size
    closed_faces, closed_rows = drop_unused(faces[~is_open], len(vertices))
    sheet, rows = _unfolded(centred, faces[is_open], least)
    solids = centred[closed_rows], closed_faces + 2 * len(rows)
    back = _spanned(sheet, _offset(sheet, thickness), thickness)
    placed = _thinned(sheet, back, solids, least)
    back = placed[len(rows) : 2 * len(rows)]
    thin = np.abs(deviation(sheet.vertices, sheet.faces, back)) < thickness / 2
    if (share := sheet.areas[thin].sum() / sheet.areas.sum()) > 0.01:
        warnings.warn(
            f"behind {share:.0%} of the surface the wall is less than half as thick as asked, "
            "since other surface is in its way; clip that away, or ask for a thinner wall",
            InputWarning,
            stacklevel=3,
        )
    rows = np.r_[rows, rows, closed_rows]
    return vertices[rows] + (placed - centred[rows]), np.vstack([sheet.solid, solids[1]]), rows


def _without_pinches(faces: np.ndarray, vertex_count: int) -> np.ndarray:
    """Drop the faces at each vertex where two rims touch, since four walls would meet there."""
    while True:
        pinched = np.bincount(rim_edges(link(faces, vertex_count))[0], minlength=vertex_count) > 1
        if not pinched.any():
            return faces
        faces = faces[~pinched[faces].any(axis=1)]


def _as_sheet(vertices: np.ndarray, faces: np.ndarray) -> _Sheet:
    count, corners = len(vertices), faces.ravel()
    ahead, behind = np.roll(faces, -1, axis=1).ravel(), np.roll(faces, 1, axis=1).ravel()
    first, second = vertices[ahead] - vertices[corners], vertices[behind] - vertices[corners]
    products = np.cross(first, second)
    angles = np.arctan2(_lengths(products), dots(first, second))
    normals = np.zeros_like(vertices)
    np.add.at(normals, corners, unit(products) * angles[:, None])
    # The angle is held off a straight one, whose weight would be infinite.
    tangents = np.tan(angles.clip(1e-3, 3) / 2)
    weights = np.r_[tangents / _lengths(first), tangents / _lengths(second)]
    tails, heads = rim_edges(link(faces, count))
    # A rim follows itself, or a membrane would draw it in and leave a notch in the wall.
    weights[np.isin(np.r_[corners, corners], tails)] *= _RIM_PULL
    weights = np.r_[weights, np.tile(1 / _lengths(vertices[heads] - vertices[tails]), 2)]
    ends = np.r_[corners, corners, tails, heads], np.r_[ahead, behind, heads, tails]
    neighbours = sparse.csr_array((weights, ends), (count, count))
    neighbours = sparse.diags_array(1 / neighbours.sum(axis=1)) @ neighbours
    cotangents = np.tile(0.5 / np.tan(angles.clip(1e-6, np.pi - 1e-6)), 2)
    pairs = sparse.csr_array((cotangents, (np.r_[ahead, behind], np.r_[behind, ahead])))
    stiffness = sparse.diags_array(pairs.sum(axis=1)) - pairs
    walls = np.column_stack([heads, tails, tails + count, heads, tails + count, heads + count])
    solid = np.vstack([faces, faces[:, ::-1] + count, walls.reshape(-1, 3)])
    areas = np.bincount(corners, _lengths(products) / 6, count)
    return _Sheet(vertices, faces, solid, areas, unit(normals), neighbours, stiffness)


def _unfolded(vertices: np.ndarray, faces: np.ndarray, least: float) -> tuple[_Sheet, np.ndarray]:
    """A sheet behind which a wall of the `least` thickness is sound, and its vertices' rows.

    Folds that are too sharp for one are smoothed, and cut out if that does not help.
    """
    vertices, smoothings = vertices.copy(), _SMOOTHINGS
    while len(faces := _without_pinches(faces, len(vertices))):
        renumbered, rows = drop_unused(faces, len(vertices))
        sheet = _as_sheet(vertices[rows], renumbered)
        both = np.vstack([sheet.vertices, sheet.vertices - least * sheet.normals])
        guilty = corners_of(sheet.solid[unsound_faces(both, sheet.solid)], len(both))
        guilty = guilty[: len(rows)] | guilty[len(rows) :]
        if not guilty.any():
            return sheet, rows
        if (smoothings := smoothings - 1) >= 0:
            vertices[rows] = relax(sheet.vertices, sheet.faces, 3, guilty / 2)
        else:
            faces = faces[~touching(sheet.faces, guilty)]
    raise InputError("the mesh has no face that a wall fits behind")


def _offset(sheet: _Sheet, thickness: float) -> np.ndarray:
    """Each vertex, moved back until it is `thickness` from the sheet."""
    # Normals diffuse over about a thickness, so that finer relief does not fold the copy.
    system = sparse.diags_array(sheet.areas) + (thickness / 2) ** 2 * sheet.stiffness
    solve = splu(system.tocsc()).solve
    directions = -unit(solve(sheet.areas[:, None] * sheet.normals))
    depths = np.full(len(directions), thickness)
    corners = sheet.faces.ravel()
    for _ in range(3):
        back = sheet.vertices + depths[:, None] * directions
        # Measured behind the faces: a vertex behind a groove must go deeper than they do.
        gaps = np.abs(deviation(sheet.vertices, sheet.faces, back[sheet.faces].mean(axis=1)))
        gaps = np.bincount(corners, gaps.repeat(3)) / np.bincount(corners)
        depths = (depths * thickness / gaps.clip(thickness / 2)).clip(thickness, _MITRE * thickness)
        depths = solve(sheet.areas * depths)
    return sheet.vertices + depths[:, None] * directions


def _spanned(sheet: _Sheet, offset: np.ndarray, thickness: float) -> np.ndarray:
    """The offset copy, with membranes that grow over its folds until those are gone."""
    back, laplacian = offset.copy(), sparse.eye_array(len(offset)).tocsr() - sheet.neighbours
    free = np.zeros(len(back), bool)
    for _ in range(_ROUNDS):
        behind = sheet.solid[len(sheet.faces) :]
        crossed = behind[unsound_faces(np.vstack([sheet.vertices, back]), behind)]
        folded = corners_of(crossed, 2 * len(back))[len(back) :]
        rows = np.flatnonzero(free) if free.any() else np.arange(len(back))
        folded[rows] |= deviation(sheet.vertices, sheet.faces, back[rows]) > -0.7 * thickness
        if not (wider := ~free & (folded | (sheet.neighbours @ folded > 0))).any():
            break
        free |= wider
        # The small pull towards the offset holds a membrane that has no fixed vertex.
        pull = 1e-6
        flat = offset - _RELIEF * sheet.vertices
        system = laplacian[free][:, free] + pull * sparse.eye_array(int(free.sum()))
        known = pull * flat[free] - laplacian[free][:, ~free] @ flat[~free]
        back[free] = splu(system.tocsc()).solve(known) + _RELIEF * sheet.vertices[free]
    return back


def _thinned(
    sheet: _Sheet, back: np.ndarray, solids: tuple[np.ndarray, np.ndarray], least: float
) -> np.ndarray:
    """All the vertices, with `back` drawn towards the sheet wherever faces cross."""
    skin, faces = sheet.vertices - least * sheet.normals, np.vstack([sheet.solid, solids[1]])
    count, shares, moved = len(back), np.ones(len(back)), None
    while True:
        vertices = np.vstack([sheet.vertices, skin + shares[:, None] * (back - skin), solids[0]])
        guilty = corners_of(faces[unsound_faces(vertices, faces, moved)], len(vertices))
        moving = guilty[count : 2 * count] & (shares > 0)
        if not moving.any():
            if guilty.any():
                message = "a closed part of the mesh crosses itself or the wall; clip it away"
                warnings.warn(message, InputWarning, stacklevel=4)
            return vertices
        shares[moving] = np.where(shares[moving] > 0.02, 0.7 * shares[moving], 0)
        moved = guilty


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(vectors, axis=1).clip(1e-150)
