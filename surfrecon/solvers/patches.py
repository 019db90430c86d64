"""Partition of unity: overlapping balls, each with its own kernel regression, and their blend."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, below, load, root, splat, store, total
from surfrecon.kernels import Kernel, Polyharmonic
from surfrecon.solvers.predict import predict_batch
from surfrecon.solvers.variances import posterior_variances
from surfrecon.spatial.tree import MAX_DEPTH, Tree, around_balls, box_gap, gap
from surfrecon.spatial.triples import Vector, dot, minus, plus_scaled, row, unsigned
from surfrecon.spatial.vectors import dots

_SHARED = 1.5  # in patch radii: queries this close together share one walk of the tree
_STEP = 1e-5  # in patch radii, of the differences that stand in for a kernel's gradient
_CUBIC = Polyharmonic()

Nearby = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Room for a list of balls: their rows; x, y, z and the squared radius of each; and a stack."""


class Patches(NamedTuple):
    """One level of a surface. Near centre c, θ is radius · f((x − c)/radius)."""

    tree: Tree  # of the centres, with boxes around the supports
    support: float  # in radii, where a patch's weight reaches zero
    radii: np.ndarray  # (patches,)
    sites: np.ndarray  # (patches, 3, rows) float32
    weights: np.ndarray  # (patches, rows + tail)
    bases: np.ndarray  # (rows,) the row that each steps from, or -1
    noise: np.ndarray  # (patches, rows) float32: each row's own variance, over the amplitude
    amplitudes: np.ndarray  # (patches,) the prior variance that multiplies the kernel
    stretches: np.ndarray  # (patches, 3) float32: s, by which the kernel sees x as x − s (s·x)


def make_patches(centres: Tree, support: float, radii: np.ndarray, *rest: np.ndarray) -> Patches:
    """Patches from a plain tree of their centres, and their other fields in order."""
    return Patches(around_balls(centres, support * radii), support, radii, *rest)


def tail_order(kernel: Kernel) -> int:
    """A distance is linear near a smooth surface, so every kernel gets a linear tail at least."""
    return max(kernel.order, 2)


