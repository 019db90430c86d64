"""End a sheet where its samples end, and keep the small gaps between them filled.

A vertex is in excess if it is further from its closest sample than the trimming distance. Each
connected region of such vertices is cut away, unless all of it is close enough to be a gap that is
filled. A vertex whose closest sample lies on a solid is never in excess.
"""

import numpy as np

from surfrecon.mesh.smoothing import relax
from surfrecon.mesh.topology import vertex_groups

# Lengths here are in local spacings.
TRIM = 0.8  # much less, and the gaps between points would join up with the rim
FILL = 3.0  # the widest gap that random sampling leaves among a billion points has this radius
_FRINGE = 10  # times a sample's noise: the width of the bays and spits that chance leaves on a rim
_WIDEST = 1.25  # of those that are smoothed away: more would eat into narrow strips
CELL_STEPS = 6.0  # of smoothing, which reach over about one cell
_BLUR = 0.4  # the share of those that a cell's own width makes needless
_ROUNDS = (4, 8, 24, 54)  # steps, whose sum bounds the cost where cells are very fine


def trim_distances(spacings: np.ndarray, trim: float | None) -> np.ndarray:
    """How far a sheet reaches past samples with these spacings."""
    return np.maximum(TRIM * spacings, trim or 0.0)


def fill_distances(spacings: np.ndarray, fill_holes: float | None) -> np.ndarray | float:
    """How far from such samples the middle of a gap may be, for it to be filled."""
    return FILL * spacings if fill_holes is None else fill_holes / 2


def find_excess(
    faces: np.ndarray, gaps: np.ndarray, spacings: np.ndarray, trim: float | None, steps: np.ndarray
) -> np.ndarray:
    """By how much each vertex is too far from its sample, as a share of the trimming distance.

    Near the samples it is smoothed, by so many `smoothing_steps`.
    """
    # Among the samples it averages -½, so with this cap smoothing leaves a straight rim in place.
    excess = np.minimum(gaps / trim_distances(spacings, trim) - 1, 0.5)
    # Far from the samples cells grow, and a mean over neighbours would lean to the far side.
    return smoothed(excess, faces, steps * (gaps < FILL * spacings))


def smoothing_steps(spacings: np.ndarray, noise: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Steps that iron the scallops between rim points out of a rim, and the fringe off a noisy one.

    They reach over half a spacing, since more would cut exact samples off, and further in noise.
    """
    widths = np.clip(_FRINGE * noise, spacings / 2, _WIDEST * spacings)
    return CELL_STEPS * ((widths / cells) ** 2 - _BLUR).clip(0)


def smoothed(values: np.ndarray, faces: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Values of the closest samples without their jumps, after so many steps at each vertex."""
    # The later rounds visit only the few vertices that still need them.
    for count in _ROUNDS:
        values = relax(values, faces, count, np.minimum(steps / count, 1))
        if not (steps := np.maximum(steps - count, 0)).any():
            break
    return values


def find_regions(faces: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """For each vertex, the number of its connected region of positive excess, or one of its own."""
    return vertex_groups(faces, excess > 0)


def clip(
    vertices: np.ndarray, faces: np.ndarray, values: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of the mesh where `values` ≤ 0, cut along that contour.

    A cut keeps this `margin`, as a share of its edge, from the edge's ends.
    Returns vertices, faces, and the two old vertices that each lies between, the kept one first.
    """
    kept = (values <= 0)[faces]
    counts = kept.sum(axis=1)
    crossed = (counts == 1) | (counts == 2)
    # Turn each crossed face so that its first corner is the one that differs from the others.
    lone_kept = counts[crossed] == 1
    first = (kept[crossed] == lone_kept[:, None]).argmax(axis=1)
    a, b, c = np.take_along_axis(faces[crossed], (first[:, None] + np.arange(3)) % 3, axis=1).T
    ends = np.column_stack([np.tile(a, 2), np.concatenate([b, c])])
    ends = np.where(np.tile(lone_kept, 2)[:, None], ends, ends[:, ::-1])
    edges, cuts = np.unique(ends @ np.array([len(vertices), 1], np.int64), return_inverse=True)
    ends = np.column_stack(np.divmod(edges, len(vertices)))
    ab, ac = (len(vertices) + cuts).reshape(2, -1)
    inside, outside = ends.T
    share = (values[inside] / (values[inside] - values[outside])).clip(margin, 1 - margin)[:, None]
    pieces = [
        faces[counts == 3],
        np.column_stack([a, ab, ac])[lone_kept],
        np.column_stack([ab, b, c])[~lone_kept],
        np.column_stack([ab, c, ac])[~lone_kept],
    ]
    new = vertices[inside] + share * (vertices[outside] - vertices[inside])
    olds = np.arange(len(vertices), dtype=np.int32)
    ends = np.concatenate([np.column_stack([olds, olds]), ends], dtype=np.int32)
    return np.concatenate([vertices, new]), np.concatenate(pieces).astype(np.int32), ends
