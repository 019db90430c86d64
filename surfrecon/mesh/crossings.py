"""Faces that pass through each other: a tree of bounding boxes, then edge-against-triangle tests.

Two faces cross if an edge of one pierces the other, and has no vertex in common with it. Faces
that only rest on each other, or overlap within one plane, do not.
"""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import LEAF, MAX_DEPTH, around_boxes, build_tree
from surfrecon.spatial.triples import Vector, cross, dot, minus, row

Triangle = tuple[Vector, Vector, Vector]
_RUN = 32  # boxes that share a walk of a tree
_ROUNDING = 1e-13  # of the product of its sides: a volume whose sign double precision cannot tell


def count_crossings(vertices: np.ndarray, faces: np.ndarray) -> int:
    """The number of pairs of faces that cross."""
    return _search(vertices[None], faces)[0]


def crossing_faces(
    vertices: np.ndarray, faces: np.ndarray, suspects: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the faces that cross another.

    `vertices` is (n, 3), or (k, n, 3) for versions of the mesh that differ by rounding, the
    coarsest last. Given a mask of `suspects`, only their surroundings are searched.
    """
    versions = vertices.reshape(-1, *vertices.shape[-2:])
    if suspects is None or suspects.mean() > 0.2:  # from here on, selecting saves nothing
        return _search(versions, faces)[1]
    crossed = faces_in(
        versions[-1], faces, face_boxes(versions[-1], faces.compress(suspects, axis=0))
    )
    crossed[crossed] = _search(versions, faces.compress(crossed, axis=0))[1]
    return crossed


def faces_in(vertices: np.ndarray, faces: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A mask of the faces whose own boxes reach into any of the (k, 6) boxes."""
    found = np.zeros(len(faces), bool)
    if len(boxes):
        tree = build_tree(boxes[:, :3] + boxes[:, 3:])
        tree = around_boxes(tree, boxes := boxes.take(tree.order, axis=0))

        def search(start: int, stop: int) -> None:
            asked, stack = face_boxes(vertices, faces[start:stop]), np.empty(MAX_DEPTH, np.int64)
            hull = np.empty((1, 6))
            _meeting(tree.spans, tree.boxes, boxes, asked, found[start:stop], hull, stack)

        vertices = np.require(vertices, np.float64, ["C", "W"])
        map_blocks(search, len(faces), 16384)
    return found


def _search(versions: np.ndarray, faces: np.ndarray) -> tuple[int, np.ndarray]:
    """The count of crossing pairs, and the mask of their faces."""
    crossed = np.zeros(len(faces), bool)
    if not len(faces):
        return 0, crossed
    versions = np.require(versions, np.float64, ["C", "W"])
    tree = build_tree(versions[-1].take(faces[:, 0], axis=0))
    faces = np.ascontiguousarray(faces.take(tree.order, axis=0), np.int32)
    tree = around_boxes(tree, boxes := face_boxes(versions[-1], faces))
    first = len(tree.spans) // 2

    def search(start: int, stop: int) -> int:
        scratch = np.empty(MAX_DEPTH, np.int64), np.empty((3, LEAF + 1), np.int64)
        mesh = versions, faces, boxes, tree.spans, tree.boxes
        return _search_leaves(*mesh, first + start, first + stop, crossed, *scratch)

    count = sum(map_blocks(search, first, 256))
    crossed[tree.order] = crossed.copy()
    return count, crossed


def face_boxes(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(m, 6): the low and the high corner of each face's box."""
    boxes = np.empty((len(faces), 6))
    vertices = np.require(vertices, np.float64, ["C", "W"])
    faces = np.require(faces, np.int32, ["C", "W"])
    map_blocks(lambda a, b: _fill_boxes(vertices, faces[a:b], boxes[a:b]), len(faces), 32768)
    return boxes


@uncounted
def _fill_boxes(vertices: np.ndarray, faces: np.ndarray, boxes: np.ndarray) -> None:
    for face in range(len(faces)):
        for axis in range(3):
            a, b = vertices[faces[face, 0], axis], vertices[faces[face, 1], axis]
            c = vertices[faces[face, 2], axis]
            boxes[face, axis], boxes[face, 3 + axis] = min(a, b, c), max(a, b, c)


@inner
def _overlap(a: np.ndarray, i: int, b: np.ndarray, j: int) -> bool:
    below = (a[i, 0] <= b[j, 3]) & (a[i, 1] <= b[j, 4]) & (a[i, 2] <= b[j, 5])
    return below & (b[j, 0] <= a[i, 3]) & (b[j, 1] <= a[i, 4]) & (b[j, 2] <= a[i, 5])


@uncounted
def _meeting(
    spans: np.ndarray,
    nodes: np.ndarray,
    boxes: np.ndarray,
    asked: np.ndarray,
    found: np.ndarray,
    hull: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Mark the `asked` boxes that overlap one of the `boxes` of a tree.

    Those that follow each other mostly lie together, so a run of them shares one walk.
    """
    for start in range(0, len(asked), _RUN):
        stop = min(start + _RUN, len(asked))
        for axis in range(3):
            low, high = np.inf, -np.inf
            for entry in range(start, stop):
                low, high = min(low, asked[entry, axis]), max(high, asked[entry, 3 + axis])
            hull[0, axis], hull[0, 3 + axis] = low, high
        top, stack[0] = 1, 1
        while top:
            top -= 1
            node, reached = stack[top], False
            if not _overlap(nodes, node, hull, 0):
                continue
            for entry in range(start, stop):
                if reached := not found[entry] and _overlap(nodes, node, asked, entry):
                    break
            if reached and 2 * node < len(nodes):
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
            elif reached:
                for box in range(spans[node, 0], spans[node, 1]):
                    for entry in range(start, stop if _overlap(boxes, box, hull, 0) else start):
                        found[entry] |= _overlap(boxes, box, asked, entry)


@uncounted
def _search_leaves(
    versions: np.ndarray,
    faces: np.ndarray,
    boxes: np.ndarray,
    spans: np.ndarray,
    nodes: np.ndarray,
    start: int,
    stop: int,
    crossed: np.ndarray,
    stack: np.ndarray,
    lists: np.ndarray,
) -> int:
    """Test the faces of the leaves from `start` to `stop` against all later faces."""
    count = 0
    for leaf in range(start, stop):
        top, stack[0] = 1, 1
        while top:
            top -= 1
            node = stack[top]
            if spans[node, 1] <= spans[leaf, 0] or not _overlap(nodes, node, nodes, leaf):
                continue
            if 2 * node < len(nodes):
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
                continue
            # The lists are filled without a branch, which could not be predicted.
            ours = theirs = 0
            for face in range(spans[leaf, 0], spans[leaf, 1]):
                lists[0, ours] = face
                ours += _overlap(boxes, face, nodes, node)
            for face in range(spans[node, 0], spans[node, 1]):
                lists[1, theirs] = face
                theirs += _overlap(boxes, face, nodes, leaf)
            for entry in range(ours):
                face, near = lists[0, entry], 0
                for slot in range(theirs):
                    lists[2, near] = other = lists[1, slot]
                    near += (other > face) & _overlap(boxes, face, boxes, other)
                for slot in range(near):
                    if _cross(versions, faces, face, lists[2, slot]):
                        crossed[face] = crossed[lists[2, slot]] = True
                        count += 1
    return count


@inner
def _cross(versions: np.ndarray, faces: np.ndarray, one: int, other: int) -> bool:
    """Whether two faces cross in any version of the vertices."""
    a, b, c = faces[one, 0], faces[one, 1], faces[one, 2]
    p, q, r = faces[other, 0], faces[other, 1], faces[other, 2]
    has_p, has_q = (p == a) | (p == b) | (p == c), (q == a) | (q == b) | (q == c)
    shared = int(has_p) + int(has_q) + int((r == a) | (r == b) | (r == c))
    if shared > 1:
        return False
    # Turn the faces so that a shared vertex is a and p. Only the edges opposite it are then tried.
    p, q, r = (p, q, r) if has_p else (q, r, p) if has_q else (r, p, q)
    a, b, c = (a, b, c) if a == p else (b, c, a) if b == p else (c, a, b)
    for version in range(len(versions)):
        points = versions[version]
        first = row(points, a), row(points, b), row(points, c)
        second = row(points, p), row(points, q), row(points, r)
        for _ in range(0 if _apart(first, second, shared) else 2 if shared else 6):
            if _pierces(second, first):
                return True
            first, second = second if shared else (second[1], second[2], second[0]), first
    return False


@inner
def _apart(one: Triangle, other: Triangle, shared: int) -> bool:
    """Whether a plane across the line between their middles parts two faces, as it does most.

    If their first corner is `shared`, the plane passes through that.
    """
    b, c, p = minus(one[1], one[0]), minus(one[2], one[0]), minus(other[0], one[0])
    q, r = minus(other[1], one[0]), minus(other[2], one[0])
    way = minus(minus(minus(b, p), q), minus(r, c))
    near, far = min(dot(way, b), dot(way, c)), max(dot(way, q), dot(way, r))
    return far < 0 < near if shared else max(far, dot(way, p)) < min(near, 0.0)


@inner
def _pierces(one: Triangle, other: Triangle) -> bool:
    """Whether the edge opposite the first corner of `one` passes through `other`."""
    (apex, p, q), (a, b, c) = one, other
    along, pa, pb, pc = minus(q, p), minus(a, p), minus(b, p), minus(c, p)
    # These are the barycentric coordinates of where the line meets the plane, but for a factor.
    u, v, w = dot(along, cross(pb, pc)), dot(along, cross(pc, pa)), dot(along, cross(pa, pb))
    if not ((min(u, v, w) >= 0) | (max(u, v, w) <= 0)):
        return False
    ab, ac, qa = minus(b, a), minus(c, a), minus(a, q)
    normal = cross(ab, ac)
    before, after = dot(normal, pa), dot(normal, qa)
    doubt = _ROUNDING**2 * dot(ab, ab) * dot(ac, ac) * max(dot(pa, pa), dot(qa, qa))
    # Where two edges meet exactly, `other` may just lean on `one`, and lie on one side of it.
    normal = cross(along, minus(apex, p))
    x, y, z = dot(normal, pa), dot(normal, pb), dot(normal, pc)
    leans = (u * v * w == 0) & ((min(x, y, z) >= 0) | (max(x, y, z) <= 0))
    return before * after < 0 and min(before**2, after**2) > doubt and not leans
