"""How often a view is placed rightly, left out or placed wrongly, beside Open3D's FPFH and RANSAC.

    python scripts/benchmark_align.py [TRIALS [SEED]]

Each trial scans a new random object or room twice, with an overlap from 20% to 80%, and moves both
views at random. They have noise, and no normals or sensors. Times are CPU seconds on one thread.
"""

import os
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import open3d as o3d
import trimesh
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import surfrecon

NOISE = 0.003  # along the beams, in radii of a view
RIGHT = 0.05  # the root mean square error of a view that is placed rightly, in radii
VOXEL = 1 / 16  # Open3D's, in radii
FITNESS = (0.0, 0.3, 0.5)  # below which Open3D's result counts as left out

Random = np.random.Generator


def carving(random: Random) -> trimesh.Trimesh:
    """A ball with lumps and dents of many sizes."""
    ball = trimesh.creation.icosphere(5)
    heights = np.zeros(len(ball.vertices))
    for width in np.geomspace(0.08, 0.6, 120):
        gaps = np.linalg.norm(ball.vertices - _direction(random), axis=1)
        heights += random.normal(0, 0.3 * width) * np.exp(-((gaps / width) ** 2))
    vertices = ball.vertices * np.exp(heights)[:, None] * random.uniform(0.6, 1, 3)
    return trimesh.Trimesh(vertices, ball.faces)


def machine(random: Random) -> trimesh.Trimesh:
    """Blocks and cylinders that are square to each other."""
    parts = [trimesh.creation.box(random.uniform(0.7, 1.3, 3))]
    for number in range(12):
        block = trimesh.creation.box(random.uniform(0.15, 0.8, 3))
        rod = trimesh.creation.cylinder(random.uniform(0.08, 0.25), random.uniform(0.4, 1))
        part = block if number % 2 else rod
        part.vertices = np.roll(part.vertices, number // 2, 1) + random.uniform(-0.55, 0.55, 3)
        parts.append(part)
    return trimesh.util.concatenate(parts)


def room(random: Random) -> trimesh.Trimesh:
    """A box with cupboards, crates and columns along its walls."""
    size = np.array([*random.uniform(5, 8, 2), 2.7])
    parts = [trimesh.creation.box(size).apply_translation([0, 0, 1.35])]
    for number in range(20):
        sides = random.uniform(0.3, [1.4, 0.8, 2.0])
        part = trimesh.creation.box(sides)
        if number % 4 == 0:
            part = trimesh.creation.cylinder(sides[1] / 2, sides[2])
        part.vertices = Rotation.from_euler("z", random.uniform(0, 7)).apply(part.vertices.copy())
        place = random.uniform(-1, 1, 2)
        place *= (size[:2] / 2 - random.uniform(0.2, 0.8)) / np.abs(place).max()
        parts.append(part.apply_translation([*place, sides[2] / 2]))
    return trimesh.util.concatenate(parts)


def scan(
    mesh: trimesh.Trimesh,
    eye: np.ndarray,
    ahead: np.ndarray,
    angle: float,
    beams: int,
    random: Random,
) -> np.ndarray:
    """What so many beams hit, within `angle` degrees of the direction `ahead`."""
    scene = o3d.t.geometry.RaycastingScene(nthreads=1)
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    z = np.linspace(1, np.cos(np.radians(angle)), beams)
    turns = np.arange(beams) * np.pi * (3 - np.sqrt(5))
    rays = np.c_[np.sqrt(1 - z * z)[:, None] * np.c_[np.cos(turns), np.sin(turns)], z]
    rays = Rotation.align_vectors([ahead], [[0, 0, 1]])[0].apply(rays)
    hits = scene.cast_rays(np.c_[np.tile(eye, (beams, 1)), rays].astype(np.float32), nthreads=1)
    ranges, normals = hits["t_hit"].numpy(), hits["primitive_normals"].numpy()
    hit = np.isfinite(ranges) & (np.abs((normals * rays).sum(axis=1)) > 0.15)
    points = eye + rays[hit] * ranges[hit, None]
    return points + rays[hit] * random.normal(0, NOISE * radius(points), (len(points), 1))


def any_view(mesh: trimesh.Trimesh, inside: bool, random: Random) -> np.ndarray:
    ahead = _direction(random)
    if not inside:
        return scan(mesh, -5 * ahead, ahead, 17, 60_000, random)
    eye = random.uniform([-1, -1, 1.2], [1, 1, 1.7])
    return scan(mesh, eye, np.r_[ahead[:2] / np.linalg.norm(ahead[:2]), -0.3], 50, 30_000, random)


def trial(shape: Callable[[Random], trimesh.Trimesh], wanted: float, random: Random) -> list:
    """Two views in one frame, of which the smaller share that lies on the other is `wanted`."""
    while True:
        mesh = shape(random)
        first = any_view(mesh, shape is room, random)
        for _ in range(15):
            views = [first, any_view(mesh, shape is room, random)]
            gaps = [cKDTree(a).query(b[::30])[0] for a, b in (views, views[::-1])]
            overlap = min(np.mean(gap < radius(first) / 30) for gap in gaps)
            if abs(overlap - wanted) < 0.05 and 0.2 <= overlap <= 0.8:
                return views


def radius(points: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1)))


