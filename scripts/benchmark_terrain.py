"""Benchmarks of local kernel regression and of terrain models, against SciPy."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import peak_megabytes, race, verdict

from surfrecon._support.parallel import thread_count
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file

NOISE = 0.03  # metres, of points that lie a metre apart
TIN = """
import sys, numpy as np, rasterio, surfrecon
from scipy.interpolate import LinearNDInterpolator
points = surfrecon.read_points(sys.argv[1]).points
tin = LinearNDInterpolator(points[:, :2], points[:, 2])
side = int(np.ceil(points[:, :2].max()))
x = np.arange(side) + 0.5
profile = dict(width=side, height=side, count=1, dtype="float32", nodata=np.nan)
with rasterio.open(sys.argv[2], "w", transform=(1, 0, 0, 0, -1, side), **profile) as file:
    file.write(tin(x, x[::-1, None]).astype("float32"), 1)
"""


def ground(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Hills and hummocks, crossed by winding banks that are two metres high."""
    hills = 20 * np.sin(x / 170) * np.cos(y / 130) + 0.5 * np.sin(x / 7) * np.sin(y / 9)
    return hills + np.tanh(15 * np.sin((x + 0.4 * y) / 40 + np.sin(y / 50)))


def local(repeats: int, points: int = 1_000_000) -> bool:
    """LocalKernelRidge against SciPy's RBFInterpolator: fit points in 2-D, and predict as many."""
    from scipy.interpolate import RBFInterpolator

    from surfrecon.learn import LocalKernelRidge

    random = np.random.default_rng(0)
    X, queries = random.uniform(0, np.sqrt(points), (2, points, 2))
    y, truth = ground(*X.T) + random.normal(0, NOISE, points), ground(*queries.T)
    LocalKernelRidge().fit(X[:100], y[:100]).predict(X[:100])

    # The reference gets the same kernel, and the smoothing that is best against the truth.
    reference = partial(RBFInterpolator, X, y, neighbors=32, kernel="cubic")
    smoothing = min(
        (0.1, 0.3, 1, 3, 10, 30, 100),
        key=lambda s: np.std(reference(smoothing=s)(queries[:3000]) - truth[:3000]),
    )
    print(f"{points:,} noisy points; RBFInterpolator has 32 neighbours and smoothing {smoothing}")
    (fast,), ours = race(repeats, surfrecon=lambda: LocalKernelRidge().fit(X, y).predict(queries))
    (slow,), theirs = race(1, SciPy=lambda: reference(smoothing=smoothing)(queries))
    errors = [np.sqrt(np.mean((values - truth) ** 2)) for values in (*ours, *theirs)]
    print(f"  root mean square errors {errors[0]:.4f} and {errors[1]:.4f}")
    accurate = verdict(
        f"{errors[0] / errors[1]:.2f} of the error, target 1", errors[0] <= errors[1]
    )
    return verdict(f"{slow / fast:.1f} times as fast, target 20", slow / fast >= 20) and accurate


def terrain(repeats: int, points: int = 10_000_000) -> bool:
    """Ground points to a GeoTIFF of 1 m cells within --memory 2GB, against SciPy's Delaunay TIN."""
    import rasterio

    random = np.random.default_rng(0)
    x, y = random.uniform(0, np.sqrt(points), (2, points))
    print(f"{points:,} ground points, from file to file")
    with tempfile.TemporaryDirectory() as name:
        source, *rasters = (Path(name, file) for file in ("ground.ply", "ours.tif", "theirs.tif"))
        z = ground(x, y) + random.normal(0, NOISE, points)
        write_file(source, Geometry(np.column_stack([x, y, z])))
        ours = ["-m", "surfrecon", "terrain", source, "-o", rasters[0], "--cell-size", 1, "-q"]
        ours += ["--memory", "2GB", "--threads", thread_count()]
        (fast,), (peak,) = race(repeats, surfrecon=partial(peak_megabytes, sys.executable, *ours))
        marks = ["-m", "surfrecon", "ground", source, "-o", source.with_suffix(".laz"), *ours[-5:]]
        (classing,), _ = race(repeats, ground=partial(peak_megabytes, sys.executable, *marks))
        theirs = partial(peak_megabytes, sys.executable, "-c", TIN, source, rasters[1])
        (slow,), (their_peak,) = race(1, SciPy=theirs)
        for label, path, megabytes in zip(
            ("surfrecon", "SciPy"), rasters, (peak, their_peak), strict=True
        ):
            with rasterio.open(path) as file:
                rows, columns = np.indices(file.shape) + 0.5
                errors = file.read(1, masked=True) - ground(*(file.transform * (columns, rows)))
            print(f"  {label:<12} {megabytes:6.0f} MB, mean error {np.abs(errors).mean():.4f} m")
    small = verdict(f"{peak:.0f} MB, target 2000", peak <= 2000)
    quick = verdict(
        f"`ground` takes {classing / fast:.2f} of that time, target 1", classing <= fast
    )
    return verdict(f"{slow / fast:.2f} times as fast, target 1", slow > fast) and small and quick
