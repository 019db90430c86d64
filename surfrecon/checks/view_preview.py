"""One picture of aligned views, each in its own colour. Where they fit, the colours mingle."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.mesh.render import render_points
from surfrecon.spatial.neighbours import find_neighbourhoods
from surfrecon.spatial.planes import fit_planes

_PIXELS = 600
_NAMED = 40  # views in the legend, at most


def save_views(
    path: PathLike, points: np.ndarray, views: np.ndarray, facts: Sequence[Mapping[str, Any]]
) -> None:
    """Write a PNG of points from three sides, with the name and overlap of each view in `facts`."""
    palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]
    hoods = find_neighbourhoods(points, 24)
    points, views = hoods.tree.points, views[hoods.tree.order]
    normals = fit_planes(points, hoods.rows).normals
    offsets = points - np.median(points, axis=0)
    # A few far points would shrink the rest to a speck.
    gaps = np.linalg.norm(offsets, axis=1)
    near = gaps <= 1.3 * np.quantile(gaps, 0.97)
    thin, middle, long = np.linalg.eigh(offsets[near].T @ offsets[near])[1].T
    scene = offsets[near], normals[near], 255 * palette[views[near] % len(palette)]
    placed = [n for n, view in enumerate(facts) if view["overlap"] is not None][:_NAMED]
    figure = Figure(figsize=(18, 6.2 + 0.25 * -(-len(placed) // 4)), layout="constrained")
    sides = (thin, middle), (0.5 * long - 0.4 * middle - thin, middle), (middle + 0.6 * thin, thin)
    for axes, (direction, up) in zip(figure.subplots(1, 3), sides, strict=True):
        axes.imshow(render_points(*scene, direction=direction, up=up, size=_PIXELS))
        axes.set_axis_off()
    legend = figure.legend(
        [Patch(color=palette[view % len(palette)]) for view in placed],
        [f"{facts[n]['name'][-40:]}: overlap {facts[n]['overlap']:.0%}" for n in placed],
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=100)
