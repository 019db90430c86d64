"""The error of surfrecon and of Open3D's Screened Poisson, on simulated scans of known shapes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import trimesh
from make_sample import surface
from timing import verdict

import surfrecon
from surfrecon.formats.meshes import read_mesh
from surfrecon.mesh.distance import deviation

NOISES = {"clean": 0.0, "noisy": 1e-3}  # of the diagonal
NORMAL_NOISE = 0.06  # some five degrees, on a noisy scan
DEPTHS = (6, 7, 8, 9)
SAMPLES = 50_000  # of each surface, to measure the error at


def accuracy(_: int, points: int = 100_000, shapes: Sequence[Path] = ()) -> bool:
    """The mean distance between mesh and truth, against Poisson at its best depth for each scan."""
    print(f"{points:,} points with normals. Errors are in 1e-4 of the diagonal")
    print(f"  {'':<22} {'surfrecon':>9} {'faces':>9} {'Poisson':>9} {'faces':>9}  depth")
    ratios = []
    for name, truth in _shapes(shapes):
        truth.apply_scale(1 / np.linalg.norm(truth.extents))
        for kind, noise in NOISES.items():
            cloud = _scan(truth, points, noise)
            mesh = surfrecon.reconstruct(cloud)
            ours = _error(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False), truth)
            meshes = ((_poisson(cloud, depth), depth) for depth in DEPTHS)
            theirs, faces, depth = min((_error(m, truth), len(m.faces), d) for m, d in meshes)
            ratios.append(ours / theirs)
            figures = f"{1e4 * ours:9.2f} {len(mesh.faces):9,} {1e4 * theirs:9.2f} {faces:9,}"
            print(f"  {f'{name}, {kind}':<22} {figures}  {depth}")
    ratio = np.exp(np.log(ratios).mean())
    return verdict(f"{ratio:.2f} of the error, as a geometric mean, target 1", ratio <= 1)


def _shapes(paths: Sequence[Path]) -> Iterator[tuple[str, trimesh.Trimesh]]:
    """The meshes in these files, or else one shape that is smooth, one carved and one machined."""
    for path in paths:
        if (mesh := read_mesh(path)) is None:
            raise SystemExit(f"{path} has no faces")
        yield path.stem, trimesh.Trimesh(mesh.vertices, mesh.faces)
    if not paths:
        yield "ring", trimesh.creation.torus(1, 0.35, 400, 160)
        yield "knot", _knot()
        profile = [(0.4, 0), (1.5, 0), (1.5, 0.25), (0.8, 0.25), (0.65, 1), (0.4, 1), (0.4, 0)]
        flange = trimesh.creation.revolve(profile, sections=8)
        # Tilted, so that no face lies along the cells of either method.
        yield "flange", flange.apply_transform(trimesh.transformations.euler_matrix(0.3, 0.5, 0.2))


def _knot(rings: int = 2000, ring_size: int = 160) -> trimesh.Trimesh:
    angles = 2 * np.pi * np.mgrid[:rings, :ring_size].reshape(2, -1) / [[rings], [ring_size]]
    grid = np.arange(rings * ring_size).reshape(rings, ring_size)
    corners = [np.roll(grid, step, (0, 1)).ravel() for step in ((0, 0), (1, 0), (1, 1), (0, 1))]
    faces = np.column_stack(corners)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    knot = trimesh.Trimesh(surface(*angles), faces, process=False)
    return knot if knot.volume > 0 else trimesh.Trimesh(knot.vertices, faces[:, ::-1])


def _scan(truth: trimesh.Trimesh, count: int, noise: float) -> surfrecon.PointCloud:
    random = np.random.default_rng(0)
    points, faces = trimesh.sample.sample_surface(truth, count, seed=0)
    normals = truth.face_normals[faces] + random.normal(0, NORMAL_NOISE * (noise > 0), points.shape)
    return surfrecon.PointCloud(points + random.normal(0, noise, points.shape), normals=normals)


def _poisson(cloud: surfrecon.PointCloud, depth: int) -> trimesh.Trimesh:
    import open3d as o3d

    theirs = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(cloud.points))
    theirs.normals = o3d.utility.Vector3dVector(cloud.normals)
    mesh = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(theirs, depth=depth)[0]
    return trimesh.Trimesh(np.array(mesh.vertices), np.array(mesh.triangles), process=False)


def _error(mesh: trimesh.Trimesh, truth: trimesh.Trimesh) -> float:
    """The mean distance in both directions, so that lost and invented surface both count."""
    means = []
    for source, target in ((mesh, truth), (truth, mesh)):
        samples = trimesh.sample.sample_surface(source, SAMPLES, seed=1)[0]
        distances = deviation(np.array(target.vertices), np.array(target.faces), samples)
        means.append(np.abs(distances).mean())
    return float(np.mean(means))
