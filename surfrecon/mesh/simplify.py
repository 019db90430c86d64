"""Fewer faces with the same topology, to a count or to a tolerance.

Edges collapse in sweeps under a rising threshold (see `collapse`), which needs no priority queue
and suits threads. The few collapses that make faces cross, fold or stray are then undone (`undo`).
"""

from functools import partial

import numpy as np

from surfrecon._support.parallel import map_blocks, report
from surfrecon.mesh.collapse import Collapsing, sweep
from surfrecon.mesh.fans import MOST_FACES, make_fans
from surfrecon.mesh.repair import corners_of, grown, unsound_faces, untangled
from surfrecon.mesh.undo import History, Log, Simplified
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.vectors import inverse, spread_rows, taken

# Vertices in a range: few enough for a core's cache; more, to take up the borders; and all.
_RANGES = (8192, 45_000, 1 << 31)
_BITS = 11  # of each coordinate in a sort key, which leaves 30 for the row
_FIRST = 0.5  # of the tolerance, in the first sweep, so that cheap collapses go first
_PEAK = 2.2  # the largest departure from the input, over the error of the last collapse
_SHARE = 0.3  # of the faces, the most that one sweep towards a face count tries to remove
_ATTEMPTS = 12  # each of which steers round the faults of the one before
_UNDONE = 0.1  # of the faces: if undoing has added more, another attempt is worth its time


