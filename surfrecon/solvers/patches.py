"""Partition of unity: overlapping balls, each with its own kernel regression, and their blend."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.kernels import Kernel
from surfrecon.solvers.local import posterior_variances
from surfrecon.solvers.predict import predict_batch
from surfrecon.spatial.tree import MAX_DEPTH, Tree, around_balls, box_gap, gap

_SHARED = 1.0  # in patch radii: queries this close together share one walk of the tree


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
    room, stack = 8 * len(queries), np.empty(MAX_DEPTH, np.int64)
    near = np.empty(len(radii), np.int32)
    while True:
        found = Overlaps(
            np.empty(room, np.intp), np.empty(room, np.intp), np.empty((room, 3)), np.empty(room)
        )
        count = _overlap(tree, radii, support, queries, *found, stack, near)
        if count <= room:
            return Overlaps(*(part[:count] for part in found))
        room = count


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


def local_deviations(patches: Patches, kernel: Kernel, found: Overlaps) -> np.ndarray:
    """Each entry's posterior standard deviation."""
    variances = posterior_variances(
        kernel, patches.sites, patches.noise, found.patches, _stretched(patches, found),
        order=tail_order(kernel), bases=patches.bases,
    )  # fmt: skip
    return patches.radii[found.patches] * np.sqrt(patches.amplitudes[found.patches] * variances)


def _stretched(patches: Patches, found: Overlaps) -> np.ndarray:
    """The entries' places as their kernels see them."""
    places = np.empty_like(found.places)
    _stretch(patches.stretches, found.patches, found.places, places)
    return places


@uncounted
def _stretch(
    stretches: np.ndarray, patches: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    for entry in range(len(patches)):
        along = 0.0
        for axis in range(3):
            along += stretches[patches[entry], axis] * places[entry, axis]
        for axis in range(3):
            out[entry, axis] = places[entry, axis] - along * stretches[patches[entry], axis]


@uncounted
def _overlap(
    tree: Tree,
    radii: np.ndarray,
    support: float,
    queries: np.ndarray,
    found_queries: np.ndarray,
    found_patches: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    stack: np.ndarray,
    near: np.ndarray,
) -> int:
    """Returns the number of entries, even where there was no room for them all.

    One walk of the tree lists the patches `near` an anchor, and serves the next queries around it.
    """
    centres, _, spans, boxes = tree
    count = listed = anchor = 0
    margin = radius = 0.0
    for query in range(len(queries)):
        x, y, z = queries[query, 0], queries[query, 1], queries[query, 2]
        if gap(queries, anchor, x, y, z) >= margin * margin:
            anchor, margin, listed, top, stack[0] = query, _SHARED * radius, 0, 1, 1
            while top:
                top -= 1
                node = stack[top]
                if 2 * node < len(spans):
                    for child in range(2 * node, 2 * node + 2):
                        stack[top] = child
                        top += box_gap(boxes, child, x, y, z) <= margin * margin
                    continue
                for patch in range(spans[node, 0], spans[node, 1]):
                    near[listed] = patch
                    listed += gap(centres, patch, x, y, z) < (support * radii[patch] + margin) ** 2
        radius = 0.0
        for entry in range(listed):
            patch = near[entry]
            squared, limit = gap(centres, patch, x, y, z), (support * radii[patch]) ** 2
            if squared < limit:
                radius = min(radius, radii[patch]) if radius else radii[patch]
                if count < len(weights):
                    found_queries[count], found_patches[count] = query, patch
                    weights[count] = (1 - squared / limit) ** 3
                    for axis in range(3):
                        offset = queries[query, axis] - centres[patch, axis]
                        places[count, axis] = offset / radii[patch]
                count += 1
    return count