def scattered(points: np.ndarray, random: Random) -> np.ndarray:
    return Rotation.random(random_state=random).apply(points) + random.normal(0, radius(points), 3)


def ours(views: list[np.ndarray]) -> np.ndarray | None:
    """The pose of the second view on the first."""
    try:
        return surfrecon.align(views, threads=1).poses[1]
    except surfrecon.InputError:
        return None


def theirs(views: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The same by the steps of Open3D's tutorial on global registration, and its fitness."""
    tools, voxel = o3d.pipelines.registration, VOXEL * radius(views[0])
    clouds, features = [], []
    for points in views[::-1]:
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points)).voxel_down_sample(voxel)
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(2 * voxel, 30))
        cloud.orient_normals_towards_camera_location(cloud.get_center())
        near = o3d.geometry.KDTreeSearchParamHybrid(5 * voxel, 100)
        clouds.append(cloud)
        features.append(tools.compute_fpfh_feature(cloud, near))
    checks = [
        tools.CorrespondenceCheckerBasedOnEdgeLength(0.9),
        tools.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
    ]
    rough = tools.registration_ransac_based_on_feature_matching(
        *clouds, *features, True, 1.5 * voxel, tools.TransformationEstimationPointToPoint(), 3,
        checks, tools.RANSACConvergenceCriteria(100_000, 0.999),
    )  # fmt: skip
    planes = tools.TransformationEstimationPointToPlane()
    fine = tools.registration_icp(*clouds, voxel, rough.transformation, planes)
    return fine.transformation, fine.fitness


def outcome(pose: np.ndarray | None, given: list[np.ndarray], truth: list[np.ndarray]) -> str:
    if pose is None:
        return "left out"
    back = trimesh.registration.procrustes(given[0], truth[0], reflection=False, scale=False)[0]
    errors = trimesh.transform_points(given[1], back @ pose) - truth[1]
    return "right" if np.sqrt(3 * np.mean(errors**2)) < RIGHT * radius(truth[1]) else "wrong"


def sequence(random: Random) -> None:
    """Fifteen views of 30,000 points around one object. Open3D is told which are neighbours."""
    mesh, angles = carving(random), np.arange(15) * 2 * np.pi / 15
    eyes = 5 * np.c_[np.cos(angles), np.sin(angles), 0.3 * (-1) ** np.arange(15)]
    truth = [random.permutation(scan(mesh, e, -e, 17, 200_000, random))[:30_000] for e in eyes]
    given = [scattered(view, random) for view in truth]
    for name, order in (("in order", np.arange(15)), ("shuffled", random.permutation(15))):
        start = time.process_time()
        poses = surfrecon.align([given[n] for n in order], threads=1).poses
        _tell(f"surfrecon, {name}", start, poses, *([v[n] for n in order] for v in (given, truth)))
    start, poses = time.process_time(), [np.eye(4)]
    for number in range(14):
        poses.append(poses[-1] @ theirs(given[number : number + 2])[0])
    _tell("Open3D, in order", start, poses, given, truth)


def _tell(name: str, start: float, poses: list, given: list, truth: list) -> None:
    seconds = time.process_time() - start
    found = Counter(
        outcome(poses[n], [given[0], given[n]], [truth[0], truth[n]]) for n in range(1, 15)
    )
    print(f"15 views, {name}: {seconds:.1f} CPU seconds; of the 14 to place, {dict(found)}")


def _direction(random: Random) -> np.ndarray:
    return Rotation.random(random_state=random).apply([0, 0, 1])


def main(trials: int = 120, seed: int = 0) -> None:
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    o3d.utility.random.seed(seed)
    warnings.simplefilter("ignore", surfrecon.InputWarning)
    random, tally, seconds = np.random.default_rng(seed), Counter(), np.zeros(2)
    ours(
        [points := any_view(carving(random), False, random), scattered(points, random)]
    )  # compiles
    for number, wanted in enumerate(np.linspace(0.2, 0.8, trials)):
        shape = (carving, machine, room)[number % 3]
        truth = trial(shape, wanted, random)
        given = [scattered(view, random) for view in truth]
        start = time.process_time()
        results = {"surfrecon": ours(given)}
        middle = time.process_time()
        pose, fitness = theirs(given)
        seconds += middle - start, time.process_time() - middle
        results |= {f"Open3D, fitness {f}": pose if fitness >= f else None for f in FITNESS}
        band = f"{20 * min(int(wanted * 5 + 1e-9), 3)}% and up"
        for name, pose in results.items():
            tally.update(
                (name, g, outcome(pose, given, truth)) for g in ("all", shape.__name__, band)
            )
    print(f"{'':<36} right, left out, wrong")
    for name, group in sorted({key[:2] for key in tally}):
        counts = (tally[name, group, word] for word in ("right", "left out", "wrong"))
        print(f"{name:<22} {group:<12}", *(f"{count:6}" for count in counts))
    print("CPU seconds a pair: surfrecon {:.2f}, Open3D {:.2f}".format(*seconds / trials))
    sequence(random)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