def simplify(vertices: np.ndarray, faces: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, at most `target` of the latter unless no safe collapse is left."""
    total, aim, limits = len(faces) - target, target, np.ones(len(vertices))
    report("Simplifying", 0, total)
    # Faces that cross already, as in two parts that overlap, may go on doing so.
    excused = corners_of(faces[unsound_faces(vertices, faces)], len(vertices))
    history = History(vertices, faces, excused=excused)
    for _ in range(_ATTEMPTS):
        suspects = history.extend(log := _collapse(history.mesh, limits, np.inf, False, True, aim))
        surplus = len(history.mesh.faces) - target
        if surplus <= 0 or not len(log.ends):
            break
        report("Simplifying", total - surplus, total)
        limits, aim = _wary(limits, history.mesh, suspects), target - min(surplus, target // 20)
    report("Simplifying", total, total)
    return history.mesh[:2]


def simplify_within(
    vertices: np.ndarray,
    faces: np.ndarray,
    tolerances: np.ndarray,
    *,
    strict: bool,
    locked: np.ndarray | bool = False,
    longest: np.ndarray | float = np.inf,
    fallback: np.ndarray | None = None,
) -> Simplified:
    """As few faces as each vertex's tolerance allows.

    strict: no vertex of the input ends up further than its tolerance from the result. Otherwise
        the tolerance bounds each collapse: its mean error times the fourth root of its area.
    locked: vertices that stay where they are. No new edge joins two of them.
    longest: for each vertex, the longest edge by which it may merge with another.
    fallback: places for the vertices at which the input is sound, if it may not be as it is.
    """
    limits = tolerances / _PEAK if strict else tolerances
    history = History(vertices, faces, fallback=fallback, tolerances=tolerances if strict else None)
    ever = np.zeros(len(vertices), bool)
    for _ in range(_ATTEMPTS):
        log = _collapse(history.mesh, limits, longest, locked, not strict, None)
        promised = len(history.mesh.faces) - np.count_nonzero(log.ends[:, 2:] >= 0)
        suspects = history.extend(log)
        ever |= suspects
        if len(history.mesh.faces) <= (1 + _UNDONE) * promised:
            break
        limits = _wary(limits, history.mesh, suspects)
    # What is still unsound was so in the input, and can only be smoothed.
    fewer = history.mesh
    if not (suspects := ever[fewer.sources]).any():
        return fewer
    fixed = np.broadcast_to(locked, len(vertices))[fewer.sources]
    return fewer._replace(vertices=untangled(fewer.vertices, fewer.faces, fixed, suspects))


def _wary(limits: np.ndarray, mesh: Simplified, suspects: np.ndarray) -> np.ndarray:
    """The limits, lowered around the faults, so that the same collapses are not made again."""
    _, faces, rows = mesh
    limits = limits.copy()
    limits[rows[grown(faces, suspects[rows], 1)]] /= 3
    return limits


def _collapse(
    start: Simplified,
    limits: np.ndarray,
    longest: np.ndarray | float,
    locked: np.ndarray | bool,
    by_area: bool,
    target: int | None,
) -> Log:
    """Sweep until `target` faces are left, or without one, until every collapse costs over 1.

    `limits`, `longest` and `locked` are by vertex of the input that the mesh comes from.
    """
    vertices, faces, sources = start
    count, order = len(vertices), _morton_order(vertices)
    fans, on_rim, faulty = make_fans(taken(inverse(order), faces), count)
    rows, total = sources[order], len(limits)
    mesh = Collapsing(
        fans,
        taken(vertices, order),
        on_rim,
        locked=faulty | np.broadcast_to(locked, total)[rows],
        limits=np.column_stack([limits[rows], np.broadcast_to(longest, total)[rows]]),
        costs=np.zeros(count),
        sweeps=np.full(count, -1, np.int32),
        merges=np.full((count, 3), -1, np.int32),
        places=np.empty((count, 3)),
    )
    left, level, done = len(faces), 0.0, 0
    while left > (target or 0):
        if target is None:
            level = 1.0 if done else _FIRST
        removed = _sweep_all(mesh, done, level, by_area)
        left, done = left - removed, done + 1
        if target is None:
            if level == 1 and removed <= left // 200:
                break
        elif (costs := mesh.costs[(mesh.costs > level) & (mesh.costs < np.inf)]).size:
            # Let in a vertex for each face that should go: two ends of an edge free two faces.
            wanted = int(np.clip(left - target, left / 50, _SHARE * left)) - removed // 2
            level = np.quantile(costs, min(wanted / len(costs), 1)) if wanted >= 0 else level
        elif not removed:
            break

    lost = np.flatnonzero(mesh.merges[:, 0] >= 0)
    lost = lost[np.argsort(mesh.sweeps[lost].astype(np.uint16), kind="stable")]
    if target is not None:
        gone = np.cumsum(1 + (mesh.merges[lost, 2] >= 0))
        lost = lost[: np.searchsorted(gone, len(faces) - target) + 1]
    ends = taken(np.append(order, np.int32(-1)), np.column_stack([lost, taken(mesh.merges, lost)]))
    return Log(ends, taken(mesh.places, lost))


def _morton_order(points: np.ndarray) -> np.ndarray:
    """The rows along a Z-order curve, so that a range of them is a compact piece of surface."""
    steps, some = np.arange(1 << _BITS), points[spread_rows(len(points), 4096)]
    spread = np.sum([(steps >> bit & 1) << 3 * bit for bit in range(_BITS)], axis=0)
    low, scale = some.min(axis=0), len(steps) / (longest_side(some) or 1)

    def keys(start: int, stop: int) -> np.ndarray:
        cells = ((points[start:stop].T - low[:, None]) * scale).clip(0, steps[-1])
        x, y, z = spread[cells.astype(np.intp, order="C")]
        # The row is the key's last part, since a plain sort is much faster than a stable one.
        return (x | y << 1 | z << 2) << 63 - 3 * _BITS | np.arange(start, stop)

    ranked = np.sort(np.concatenate(map_blocks(keys, len(points), 16384)))
    return (ranked & (1 << 63 - 3 * _BITS) - 1).astype(np.int32)


def _sweep_all(mesh: Collapsing, done: int, level: float, by_area: bool) -> int:
    """Sweep ranges of vertices on all threads, and then what lies on their borders."""

    def block(number: int, start: int, stop: int) -> int:
        scratch = np.empty((2, MOST_FACES, 3), np.uint32), np.empty(MOST_FACES)
        return sweep(mesh, start, stop, number, float(level), by_area, *scratch)

    return sum(
        sum(map_blocks(partial(block, number), len(mesh.points), size))
        for number, size in enumerate(_RANGES, 4 * done)
    )
