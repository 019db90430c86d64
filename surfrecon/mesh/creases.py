"""Split a mesh's vertices along its sharp edges, so that smooth shading leaves those sharp."""

import numpy as np

from surfrecon.mesh.halfedges import link
from surfrecon.spatial.graph import components

# Degrees between two faces: below the 45 of a chamfer, and above the 36 of a ten-sided prism.
_SHARP = 40


def split_at_creases(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return faces with one vertex for each smooth fan around an old one, and each one's old row.

    Every vertex must have a face. The old vertices keep their rows, and their copies follow.
    """
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    lengths = np.linalg.norm(normals, axis=1)
    edges = link(faces, len(vertices))
    here = np.flatnonzero(edges.twins >= 0)
    there = edges.twins[here]
    cosines = np.einsum("ij,ij->i", normals[here // 3], normals[there // 3])
    smooth = cosines >= np.cos(np.radians(_SHARP)) * lengths[here // 3] * lengths[there // 3]
    # A halfedge is numbered as the corner that it leaves, and its twin ends at the same vertex.
    fans = components(faces.size, here[smooth], (there - there % 3 + (there + 1) % 3)[smooth])
    rows = np.empty(fans.max(initial=-1) + 1, np.int64)
    rows[fans] = edges.tails
    copy = np.ones(len(rows), bool)
    copy[np.unique(rows, return_index=True)[1]] = False
    order = np.lexsort((rows, copy))
    return np.argsort(order)[fans].reshape(-1, 3), rows[order]
