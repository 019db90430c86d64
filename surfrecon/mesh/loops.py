"""The shortest loops of edges that go round a mesh's handles.

Handles are found by a tree-cotree decomposition (Eppstein 2003). Take a spanning tree of the
vertices, and a spanning tree of the faces that crosses none of its edges. Two edges are left over
for each handle. They get random labels, and the edges between faces of the second tree get labels
such that the XOR around every face is zero. The XOR along a loop is then zero if the loop bounds a
piece of the surface, and not if it goes round a handle.

Only the faces around the places in doubt are searched. Each connected piece of the rest of the mesh
counts as one face, and so does each hole, so that a loop around it is no handle.

In one block of a larger mesh, a pinhole through a wall is often no handle, since the wall's two
sides meet elsewhere. So the XOR around each seam is made not zero too, in bits of its own.
"""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import jit
from surfrecon._support.parallel import map_blocks, together
from surfrecon.mesh.halfedges import Halfedges, following, link
from surfrecon.mesh.topology import drop_unused, touching, vertex_groups

HANDLE_BITS = (1 << 40) - 1  # of a label; the higher ones are for seams


class Zone(NamedTuple):
    """The faces that are searched, as a mesh of their own."""

    faces: np.ndarray  # their rows in the whole mesh
    rows: np.ndarray  # of their vertices
    edges: Halfedges
    beyond: np.ndarray  # each halfedge's other face. The pieces of the rest are numbered last


def labelled_zone(faces: np.ndarray, free: np.ndarray, seam: np.ndarray) -> tuple[Zone, np.ndarray]:
    """The faces around the `free` vertices, and the labels of their halfedges."""
    near = np.flatnonzero(touching(faces, free))
    own, rows = drop_unused(faces.take(near, axis=0), len(free))
    groups, edges = together(lambda: vertex_groups(faces, ~free), lambda: link(own, len(rows)))
    rim, beyond = np.flatnonzero(edges.twins < 0), edges.twins // 3
    outer, numbers = np.unique(groups[rows[edges.tails[rim]]], return_inverse=True)
    beyond[rim] = len(own) + numbers
    # The XOR that is wanted around each face.
    charges = np.random.default_rng(0).integers(1 << 62, size=len(outer)) & ~HANDLE_BITS
    charges = np.pad(charges * np.isin(outer, groups[seam]), (len(own), 0))
    starts = np.concatenate([[0], np.cumsum(np.bincount(numbers))])
    labels = np.zeros(own.size + 1, np.int64)
    _label(edges, beyond, starts, rim[np.argsort(numbers, kind="stable")], charges, labels)
    return Zone(near, rows, edges, beyond), labels[:-1]


def short_loops(edges: Halfedges, labels: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Rows of halfedges, filled up with -1, that go round handles. The shortest come first."""
    seeds = np.unique(edges.tails[labels != 0])
    seeds = seeds[limits[seeds] > 0]
    found = np.full((len(seeds), limits.max() + 1), -1, np.int32)

    def search(start: int, stop: int) -> None:
        _shortest_loops(edges, labels, limits, seeds[start:stop], found[start:stop])

    map_blocks(search, len(seeds), 1024)
    found = found[found[:, 0] >= 0]
    return found[np.argsort((found >= 0).sum(axis=1), kind="stable")]


@jit
def _label(
    edges: Halfedges,
    beyond: np.ndarray,
    rim_starts: np.ndarray,
    rim: np.ndarray,
    charges: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Label each halfedge as the module's docstring says. Both trees grow breadth first.

    `rim` lists the halfedges around each piece of the rest. Missing twins share the last label.
    """
    _, twins, starts, leaving, heads = edges
    count = len(beyond) // 3
    used = np.zeros(len(labels), np.bool_)
    queue = np.empty(max(len(starts), len(charges)), np.int32)
    seen, end = np.zeros(len(queue), np.bool_), 0
    for root in range(len(starts) - 1):
        at, queue[end] = end, root
        end, seen[root] = end + (not seen[root]), True
        while at < end:
            for entry in range(starts[queue[at]], starts[queue[at] + 1]):
                if not seen[heads[entry]]:
                    seen[heads[entry]] = used[leaving[entry]] = used[twins[leaving[entry]]] = True
                    queue[end] = heads[entry]
                    end += 1
            at += 1
    # The tree of faces. Its root takes up the others' charges, so seams go first.
    seen, arrivals, state = np.zeros(len(queue), np.bool_), np.empty(len(queue), np.int32), 1
    for turn in range(2 * len(charges)):
        root = turn if turn < len(charges) else turn - len(charges)
        if seen[root] or (turn == root and not charges[root]):
            continue
        at, end, seen[root], queue[0] = 0, 1, True, root
        while at < end:
            face, outer = queue[at], queue[at] - count
            first = 3 * face if outer < 0 else rim_starts[outer]
            for entry in range(first, first + 3 if outer < 0 else rim_starts[outer + 1]):
                halfedge = entry if outer < 0 else rim[entry]
                if used[halfedge]:
                    continue
                used[halfedge] = used[twins[halfedge]] = True
                other = beyond[halfedge] if outer < 0 else halfedge // 3
                if seen[other]:  # The edge is in neither tree: give it a random label.
                    state = state * 6364136223846793005 + 1442695040888963407
                    label = (state ^ state >> 31) & HANDLE_BITS
                    labels[halfedge] = labels[twins[halfedge]] = label
                    charges[face], charges[other] = charges[face] ^ label, charges[other] ^ label
                else:
                    seen[other], queue[end], arrivals[end] = True, other, halfedge
                    end += 1
            at += 1
        # From the leaves inward, each face's last edge makes up its charge, and passes it on.
        for at in range(end - 1, 0, -1):
            label, halfedge = charges[queue[at]], arrivals[at]
            if label:
                labels[halfedge] = labels[twins[halfedge]] = label
                charges[halfedge // 3 + beyond[halfedge] - queue[at]] ^= label


@jit
def _shortest_loops(
    edges: Halfedges, labels: np.ndarray, limits: np.ndarray, seeds: np.ndarray, found: np.ndarray
) -> None:
    """Put the halfedges of the shortest loop round a handle near each seed in its row of `found`.

    A breadth-first search keeps the XOR of the labels along the path to each vertex. Two paths
    that meet with different sums have passed a handle on different sides.
    """
    tails, twins, starts, leaving, heads = edges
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
                head, label = heads[entry], sums[vertex] ^ labels[halfedge]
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
