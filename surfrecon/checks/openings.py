"""What a closed mesh has besides its scan. A collar and a gap look alike, so the user is told."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from surfrecon.mesh.measures import face_areas
from surfrecon.mesh.mesh import Mesh
from surfrecon.spatial.graph import components
from surfrecon.spatial.neighbours import nearest
from surfrecon.surface.store import Model

NOTABLE = 0.01  # of the area without points: less is not worth the count
_LEAST = 0.002  # of the area: a smaller lid is on a gap between points
_MUCH = 0.25  # of the area
_AWAY = 2.0  # spacings from the nearest sample


def count_openings(vertices: np.ndarray, faces: np.ndarray, model: Model) -> int:
    """How many separate regions of some size were not measured."""
    rows, gaps = nearest(model.samples.tree, vertices[faces].mean(axis=1), 1)
    unseen = gaps**2 > _AWAY**2 * model.samples.areas[rows[:, 0]]
    if model.guessed is not None:
        unseen |= model.guessed[rows[:, 0]]
    areas, lids = face_areas(vertices, faces), faces[unseen]
    regions = components(len(vertices), lids[:, :2].ravel(), lids[:, 1:].ravel())
    return int(np.sum(np.bincount(regions[lids[:, 0]], areas[unseen]) > _LEAST * areas.sum()))


def wall_faults(report: Mapping[str, Any]) -> Iterator[str]:
    """The warning for a solid whose walls are thicker than its scan's, from the fit's report."""
    if (share := report.get("too_thin", 0)) > _MUCH:
        yield (
            f"{share:.0%} of the surface is on walls too thin to tell from the noise: they are "
            f"made at least {report['wall']:.2g} thick, so the volume is too large; scan them "
            "from closer by"
        )


def mark_guesses(mesh: Mesh, model: Model) -> None:
    """Set the quality to 0 where the mesh follows guesses, which the mesher takes for samples."""
    if model.guessed is not None and mesh.quality is not None:
        mesh.quality[model.guessed[nearest(model.samples.tree, mesh.vertices, 1)[0][:, 0]]] = 0
