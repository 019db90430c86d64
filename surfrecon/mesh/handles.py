"""Cut small false handles, such as pinholes in thin walls and bridges over thin gaps.

Handles are found by a tree-cotree decomposition (Eppstein 2003). Take a spanning tree of the
vertices, and a spanning tree of the faces that crosses none of its edges. Two edges are left over
for each handle. They get random labels, and the edges between faces of the second tree get labels
such that the XOR around every face is zero. The XOR along a loop is then zero if the loop bounds a
piece of the surface, and not if it goes round a handle. The mesh is cut along the shortest such
loops, and both ends of each cut are capped.

In one block of a larger mesh, a pinhole through a wall is often no handle, since the wall's two
sides meet elsewhere. So the XOR around each seam is made not zero too, in bits of its own.
"""

from collections.abc import Callable

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon.mesh.crossings import face_boxes, faces_in
from surfrecon.mesh.halfedges import Halfedges, following, link, rim_edges, rim_vertices
from surfrecon.mesh.repair import corners_of, unsound_faces, untangled
from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import drop_unused, topology, touching
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, unit

_ROUNDS = 4  # of cuts that keep clear of each other; a knot of handles needs several
_RETRACTION = 6  # smoothing steps that part the two caps of a cut
_HANDLE_BITS = (1 << 40) - 1  # of a label; the higher ones are for seams


