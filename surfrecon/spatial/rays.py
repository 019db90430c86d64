"""Lines of sight among discs."""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.spatial.tree import MAX_DEPTH, Tree, around_balls
from surfrecon.spatial.triples import Vector, dot, minus, plus_scaled, row


def blocked(
    tree: Tree, normals: np.ndarray, radii: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Whether the segment from each start to its end meets a disc about a point of the tree."""
    tree, steps, hits = around_balls(tree, radii), ends - starts, np.zeros(len(starts), bool)
    starts = np.require(starts, requirements=["C", "W"])

    def cast(start: int, stop: int) -> None:
        part, stack = slice(start, stop), np.empty(MAX_DEPTH, np.int64)
        _cast(tree, normals, radii, starts[part], steps[part], hits[part], stack)

    map_blocks(cast, len(starts), 2048)
    return hits


@uncounted
def _cast(
    tree: Tree,
    normals: np.ndarray,
    radii: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    hits: np.ndarray,
    stack: np.ndarray,
) -> None:
    points, _, spans, boxes = tree
    for ray in range(len(starts)):
        start, step, top, stack[0] = row(starts, ray), row(steps, ray), 1, 1
        inverse = 1 / (step[0] + 1e-200), 1 / (step[1] + 1e-200), 1 / (step[2] + 1e-200)
        while top and not hits[ray]:
            top -= 1
            node = stack[top]
            if spans[node, 0] == spans[node, 1] or not meets_box(boxes, node, start, inverse):
                continue
            if 2 * node < len(spans):
                stack[top], stack[top + 1] = 2 * node, 2 * node + 1
                top += 2
                continue
            for i in range(spans[node, 0], spans[node, 1]):
                offset = minus(start, row(points, i))
                share = -dot(offset, row(normals, i)) / dot(step, row(normals, i))
                if 0 < share < 1:
                    miss = plus_scaled(offset, share, step)
                    hits[ray] |= dot(miss, miss) < radii[i] ** 2


@inner
def meets_box(boxes: np.ndarray, node: int, start: Vector, inverse: Vector) -> bool:
    """The slab test, for a segment given by its start and the reciprocals of its step."""
    enter, leave = 0.0, 1.0
    for axis in range(3):
        low = (boxes[node, axis] - start[axis]) * inverse[axis]
        high = (boxes[node, 3 + axis] - start[axis]) * inverse[axis]
        enter, leave = max(enter, min(low, high)), min(leave, max(low, high))
    return enter <= leave
