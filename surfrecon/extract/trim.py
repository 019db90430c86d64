"""End an open surface where its data ends."""

from typing import NamedTuple

import numpy as np

from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.smoothing import relax
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

SMOOTHING = 6  # steps that iron the scallops between rim points out of the rim
# Lengths here are in local spacings.
TRIM = 1.0
FILL = 3.0  # the widest gap that random sampling leaves among a billion points has this radius


class Reach(NamedTuple):
    """How far an open surface extends from a sample, by the area that the sample stands for."""

    voxel_size: float
    trim: float | None
    fill_holes: float | None

    def marched(self, areas: np.ndarray) -> np.ndarray:
        """How far the surface must be followed, to be trimmed and filled."""
        return np.maximum(self._trims(areas), self._fills(areas)) + 3 * self.voxel_size

    def excess(self, gaps: np.ndarray, areas: np.ndarray) -> np.ndarray:
        """Positive for a vertex that is too far from its sample."""
        return gaps / self._trims(areas) - 1

    def fillable(self, gaps: np.ndarray, areas: np.ndarray) -> np.ndarray:
        """Whether a vertex may stay all the same, in an inner gap."""
        return gaps <= self._fills(areas)

    def margins(self, areas: np.ndarray) -> np.ndarray:
        """By how much the trimmed rim must be pulled in, where `trim` is given and small."""
        return self._least(areas) - (self.trim or 0.0)

    def _least(self, areas: np.ndarray) -> np.ndarray:
        """Any less, and the gaps between points would join up with the rim."""
        return np.maximum(TRIM * np.sqrt(areas), self.voxel_size / 2)

    def _trims(self, areas: np.ndarray) -> np.ndarray:
        return np.maximum(self._least(areas), self.trim or 0.0)

    def _fills(self, areas: np.ndarray) -> np.ndarray:
        if self.fill_holes is None:
            return FILL * np.sqrt(areas)
        return np.full_like(areas, self.fill_holes / 2)


def trim(
    vertices: np.ndarray, faces: np.ndarray, excess: np.ndarray, fillable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut away where `excess` > 0, but for inner regions whose vertices are all `fillable`.

    Returns vertices, faces, and for each vertex the old one that it comes from.
    """
    excess, rim = smoothed_excess(faces, excess)
    regions, unfilled = find_regions(faces, excess, fillable & ~rim)
    vertices, faces, ends = cut_away(vertices, faces, excess, unfilled[regions])
    return vertices, faces, ends[:, 0]


def smoothed_excess(faces: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The excess, smooth and positive on the mesh's rim, and a mask of that rim."""
    excess = relax(excess, faces, SMOOTHING)
    rim = np.zeros(len(excess), bool)
    rim[rim_edges(link(faces, len(excess)))[0]] = True
    excess[rim] = np.maximum(excess[rim], 1e-3)
    return excess, rim


def find_regions(
    faces: np.ndarray, excess: np.ndarray, fillable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's connected region of positive excess, and whether each region is cut away."""
    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    beyond = excess > 0
    both = beyond[tails] & beyond[heads]
    regions = components(len(excess), tails[both], heads[both])
    unfilled = np.zeros(len(excess), bool)
    unfilled[regions[beyond & ~fillable]] = True
    return regions, unfilled


def cut_away(
    vertices: np.ndarray, faces: np.ndarray, excess: np.ndarray, unfilled: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut the `unfilled` vertices away along the contour of `excess`. Returns what `_clip` does."""
    return _clip(vertices, faces, np.where(unfilled, excess, -np.abs(excess)))


def pull_in(
    vertices: np.ndarray, faces: np.ndarray, margins: np.ndarray, rim: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut away what lies within its margin of the `rim` points, by default the mesh's own.

    Returns what `_clip` does.
    """
    if rim is None:
        rim = vertices[rim_edges(link(faces, len(vertices)))[0]]
    distances = nearest(build_tree(rim), vertices, 1)[1] if rim.size else np.inf
    return _clip(vertices, faces, margins - distances)


def _clip(
    vertices: np.ndarray, faces: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of the mesh where `values` ≤ 0, cut along that contour.

    Returns vertices, faces, and the two old vertices that each lies between, the kept one first.
    """
    kept = (values <= 0)[faces]
    counts = kept.sum(axis=1)
    crossed = (counts == 1) | (counts == 2)
    # Turn each crossed face so that its first corner is the one that differs from the others.
    lone_kept = counts[crossed] == 1
    first = (kept[crossed] == lone_kept[:, None]).argmax(axis=1)
    a, b, c = np.take_along_axis(faces[crossed], (first[:, None] + np.arange(3)) % 3, axis=1).T
    ends = np.column_stack([np.tile(a, 2), np.concatenate([b, c])])
    ends = np.where(np.tile(lone_kept, 2)[:, None], ends, ends[:, ::-1])
    ends, cuts = np.unique(ends, axis=0, return_inverse=True)
    ab, ac = (len(vertices) + cuts).reshape(2, -1)
    inside, outside = ends.T
    share = (values[inside] / (values[inside] - values[outside])).clip(0.01, 0.99)[:, None]
    pieces = [
        faces[counts == 3],
        np.column_stack([a, ab, ac])[lone_kept],
        np.column_stack([ab, b, c])[~lone_kept],
        np.column_stack([ab, c, ac])[~lone_kept],
    ]
    new = vertices[inside] + share * (vertices[outside] - vertices[inside])
    ends = np.concatenate([np.arange(len(vertices)).repeat(2).reshape(-1, 2), ends])
    return np.concatenate([vertices, new]), np.concatenate(pieces).astype(np.int32), ends
