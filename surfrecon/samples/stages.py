"""The stages from a cloud to its samples, in their order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import report, together
from surfrecon.cloud.cloud import PointCloud
from surfrecon.samples.buried import without_buried
from surfrecon.samples.clutter import without_clutter, without_new_clutter
from surfrecon.samples.envelope import splat_envelope
from surfrecon.samples.points import sorted_points
from surfrecon.samples.scale import THICK, Scale, find_scale
from surfrecon.samples.sheet import one_sheet
from surfrecon.samples.sparse import with_variational_normals
from surfrecon.samples.table import Table, with_neighbours
from surfrecon.samples.terraces import terrace_steps
from surfrecon.spatial.vectors import taken
from surfrecon.views.beams import Beams

_PLAIN = 0.2  # a cluster's radius over that of plain surface, which leaves thirty samples across it
# For scans of so many points, the least radius of a cluster where the surface is smooth, over that
# of the neighbourhood in which it first looks flat.
_PLENTY, _WIDENED = (1e5, 2e5, 3e5, 5e5, 1e6, 2e6), (0, 0.24, 0.46, 0.6, 0.8, 1.15)
_FEW = 50_000  # points, which no scan is thinned below for the sake of speed
_TERRACED = 0.8  # of a step: the thickness at which the columns of one terrace reach the next


class Sampling(NamedTuple):
    """What the stages know besides the points. The first three are options of `fit_surface`."""

    noise: float | None = None  # limits the thickness; at 0 only near copies are averaged
    keep_outliers: bool = False
    viewpoint: np.ndarray | None = None
    beams: Callable[[], Beams | None] = lambda: None


def average_points(
    cloud: PointCloud, noise: float | None, share: float, disagreement: float = 0.0
) -> tuple[Table, Table]:
    """The points that count, and their means. The cloud is a `share` of its scan.

    The `places` of the first table are the cloud's, and those of the second are the first's.
    """
    report("Finding the scale", 0, 0)
    most = len(cloud) / share / _FEW if noise != 0 else 1
    points, levels = sorted_points(cloud, disagreement, most)
    scale, steps = together(
        partial(find_scale, points.tree, points.masses, levels),
        partial(terrace_steps, points.tree, levels),
    )
    steps = steps if scale.share else scale.thickness
    del levels
    if points.raw is not None and scale.share:
        # Where views pile up, the sheet is as thick as each is off: half of their variance.
        piled = np.bincount(scale.labels, points.raw[:, 0] != points.points[:, 0]) > 0
        least = piled * disagreement / np.sqrt(2)
        scale = scale._replace(thickness=np.maximum(scale.thickness, least))
    # Weights without sides are those of splats, which stand for a volume and need not form a skin.
    splats = cloud.weights is not None and np.ptp(cloud.weights) > 0
    splats = splats and points.given is None and points.towards is None
    if splats and (skin := splat_envelope(points, scale.share, cloud if share == 1 else None)):
        return skin, skin._replace(places=np.arange(len(skin.masses)))
    report("Averaging noise", 0, 0)
    table = points._replace(places=np.arange(len(points.masses), dtype=np.int32))
    means = one_sheet(*_at_scale(table, scale, steps, noise, len(points.masses) / share))
    return points._replace(given=None, towards=None, colors=None), means


def choose_samples(means: Table, sampling: Sampling) -> Table:
    """The means that lie on a surface, with their neighbours and planes."""
    table = with_neighbours(means)
    if table.is_sparse:
        return with_variational_normals(table)
    if sampling.keep_outliers:
        return table
    report("Finding clutter", 0, 0)
    if table.towards is None and sampling.viewpoint is None:  # what a sensor saw is not buried
        table = without_buried(table)
    return without_clutter(table, sampling.viewpoint, sampling.beams())


def choose_merged(means: Table, sampling: Sampling) -> Table:
    """`choose_samples` for the means of samples that were chosen before, and lay in layers."""
    table = with_neighbours(means)
    if sampling.keep_outliers:
        return table
    return without_new_clutter(table, sampling.viewpoint, sampling.beams())


def _at_scale(
    table: Table, scale: Scale, steps: np.ndarray, noise: float | None, count: float
) -> tuple[Table, np.ndarray]:
    """The table with its scale, and the depths for `one_sheet`. Its scan has `count` points."""
    thickness, radius, plain, smooth, _, labels = scale
    shared = (_TERRACED * steps > thickness).astype(float)
    thickness = np.maximum(thickness, _TERRACED * steps)
    if noise is not None:
        thickness = np.minimum(thickness, noise)
        plain = plain if noise else np.minimum(plain, radius)
    # A slight thickness can as well be the curvature of an object too small for a probe.
    thick = thickness > radius / THICK
    radii = np.maximum(thick * thickness, _PLAIN * plain)
    # A large scan's smooth parts are merged even where they show detail, or its cost would soar.
    widened = np.interp(count, _PLENTY, _WIDENED) * (noise != 0)
    radii = np.maximum(radii, widened * smooth**2 * radius)
    depths = thickness * (thick & (thickness > radii / 3))
    thickness, radii, shared, depths = together(
        *(partial(taken, values, labels) for values in (thickness, radii, shared, depths))
    )
    return table._replace(thickness=thickness, radii=radii, shared=shared), depths
