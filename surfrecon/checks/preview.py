"""One picture of a result: the mesh, what it lost and invented, and its deviation."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from PIL import Image

from surfrecon._support.parallel import together
from surfrecon.checks.agreement import find_agreement
from surfrecon.checks.sampling import sample_mesh, sample_scan
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.mesh.distance import summarise
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.render import View, views
from surfrecon.spatial.boxes import box_around, longest_side
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PIXELS, _MARGIN, _HEADING, _CHART = 450, 25, 30, 210  # a view's side, and the room around it
_PLACES = 30_000  # On the mesh, that are tested for support: one to every few pixels of a view.
_UNMEASURED = (110, 110, 110)
_WITHIN = (0.62, 0.8, 0.6, 1.0)
_PLAIN, _INVENTED, _LOST = (222, 214, 200), (40, 110, 255), (230, 0, 0)
# A lost point is drawn as a tetrahedron, so that the mesh hides those behind it.
_DOT = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * 0.003
_DOT_FACES = np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])

Paint = Callable[[np.ndarray], np.ndarray]


def color_scale(mesh: Mesh, deviations: np.ndarray, tolerance: float | None) -> ScalarMappable:
    """Blue for inside and red for outside, and one calm green for all within a `tolerance`."""
    if tolerance is None:
        # A few stray points must not set the scale, nor rounding where the fit is exact.
        size = longest_side(mesh.vertices)
        limit = max(np.percentile(np.abs(deviations), 98), 1e-9 * size)
        colors = colormaps["RdYlBu_r"]
    else:
        limit, thirds = 3 * tolerance, np.linspace([0, 0.66], [0.3, 1], 64).T
        cold, hot = colormaps["RdYlBu_r"](thirds)
        colors = ListedColormap(np.vstack([cold, np.tile(_WITHIN, (64, 1)), hot]))
    colors = colors.with_extremes(bad=tuple(np.divide(_UNMEASURED, 255)))
    return ScalarMappable(Normalize(-limit, limit), colors)


def save_preview(
    path: PathLike,
    mesh: Mesh,
    points: np.ndarray,
    deviations: np.ndarray,
    weights: np.ndarray | None = None,
    tolerance: float | None = None,
    up: np.ndarray | None = None,
    left_out: np.ndarray | None = None,
) -> None:
    """Write a PNG of `mesh`, given the signed distance from it of each of `points`.

    The points that were `left_out` around an object are shown, but not measured.
    """
    scale = color_scale(mesh, deviations, tolerance)
    found = find_agreement(sample_scan(points, weights), sample_mesh(mesh.vertices, mesh.faces))
    places = sample_mesh(mesh.vertices, mesh.faces, _PLACES).places
    held = found.support.holds(places)
    shades = scale.to_rgba(deviations, bytes=True)[:, :3]
    shades = np.vstack([shades, np.full_like(places[~held], _UNMEASURED, np.uint8)])
    faults = (
        f"Red: points that the mesh misses ({found.missed:.1%}).   "
        f"Blue: surface that no point supports ({found.unsupported:.1%})."
    )
    if left_out is None:
        left_out = np.empty((0, 3))
    else:
        faults += "   Grey: points that were left out."
    *dotted, by_fault = _with_faults(mesh, places, held, found.lost, left_out)
    by_deviation = _nearest_color(np.vstack([points, places[~held]]), shades)
    directions, up = views(mesh.vertices, mesh.normals, mesh.topology.closed, up)

    def column(number: int) -> list[np.ndarray]:
        look = partial(View, direction=directions[number], up=up, size=_PIXELS)
        bare = look(mesh.vertices, mesh.faces)
        # Colour hides relief, so only one view has it.
        plain = bare.picture(None if number else mesh.texture or mesh.colors)
        with_dots = look(*dotted) if len(dotted[1]) > len(mesh.faces) else bare
        return [plain, with_dots.picture(by_fault), bare.picture(by_deviation)]

    # The page keeps the interpreter busy, and meanwhile the views need only compiled loops.
    (blank,), *columns = together(
        lambda: [_page(["Mesh", faults, "Deviation"], deviations, scale, tolerance)],
        *(partial(column, number) for number in range(3)),
    )
    page = Image.fromarray(blank)
    for row, number in np.ndindex(3, 3):
        page.paste(Image.fromarray(columns[number][row]), _corner(row, number))
    with replacing(path) as file:
        page.save(file, "png", compress_level=2)


def _corner(row: int, column: int) -> tuple[int, int]:
    """The pixels to the left of a view, and those above it."""
    return _MARGIN + column * (_PIXELS + 2 * _MARGIN), _HEADING + row * (_PIXELS + _HEADING)


def _page(
    titles: list[str], deviations: np.ndarray, scale: ScalarMappable, tolerance: float | None
) -> np.ndarray:
    """The picture without its views: a title for each row of them, and the histogram.

    matplotlib would take longer to lay out and resample the views than they take to render.
    """
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    size = np.add(_corner(len(titles), 3), (-_MARGIN, _CHART - _HEADING))
    figure = Figure(figsize=tuple(size / 100), dpi=100)
    for row, title in enumerate(titles):
        left, top = np.subtract(_corner(row, 0), (0, 8)) / size
        figure.text(left, 1 - top, title, size=12, weight="bold")
    box = np.array([[90, 50], [size[0] - 90 - 2 * _MARGIN, _CHART - 80]]) / size
    _histogram(figure.add_axes(tuple(box.ravel())), deviations, scale, tolerance)
    (canvas := FigureCanvasAgg(figure)).draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def _with_faults(
    mesh: Mesh, places: np.ndarray, held: np.ndarray, lost: np.ndarray, left_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Paint]:
    """The mesh with a dot for each point lost or left out, and the function that colours both."""
    low, high = box_around(mesh.vertices)
    size = (high - low).max()
    # Far strays would shrink the mesh to a speck.
    lost, left_out = (
        dots[((dots > low - size) & (dots < high + size)).all(axis=1)] for dots in (lost, left_out)
    )
    left_out = left_out[:: len(left_out) // _PLACES + 1]
    shades = np.repeat([_LOST, _UNMEASURED], [len(lost), len(left_out)], axis=0)
    lost = np.vstack([lost, left_out])
    corners = (lost[:, None] + size * _DOT).reshape(-1, 3)
    faces = len(mesh.vertices) + 4 * np.arange(len(lost))[:, None, None] + _DOT_FACES
    colors = np.vstack([np.where(held[:, None], _PLAIN, _INVENTED), shades])
    paint = _nearest_color(np.vstack([places, lost]), colors)
    return np.vstack([mesh.vertices, corners]), np.vstack([mesh.faces, faces.reshape(-1, 3)]), paint


def _nearest_color(places: np.ndarray, colors: np.ndarray) -> Paint:
    """The function that gives any place the colour of the nearest of `places`."""
    tree = build_tree(places)
    return lambda queries: colors[tree.order[nearest(tree, queries, 1)[0][:, 0]]]


def _histogram(
    axes: "Axes", deviations: np.ndarray, scale: ScalarMappable, tolerance: float | None
) -> None:
    """Bars in the colours of the views, so that the histogram is also their scale."""
    from matplotlib.collections import PolyCollection

    reach = 1.5 * scale.get_clim()[1]
    counts, edges = np.histogram(deviations.clip(-reach, reach), 99, (-reach, reach))
    centres = (edges[:-1] + edges[1:]) / 2
    colors = scale.to_rgba(centres)
    strip, sides = 0.15 * counts.max(), np.c_[edges[:-1], edges[1:], edges[1:], edges[:-1]]
    for heights, outline in ((counts, "0.4"), (np.full(len(counts), -strip), "face")):
        bars = np.dstack([sides, np.outer(heights, [0, 0, 1, 1])])
        axes.add_collection(PolyCollection(list(bars), fc=colors, ec=outline, lw=0.3))
    axes.set(xlim=(-reach, reach), ylim=(-strip, 1.05 * counts.max()), ylabel="points")
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.05 * counts.max()])
    axes.set_xlabel(
        "Distance from the mesh to each point: negative inside, positive outside. "
        "The end bars hold all beyond. Grey surface has no point near it."
    )
    summary = summarise(deviations)
    figures = ", ".join(f"{name} {summary[name]:.3g}" for name in ("mean", "rms", "p95", "max"))
    if tolerance is not None:
        figures += f"; {np.mean(np.abs(deviations) <= tolerance):.2%} within ±{tolerance:g}"
    axes.set_title(f"{len(deviations):,} points: {figures}", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
