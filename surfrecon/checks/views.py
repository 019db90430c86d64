"""Faults that only the views show: they disagree, their beams are blocked, or sides conflict."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from surfrecon.checks.sampling import MeshSample
from surfrecon.views.beams import Beams, seen_through

_LARGE = 0.1  # of the area
_BLOCKING = 0.05  # of the area: real captures stay under a fifth of this, with their filled holes


def view_faults(mesh: MeshSample, report: Mapping[str, Any], beams: Beams | None) -> Iterator[str]:
    """The warnings for a mesh, from the report of its fit and the beams of its scan."""
    if (views := report.get("disagreement", {})).get("apart"):
        yield (
            f"the views still disagree, by {views['after']:.2g} or more where they overlap: they "
            "are not aligned, or the scene moved; see which fit with `surfrecon align`, and "
            "leave out the others"
        )
    if beams is not None:
        noise = np.full(len(mesh.areas), report["noise"])
        empty = seen_through(beams, mesh.places, mesh.normals, noise, mesh.areas) > 0
        if (share := np.average(empty, weights=mesh.areas)) > _BLOCKING:
            yield (
                f"{share:.0%} of the mesh's area blocks its own sensors' beams, so it lies where "
                "they saw nothing: check the viewpoints, or leave such gaps open with --surface "
                "open and no --trim"
            )
    if (share := report.get("contested", 0)) > _LARGE:
        yield (
            f"{share:.0%} of the surface may face the wrong way, since the evidence for its side "
            "conflicts: see it with --preview, then give each scan's true --viewpoint, or --flip"
        )
