"""Write data/sample.ply: a simulated colour scan of a fluted trefoil knot.

Like a real scan it has noise, uneven density, a hole and no normals. Lengths are in metres.
"""

from pathlib import Path

import numpy as np

from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import write_file

RINGS, POINTS_PER_RING = 875, 80
SIZE = 0.03  # The knot is six times as wide.
NOISE = 0.002 * SIZE
FLUTES, TWISTS = 6, 9


def spine(along: np.ndarray) -> np.ndarray:
    """The knot's centre line. Its strands stay over 1.6 apart."""
    reach = 2 + np.cos(3 * along)
    return np.stack([reach * np.cos(2 * along), reach * np.sin(2 * along), np.sin(3 * along)], -1)


def relief(along: np.ndarray, around: np.ndarray) -> np.ndarray:
    """0 in the twisted grooves and 1 on the ridges between them, which carry beads."""
    ridge = (1 + np.cos(FLUTES * around + 3 * TWISTS * along)) / 2
    return ridge * (1 + 0.12 * ridge**2 * np.cos(90 * along))


def surface(along: np.ndarray, around: np.ndarray) -> np.ndarray:
    """The point at two angles: along the knot, and around its tube."""
    ahead = spine(along + 1e-4) - spine(along - 1e-4)
    side = np.cross(ahead, [0, 0, 1])
    above = np.cross(side, ahead)
    side, above = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (side, above))
    radius = 0.42 + 0.05 * np.cos(3 * along) + 0.13 * relief(along, around)
    outward = np.cos(around)[:, None] * side + np.sin(around)[:, None] * above
    return SIZE * (spine(along) + radius[:, None] * outward)


def scan() -> tuple[np.ndarray, np.ndarray]:
    """The points and their colours."""
    random = np.random.default_rng(0)
    # One point in each cell of a grid of angles, as from a scanner's raster.
    cells = np.mgrid[:RINGS, :POINTS_PER_RING].reshape(2, -1)
    cells = cells + random.uniform(size=cells.shape)
    along, around = 2 * np.pi * cells / [[RINGS], [POINTS_PER_RING]]
    points = surface(along, around) + random.normal(scale=NOISE, size=(len(along), 3))
    height = relief(along, around).clip(0, 1)[:, None] ** 2
    colors = (1 - height) * [40, 135, 145] + height * [245, 195, 105]
    colors += random.normal(scale=3, size=colors.shape)
    hole = surface(np.array([2.0]), np.array([1.2]))
    seen = np.linalg.norm(points - hole, axis=1) > 0.35 * SIZE
    return points[seen], colors[seen].round().clip(0, 255).astype(np.uint8)


if __name__ == "__main__":
    points, colors = scan()
    write_file(Path(__file__).parent.parent / "data/sample.ply", Geometry(points, colors=colors))
