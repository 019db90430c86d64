"""Cut small false handles, such as pinholes in thin walls and bridges over thin gaps.

The mesh is cut along the shortest `loops` round them, and both ends of each cut are capped.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from surfrecon.mesh.crossings import face_boxes, faces_in
from surfrecon.mesh.halfedges import rim_vertices
from surfrecon.mesh.loops import HANDLE_BITS, Zone, labelled_zone, short_loops
from surfrecon.mesh.repair import corners_of, grown, unsound_faces, untangled
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import drop_unused
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit

_ROUNDS = 4  # of cuts that keep clear of each other; a knot of handles needs several
_KNOT = 6  # edges from a loop, within which the next round looks for others that it has hidden
_RETRACTION = 6  # smoothing steps that part the two caps of a cut


class Cut(NamedTuple):
    """A loop's vertices, and the corners of the faces on its left."""

    ring: np.ndarray
    corners: np.ndarray
    steps: np.ndarray  # for each corner, its vertex's place in the ring


def cut_handles(
    vertices: np.ndarray,
    faces: np.ndarray,
    longest: np.ndarray,
    spurious: Callable[[np.ndarray], bool],
    seam: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the `spurious` loops of at most `longest[v]` edges through any vertex v.

    No loop passes where that is 0. A loop is given to `spurious` as its vertices. A handle stays if
    its caps would cross something. `seam` is a mask of the vertices at which the mesh goes on in
    another block. Returns vertices, faces, and for each vertex the old one that it comes from.
    """
    sources, limits = np.arange(len(vertices)), longest * ~rim_vertices(faces, len(vertices))
    for _ in range(_ROUNDS if limits.any() else 0):
        zone, labels = labelled_zone(faces, limits > 0, seam[sources])
        found = short_loops(zone.edges, labels, limits[zone.rows].astype(np.int32))
        loops, doubted = _choose(vertices, zone, labels, found, sources, spurious)
        vertices, faces, copied = _cut_soundly(vertices, faces, zone, loops)
        if not len(copied):
            break
        limits[zone.rows] *= grown(zone.edges.tails.reshape(-1, 3), doubted, _KNOT)
        sources, limits = (np.concatenate([part, part[copied]]) for part in (sources, limits))
    return vertices, faces, sources


def _choose(
    vertices: np.ndarray,
    zone: Zone,
    labels: np.ndarray,
    found: np.ndarray,
    sources: np.ndarray,
    spurious: Callable[[np.ndarray], bool],
) -> tuple[list[np.ndarray], np.ndarray]:
    """Loops that share no face and together cut no piece off, and a mask of all spurious ones."""
    edges, (taken, doubted) = zone.edges, np.zeros((2, len(zone.rows)), bool)
    sums = np.bitwise_xor.reduce(labels[found] * (found >= 0), axis=1)
    handles: list[np.ndarray] = []
    pinholes: list[np.ndarray] = []
    # Of the loops that go round the same handle, the shortest stands for all.
    for row in np.sort(np.unique(sums, return_index=True)[1]):
        loop = found[row, found[row] >= 0]
        ring, is_handle = edges.tails[loop], sums[row] & HANDLE_BITS
        if not spurious(sources[zone.rows[ring]]):
            continue
        doubted[ring] = True
        # A loop between two seams may also go round a limb, which must stay.
        if not taken[ring].any() and (is_handle or _is_tunnel(vertices, zone, loop)):
            for vertex in ring:
                taken[edges.heads[edges.starts[vertex] : edges.starts[vertex + 1]]] = True
            (handles if is_handle else pinholes).append(loop)
    return _keeping_whole(zone, handles) + pinholes, doubted


def _is_tunnel(vertices: np.ndarray, zone: Zone, loop: np.ndarray) -> bool:
    """Whether the faces on both sides of a loop look towards its middle."""
    tails, beside = zone.edges.tails, np.concatenate([loop // 3, zone.beyond[loop]])
    ring = vertices[zone.rows[tails[loop]]]
    a, b, c = vertices[zone.rows[tails.reshape(-1, 3)[beside].T]]
    inward = unit(ring.mean(axis=0) - (ring + np.roll(ring, -1, axis=0)) / 2)
    return bool(dots(unit(np.cross(b - a, c - a)), np.tile(inward, (2, 1))).mean() > 0.3)


def _keeping_whole(zone: Zone, loops: list[np.ndarray]) -> list[np.ndarray]:
    """Leave out the longest of any loops that together would part the mesh."""
    if len(loops) < 2:
        return loops
    beyond, along = zone.beyond.copy(), np.concatenate(loops)
    along = np.concatenate([along, zone.edges.twins[along]])
    beyond[along] = along // 3
    count = len(beyond) // 3
    own = np.arange(count, dtype=np.int32).repeat(3)
    pieces = components(max(count, beyond.max() + 1), own[beyond > own], beyond[beyond > own])
    parent, kept = np.arange(pieces.max() + 1), []
    for loop in reversed(loops):
        left, right = parent[pieces[loop[0] // 3]], parent[pieces[zone.beyond[loop[0]]]]
        if left == right:
            kept.append(loop)
        parent[parent == left] = right
    return kept


def _cut_soundly(
    vertices: np.ndarray, faces: np.ndarray, zone: Zone, loops: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mesh cut along the loops whose caps can be made to keep clear of other faces.

    Returns vertices, faces, and the old vertex that each added one is a copy of.
    """
    if not loops:
        return vertices, faces, np.arange(0)
    near = np.flatnonzero(faces_in(vertices, faces, _surroundings(vertices, faces, zone, loops)))
    around, rows = drop_unused(faces.take(near, axis=0), len(vertices))
    cuts = [_plan(zone, loop, near, rows) for loop in loops]
    while cuts:
        places, cut, copied = _cut(vertices.take(rows, axis=0), around, cuts)
        caps = corners_of(cut[len(near) :], len(places))
        before = relax(places, cut, _RETRACTION, caps.astype(float))
        after = untangled(before, cut, rim_vertices(cut, len(places)), caps, _RETRACTION)
        moved = caps | (after != before).any(axis=1)
        faulty = np.zeros(len(places), bool)
        if after is not before:
            faulty = corners_of(cut[unsound_faces(after, cut, moved)], len(places)) & moved
        if not faulty.any():
            numbers = np.append(rows, len(vertices) + np.arange(len(copied))).astype(np.int32)
            vertices = np.concatenate([vertices, after[len(rows) :]])
            faces = np.concatenate([faces, numbers[cut[len(near) :]]])
            vertices[numbers[moved]], faces[near] = after[moved], numbers[cut[: len(near)]]
            return vertices, faces, rows[copied]
        tree = build_tree(vertices[rows[np.concatenate([plan.ring for plan in cuts])]])
        owners = np.repeat(np.arange(len(cuts)), [len(plan.ring) for plan in cuts])[tree.order]
        blamed = set(owners[nearest(tree, after[faulty], 1)[0][:, 0]].tolist())
        cuts = [plan for number, plan in enumerate(cuts) if number not in blamed]
    return vertices, faces, np.arange(0)


def _surroundings(
    vertices: np.ndarray, faces: np.ndarray, zone: Zone, loops: list[np.ndarray]
) -> np.ndarray:
    """For each loop, a (6,) box that holds what its cut can move, and a few faces more."""
    boxes = face_boxes(vertices, faces[zone.faces[np.concatenate(loops) // 3]])
    starts = np.cumsum([0, *map(len, loops[:-1])])
    margins = 3 * np.maximum.reduceat((boxes[:, 3:] - boxes[:, :3]).max(axis=1), starts)[:, None]
    lows = np.minimum.reduceat(boxes[:, :3], starts) - margins
    return np.hstack([lows, np.maximum.reduceat(boxes[:, 3:], starts) + margins])


def _plan(zone: Zone, loop: np.ndarray, faces: np.ndarray, rows: np.ndarray) -> Cut:
    """The cut along a loop, in the mesh of those `faces` and `rows` of the whole."""
    corners, steps = [], []
    for step, halfedge in enumerate(halfedges := loop.tolist()):
        while True:
            corners.append(halfedge)
            steps.append(step)
            before = halfedge - halfedge % 3 + (halfedge + 2) % 3
            if before == halfedges[step - 1]:
                break
            halfedge = zone.edges.twins.item(before)
    own, turns = np.divmod(corners, 3)
    ring = rows.searchsorted(zone.rows[zone.edges.tails[loop]])
    return Cut(ring, 3 * faces.searchsorted(zone.faces[own]) + turns, np.array(steps))


def _cut(
    vertices: np.ndarray, faces: np.ndarray, cuts: list[Cut]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the faces left of each loop their own copy of it, and close both sides with a fan."""
    rings, corners, steps = map(np.concatenate, zip(*cuts, strict=True))
    sizes = np.array([len(cut.ring) for cut in cuts])
    starts, copies = np.cumsum(sizes) - sizes, len(vertices) + np.arange(len(rings))
    tips = (copies[-1] + 1 + np.arange(len(cuts))).repeat(sizes)
    before = np.arange(len(rings)) - 1
    before[starts] += sizes
    fans = [copies, copies[before], tips], [rings[before], rings, tips + len(cuts)]
    faces = np.concatenate([faces, *map(np.column_stack, fans)], dtype=np.int32)
    faces.flat[corners] = copies[steps + starts.repeat([len(cut.steps) for cut in cuts])]
    middles = np.add.reduceat(vertices[rings], starts) / sizes[:, None]
    vertices = np.concatenate([vertices, vertices[rings], middles, middles])
    return vertices, faces, np.concatenate([rings, rings[starts], rings[starts]])
