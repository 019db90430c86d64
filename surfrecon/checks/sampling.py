"""Small samples of a scan and of a mesh, by importance sampling.

Each sample knows how much of the whole it stands for, so shares of the whole stay unbiased though
sparse places of a scan, and fine places of a mesh, get more than their part.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surfrecon._support.chance import generator
from surfrecon.mesh.measures import face_areas
from surfrecon.spatial.vectors import dots, unit

SIZE = 10_000  # Resolves 1% of a scan's width, and gives a share to within a percent.
_POOL = 10 * SIZE  # Points that the sample is drawn from.
_CELLS = 64  # Across the scan, in which its density is counted.
_HASH, _SLOTS = np.array([1.0, 67.0, 4493.0]), 300_007  # Each cell of that cube has its own slot.
_SUBCELLS = 8  # Along a cell. Points that share one are too close for the check to tell apart.
FARTHEST = 1e60


class ScanSample(NamedTuple):
    """Distinct points of a scan."""

    points: np.ndarray  # (n, 3)
    masses: np.ndarray  # (n,) the weight of all the points that each stands for


class MeshSample(NamedTuple):
    """Places on a mesh."""

    places: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3)
    areas: np.ndarray  # (n,) of the mesh that each stands for


def sample_scan(points: np.ndarray, weights: np.ndarray | None = None) -> ScanSample:
    """Draw about `SIZE` points, favouring sparse places and seldom taking one of low weight."""
    random = generator("points to check")
    rows: slice | np.ndarray = slice(None)
    if len(points) > 2 * _POOL:
        rows = np.sort(random.integers(0, len(points), _POOL))
    # Some files mark no data by the largest float, whose square would overflow.
    points = points[rows].clip(-FARTHEST, FARTHEST)
    say = np.ones(len(points))
    if weights is not None and weights[rows].any():
        say = weights[rows] / weights.max()
    say = say / np.average(say, weights=say)
    low, high = np.quantile(points[:: 1 + len(points) // 2000], [0.02, 0.98], axis=0)
    steps = (points - low) * (_CELLS / ((high - low).max() or 1))
    # Cells share the slots of a hash table, so that far strays cost no memory.
    cells = dots(np.floor(steps.clip(-1e6, 1e6)), _HASH).astype(np.int64) % _SLOTS
    chances = say / np.sqrt(np.maximum(np.bincount(cells, say)[cells], 1))
    chances = np.minimum(chances * (SIZE / chances.sum()), say).clip(max=1)
    drawn = random.random(len(points)) < chances
    # Exact copies, such as the zeros that stand for no return, count once.
    rows = np.flatnonzero(drawn)[_groups(steps[drawn])[0]]
    # Near copies, as from repeated frames, would make a sparse scan look dense in spots.
    first, labels = _groups(np.floor(_SUBCELLS * steps[rows]))
    return ScanSample(points[rows[first]], np.bincount(labels, say[rows] / chances[rows]))


def _groups(triples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each group of equal rows, and each row's group."""
    keys = dots(triples, np.array([1, np.e, np.pi]))
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def sample_mesh(vertices: np.ndarray, faces: np.ndarray, count: int = SIZE) -> MeshSample:
    """Draw `count` places: half of them by area, and half by face, which follows the detail."""
    areas = face_areas(vertices, faces)
    if not areas.any():
        return MeshSample(np.empty((0, 3)), np.empty((0, 3)), np.empty(0))
    random = generator("places to check")
    chances = (areas / areas.sum() + (areas > 0) / np.count_nonzero(areas)) / 2
    marks = (np.arange(count) + random.random(count)) / count
    rows = np.searchsorted(np.cumsum(chances)[:-1], marks)
    corner, *others = vertices[faces[rows].T]
    first, second = others - corner
    shares = random.dirichlet(np.ones(3), count)
    places = corner + shares[:, :1] * first + shares[:, 1:2] * second
    return MeshSample(places, unit(np.cross(first, second)), areas[rows] / (count * chances[rows]))


def joined(samples: Sequence[MeshSample]) -> MeshSample:
    """The sample of a whole mesh, from those of its pieces."""
    return MeshSample(*map(np.concatenate, zip(*samples, strict=True)))
