"""Where a mesh and its scan agree: recall and precision, as in Knapitsch et al. 2017.

Their threshold is one distance for the whole scan. Here it follows the local spacing and noise.
Both are measured among the points' feet on the mesh, since in space a stray point looks like a
sparse surface, and a thick sheet like a volume.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.checks.crossed import crossed_share
from surfrecon.checks.sampling import MeshSample, ScanSample
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots, spread_rows

_NEIGHBOURS = 24  # From which the spacing and the noise are taken.
# A point supports the mesh out to this neighbour, which is 1.8 spacings away. Random sampling
# leaves no gap so wide, and neither do scan lines that are up to ten steps apart.
_BALL = 10
_DISC = 8  # A place of the mesh stands for a disc out to this neighbour, so discs leave no gaps.
_DEVIATIONS = 4  # Of the noise, within which a point is on the mesh.
_PROBES = 5000  # Places of the mesh that are tested for support.
# Mean over root mean square of the distances from the mesh. It is 0.80 for Gaussian noise, 0.87
# for an evenly filled slab, and 1 for two layers with the mesh between them.
_HOLLOW = 0.93


class Support(NamedTuple):
    """The feet of the points that lie on the mesh, each vouching for a ball around it."""

    centres: np.ndarray  # (n, 3)
    radii: np.ndarray  # (n,)

    def holds(self, places: np.ndarray) -> np.ndarray:
        """Whether each place is in one of the balls."""
        held, balls = np.zeros(len(places), bool), np.argsort(-self.radii, kind="stable")
        # A crowd of small balls can hide a large one, so the larger ones are asked again alone.
        while len(balls) and len(rest := places[~held]):
            tree = build_tree(self.centres[balls])
            rows = balls[tree.order[nearest(tree, rest, _DISC)[0]]]
            steps = self.centres[rows] - rest[:, None]
            held[~held] = (dots(steps, steps) <= self.radii[rows] ** 2).any(axis=1)
            balls = balls[: len(balls) // _DISC]
        return held


class Agreement(NamedTuple):
    """Shares run from 0 to 1."""

    missed: float
    """The share of the points, by weight, that lie off the mesh."""
    unsupported: float
    """The share of the mesh's area that has no point near it."""
    layered: float
    """The share of the points that lie in two layers, with the mesh between them."""
    crossed: float
    """The share of the points that lie beside a line where two sheets pass through each other."""
    lost: np.ndarray
    """(n, 3), the sampled points that are missed."""
    support: Support


def find_agreement(scan: ScanSample, mesh: MeshSample, leeway: float = 0.0) -> Agreement:
    """Compare two samples that are not empty. No point within `leeway` of the mesh is missed."""
    points = build_tree(scan.points)
    feet, normals, *measures = _drop_onto(mesh, points.points)
    tree = build_tree(feet)
    heights, overhangs, resolution = (values[tree.order] for values in measures)
    masses = scan.masses[points.order[tree.order]]
    rows, reach = nearest(tree, tree.points, _NEIGHBOURS)
    spacing = reach * np.sqrt(np.pi / rows.shape[1])

    # Noise lies on both sides of the mesh. What stands on one side only, a tree say, is not noise.
    around = np.sort(np.where(overhangs > 0, 0, heights)[rows], axis=1)
    sixth = rows.shape[1] // 6  # of Gaussian noise lies beyond one deviation, on either side
    noise = np.minimum(-around[:, sixth], around[:, -1 - sixth]).clip(0)
    tolerance = np.maximum(_DEVIATIONS * noise[rows].mean(axis=1), np.maximum(spacing, resolution))
    gaps = np.hypot(heights, overhangs)
    is_missed = gaps > np.maximum(tolerance, leeway)
    # Where a mesh has been allowed to cut corners, its normals are not those of the points.
    normals[tree.order[gaps > tolerance]] = 0
    squares = np.mean(around**2, axis=1)
    is_layered = (noise > 0.01 * spacing) & (abs(around).mean(axis=1) ** 2 > _HOLLOW**2 * squares)

    radii = np.linalg.norm(tree.points[rows[:, : _BALL + 1][:, -1]] - tree.points, axis=1)
    support = Support(tree.points[~is_missed], radii[~is_missed])
    probes = spread_rows(len(mesh.places), _PROBES)
    return Agreement(
        float(np.average(is_missed, weights=masses)),
        float(np.average(~support.holds(mesh.places[probes]), weights=mesh.areas[probes])),
        float(np.average(is_layered, weights=masses)),
        crossed_share(points, normals, scan.masses[points.order]),
        points.points[tree.order[is_missed]],
        support,
    )


def _drop_onto(mesh: MeshSample, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find the nearest disc of the mesh to each point.

    Returns the point's foot on the disc, the disc's normal, the point's signed height over it, how
    far it lies beyond the disc's edge, and the spacing of the discs there.
    """
    tree = build_tree(mesh.places)
    radii = nearest(tree, tree.points, _DISC)[1]
    # The nearest centre can be on the far face of a thin wall, so a few are tried.
    rows = nearest(tree, points, _DISC // 2)[0]
    steps, normals = points[:, None] - tree.points[rows], mesh.normals[tree.order][rows]
    heights = dots(steps, normals)
    sideways = np.sqrt((dots(steps, steps) - heights**2).clip(0))
    overhangs = (sideways - radii[rows]).clip(0)
    best = np.arange(len(points)), (heights**2 + overhangs**2).argmin(axis=1)
    rows, steps, normals = rows[best], steps[best], normals[best]
    heights, sideways, overhangs = heights[best], sideways[best], overhangs[best]
    within = 1 - np.divide(overhangs, sideways, np.zeros_like(sideways), where=overhangs > 0)
    feet = tree.points[rows] + within[:, None] * (steps - heights[:, None] * normals)
    return feet, normals, heights, overhangs, radii[rows] * np.sqrt(np.pi / _DISC)
