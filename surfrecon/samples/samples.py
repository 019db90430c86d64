"""Oriented points with their uncertainty: what a surface is fitted to."""

from typing import Any, NamedTuple

import numpy as np

from surfrecon.spatial.tree import Tree, build_tree, pruned
from surfrecon.spatial.vectors import follow, inverse, renumbered, taken

GREY = 128  # the colour of points that have none, among points that have


class Samples(NamedTuple):
    """Arrays are in the order of `tree.points`."""

    tree: Tree
    normals: np.ndarray  # (n, 3) unit, outward
    areas: np.ndarray  # (n,) of the surface that each stands for
    variances: np.ndarray  # (n,) of each position along its normal
    solid: np.ndarray  # (n,) whether each lies on a solid, or on a sheet that ends with its points
    colors: np.ndarray | None  # (n, 3) uint8

    def select(self, rows: np.ndarray | slice) -> "Samples":
        """The samples in a mask or a slice, in a tree of their own."""
        rows = np.arange(len(self.areas))[rows]
        tree = pruned(self.tree, rows)
        return Samples(tree, *_fields_at(self[1:], rows[tree.order]))

    def renumbered(self, kept: np.ndarray) -> tuple["Samples", np.ndarray]:
        """The samples in a mask, and each old sample's new row, or -1."""
        if kept.all():
            return self, np.arange(len(kept))
        samples = self.select(kept)
        return samples, follow(renumbered(kept), inverse(samples.tree.order))


def sorted_samples(
    points: np.ndarray, *fields: np.ndarray | None, rows: np.ndarray | None = None
) -> Samples:
    """Samples from their points and their other fields in any order, or from some `rows` alone."""
    tree = build_tree(points if rows is None else taken(points, rows))
    return Samples(tree, *_fields_at(fields, tree.order if rows is None else rows[tree.order]))


def _fields_at(fields: tuple[np.ndarray | None, ...], rows: np.ndarray) -> list[Any]:
    return [None if field is None else taken(field, rows) for field in fields]


def joined_samples(parts: list[Samples]) -> Samples:
    """All the samples in one tree. A part without colours is grey, if another has them."""
    if len(parts) == 1:  # The tree is the one that a saved surface gets when it is read.
        return parts[0]._replace(tree=build_tree(parts[0].tree.points, sort=False))
    if any(part.colors is not None for part in parts):
        parts = [
            part._replace(colors=np.full(part.normals.shape, GREY, np.uint8))
            if part.colors is None
            else part
            for part in parts
        ]
    columns = zip(*((part.tree.points, *part[1:]) for part in parts), strict=True)
    return sorted_samples(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]
