"""What a patch knows of θ: zero at each point, and ±δ a small step along some normals."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.compiled import inner, uncounted
from surfrecon._support.lanes import WIDTH, below, greater, lesser, load, splat, store
from surfrecon.samples.samples import Samples
from surfrecon.spatial.planes import tangents

_IGNORED = 1e12  # the variance of a row that only fills the system up
_PLENTY = 30_000  # samples, from which on the time of the fit matters
_HIGHEST_BIT = np.array([bits.bit_length() - 1 for bits in range(1 << WIDTH)])


class RowLayout(NamedTuple):
    """The rows of a patch's system: points, then steps along normals, then along tangents."""

    points: int
    slopes: int  # points that also get a step along the normal
    slack: float  # the standard deviation of each step's slope
    tangents: bool = False  # whether those points also get two steps within the surface
    step: float = 0.02  # δ, in patch radii: too short to cross a thin wall
    core: float = 0.5  # every sample is among this share of some patch's points
    # In radii. A fit extrapolates at its edge, and from 1 on a stray's would reach the surface.
    support: float = 0.9

    def within(self, count: int) -> "RowLayout":
        """The layout for `count` points. Few get more overlap, which then costs little."""
        points, slopes = min(self.points, count), min(self.slopes, count)
        core = self.core * min(count / _PLENTY, 1) ** 0.12
        return self._replace(points=points, slopes=slopes, core=core)

    @property
    def rows(self) -> int:
        return self.points + self.slopes * (3 if self.tangents else 1)

    @property
    def bases(self) -> np.ndarray:
        """For each row, the row that it steps from, or -1."""
        bases = np.full(-(-self.rows // WIDTH) * WIDTH, -1)
        bases[self.points : self.rows] = np.arange(self.rows - self.points) % self.slopes
        return bases


class Constraints(NamedTuple):
    """In each patch's own frame, the unit ball. A step's target and noise are of the difference."""

    sites: np.ndarray  # (patches, 3, rows) float32
    targets: np.ndarray  # (patches, rows)
    noise: np.ndarray  # (patches, rows) variances


def build_constraints(
    samples: Samples, members: np.ndarray, centres: np.ndarray, radii: np.ndarray, layout: RowLayout
) -> Constraints:
    """`members` is (patches, layout.points), nearest first. Its rows are reordered."""
    shape = (len(members), len(layout.bases))
    constraints = Constraints(
        np.zeros((shape[0], 3, shape[1]), np.float32), np.zeros(shape), np.full(shape, _IGNORED)
    )
    _fill(
        samples.tree.points, samples.normals, samples.variances, members, centres, radii,
        layout.slopes, layout.rows, layout.step, *constraints, np.zeros((8, shape[1])),
    )  # fmt: skip
    constraints.noise[:, layout.points : layout.rows] = (layout.step * layout.slack) ** 2
    return constraints


@uncounted
def _fill(
    points: np.ndarray,
    normals: np.ndarray,
    variances: np.ndarray,
    members: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
    slopes: int,
    rows: int,
    length: float,
    sites: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
    work: np.ndarray,
) -> None:
    count = members.shape[1]
    for patch in range(len(members)):
        radius = radii[patch]
        if slopes < count:
            _spread_first(points, normals, members[patch], slopes, radius, work)
        for row in range(count):
            i = members[patch, row]
            for axis in range(3):
                sites[patch, axis, row] = (points[i, axis] - centres[patch, axis]) / radius
            noise[patch, row] = variances[i] / (radius * radius)
        for row in range(count, rows):
            kind, base = divmod(row - count, slopes)
            i = members[patch, base]
            step = length if base % 2 else -length
            normal = (normals[i, 0], normals[i, 1], normals[i, 2])
            frame = normal + tangents(*normal)
            for axis in range(3):
                sites[patch, axis, row] = sites[patch, axis, base] + step * frame[3 * kind + axis]
            targets[patch, row] = 0.0 if kind else step


@inner
def _spread_first(
    points: np.ndarray,
    normals: np.ndarray,
    members: np.ndarray,
    count: int,
    radius: float,
    work: np.ndarray,
) -> None:
    """Move to the front `count` members far apart in place and normal, so each side gets some."""
    # Rows of `work` hold the members' places, normals and distances from those chosen.
    size = work.shape[1]
    for k in range(size):
        member = members[min(k, len(members) - 1)]
        for axis in range(3):
            work[axis, k] = (points[member, axis] - points[members[0], axis]) / radius
            work[3 + axis, k] = normals[member, axis]
        work[6, k] = np.inf if 0 < k < len(members) else -1.0
    for chosen in range(count - 1):
        farthest = splat(-1.0)
        for start in range(chosen // WIDTH * WIDTH, len(members), WIDTH):
            distance = splat(0.0)
            for row in range(6):
                step = load(work, row * size + start) - splat(work[row, chosen])
                distance = distance + step * step
            distance = lesser(distance, load(work, 6 * size + start))
            store(work, 6 * size + start, distance)
            farthest = greater(farthest, distance)
        store(work, 7 * size, farthest)
        most, best = -1.0, chosen + 1
        for lane in range(WIDTH):
            most = max(most, work[7, lane])
        for start in range(chosen // WIDTH * WIDTH, len(members), WIDTH):
            bits = ~below(load(work, 6 * size + start), splat(most)) & (1 << WIDTH) - 1
            best = start + _HIGHEST_BIT[bits] if bits else best
        members[best], members[chosen + 1] = members[chosen + 1], members[best]
        work[6, best] = -1.0
        for row in range(7):
            work[row, best], work[row, chosen + 1] = work[row, chosen + 1], work[row, best]