def cut_handles(
    vertices: np.ndarray,
    faces: np.ndarray,
    longest: np.ndarray,
    spurious: Callable[[np.ndarray], bool],
    seam: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the `spurious` loops of at most `longest[v]` edges through any vertex v.

    A loop is given to `spurious` as its vertices. A handle stays if its caps would cross something.
    `seam` is a mask of the vertices at which the mesh goes on in another block.
    Returns vertices, faces, and for each vertex the old one that it comes from.
    """
    sources = np.arange(len(vertices))
    for _ in range(_ROUNDS):
        if not seam.any() and not topology(faces, len(vertices)).genus:
            break
        edges, charges = _capped(faces, seam[sources])
        limits = np.zeros(len(edges.starts) - 1, np.int32)
        limits[: len(vertices)] = longest[sources]
        limits[edges.tails[faces.size :]] = 0  # loops keep off the rims
        loops = _choose(vertices, edges, charges, limits, sources, spurious)
        vertices, faces, copied = _cut_soundly(vertices, faces, edges, loops)
        if not len(copied):
            break
        sources = np.concatenate([sources, sources[copied]])
    return vertices, faces, sources


def _capped(faces: np.ndarray, seam: np.ndarray) -> tuple[Halfedges, np.ndarray]:
    """Halfedges with a fan over each hole, so that a loop around a hole is no handle.

    Also returns the XOR that is wanted around each face, which is random in the fan over a seam.
    """
    count = len(seam)
    if not (on_rim := rim_vertices(faces, count)).any():
        return link(faces, count), np.zeros(len(faces), np.int64)
    tails, heads = rim_edges(link(faces[touching(faces, on_rim)], count))
    tails, heads = (ends[on_rim[tails] & on_rim[heads]] for ends in (tails, heads))
    holes = np.unique(components(count, tails, heads)[tails], return_inverse=True)[1]
    fans = np.column_stack([heads, tails, count + holes]).astype(np.int32)
    charges = np.random.default_rng(0).integers(1 << 62, size=len(fans)) & ~_HANDLE_BITS
    edges = link(np.concatenate([faces, fans]), count + holes.max() + 1)
    return edges, np.pad(charges * seam[tails], (len(faces), 0))


def _choose(
    vertices: np.ndarray,
    edges: Halfedges,
    charges: np.ndarray,
    limits: np.ndarray,
    sources: np.ndarray,
    spurious: Callable[[np.ndarray], bool],
) -> list[np.ndarray]:
    """Loops of halfedges, shortest first, that share no face and together cut no piece off."""
    labels = np.zeros(len(edges.tails), np.int64)
    _label(edges, charges, labels)
    seeds = np.unique(edges.tails[labels != 0])
    seeds = seeds[limits[seeds] > 0]
    found = np.full((len(seeds), limits.max() + 1), -1, np.int32)
    _shortest_loops(edges, labels, limits, seeds, found)
    found = found[found[:, 0] >= 0]
    taken, tried = np.zeros(len(limits), bool), set()
    handles: list[np.ndarray] = []
    pinholes: list[np.ndarray] = []
    for row in np.argsort((found >= 0).sum(axis=1), kind="stable"):
        loop = found[row, found[row] >= 0]
        label = int(np.bitwise_xor.reduce(labels[loop]))
        if label in tried:  # A shorter loop goes round the same handle.
            continue
        tried.add(label)
        if taken[edges.tails[loop]].any() or not spurious(sources[edges.tails[loop]]):
            continue
        # A loop between two seams may also go round a limb, which must stay.
        if label & _HANDLE_BITS or _is_tunnel(vertices, edges, loop):
            for vertex in edges.tails[loop]:
                around = edges.leaving[edges.starts[vertex] : edges.starts[vertex + 1]]
                taken[edges.tails.reshape(-1, 3)[around // 3]] = True
            (handles if label & _HANDLE_BITS else pinholes).append(loop)
    return _keeping_whole(edges, handles) + pinholes


def _is_tunnel(vertices: np.ndarray, edges: Halfedges, loop: np.ndarray) -> bool:
    """Whether the faces on both sides of a loop look towards its middle."""
    ring, beside = vertices[edges.tails[loop]], np.concatenate([loop, edges.twins[loop]]) // 3
    a, b, c = vertices[edges.tails.reshape(-1, 3)[beside].T]
    inward = unit(ring.mean(axis=0) - (ring + np.roll(ring, -1, axis=0)) / 2)
    return bool(dots(unit(np.cross(b - a, c - a)), np.tile(inward, (2, 1))).mean() > 0.3)


def _keeping_whole(edges: Halfedges, loops: list[np.ndarray]) -> list[np.ndarray]:
    """Leave out the longest of any loops that together would part the mesh."""
    if len(loops) < 2:
        return loops
    joined = edges.twins > np.arange(len(edges.twins))
    along = np.concatenate(loops)
    joined[along] = joined[edges.twins[along]] = False
    pieces = components(len(joined) // 3, np.flatnonzero(joined) // 3, edges.twins[joined] // 3)
    parent, kept = np.arange(pieces.max() + 1), []
    for loop in reversed(loops):
        left, right = parent[pieces[loop[0] // 3]], parent[pieces[edges.twins[loop[0]] // 3]]
        if left == right:
            kept.append(loop)
        parent[parent == left] = right
    return kept


def _cut_soundly(
    vertices: np.ndarray, faces: np.ndarray, edges: Halfedges, loops: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_cut`, without the loops whose caps cannot be made to keep clear of other faces."""
    near = np.flatnonzero(faces_in(vertices, faces, _surroundings(vertices, faces, loops)))
    while loops:
        places, cut, copied = _cut(vertices, faces, edges, loops)
        around, rows = drop_unused(np.concatenate([cut[near], cut[len(faces) :]]), len(places))
        caps, before = corners_of(around[len(near) :], len(rows)), places[rows]
        after = untangled(before, around, rim_vertices(around, len(rows)), caps, _RETRACTION)
        moved, places[rows] = caps | (after != before).any(axis=1), after
        faulty = corners_of(around[unsound_faces(after, around, moved)], len(rows)) & moved
        if not faulty.any():
            return places, cut, copied
        tree = build_tree(vertices[edges.tails[np.concatenate(loops)]])
        numbers = np.repeat(np.arange(len(loops)), [len(loop) for loop in loops])[tree.order]
        blamed = set(numbers[nearest(tree, after[faulty], 1)[0][:, 0]].tolist())
        loops = [loop for number, loop in enumerate(loops) if number not in blamed]
    return vertices, faces, np.arange(0)


def _surroundings(vertices: np.ndarray, faces: np.ndarray, loops: list[np.ndarray]) -> np.ndarray:
    """For each loop, a (6,) box that holds what its cut can move, and a few faces more."""
    boxes = np.empty((len(loops), 6))
    for box, loop in zip(boxes, loops, strict=True):
        lows, highs = np.hsplit(face_boxes(vertices, faces[loop // 3]), 2)
        margin = 3 * (highs - lows).max()
        box[:3], box[3:] = lows.min(axis=0) - margin, highs.max(axis=0) + margin
    return boxes


def _cut(
    vertices: np.ndarray, faces: np.ndarray, edges: Halfedges, loops: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the faces left of each loop their own copy of it, and close both sides with a fan.

    Returns vertices, faces, and the old vertex that each added one is a copy of.
    """
    corners, fans = faces.copy().reshape(-1), []
    copied: list[int] = []
    for loop in loops:
        ring, first = edges.tails[loop], len(vertices) + len(copied)
        copies = first + np.arange(len(loop))
        for halfedge, arriving, copy in zip(loop, np.roll(loop, 1), copies, strict=True):
            while True:
                corners[halfedge] = copy
                before = halfedge - halfedge % 3 + (halfedge + 2) % 3
                if before == arriving:
                    break
                halfedge = edges.twins[before]
        copied += [*ring, ring[0], ring[0]]
        apex = np.full(len(loop), first + len(loop))
        fans += [
            np.column_stack([np.roll(copies, -1), copies, apex]),
            np.column_stack([ring, np.roll(ring, -1), apex + 1]),
        ]
    vertices = np.concatenate([vertices, vertices[copied]])
    for fan in fans:
        vertices[fan[0, 2]] = vertices[fan[:, 0]].mean(axis=0)
    faces = np.concatenate([corners.reshape(-1, 3), *fans]).astype(np.int32)
    moving = np.zeros(len(vertices))
    moving[np.concatenate(fans)] = 1
    return relax(vertices, faces, _RETRACTION, moving), faces, np.array(copied)


@jit
def _label(edges: Halfedges, charges: np.ndarray, labels: np.ndarray) -> None:
    """Label each halfedge as the module's docstring says. Both trees grow breadth first."""
    tails, twins, starts, leaving = edges
    in_tree = np.zeros(len(tails), np.bool_)
    queue = np.empty(max(len(starts), len(tails) // 3), np.int32)
    seen, end = np.zeros(len(queue), np.bool_), 0
    for root in range(len(starts) - 1):
        if seen[root]:
            continue
        at, seen[root], queue[end] = end, True, root
        end += 1
        while at < end:
            for halfedge in leaving[starts[queue[at]] : starts[queue[at] + 1]]:
                head = tails[following(halfedge)]
                if not seen[head]:
                    seen[head] = in_tree[halfedge] = in_tree[twins[halfedge]] = True
                    queue[end] = head
                    end += 1
            at += 1
    # The tree of faces. The queue holds, for each face, the halfedge through which it was reached.
    seen, end, state = np.zeros(len(queue), np.bool_), 0, 1
    for turn in range(2 * len(charges)):
        root = turn % len(charges)  # The root takes up the others' charges, so seams go first.
        if seen[root] or (turn == root and not charges[root]):
            continue
        first = at = end
        seen[root], queue[end] = True, 3 * root
        end += 1
        while at < end:
            for halfedge in range(queue[at] // 3 * 3, queue[at] // 3 * 3 + 3):
                twin = twins[halfedge]
                if in_tree[halfedge]:
                    continue
                in_tree[halfedge] = in_tree[twin] = True
                if seen[twin // 3]:  # The edge is in neither tree: give it a random label.
                    state = state * 6364136223846793005 + 1442695040888963407
                    labels[halfedge] = labels[twin] = (state ^ state >> 31) & _HANDLE_BITS
                else:
                    seen[twin // 3], queue[end] = True, twin
                    end += 1
            at += 1
        # From the leaves inward, each face's last edge makes the XOR around the face its charge.
        for at in range(end - 1, first, -1):
            halfedge = queue[at]
            label = labels[following(halfedge)] ^ labels[following(following(halfedge))]
            labels[halfedge] = labels[twins[halfedge]] = label ^ charges[halfedge // 3]


@jit
def _shortest_loops(
    edges: Halfedges, labels: np.ndarray, limits: np.ndarray, seeds: np.ndarray, found: np.ndarray
) -> None:
    """Put the halfedges of the shortest loop round a handle near each seed in its row of `found`.

    A breadth-first search keeps the XOR of the labels along the path to each vertex. Two paths
    that meet with different sums have passed a handle on different sides.
    """
    tails, twins, starts, leaving = edges
    visitor, depths = np.full(len(limits), -1, np.int32), np.empty(len(limits), np.int32)
    arrivals, queue = np.empty(len(limits), np.int32), np.empty(len(limits), np.int32)
    sums, cleared = np.empty(len(limits), np.int64), np.zeros(len(limits), np.bool_)
    for row in range(len(seeds)):
        seed, meeting, at, end = seeds[row], -1, 0, 1
        if cleared[seed]:
            continue
        queue[0], visitor[seed], depths[seed], sums[seed] = seed, row, 0, 0
        while at < end and meeting < 0 and 2 * depths[queue[at]] + 2 <= limits[seed]:
            vertex = queue[at]
            at += 1
            for entry in range(starts[vertex], starts[vertex + 1]):
                halfedge = leaving[entry]
                head, label = tails[following(halfedge)], sums[vertex] ^ labels[halfedge]
                if visitor[head] == row:
                    meeting = halfedge if sums[head] != label else meeting
                elif limits[head]:
                    visitor[head], depths[head], sums[head] = row, depths[vertex] + 1, label
                    arrivals[head], queue[end] = halfedge, head
                    end += 1
        # Seeds close to this one would find the same loop, or none.
        for vertex in queue[:end]:
            if 4 * depths[vertex] > depths[queue[end - 1]]:
                break
            cleared[vertex] = True
        if meeting < 0:
            continue
        # Walk both paths back to where they part. Unused places in between stay -1.
        ahead, behind, front, back = tails[following(meeting)], tails[meeting], 1, found.shape[1]
        found[row, 0] = meeting
        while ahead != behind:
            if depths[ahead] >= depths[behind]:
                found[row, front], ahead = twins[arrivals[ahead]], tails[arrivals[ahead]]
                front += 1
            else:
                back -= 1
                found[row, back], behind = arrivals[behind], tails[arrivals[behind]]
