"""One picture of a result: the mesh, what it lost and invented, and its deviation."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw

from surfrecon._support.parallel import map_blocks
from surfrecon.checks.agreement import find_agreement
from surfrecon.checks.chart import UNMEASURED, color_scale, draw_histogram
from surfrecon.checks.sampling import sample_mesh, sample_scan
from surfrecon.formats.atomic import PathLike, replacing
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.render import View, views
from surfrecon.spatial.boxes import box_around
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree

_PIXELS, _MARGIN, _HEADING, _CHART = 450, 25, 30, 210  # a view's side, and the room around it
_PLACES = 30_000  # On the mesh, that are tested for support: one to every few pixels of a view.
_PLAIN, _INVENTED, _LOST = (222, 214, 200), (40, 110, 255), (230, 0, 0)
# A lost point is drawn as a tetrahedron, so that the mesh hides those behind it.
_DOT = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * 0.003
_DOT_FACES = np.array([[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])

Paint = Callable[[np.ndarray], np.ndarray]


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
    scale = color_scale(mesh.vertices, deviations, tolerance)
    found = find_agreement(sample_scan(points, weights), sample_mesh(mesh.vertices, mesh.faces))
    places = sample_mesh(mesh.vertices, mesh.faces, _PLACES).places
    held = found.support.holds(places)
    shades = np.vstack([scale(deviations), np.full_like(places[~held], UNMEASURED, np.uint8)])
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

    width, bottom = _corner(3, 3)
    page = Image.new("RGB", (width - _MARGIN, bottom + _CHART - _HEADING), "white")
    for number, pictures in enumerate(map_blocks(lambda at, _: column(at), 3, 1)):
        for row, picture in enumerate(pictures):
            page.paste(Image.fromarray(picture), _corner(row, number))
    pen = ImageDraw.Draw(page)
    for row, title in enumerate(["Mesh", faults, "Deviation"]):
        pen.text(_corner(row, 0), title, "black", anchor="ld", font_size=20)
    draw_histogram(pen, (90, bottom, page.width - 2 * _MARGIN, page.height - 50), deviations, scale)
    with replacing(path) as file:
        page.save(file, "png", compress_level=2)


def _corner(row: int, column: int) -> tuple[int, int]:
    """The pixels to the left of a view, and those above it."""
    return _MARGIN + column * (_PIXELS + 2 * _MARGIN), _HEADING + row * (_PIXELS + _HEADING)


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
    shades = np.repeat([_LOST, UNMEASURED], [len(lost), len(left_out)], axis=0)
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
