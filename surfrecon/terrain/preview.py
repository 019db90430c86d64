"""Maps to look at: a hillshade with contours, and cut and fill."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LightSource, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.terrain.windows import Window

PIXELS = 1000  # along the longer side
_LAND = ListedColormap(colormaps["terrain"](np.linspace(0.27, 0.95, 256)))  # without its sea


def draw_terrain(path: PathLike, window: Window, heights: np.ndarray, height_scale: float) -> None:
    """Write a PNG of heights on the window's cells, lit from the north-west."""
    low, high = float(np.nanmin(heights)), float(np.nanmax(heights))
    scale = ScalarMappable(Normalize(low, high), _LAND)
    figure, axes = _map(window, heights * height_scale, heights, scale, "Height")
    if high > low:
        x, y = np.moveaxis(window.centres(), -1, 0)
        levels = MaxNLocator(24, steps=[1, 2, 5, 10]).tick_values(low, high)
        lines = axes.contour(x, y, heights, levels, colors="k", linewidths=0.4, linestyles="solid")
        axes.clabel(lines, lines.levels[::2], fontsize=7, fmt="%g")
        axes.set_title(f"Contours every {np.diff(lines.levels)[0]:.3g}", loc="left")
    _save(figure, path)


def draw_changes(
    path: PathLike, window: Window, relief: np.ndarray, changes: np.ndarray, title: str
) -> None:
    """Write a PNG of the height above the base, over the shaded relief."""
    limit = np.nanmax(np.abs(changes)) or 1.0
    scale = ScalarMappable(Normalize(-limit, limit), "RdBu_r")
    label = "Height over the base: fill (above) is red, cut (below) is blue"
    figure, axes = _map(window, relief, changes, scale, label)
    axes.set_title(title, loc="left")
    _save(figure, path)


def _map(
    window: Window, relief: np.ndarray, values: np.ndarray, scale: ScalarMappable, label: str
) -> tuple[Figure, Any]:
    rows, columns = window.shape
    figure = Figure(figsize=(11, np.clip(9 * rows / columns + 1, 4, 11)), layout="compressed")
    size, axes = window.cell_size, figure.add_subplot()
    south, east = np.gradient(np.pad(relief, 1, "edge"), size)
    normals = np.dstack([-east, south, np.ones_like(east)])[1:-1, 1:-1]
    light = normals @ LightSource().direction / np.linalg.norm(normals, axis=2)
    colors = scale.to_rgba(values)
    colors[..., :3] *= np.nan_to_num(0.35 + 0.85 * light, nan=0.95).clip(0.2, 1.1)[..., None]
    axes.imshow(colors.clip(0, 1), extent=np.take(window.bounds, [0, 2, 1, 3]).tolist())
    axes.ticklabel_format(style="plain", useOffset=False)
    figure.colorbar(scale, ax=axes, label=label).formatter.set_useOffset(False)  # type: ignore[attr-defined]
    return figure, axes


def _save(figure: Figure, path: PathLike) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100, bbox_inches="tight")
