"""Draw the cross-sections of docs/method.md, by running each stage on a small scan.

    python scripts/draw_method.py

Each scan is a profile in x and z, drawn out along y. The pictures show a slice around y = 0.
"""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

import surfrecon
from surfrecon.samples.stages import Sampling, average_points, choose_samples
from surfrecon.sides.local import orient_pieces

IMAGES = Path(__file__).parents[1] / "docs/images"
GREY, BLUE, RED, GREEN = "#9aa3ad", "#1f63b5", "#d1402f", "#2a9150"
RANDOM = np.random.default_rng(0)


def profile(x: np.ndarray) -> np.ndarray:
    return 0.22 * np.exp(-(((x + 0.35) / 0.2) ** 2)) + 0.12 * np.exp(-(((x - 0.4) / 0.12) ** 2))


def scan(count: int, noise: float | Callable = 0.0, span: tuple = (-1, 1)) -> np.ndarray:
    x, y = RANDOM.uniform((span[0], -0.4), (span[1], 0.4), (count, 2)).T
    deviations = noise(x) if callable(noise) else noise
    return np.column_stack([x, y, profile(x) + deviations * RANDOM.normal(size=count)])


def dots(axes: Axes, points: np.ndarray, color: str, size: float = 3, width: float = 0.02) -> None:
    near = np.abs(points[:, 1]) < width
    axes.scatter(*points[near][:, ::2].T, s=size, color=color, linewidths=0)


def poses(before: Axes, after: Axes) -> tuple[str, str]:
    views = [scan(20_000, 0.001, span) for span in ((-1, 0.6), (-0.7, 1))]
    views[1] += np.array([0.03, 0, 0.02]) + 0.02 * views[1][:, :1] * [0, 0, 1]
    found = np.array(surfrecon.fit_surface(views).report["poses"])
    for view, pose, color in zip(views, found, (BLUE, RED), strict=True):
        dots(before, view, color)
        dots(after, view @ pose[:3, :3].T + pose[:3, 3], color)
    return "Two views, as given", "After their poses are refined"


def sheet(before: Axes, after: Axes) -> tuple[str, str]:
    points = scan(80_000, lambda x: np.interp(x, (-0.6, 0.6), (0.001, 0.025)))
    means = average_points(surfrecon.PointCloud(points), None, 1.0)[1]
    near = np.abs(means.points[:, 1]) < 0.012
    dots(before, points, GREY)
    before.errorbar(*means.points[near][::2, ::2].T, means.thickness[near][::2], fmt="none", c=BLUE)
    dots(after, points, GREY)
    dots(after, means.points, BLUE, 14)
    return "Scale: the thickness, place by place", "One sheet: the means of the columns"


def clutter(before: Axes, after: Axes) -> tuple[str, str]:
    haze = RANDOM.uniform((-1, -0.4, -0.15), (1, 0.4, 0.4), (600, 3))
    blob = RANDOM.normal((0.7, 0, 0.25), 0.04, (500, 3))
    points = np.vstack([scan(20_000, 0.001), haze, blob])
    dots(before, points, GREY, 6, 0.04)
    dots(after, points, RED, 6, 0.04)
    dots(after, surfrecon.clean_cloud(points).points, BLUE, 8, 0.04)
    return "A sheet in a haze, with a blob", "Surface in blue, clutter in red"


def sides(before: Axes, after: Axes) -> tuple[str, str]:
    table = choose_samples(average_points(surfrecon.PointCloud(scan(6000)), None, 1)[1], Sampling())
    table = table.turned(RANDOM.choice([-1, 1], len(table.masses)))
    voted = orient_pieces(table, None, False)[0].normals
    near = np.abs(table.points[:, 1]) < 0.015
    for axes, normals in ((before, table.normals), (after, voted * np.sign(voted[:, 2].mean()))):
        colors = np.where(normals[near, 2] > 0, BLUE, RED)
        arrows = *table.points[near][:, ::2].T, *normals[near][:, ::2].T
        axes.quiver(*arrows, color=colors, scale=22, width=0.003)
    return "The normals of planes have no side", "Neighbours agree, and evidence picks the front"


def layers(before: Axes, after: Axes) -> tuple[str, str]:
    spans = (-1, 0.4), (-0.6, 0.8), (-0.3, 1)
    points = np.vstack(
        [scan(9000, 0, s) + np.array([0, 0, 0.025 * n]) for n, s in enumerate(spans)]
    )
    dots(before, points, GREY)
    dots(after, points, GREY)
    dots(after, surfrecon.fit_surface(points)._samples.tree.points, BLUE, 14)
    return "Three sharp passes in one file", "Their layers, averaged"


def beams(before: Axes, after: Axes) -> tuple[str, str]:
    x, y = np.mgrid[-1:1:260j, -0.4:0.4:100j].reshape(2, -1)
    views = []
    for place in (-0.5, 0.0, 0.5):
        sensor, ends = np.array([place, 0, 1.2]), np.column_stack([x, y, 0 * x])
        board = ends + (sensor - ends) / 4
        on_board = (np.abs(board[:, 0]) < 0.25) & (np.abs(board[:, 1]) < 0.2)
        points = np.where(on_board[:, None], board, ends) + RANDOM.normal(0, 5e-4, ends.shape)
        views.append(surfrecon.PointCloud(points, viewpoints=sensor))
    theta, across = surfrecon.fit_surface(views), np.mgrid[-1:1:400j, 0:1, -0.15:0.4:120j]
    places = np.moveaxis(across[:, :, 0], 0, -1)
    for axes, function in ((before, theta._from_patches), (after, theta)):
        axes.contourf(*across[::2, :, 0], function(places), [-9, 0], colors=["#f3d3c4"])
        dots(axes, np.vstack([view.points for view in views]), BLUE)
    return "Behind a board, the fit says inside", "But not where beams passed"


def fit(before: Axes, after: Axes) -> tuple[str, str]:
    theta, across = (
        surfrecon.fit_surface(scan(2500, 0.004)),
        np.mgrid[-1:1:400j, 0:1, -0.15:0.4:120j],
    )
    samples = theta._samples
    for step, color in ((0, GREEN), (0.04, BLUE), (-0.04, RED)):
        dots(before, samples.tree.points + step * samples.normals, color, 12)
    values = theta(np.moveaxis(across[:, :, 0], 0, -1))
    after.contourf(
        *across[::2, :, 0], values, np.linspace(-0.3, 0.3, 13), cmap="RdBu", extend="both"
    )
    after.contour(*across[::2, :, 0], values, [0], colors=GREEN)
    return "θ is 0 at a sample, +δ before it and −δ behind", "θ, and its zero set"


if __name__ == "__main__":
    for stage in (poses, sheet, clutter, sides, layers, fit, beams):
        figure, pair = plt.subplots(1, 2, figsize=(9, 1.65), layout="constrained")
        for axes, title in zip(pair, stage(*pair), strict=True):
            axes.set(xlim=(-1, 1), ylim=(-0.15, 0.42), aspect=1, xticks=[], yticks=[])
            axes.set_title(title, fontsize=10)
        figure.savefig(IMAGES / f"method_{stage.__name__}.png", dpi=100)
