"""Carry a scan's per-point values to other places, by Shepard's inverse-distance weighting."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from surfrecon.cloud.cloud import PointCloud
from surfrecon.formats.fields import is_label
from surfrecon.formats.splats import SHAPE
from surfrecon.spatial.boxes import box_around
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

NEIGHBOURS = 7
"""The ring of six that surrounds a place in an even scan, and one more to set its radius."""


def shepard_weight(distance: Any, reach: Any) -> Any:
    """The weight of a neighbour, if the last one lies at `reach`. Takes numbers or arrays.

    It falls to zero at the last neighbour (Franke and Little), so that the result does not jump
    where one neighbour replaces another.
    """
    reach = np.maximum(reach, 1e-300)
    return (reach / np.maximum(distance, 1e-6 * reach) - 1) ** 2 + 1e-12


def fields_at(places: np.ndarray, clouds: Iterable[PointCloud]) -> dict[str, np.ndarray]:
    """The fields of a scan that comes in `clouds`, in their own types, at (n, 3) `places`.

    A label is that of the nearest point. A measure is interpolated from those that are finite.
    """
    distances = np.full((len(places), NEIGHBOURS), np.inf)
    found: dict[str, np.ndarray] = {}
    for cloud in clouds:
        tree = build_tree(cloud.points)
        outside = places - places.clip(*box_around(cloud.points))
        near = np.flatnonzero(np.linalg.norm(outside, axis=1) < distances[:, -1])
        rows = tree.order[nearest(tree, places[near], NEIGHBOURS)[0]]
        gaps = np.linalg.norm(cloud.points[rows] - places[near, None], axis=2)
        gaps = np.hstack([distances[near], gaps])
        best = np.argsort(gaps, axis=1, kind="stable")[:, :NEIGHBOURS]
        distances[near] = np.take_along_axis(gaps, best, axis=1)
        for name, values in cloud.fields.items():
            if name in SHAPE:  # They come with all splats, and say nothing of a surface.
                continue
            held = found.get(name, np.zeros(distances.shape, values.dtype))
            found[name] = held = held.astype(np.result_type(held, values), copy=False)
            held[near] = np.take_along_axis(np.hstack([held[near], values[rows]]), best, axis=1)
    # A scan of very few points leaves the last columns unfilled.
    filled = np.count_nonzero(np.isfinite(distances).all(axis=0))
    distances, found = distances[:, :filled], {k: v[:, :filled] for k, v in found.items()}
    weights = shepard_weight(distances, distances[:, -1:])
    return {
        name: values[:, 0].copy() if is_label(name, values) else _mean(values, weights)
        for name, values in found.items()
    }


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):  # It is NaN where no neighbour has a value.
        mean = (np.where(known, values, 0) * weights).sum(axis=1) / (known * weights).sum(axis=1)
    return (mean if values.dtype.kind == "f" else mean.round()).astype(values.dtype)
