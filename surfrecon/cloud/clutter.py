"""Points that fill a volume, such as foliage, told from a noisy sheet by looking at two scales."""

import numpy as np

from surfrecon.cloud.distinct import NEIGHBOURS, Survey
from surfrecon.cloud.noise import PROBE, probe_noise
from surfrecon.cloud.outliers import ROUGH
from surfrecon.spatial.neighbours import find_neighbourhoods, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import spread_rows

_THINNING = 8  # widens a neighbourhood threefold, so that noise of a spacing looks flat
_FEW = 0.01  # creases and thin parts make about this share of any scene look rough
_FLAT = 0.4  # roughness up to which a probe's points make a sheet, however small
_BESIDE = 0.1  # the share of flat neighbours that makes a point the edge of such a sheet
_BALL = 0.28  # noise over radius: a probe in a uniform volume reads about 0.35


def find_clutter(survey: Survey) -> np.ndarray:
    """A mask of the points that are rough at both scales, and have no flat neighbour."""
    hoods, points = survey.hoods, survey.hoods.tree.points
    clutter = hoods.average(hoods.average(survey.planes.roughness)) > ROUGH
    if clutter.mean() > _FEW and len(points) > _THINNING * PROBE:
        rows = np.flatnonzero(clutter)
        wide = find_neighbourhoods(points[::_THINNING], NEIGHBOURS)
        rough = wide.average(fit_planes(wide.tree.points, wide.rows).roughness) > ROUGH
        flat = np.zeros(len(points), bool)
        flat[rows] = (
            fit_planes(points, nearest(hoods.tree, points[rows], PROBE)[0]).roughness < _FLAT
        )
        clutter[rows] = rough[nearest(wide.tree, points[rows], 1)[0][:, 0]]
        clutter &= hoods.average(flat) <= _BESIDE
        # Where nothing is flat, the scan itself is the rough thing.
        if _FEW < clutter.mean() < 0.75:
            return clutter
    return np.zeros(len(points), bool)


def fills_volume(points: np.ndarray) -> bool:
    """Whether the points look like a sheet at no scale."""
    while len(points) >= 4 * PROBE:
        tree = build_tree(points)
        noise, radii = probe_noise(tree, tree.points[spread_rows(len(points), 256)])
        if np.median(noise / radii) < _BALL:
            return False
        if len(points) < 32 * PROBE:
            return True
        points = points[np.random.default_rng(0).random(len(points)) < 0.25]
    return False
