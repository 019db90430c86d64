"""Small meshes whose shape and topology are known."""

import numpy as np
import trimesh

from surfrecon import Mesh

SURVEY = np.array([500_000.123, 5_000_000.456, 100.789])


def sphere(subdivisions=3, centre=(0, 0, 0)):
    """A unit sphere. Its colour and quality follow its position."""
    ball = trimesh.creation.icosphere(subdivisions)
    colors = np.round(127.5 * (1 + ball.vertices)).astype(np.uint8)
    quality = (1 + ball.vertices[:, 2]) / 2
    return Mesh(ball.vertices + centre, ball.faces, colors=colors, quality=quality)


def torus(thickness=0.3, rings=64):
    ring = trimesh.creation.torus(1.0, thickness, major_sections=rings, minor_sections=16)
    return Mesh(ring.vertices, ring.faces)


def sheet(cells=20, without=()):
    """The unit square at z = 0, facing up, less the cells (i, j) in `without`."""
    x, y = np.mgrid[: cells + 1, : cells + 1].reshape(2, -1) / cells
    kept = [cell for cell in np.ndindex(cells, cells) if cell not in without]
    corners = np.array(kept) @ [cells + 1, 1]
    faces = corners[:, None, None] + [[0, cells + 1, cells + 2], [0, cells + 2, 1]]
    return Mesh(np.column_stack([x, y, 0 * x]), faces.reshape(-1, 3))


def together(*meshes):
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes[:-1]])
    faces = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=True)]
    return Mesh(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces))


def on_sphere(count, seed=0):
    """Random points on the unit sphere."""
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def least_angles(mesh):
    """Of each face, in degrees."""
    return np.degrees(trimesh.triangles.angles(mesh.vertices[mesh.faces]).min(axis=1))


def assert_sound(mesh):
    """Closed, and with no faces that cross or have no area, also in single precision."""
    for vertices in (mesh.vertices, mesh.vertices.astype(np.float32)):
        rounded = Mesh(vertices, mesh.faces)
        assert rounded.topology.closed
        assert rounded.topology.crossings == 0
        assert len(np.unique(vertices, axis=0)) == len(vertices)
        a, b, c = rounded.vertices[mesh.faces.T]
        assert np.cross(b - a, c - a).any(axis=1).all()
