"""Draw the pictures of the README, and of the pages on kernels, learning, research and terrain.

    python scripts/draw_figures.py

The meshes come from running the pages' own examples.
"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from surfrecon import kernels as k
from surfrecon import read_points, reconstruct
from surfrecon.mesh.render import View

ROOT = Path(__file__).parents[1]
IMAGES = ROOT / "docs" / "images"
PANELS = {
    "Positive definite": (
        4.0,
        {
            "Gaussian": k.Gaussian(),
            **{f"Matern, nu={nu}": k.Matern(nu) for nu in (2.5, 1.5, 0.5)},
            **{f"Wendland, smoothness={s}": k.Wendland(smoothness=s) for s in (0, 1, 2)},
        },
    ),
    "Conditionally definite": (
        1.25,
        {f"Polyharmonic, power={power}": k.Polyharmonic(power) for power in (1, 2, 3, 4)},
    ),
    "Smoothing windows": (
        2.0,
        {
            window.__name__: window()
            for window in (
                k.Uniform,
                k.Triangle,
                k.Epanechnikov,
                k.Quartic,
                k.Triweight,
                k.Cosine,
                k.GaussianDensity,
            )
        },
    ),
}


def draw_profiles() -> None:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    for axes, (title, (reach, kernels)) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        radii = np.linspace(0, reach, 501)
        for label, kernel in kernels.items():
            axes.plot(radii, kernel([[0.0]], radii[:, None])[0], label=label)
        axes.set(title=title, xlabel="r", xlim=(0, reach))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=9)
    figure.savefig(IMAGES / "kernel_profiles.png", dpi=100)


def draw_sample() -> None:
    """The points, their mesh, and the mesh in their colours."""
    cloud = read_points(ROOT / "data" / "sample.ply")
    mesh, toward = reconstruct(cloud), np.array([0.0, -0.12, -1.0])
    view: Any = {"direction": toward, "up": (0, 1, 0), "size": 520, "center": (0, 0, 0)}
    # Each point is a small triangle that faces the camera.
    across = np.linalg.svd(toward[None])[2][1:]
    dot = 0.0003 * np.array([[1, 0], [-0.5, 0.87], [-0.5, -0.87]]) @ across
    dot = dot if np.cross(dot[1] - dot[0], dot[2] - dot[0]) @ toward < 0 else dot[::-1]
    corners = (cloud.points[:, None] + dot).reshape(-1, 3)
    panels = [
        (corners, np.arange(len(corners)).reshape(-1, 3), np.full(corners.shape, 70.0)),
        (mesh.vertices, mesh.faces, None),
        (mesh.vertices, mesh.faces, mesh.colors),
    ]
    images = [View(v, f, extent=0.225, **view).picture(colors) for v, f, colors in panels]
    imsave(IMAGES / "sample.png", np.hstack(images))


def first_made(page: str, name: str) -> dict[str, Any]:
    """Run the examples of a page until one has made `name`, and return all that they made."""
    names: dict[str, Any] = {}
    text = (ROOT / "docs" / page).read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "data", "data")
        for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            if name not in names:
                exec(example, names)
    return names


def draw_terrain() -> None:
    made = first_made("terrain.md", "stockpile")
    made["h"].draw(IMAGES / "terrain.png")
    made["stockpile"].volume(preview=IMAGES / "volume.png")


def draw_research() -> None:
    made = first_made("research.md", "figure")
    made["figure"].savefig(IMAGES / "research_slice.png", dpi=90)
    mesh = made["mesh"]
    image = View(mesh.vertices, mesh.faces, direction=(0, 0.55, -1), size=(520, 400)).picture()
    imsave(IMAGES / "research_mesh.png", image)

    figure = Figure(figsize=(5.5, 3), layout="constrained")
    axes, radii = figure.subplots(), np.linspace(0, 2, 201)
    for name in ("guess", "tuned"):
        axes.plot(radii, made[name]([[0.0]], radii[:, None])[0], label=name)
    axes.set(xlabel="distance, in patch radii", ylabel="k", xlim=(0, 2), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(IMAGES / "research_kernel.png", dpi=90)


def main() -> None:
    draw_research()
    draw_terrain()
    draw_sample()
    draw_profiles()
    for page, picture in ("learn.md", "svm_surface.png"), ("kernels.md", "kernel_mesh.png"):
        mesh = first_made(page, "mesh")["mesh"]
        image = View(mesh.vertices, mesh.faces, direction=(0, 0.55, -1), size=(520, 400)).picture()
        imsave(IMAGES / picture, image)


if __name__ == "__main__":
    main()
