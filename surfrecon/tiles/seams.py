"""Join what blocks have found on their own: vertices by key, and groups through those vertices."""

from collections.abc import Sequence

import numpy as np

from surfrecon.spatial.graph import components
from surfrecon.tiles.blocks import Seam


def copied(seam: Seam) -> Seam:
    """The seam without a hold on its block's file."""
    return Seam(*(np.array(part) for part in seam))


def number_rows(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For the rows of each array, numbers from 0 that equal rows share."""
    rows = np.ascontiguousarray(np.concatenate(arrays))
    items = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    return _parted(np.unique(items, return_inverse=True)[1], [len(array) for array in arrays])


def join_groups(seams: Sequence[Seam], counts: Sequence[int]) -> list[np.ndarray]:
    """For the `counts` groups of each block, labels from 0 that the joined ones share."""
    starts = np.cumsum([0, *counts])
    groups = np.concatenate([seam.groups + at for seam, at in zip(seams, starts, strict=False)])
    vertices = np.concatenate(number_rows([seam.keys for seam in seams]))
    first = np.empty(len(vertices), np.int64)
    first[vertices] = groups
    return _parted(components(starts[-1], groups, first[vertices]), counts)


def _parted(values: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    return np.split(values, np.cumsum(counts)[:-1])
