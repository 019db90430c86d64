"""End an open surface where its data ends."""

import numpy as np

from surfrecon.cloud.graph import components
from surfrecon.cloud.neighbours import nearest
from surfrecon.cloud.tree import build_tree
from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.smoothing import relax

_SMOOTHING = 6  # steps that iron the scallops between rim points out of the rim


def trim(
    vertices: np.ndarray, faces: np.ndarray, excess: np.ndarray, fillable: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut away where `excess` > 0, but for inner regions whose vertices are all `fillable`.

    Returns vertices, faces, and for each vertex the old one that it comes from.
    """
    tails, heads = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    rim = rim_edges(link(faces, len(vertices)))[0]
    excess = relax(excess, faces, _SMOOTHING)
    excess[rim] = np.maximum(excess[rim], 1e-3)
    beyond = excess > 0
    both = beyond[tails] & beyond[heads]
    regions = components(len(vertices), tails[both], heads[both])
    unfilled = np.zeros(len(vertices), bool)
    unfilled[regions[rim]] = unfilled[regions[beyond & ~fillable]] = True
    return _clip(vertices, faces, np.where(beyond & ~unfilled[regions], -excess, excess))


def pull_in(
    vertices: np.ndarray, faces: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut away what lies within its margin of a rim. Returns what `trim` does."""
    rim = rim_edges(link(faces, len(vertices)))[0]
    distances = nearest(build_tree(vertices[rim]), vertices, 1)[1] if rim.size else np.inf
    return _clip(vertices, faces, margins - distances)


def _clip(
    vertices: np.ndarray, faces: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of the mesh where `values` ≤ 0, cut along that contour."""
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
    sources = np.concatenate([np.arange(len(vertices)), inside])
    return np.concatenate([vertices, new]), np.concatenate(pieces).astype(np.int32), sources
