"""Benchmarks on simulated scans of the sample's knot, whose true surface is known."""

import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from make_sample import SIZE, surface
from matplotlib.figure import Figure
from timing import peak_megabytes, race, verdict

import surfrecon
from surfrecon._support.parallel import thread_count
from surfrecon.formats.meshes import read_mesh
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file
from surfrecon.mesh.distance import deviation

MILLION = 1_000_000
NOISE = 0.001 * SIZE  # 30 µm, which is 1e-4 of the knot's diagonal
PLOT = Path("growth.png")
POISSON = """
import sys, open3d as o3d
cloud = o3d.io.read_point_cloud(sys.argv[1])
if not cloud.has_normals():
    cloud.estimate_normals()
    cloud.orient_normals_consistent_tangent_plane(15)
solve = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson
o3d.io.write_triangle_mesh(sys.argv[2], solve(cloud, depth=int(sys.argv[3]))[0])
"""


def scan(count: int, noise: float = NOISE, seed: int = 0) -> surfrecon.PointCloud:
    """Points at random angles of the knot, with normals that are some five degrees off."""
    random = np.random.default_rng(seed)
    along, around = random.uniform(0, 2 * np.pi, (2, count))
    points = surface(along, around)
    normals = np.cross(
        surface(along + 1e-6, around) - points, surface(along, around + 1e-6) - points
    )
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points += random.normal(scale=noise, size=(count, 1)) * normals
    return surfrecon.PointCloud(points, normals=normals + random.normal(0, 0.06, normals.shape))


def poisson(repeats: int, points: int = MILLION) -> bool:
    """A million points from file to file, against Open3D's Screened Poisson at depth 10."""
    cloud, truth, met = scan(points), scan(100_000, 0, seed=1).points, True
    for title, normals, target in (("With", cloud.normals, 10), ("Without", None, 12)):
        print(f"{title} normals")
        with tempfile.TemporaryDirectory() as name:
            times, peaks, meshes = _contest(Path(name), cloud.points, normals, repeats, depth=10)
            errors = []
            for label, peak, path in zip(("surfrecon", "Poisson"), peaks, meshes, strict=True):
                mesh = read_mesh(path)
                errors.append(np.abs(deviation(mesh.vertices, mesh.faces, truth)).mean())
                print(f"  {label:<12} {peak:6.0f} MB, mean error {1e6 * errors[-1]:.2f} µm")
        speed, memory, error = times[1] / times[0], peaks[0] / peaks[1], errors[0] / errors[1]
        met &= verdict(f"{speed:.1f} times as fast, target {target}", speed >= target)
        met &= verdict(f"{memory:.2f} of the memory, target 0.6", memory <= 0.6)
        met &= verdict(f"{error:.2f} of the error, target 1", error <= 1)
    return met


def growth(repeats: int) -> bool:
    """Time against points, from file to file. Draws growth.png in the current folder."""
    # Poisson's depth gives it about one cell for each point.
    depths = {10_000: 7, 100_000: 9, MILLION: 10, 3 * MILLION: None, 10 * MILLION: None}
    times = {}
    for count, depth in depths.items():
        print(f"{count:,} points")
        cloud = scan(count)
        with tempfile.TemporaryDirectory() as name:
            times[count] = _contest(Path(name), cloud.points, cloud.normals, repeats, depth)[0]
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for column, label in enumerate(("surfrecon", "Screened Poisson")):
        counts = [count for count in times if len(times[count]) > column]
        axes.loglog(counts, [times[count][column] for count in counts], "o-", label=label)
    axes.set(xlabel="Points, with normals", ylabel="Seconds from file to file")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PLOT, dpi=110)
    ratio = times[10 * MILLION][0] / times[MILLION][0]
    return verdict(f"ten times a million takes {ratio:.1f} times as long, target 12", ratio <= 12)


def stages(repeats: int, points: int = MILLION) -> bool:
    """Where the time goes on a million bare points: µs a point, on one core and on all."""
    cloud = scan(points).points
    one, several = (
        min((_stage_times(cloud, threads) for _ in range(repeats + 1)), key=Counter.total)
        for threads in (1, thread_count())
    )
    for stage in one:
        print(
            f"  {stage:<20} {1e6 * one[stage] / points:5.2f} {1e6 * several[stage] / points:5.2f}"
        )
    return True


def calibration(_: int, points: int = 100_000) -> bool:
    """How often the true surface lies within two `std` of θ = 0. A calibrated one gives 95%."""
    truth = scan(200_000, 0, seed=1).points
    centres, radius = truth[:8], 0.2 * SIZE

    def in_holes(points: np.ndarray) -> np.ndarray:
        return (np.linalg.norm(points[:, None] - centres, axis=2) < radius).any(axis=1)

    holes = in_holes(truth)
    for noise in (NOISE, 4 * NOISE, 16 * NOISE):
        cloud = scan(points, noise).points
        theta = surfrecon.fit_surface(cloud[~in_holes(cloud)])
        for name, places in (("measured", truth[~holes][:3000]), ("in holes", truth[holes])):
            errors, std = np.abs(theta(places)), theta.std(places)
            print(
                f"  noise {1e6 * noise:3.0f} µm, {name}: {np.mean(errors < 2 * std):4.0%} within;"
                f" median std {1e6 * np.median(std):.0f} µm, error {1e6 * np.median(errors):.0f} µm"
            )
    return True


def _stage_times(points: np.ndarray, threads: int) -> Counter[str]:
    marks = [("Finding the scale", time.perf_counter())]

    def note(stage: str, *_: int) -> None:
        marks.append((stage, time.perf_counter()))

    surfrecon.reconstruct(points, threads=threads, progress=note)
    note("")
    seconds: Counter[str] = Counter()
    for (stage, start), (_, stop) in pairwise(marks):
        seconds[stage] += stop - start
    return seconds


def _contest(
    folder: Path, points: np.ndarray, normals: np.ndarray | None, repeats: int, depth: int | None
) -> tuple[list[float], list[float], list[Path]]:
    """Times, peak memories and mesh files: surfrecon's best, then Poisson's if it has a depth."""
    source, meshes = folder / "cloud.ply", [folder / "ours.ply", folder / "theirs.ply"]
    write_file(source, Geometry(points, normals=normals))
    ours = ["-m", "surfrecon", "reconstruct", source, "-q", "--threads", thread_count(), "-o"]
    times, peaks = race(
        repeats, surfrecon=partial(peak_megabytes, sys.executable, *ours, meshes[0])
    )
    if depth:
        theirs = [sys.executable, "-c", POISSON, source, meshes[1], depth]
        slow, large = race(1, Poisson=partial(peak_megabytes, *theirs))
        times, peaks = times + slow, peaks + large
    return times, peaks, meshes
