"""Layers become one sheet: views that disagree, a depth camera's steps, clumps of false matches.

Such errors are shared by close points, so each layer looks like a clean sheet from near by, and
the first means keep them all. A fit to those is scabbed, and the votes on their sides take two
layers for a thin wall. So wherever the means still scatter by much of their spacing, they are
averaged once more, in columns that are wide and deep enough to hold the layers.

This is for open sheets. On a solid, two layers are the sides of a wall, and a limb needs every
sample that it has. On a sheet only sensors or given normals can vouch for a wall.
"""

import numpy as np

from surfrecon._support.parallel import together
from surfrecon.samples.probes import probe_noise
from surfrecon.samples.roughness import NEAR, NEIGHBOURS
from surfrecon.samples.sheet import one_sheet
from surfrecon.samples.table import Table, thick_sheets
from surfrecon.spatial.neighbours import average, nearest
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.tree import around_balls, build_tree
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.views.beams import SQUARE

_KNOWN = 0.15  # the scatter, in spacings, that samples may keep: neighbours then vote clearly
_RELIEF = 0.3  # the scatter of single points, in spacings, that can as well be their shape
_SHARPEST = 0.3  # the share of the points whose radius is the least for all: two layers look sharp
_AFAR = 64  # samples, of which one is seen from afar: twenty of those reach across several layers
_SLAB = (0.4, 0.55)  # their roughness, up to which they are a slab, and from which a volume


def layer_radii(table: Table, on_sheet: np.ndarray) -> np.ndarray:
    """For each sample, the radius within which layers must be averaged, or 0 where none are."""
    if not on_sheet.any():
        return np.zeros(len(on_sheet))
    hoods, sided = table.hoods, table.sensed | table.vouched
    normals = sided[:, None] * table.normals if sided.any() else None
    noise, slabs, masses, areas = together(
        lambda: probe_noise(table.tree, np.ones(len(sided)), table.points, normals),
        lambda: _in_slabs(table),
        lambda: hoods.average(table.masses),
        lambda: hoods.average(table.areas),
    )
    scatter = hoods.average(np.maximum(noise**2, table.variances) / table.areas) ** 0.5
    # A mean of k samples has √k times less noise, at √k times the spacing.
    counts = np.minimum(scatter / _KNOWN, np.maximum(masses, slabs * (scatter / _RELIEF) ** 2))
    # Clusters with a radius of 0.8 spacings cover about a squared spacing each.
    radii = 0.8 * np.sqrt(counts * areas) * (counts.round() > 1)
    some = spread_rows(len(radii), 20_000)
    least = np.quantile(radii[some], _SHARPEST, weights=table.masses[some], method="inverted_cdf")
    return np.maximum(radii, least * slabs) * on_sheet


def _in_slabs(table: Table) -> np.ndarray:
    """1 where the samples are flat from afar, as layers are, and 0 in steam, foliage or a limb."""
    some = build_tree(table.points[::_AFAR])
    rows = nearest(some, some.points, NEIGHBOURS)[0]
    roughness = average(fit_planes(some.points, rows).roughness, rows[:, :NEAR])
    slabs = np.interp(roughness, _SLAB, (1, 0))
    return slabs[nearest(some, table.points, 1)[0][:, 0]]


def parted(table: Table) -> Table:
    """The table with some room between the two sides of each wall that sensors saw from both.

    The error of the views can be as large as a chair's back is thick, so its sides can cross.
    """
    if table.towards is None or not (thick := thick_sheets(table)).any():
        return table
    square = dots(table.towards, table.normals) > SQUARE
    rows = np.flatnonzero(
        square & thick & (dots(table.hoods.average(table.normals), table.normals) < 0.9)
    )
    near, normals = table.neighbours[rows], table.normals[rows, None]
    behind = square[near] & (dots(table.normals[near], normals) < -SQUARE)
    depths = dots(table.points[rows, None] - table.points[near], normals)
    # With two sides among the neighbours, each sample stands for half of its true area.
    lacks = np.sqrt(table.areas[rows, None]) - depths
    steps = np.sum(lacks * behind, axis=1).clip(0) / (2 * behind.sum(axis=1) + 2)
    if not steps.any():
        return table
    points = table.points.copy()
    points[rows] += steps[:, None] * normals[:, 0]
    return table._replace(
        tree=around_balls(table.tree._replace(points=points), np.zeros(len(points)))
    )


def merge_layers(means: Table, table: Table, radii: np.ndarray) -> Table:
    """The `means` in one sheet, given the `layer_radii` of the table that was chosen from them.

    Clutter within those radii takes part, since much of what lay between the layers looked like it.
    """
    closest, gaps = nearest(table.tree, means.points, 1)
    radii = radii[closest[:, 0]]
    means = means._replace(radii=radii, shared=np.maximum(means.shared, radii > 0))
    means = means.take(np.flatnonzero(gaps <= radii))
    rows = np.flatnonzero(means.radii)
    part = means._replace(places=np.arange(len(means.radii))).take(rows)
    labels = one_sheet(part, part.radii).places
    labels[labels < 0] = labels.max() + 1 + np.arange(len(labels) - len(rows))
    return means.merged(labels)
