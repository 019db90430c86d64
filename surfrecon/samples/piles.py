"""Where views pile up, no detail finer than their disagreement survives their averaging.

So the points of a small cell of the k-d tree can count as one from the start, which spares most of
the work on a dense capture. What one view saw alone, or far more densely than the others, stays.
"""

import numpy as np

from surfrecon.spatial.cells import run_labels
from surfrecon.spatial.tree import LEAF, Tree
from surfrecon.spatial.vectors import dots

_BLUR = 3.0  # the diagonal of a cell, over the disagreement: wider cells lose thin limbs
_REGION = 512  # leaves, which reach across several layers
_MIXED = 0.1  # the chance that two points are of different views, if one view has 19 in 20


def pile_cells(tree: Tree, views: np.ndarray, disagreement: float, most: float) -> np.ndarray:
    """For each point its cell of up to `most` points: a leaf of the tree, or a part of one."""
    leaves = slice(len(tree.spans) // 2, None)
    filled = np.diff(tree.spans[leaves])[:, 0] > 0
    sides = (tree.boxes[leaves, 3:] - tree.boxes[leaves, :3])[filled]
    sizes = LEAF * (_BLUR * disagreement) ** 2 / (dots(sides, sides) + 1e-300)
    sizes = (sizes * _are_mixed(views[::LEAF])).clip(1, min(most, LEAF))
    # Cells of 2, 4, 8 or 16 points lie within one leaf, and start where the last bits are 0.
    masks = -(1 << np.log2(sizes).astype(np.int32)).repeat(LEAF)[: len(views)]
    return run_labels(np.arange(len(views), dtype=np.int32) & masks)


def _are_mixed(views: np.ndarray) -> np.ndarray:
    """From one point's view for each leaf, a mask of the leaves around which no view prevails."""
    regions = np.resize(views, (-(-len(views) // _REGION), _REGION))
    apart = (regions[:, :, None] != regions[:, None, :: _REGION // 16]).mean(axis=(1, 2))
    return (apart > _MIXED).repeat(_REGION)[: len(views)]
