"""One picture of a result: shaded views, the deviation from the points, and its histogram."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.mesh.distance import summarise
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.render import render
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

_PIXELS = 500
_UNMEASURED = (110, 110, 110)
# A place is unmeasured if it is farther from its nearest point than this neighbour of that point.
_REACH = 12


def save_preview(path: PathLike, mesh: Mesh, points: np.ndarray, deviations: np.ndarray) -> None:
    """Write a PNG of `mesh`, given the signed distance from it of each of `points`."""
    figure = Figure(figsize=(15, 11.5), layout="constrained")
    grid = figure.add_gridspec(3, 3, height_ratios=(5, 5, 1.5))
    # A few stray points must not set the scale, nor rounding where the fit is exact.
    limit = max(np.percentile(np.abs(deviations), 98), 1e-9 * np.ptp(mesh.vertices, axis=0).max())
    scale = ScalarMappable(Normalize(-limit, limit), "RdYlBu_r")
    directions, up = _views(mesh)
    # Colour hides relief, so only one view has it.
    rows: dict[str, list[Any]] = {
        "Mesh": [mesh.colors, None, None],
        "Deviation": 3 * [_painter(points, deviations, scale)],
    }
    for row, (title, paints) in enumerate(rows.items()):
        for column, direction in enumerate(directions):
            axes = figure.add_subplot(grid[row, column])
            axes.imshow(
                render(
                    mesh.vertices,
                    mesh.faces,
                    direction=direction,
                    up=up,
                    size=_PIXELS,
                    colors=paints[column],
                )
            )
            axes.set_axis_off()
            if column == 0:
                axes.set_title(title, loc="left", fontweight="bold")
    _histogram(figure.add_subplot(grid[2, :]), deviations, scale, limit)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _views(mesh: Mesh) -> tuple[list[np.ndarray], np.ndarray]:
    """Three directions to look along, and up: around a solid, or at the front of a sheet."""
    facing = mesh.normals.mean(axis=0)
    one_sided = not mesh.topology.closed and np.linalg.norm(facing) > 0.2
    axis = np.abs(facing).argmax() if one_sided else np.ptp(mesh.vertices, axis=0).argmin()
    front = np.eye(3)[axis] * (np.sign(facing[axis]) if one_sided else 1)
    up = np.eye(3)[1 if axis == 2 else 2]
    side = np.cross(up, front)
    angles = [(0, 0), (45, 5), (0, -55)] if one_sided else [(0, 15), (130, 25), (220, -40)]
    return [
        -np.cos(rise) * (np.cos(turn) * front + np.sin(turn) * side) - np.sin(rise) * up
        for turn, rise in np.radians(angles)
    ], up


def _painter(
    points: np.ndarray, deviations: np.ndarray, scale: ScalarMappable
) -> Callable[[np.ndarray], np.ndarray]:
    """The function that colours a place on the mesh by the deviation of the nearest point."""
    tree = build_tree(points)
    deviations = deviations[tree.order]

    def paint(places: np.ndarray) -> np.ndarray:
        rows, distances = nearest(tree, places, 1)
        found, which = np.unique(rows[:, 0], return_inverse=True)
        reach = nearest(tree, tree.points[found], _REACH)[1] + np.abs(deviations[found])
        colors = scale.to_rgba(deviations[found], bytes=True)[which, :3]
        colors[distances > reach[which]] = _UNMEASURED
        return colors

    return paint


def _histogram(axes: Axes, deviations: np.ndarray, scale: ScalarMappable, limit: float) -> None:
    """Bars in the colours of the views, so that the histogram is also their scale."""
    reach = 1.5 * limit
    counts, edges = np.histogram(deviations.clip(-reach, reach), 91, (-reach, reach))
    centres = (edges[:-1] + edges[1:]) / 2
    colors = scale.to_rgba(centres)
    axes.bar(centres, counts, np.diff(edges), color=colors, edgecolor="0.4", linewidth=0.3)
    strip = 0.15 * counts.max()
    axes.bar(centres, -strip, np.diff(edges), color=colors)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick >= 0])
    axes.set(xlim=(-reach, reach), ylim=(-strip, 1.05 * counts.max()), ylabel="points")
    axes.set_xlabel(
        "Distance from the mesh to each point: negative inside, positive outside. "
        "The end bars hold all beyond. Grey surface has no point near it."
    )
    summary = summarise(deviations)
    figures = ", ".join(f"{name} {summary[name]:.3g}" for name in ("mean", "rms", "p95", "max"))
    axes.set_title(f"{len(deviations):,} points: {figures}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