class Overlaps(NamedTuple):
    """One entry for each query in each patch's support."""

    queries: np.ndarray
    patches: np.ndarray
    places: np.ndarray  # (entries, 3) in the patch's frame
    weights: np.ndarray  # (1 − d²/support²)³

    def mean(self, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `count` queries, the weighted mean of its entries and the sum of weights."""
        return weighted_means(self.queries, values, self.weights, count)


def weighted_means(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` labels, the weighted mean of its values, or 0, and the sum of weights."""
    cover = np.bincount(labels, weights, count)
    return np.bincount(labels, weights * values, count) / (cover + 1e-300), cover


def find_overlaps(patches: Patches, queries: np.ndarray) -> Overlaps:
    """Which patches hold which queries."""
    return ball_overlaps(patches.tree, patches.radii, patches.support, queries)


def ball_overlaps(tree: Tree, radii: np.ndarray, support: float, queries: np.ndarray) -> Overlaps:
    """Which balls of `support · radii` hold which queries. `tree` comes from `around_balls`."""
    room = 8 * len(queries)
    while True:
        found = Overlaps(
            np.empty(room, np.intp), np.empty(room, np.intp), np.empty((room, 3)), np.empty(room)
        )
        count = _overlap(tree, radii, support, queries, found, _nearby(len(radii)))
        if count <= room:
            return Overlaps(*(part[:count] for part in found))
        room = count


def weighted_sums(
    patches: Patches,
    kernel: Kernel,
    queries: np.ndarray,
    gradients: bool = False,
    steady: bool = False,
) -> np.ndarray:
    """(2, queries, 1): Σ w·f and Σ w over the patches, whose quotient is θ.

    With `gradients`, those of both sums follow in three more columns. They leave out the change
    of the weights w if these are to be `steady`.
    """
    sums = np.empty((2, len(queries), 4 if gradients else 1))
    if kernel == _CUBIC:
        _sum_cubics(patches, queries, steady, sums, _nearby(len(patches.radii)))
        return sums
    found = find_overlaps(patches, queries)
    values, radii = local_values(patches, kernel, found), patches.radii[found.patches]
    columns = [(found.weights * values, found.weights)]
    for axis, move in enumerate(_STEP * np.eye(3) if gradients else ()):
        moved = local_values(patches, kernel, found._replace(places=found.places + move))
        fall = -6 * found.weights ** (2 / 3) * found.places[:, axis] / patches.support**2
        fall *= (not steady) / radii
        columns.append((found.weights * (moved - values) / (_STEP * radii) + fall * values, fall))
    for column, terms in enumerate(columns):
        sums[:, :, column] = [np.bincount(found.queries, part, len(queries)) for part in terms]
    return sums


def local_values(patches: Patches, kernel: Kernel, found: Overlaps) -> np.ndarray:
    """Each entry's θ by its own patch."""
    order = tail_order(kernel)
    values = predict_batch(
        kernel,
        patches.sites,
        patches.weights,
        found.patches,
        _stretched(patches, found),
        order=order,
    )
    return values * patches.radii[found.patches]


def deviation_sums(patches: Patches, kernel: Kernel, queries: np.ndarray) -> np.ndarray:
    """`weighted_sums` of the patches' posterior standard deviations."""
    found = find_overlaps(patches, queries)
    variances = posterior_variances(
        kernel, patches.sites, patches.noise, found.patches, _stretched(patches, found),
        order=tail_order(kernel), bases=patches.bases,
    )  # fmt: skip
    spreads = patches.radii[found.patches] * np.sqrt(patches.amplitudes[found.patches] * variances)
    means, cover = found.mean(spreads, len(queries))
    return np.array([means * cover, cover])[..., None]


def _stretched(patches: Patches, found: Overlaps) -> np.ndarray:
    """The entries' places as their kernels see them."""
    stretches = patches.stretches.take(found.patches, axis=0).astype(np.float64)
    return found.places - dots(stretches, found.places)[:, None] * stretches


def _nearby(count: int) -> Nearby:
    room = 2 * count + WIDTH
    return np.empty(room, np.int64), np.empty((4, room)), np.empty(MAX_DEPTH, np.int64)


@uncounted
def _list_near(
    tree: Tree, radii: np.ndarray, support: float, place: Vector, margin: float, near: Nearby
) -> int:
    """List and count the balls that come within a margin of a place."""
    (centres, _, spans, boxes), (rows, balls, stack), (x, y, z) = tree, near, place
    listed, top, stack[0] = 0, 1, 1
    while top:
        top -= 1
        node = stack[top]
        if 2 * node < len(spans):
            for child in range(2 * node, 2 * node + 2):
                stack[top] = child
                top += box_gap(boxes, child, x, y, z) <= margin * margin
            continue
        for ball in range(spans[node, 0], spans[node, 1]):
            rows[listed] = ball
            listed += gap(centres, ball, x, y, z) < (support * radii[ball] + margin) ** 2
    for entry in range(listed):
        balls[0, entry], balls[1, entry], balls[2, entry] = row(centres, rows[entry])
        balls[3, entry] = (support * radii[rows[entry]]) ** 2
    store(balls, 3 * len(rows) + listed, splat(-1.0))  # the spare lanes hold nothing
    return listed


@inner
def _holding(near: Nearby, listed: int, place: Vector) -> int:
    """Count the listed balls that hold a place. Their rows go behind the list's."""
    rows, balls, _ = near
    count, room = 0, len(rows)
    for first in range(0, listed, WIDTH):
        x, y = load(balls, first) - splat(place[0]), load(balls, room + first) - splat(place[1])
        z = load(balls, 2 * room + first) - splat(place[2])
        bits = below(x * x + y * y + z * z, load(balls, 3 * room + first))
        for lane in range(WIDTH):
            rows[listed + count] = rows[first + lane]
            count += bits >> lane & 1
    return count


@uncounted
def _overlap(
    tree: Tree,
    radii: np.ndarray,
    support: float,
    queries: np.ndarray,
    found: Overlaps,
    near: Nearby,
) -> int:
    """Returns the number of entries, even where there was no room for them all."""
    count = listed = anchor = 0
    margin = radius = 0.0
    for query in range(len(queries)):
        place = row(queries, query)
        if gap(queries, anchor, *place) >= margin * margin:
            anchor, margin = query, _SHARED * radius
            listed = _list_near(tree, radii, support, place, margin, near)
        for entry in range(listed, listed + _holding(near, listed, place)):
            ball = near[0][entry]
            radius = min(radius, radii[ball]) if entry > listed else radii[ball]
            if count < len(found.weights):
                found.queries[count], found.patches[count] = query, ball
                squared = gap(tree.points, ball, *place)
                found.weights[count] = max(1 - squared / (support * radii[ball]) ** 2, 0.0) ** 3
                for axis in range(3):
                    offset = queries[query, axis] - tree.points[ball, axis]
                    found.places[count, axis] = offset / radii[ball]
            count += 1
    return count


@uncounted
def _sum_cubics(
    patches: Patches, queries: np.ndarray, steady: bool, sums: np.ndarray, near: Nearby
) -> None:
    """`weighted_sums` for the kernel r³, whose gradient is 3r·(x − site)."""
    tree, support, radii, sites, weights = patches[:5]
    size, narrowing, listed, anchor = sites.shape[2], 1 / support**2, 0, 0
    margin = least = 0.0
    for query in range(len(queries)):
        place = row(queries, query)
        if gap(queries, anchor, *place) >= margin * margin:
            anchor, margin = query, _SHARED * least
            listed = _list_near(tree, radii, support, place, margin, near)
        value = cover = 0.0
        rising = widening = (0.0, 0.0, 0.0)
        for entry in range(listed, listed + _holding(near, listed, place)):
            patch = unsigned(near[0][entry])
            radius, first, own = radii[patch], patch * 3 * size, patch * weights.shape[1]
            least = min(least, radius) if entry > listed else radius
            offset = plus_scaled((0.0, 0.0, 0.0), 1 / radius, minus(place, row(tree.points, patch)))
            stretch = row(patches.stretches, patch)
            seen = plus_scaled(offset, -dot(stretch, offset), stretch)
            terms = along_x = along_y = along_z = splat(0.0)
            for i in range(0, size, WIDTH):
                x = splat(seen[0]) - load(sites, first + i)
                y = splat(seen[1]) - load(sites, first + size + i)
                z = splat(seen[2]) - load(sites, first + 2 * size + i)
                squares = x * x + y * y + z * z
                scaled = load(weights, own + i) * root(squares)
                terms = terms + scaled * squares
                if sums.shape[2] > 1:
                    along_x, along_y = along_x + scaled * x, along_y + scaled * y
                    along_z = along_z + scaled * z
            tail = weights[patch, size + 1], weights[patch, size + 2], weights[patch, size + 3]
            local = radius * (total(terms) + weights[patch, size] + dot(tail, seen))
            room = max(1 - dot(offset, offset) * narrowing, 0.0)
            value, cover = value + room**3 * local, cover + room**3
            if sums.shape[2] > 1:
                slope = plus_scaled(tail, 3.0, (total(along_x), total(along_y), total(along_z)))
                slope = plus_scaled(slope, -dot(stretch, slope), stretch)
                fall = 0.0 if steady else -6 * room**2 * narrowing / radius
                rising = plus_scaled(plus_scaled(rising, room**3, slope), fall * local, offset)
                widening = plus_scaled(widening, fall, offset)
        sums[0, query, 0], sums[1, query, 0] = value, cover
        for axis in range(sums.shape[2] - 1):
            sums[0, query, 1 + axis], sums[1, query, 1 + axis] = rising[axis], widening[axis]
