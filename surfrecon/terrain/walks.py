"""The compiled loops of `search.py`, each over the k-d tree of one block."""

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon.spatial.tree import Tree, box_gap

_SLACK = 1 - 1e-8  # for the skew that breaks ties


@uncounted
def search_sectors(
    tree: Tree,
    first: int,
    places: np.ndarray,
    floors: np.ndarray,
    numbers: np.ndarray,
    squares: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Insert the tree's points, numbered from `first`, into each place's sorted lists."""
    points, _, spans, boxes = tree
    sectors, last = squares.shape[1], squares.shape[2] - 1
    for place in range(len(places)):
        x, y, held, found = places[place, 0], places[place, 1], squares[place], numbers[place]
        least = np.inf
        for sector in range(sectors):
            least = min(least, floors[place, sector])
            # A sector with nothing beyond must not draw the search through the whole tree.
            if floors[place, sector] == np.inf:
                held[sector, last] = -1.0
        top, stack[0], reach = 1, 1, _reach(held)
        while top:
            top -= 1
            node = stack[top]
            gap = _SLACK * box_gap(boxes, node, x, y, 0.0)
            if gap >= reach or (least and _lies_within(boxes, node, x, y, least)):
                continue
            if gap and sectors > 1 and not _may_improve(boxes, node, x, y, held):
                continue
            if 2 * node < len(spans):
                left = box_gap(boxes, 2 * node, x, y, 0.0)
                nearer = 2 * node + (box_gap(boxes, 2 * node + 1, x, y, 0.0) < left)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                top += 2
                continue
            for i in range(spans[node, 0], spans[node, 1]):
                dx, dy = points[i, 0] - x, points[i, 1] - y
                sector = (4 * (dx < 0) + 2 * (dy < 0) + (abs(dx) < abs(dy))) & (sectors - 1)
                # The slight skew ranks equally distant points the same in any order of search.
                squared = dx * dx + dy * dy + 1e-9 * (dx + 0.618 * dy) * (abs(dx) + abs(dy))
                if floors[place, sector] < squared < held[sector, last]:
                    slot = last
                    while slot and held[sector, slot - 1] > squared:
                        held[sector, slot] = held[sector, slot - 1]
                        found[sector, slot] = found[sector, slot - 1]
                        slot -= 1
                    held[sector, slot], found[sector, slot] = squared, first + i
            reach = _reach(held)


@uncounted
def count_down(
    tree: Tree, places: np.ndarray, squared: float, missing: np.ndarray, stack: np.ndarray
) -> None:
    """Take the points within a squared distance off what each place is `missing`, down to zero."""
    points, _, spans, boxes = tree
    home = 1
    for place in range(len(places)):
        x, y, lack = places[place, 0], places[place, 1], missing[place]
        # The walk starts at the last place's node, and takes in more as it climbs to the root.
        while home > 1 and box_gap(boxes, home, x, y, 0.0) > 0:
            home >>= 1
        climber, stack[0], top = home, home, 1
        while lack > 0 and (top or climber > 1):
            if not top:
                stack[0], top, climber = climber ^ 1, 1, climber >> 1
            top -= 1
            node = stack[top]
            if box_gap(boxes, node, x, y, 0.0) >= squared:
                continue
            if _lies_within(boxes, node, x, y, squared):
                lack -= spans[node, 1] - spans[node, 0]
            elif 2 * node < len(spans):
                nearer = 2 * node + (box_gap(boxes, 2 * node, x, y, 0.0) > 0)
                stack[top], stack[top + 1] = nearer ^ 1, nearer
                home, top = nearer if node == home else home, top + 2
            else:
                for i in range(spans[node, 0], spans[node, 1]):
                    lack -= (points[i, 0] - x) ** 2 + (points[i, 1] - y) ** 2 < squared
        missing[place] = lack


@uncounted
def take_rows(
    points: np.ndarray,
    heights: np.ndarray,
    repeats: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    levels: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Copy those of the rows that a block has."""
    for i in range(len(rows)):
        if 0 <= rows[i] < len(points):
            places[2 * i], places[2 * i + 1] = points[rows[i], 0], points[rows[i], 1]
            levels[i], counts[i] = heights[rows[i]], repeats[rows[i]]


@inner
def _reach(held: np.ndarray) -> float:
    """The squared distance beyond which no sector has use for a point."""
    reach = held[0, -1]
    for sector in range(1, len(held)):
        reach = max(reach, held[sector, -1])
    return reach


@inner
def _lies_within(boxes: np.ndarray, node: int, x: float, y: float, squared: float) -> bool:
    """Whether all of the node's box is nearer to the place than a squared distance."""
    dx = max(x - boxes[node, 0], boxes[node, 3] - x)
    dy = max(y - boxes[node, 1], boxes[node, 4] - y)
    return (1 + 1e-8) * (dx * dx + dy * dy) < squared


@inner
def _may_improve(boxes: np.ndarray, node: int, x: float, y: float, held: np.ndarray) -> bool:
    """Whether the node's box reaches into a sector, nearer than the last point held for it."""
    west, south = boxes[node, 0] - x, boxes[node, 1] - y
    east, north = boxes[node, 3] - x, boxes[node, 4] - y
    for quadrant in range(4):
        # The part of the box in this quadrant, mirrored into the first.
        u0, u1 = (max(-east, 0.0), -west) if quadrant & 2 else (max(west, 0.0), east)
        v0, v1 = (max(-north, 0.0), -south) if quadrant & 1 else (max(south, 0.0), north)
        if u1 >= 0 and v1 >= 0:
            diagonal = max(u0, v0) ** 2
            if u1 >= v0 and _SLACK * (diagonal + v0**2) < held[2 * quadrant, -1]:
                return True
            if v1 >= u0 and _SLACK * (diagonal + u0**2) < held[2 * quadrant + 1, -1]:
                return True
    return False
