"""Time surfrecon against a reference, and exit with 1 if it misses its target.

    python scripts/benchmark.py poisson

`accuracy`, `poisson` and `growth` need the extra `open3d`, `terrain` the extra `geotiff`, `svm`
scikit-learn, and `all` every extra. Each of surfrecon's times is the best of several runs, so that
compiling is left out. Run it on an idle machine.
"""

import argparse
import inspect
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmark_accuracy import accuracy
from benchmark_meshing import calibration, growth, poisson, stages
from benchmark_terrain import local, terrain
from timing import race, verdict

import surfrecon
from surfrecon._support.parallel import running, thread_count
from surfrecon.kernels import Gaussian, Polyharmonic, radial

SAMPLE = Path(__file__).parents[1] / "data" / "sample.ply"


def svm(repeats: int) -> bool:
    """SVC against scikit-learn's, with the same kernel, C, tolerance and cache size."""
    from sklearn import datasets, preprocessing
    from sklearn.svm import SVC as Reference

    from surfrecon.learn import SVC

    X, y = datasets.make_classification(20_000, 20, n_informative=10, flip_y=0.05, random_state=0)
    X = preprocessing.scale(X)
    gamma = 1 / X.shape[1]
    kernel = Gaussian(scale=(2 * gamma) ** -0.5)
    ours, theirs = SVC(kernel), Reference(gamma=gamma)
    ours.fit(X[:4000], y[:4000])
    print(f"SVC on {len(X):,} samples of {X.shape[1]} features")
    (fast, slow), models = race(
        repeats, surfrecon=partial(ours.fit, X, y), sklearn=partial(theirs.fit, X, y)
    )

    # From the coefficients alone, so that neither solver grades itself.
    def objective(model: Any) -> float:
        beta, vectors = model.dual_coef_[0], model.support_vectors_
        rows = [kernel(part, vectors) @ beta for part in np.array_split(vectors, 20)]
        return np.abs(beta).sum() - beta @ np.concatenate(rows) / 2

    mine, reference = map(objective, models)
    gap = abs(mine / reference - 1)
    print(f"  dual objectives {mine:.5f} and {reference:.5f}")
    agrees = verdict(f"they differ by {gap:.1e} of their size, target 1e-4", gap <= 1e-4)
    return verdict(f"{slow / fast:.2f} times as fast, target 1.5", slow / fast >= 1.5) and agrees


def radial_kernels(repeats: int) -> bool:
    """A user's radial formulas against the built-in kernels that they restate."""

    @radial
    def bell(r: float) -> float:
        return np.exp(-(r**2) / 2)

    @radial(order=2)
    def cube(r: float) -> float:
        return r * r * r

    points = np.random.default_rng(0).normal(size=(4000, 3))
    cloud = surfrecon.read_points(SAMPLE)
    jobs = {
        f"Gram matrix of {len(points):,} points": (lambda k: k(points), Gaussian(), bell()),
        "Reconstruction of the sample": (
            lambda k: surfrecon.reconstruct(cloud, kernel=k),
            Polyharmonic(),
            cube(),
        ),
    }
    met = True
    for title, (job, built_in, custom) in jobs.items():
        print(f"{title}, {built_in}")
        job(built_in)
        job(custom)
        (base, own), _ = race(repeats, built_in=partial(job, built_in), custom=partial(job, custom))
        met &= verdict(f"{own / base:.2f} times the built-in's time, target 1.5", own / base <= 1.5)
    return met


def every_feature(repeats: int, words: list[str]) -> bool:
    """A table of every feature's time, in Python and as a command, beside a peer."""
    from benchmark_features import features

    return features(repeats, words)


BENCHMARKS: dict[str, Callable[..., bool]] = {
    "all": every_feature,
    "accuracy": accuracy,
    "poisson": poisson,
    "growth": growth,
    "stages": stages,
    "calibration": calibration,
    "terrain": terrain,
    "local": local,
    "svm": svm,
    "radial": radial_kernels,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="name", required=True)
    for name, benchmark in BENCHMARKS.items():
        command = commands.add_parser(name, help=benchmark.__doc__)
        command.add_argument("--repeats", type=int, default=3, help="runs of each entrant")
        command.add_argument("--threads", type=int, help="surfrecon's threads; all by default")
        takes = inspect.signature(benchmark).parameters
        if "points" in takes:
            default = takes["points"].default
            command.add_argument(
                "--points", type=int, default=default, help=f"{default:,} by default"
            )
        if "words" in takes:
            command.add_argument("words", nargs="*", help="only the rows that have one of these")
        if "shapes" in takes:
            command.add_argument("shapes", nargs="*", type=Path, help="meshes to scan instead")
    options = vars(parser.parse_args())
    benchmark, repeats = BENCHMARKS[options.pop("name")], max(options.pop("repeats"), 1)
    with running(options.pop("threads")):
        print(f"Threads: {thread_count()}")
        return 0 if benchmark(repeats, **options) else 1


if __name__ == "__main__":
    sys.exit(main())
