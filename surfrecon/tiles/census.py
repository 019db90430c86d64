"""The topology and volume of a mesh that comes in pieces."""

from typing import Any

import numpy as np

from surfrecon.mesh.halfedges import link, rim_edges
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.graph import components

_BLOCK = 1 << 16


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Normals that are twice as long as their faces are large."""
    a, b, c = (vertices[corner] for corner in faces.T)
    return np.cross(b - a, c - a)


class Census:
    """Vertices numbered from `first_seam` on may belong to several pieces."""

    def __init__(self, first_seam: int) -> None:
        self._first_seam = first_seam
        self._apex: np.ndarray | None = None
        self._volume, self._holes, self._rim_count, self._manifold = 0.0, 0, 0, True
        self._rims: list[np.ndarray] = []  # the edges of the rims that touch a seam

    def add(self, mesh: Mesh, numbers: np.ndarray) -> None:
        """Count a piece, whose vertices have these `numbers` in the whole."""
        self._manifold &= mesh.topology.genus is not None
        if self._apex is None:
            self._apex = mesh.vertices[0].copy()
        for faces in np.array_split(mesh.faces, len(mesh.faces) // _BLOCK + 1):
            heights = mesh.vertices[faces[:, 0]] - self._apex
            self._volume += float(np.sum(heights * face_normals(mesh.vertices, faces))) / 6
        edges = numbers[np.column_stack(rim_edges(link(mesh.faces, len(mesh.vertices))))]
        rims = _rims(edges)[0]
        shared = np.isin(rims, rims[edges[:, 0] >= self._first_seam])
        self._rims.append(edges[shared])
        self._holes += _rims(edges[~shared])[1]
        self._rim_count += int(np.count_nonzero(~shared))

    def report(self, vertices: int, faces: int, parts: int) -> dict[str, Any]:
        """What `Mesh.report` would add for the whole."""
        edges = np.concatenate(self._rims).astype(np.int64)
        forward, backward = edges @ [vertices, 1], edges @ [1, vertices]
        manifold = self._manifold and len(np.unique(forward)) == len(forward)
        # An edge that another piece runs the other way is on a seam, and on no rim.
        edges = edges[~np.isin(forward, backward)]
        holes = self._holes + _rims(edges)[1]
        euler = vertices - (3 * faces + self._rim_count + len(edges)) // 2 + faces
        closed = manifold and not holes
        return {
            "vertices": vertices,
            "faces": faces,
            "closed": closed,
            "parts": parts,
            "holes": holes,
            "genus": max(0, (2 * parts - holes - euler + 1) // 2) if manifold else None,
            "volume": self._volume if closed else None,
        }


def _rims(edges: np.ndarray) -> tuple[np.ndarray, int]:
    """A label for each edge that the connected ones share, and the number of loops."""
    used, ends = np.unique(edges, return_inverse=True)
    ends = ends.reshape(-1, 2)
    labels = components(len(used), *ends.T)
    return labels[ends[:, 0]], int(len(edges) - len(used) + labels.max(initial=-1) + 1)
