"""The one table that every stage before the fit works on.

A row is a point of the cloud, or the mean of several. A stage adds columns. Only `take` and
`merged` make new rows, and they carry every column along, and `places` too: so each point of the
cloud can always find the sample that it has gone into.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.parallel import map_blocks, rowwise, together
from surfrecon.errors import InputError
from surfrecon.samples.roughness import NEAR, NEIGHBOURS
from surfrecon.samples.samples import Samples
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.neighbours import Neighbourhoods, average, disc_areas, nearest
from surfrecon.spatial.planes import Planes, fit_planes
from surfrecon.spatial.tree import Tree, build_tree, pruned
from surfrecon.spatial.vectors import dots, follow, inverse, taken

_LATER = np.empty(0)  # a column that a later stage fills


class Table(NamedTuple):
    """Columns are in the order of `tree.points`."""

    tree: Tree
    places: np.ndarray  # for each row of what the table was made from, its row here, or -1

    # What the points knew.
    masses: np.ndarray  # the sum of their weights: 1 for a point of the usual weight
    given: np.ndarray | None  # their mean normal: shorter where they disagree, zero where unknown
    towards: np.ndarray | None  # the same for the directions to their sensors
    colors: np.ndarray | None

    # The scale. Both are 0 if the points are too few to form a sheet.
    thickness: np.ndarray = _LATER  # the standard deviation of the points across their sheet
    radii: np.ndarray = _LATER  # within which points are averaged
    shared: np.ndarray = _LATER  # above 0 where close points share their errors

    # From the nearest rows.
    neighbours: np.ndarray = _LATER  # (n, k) itself first, and -1 for one that has gone
    reach: np.ndarray = _LATER  # the distance to the last of them
    areas: np.ndarray = _LATER  # of the surface that each stands for
    normals: np.ndarray = _LATER  # unit; on no side in particular until the votes are in
    roughness: np.ndarray = _LATER  # of their plane: 0 if it is flat, and 1 in a ball

    # From the votes on sides.
    pieces: np.ndarray = _LATER  # the label of the connected piece, in which normals agree
    sensed: np.ndarray = _LATER  # whether the normal faces a sensor
    vouched: np.ndarray = _LATER  # whether it faces as the given normals do
    variances: np.ndarray = _LATER  # of the position along the normal

    # From an adapter.
    rims: np.ndarray | None = None  # above 0 where the surface is known to end, as a tube does
    raw: np.ndarray | None = None  # one point as it was measured, where a row is a cell of several

    @property
    def points(self) -> np.ndarray:
        return self.tree.points

    @property
    def hoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.tree, self.neighbours, self.reach, self.areas)

    @property
    def trust(self) -> np.ndarray:
        """The say of each normal in a vote: 1 if its plane is flat, and little in a ball."""
        return (1 - self.roughness).clip(0.05)

    @property
    def is_sparse(self) -> bool:
        """Whether no place looks like a sheet, as with wires or a hundred points."""
        return not self.radii.any()

    def take(self, rows: np.ndarray, points: np.ndarray | None = None) -> "Table":
        """The table of these rows, moved to `points` if given. `rows[tree.order]` is its order."""
        tree = pruned(self.tree, rows) if points is None else build_tree(points)
        rows, moves = rows.take(tree.order), np.full(len(self.masses) + 1, -1, np.int32)
        moves[rows] = np.arange(len(rows), dtype=np.int32)  # The last keeps -1 at -1.
        columns = self._replace(neighbours=_LATER)._columns()
        tasks: dict[str, Any] = {name: partial(taken, old, rows) for name, old in columns.items()}
        if points is None and len(old := self.neighbours):
            tasks["neighbours"] = partial(rowwise, lambda own: moves.take(old.take(own, 0)), rows)
        columns = _done({"places": partial(taken, moves, self.places), **tasks})
        return self._replace(tree=tree, neighbours=_LATER)._replace(**columns)

    def merged(self, labels: np.ndarray) -> "Table":
        """One row for each label, with the means of what the points knew and of their scale."""
        names = "points", "given", "towards", "colors", "thickness", "radii", "shared", "rims"
        known = {name: values for name in names if (values := getattr(self, name)) is not None}
        tasks = {
            n: partial(label_means, labels, values, self.masses) for n, values in known.items()
        }
        means = _done(tasks | {"masses": partial(np.bincount, labels, self.masses)})
        tree = build_tree(means.pop("points"))
        tasks = {name: partial(taken, values, tree.order) for name, values in means.items()}
        means = _done(
            {"places": lambda: follow(self.places, inverse(tree.order).take(labels)), **tasks}
        )
        unknown: dict[str, Any] = dict.fromkeys(names[1:4])
        return Table(tree, **unknown | means)

    def turned(self, signs: np.ndarray) -> "Table":
        """The table with each normal times its sign."""
        return self._replace(normals=self.normals * signs[:, None])

    def samples(self, solid: np.ndarray) -> Samples:
        """The columns that a fit needs."""
        colors = None if self.colors is None else self.colors.round().astype(np.uint8)
        return Samples(self.tree, self.normals, self.areas, self.variances, solid, colors)

    def _columns(self) -> dict[str, Any]:
        columns = zip(self._fields[2:], self[2:], strict=True)
        return {name: values for name, values in columns if values is not None and len(values)}


def _done(tasks: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """The results of named tasks, side by side on threads."""
    return dict(zip(tasks, together(*tasks.values()), strict=True))


def joined_tables(tables: list[Table]) -> Table:
    """The rows of all, with the columns that all have. `tree.order` leads to their chain."""
    tree = build_tree(np.concatenate([table.points for table in tables]))
    parts = [table._replace(neighbours=_LATER)._columns() for table in tables]
    columns: dict[str, Any] = {"given": None, "towards": None, "colors": None}
    for name in set(parts[0]).intersection(*parts):
        columns[name] = np.concatenate([part[name] for part in parts]).take(tree.order, axis=0)
    return Table(tree, inverse(tree.order), **columns)


def with_neighbours(table: Table) -> Table:
    """The table with each row's neighbours, area and plane. Only missing neighbours are sought."""
    if (size := len(table.masses)) < NEAR:
        found = "1 distinct point" if size == 1 else f"{size} distinct points"
        raise InputError(f"the cloud has only {found}, and a surface needs {NEAR}")
    # In a tiny cloud, twenty neighbours would reach round to its other side.
    count = min(max(size // 6, 6), NEIGHBOURS)
    known = table.neighbours.shape[1:] == (count,)
    rows, normals = np.empty((size, count), np.int32), np.empty((size, 3))
    reach, roughness, shares = np.zeros((3, size))  # a share of a disc, or 0 where nothing is new
    masses = np.sqrt(table.masses)

    def renew(start: int, stop: int) -> None:
        part, stale = slice(start, stop), np.arange(start, stop)
        if known:
            rows[part], normals[part] = table.neighbours[part], table.normals[part]
            reach[part], roughness[part] = table.reach[part], table.roughness[part]
            stale = stale[
                np.bincount(np.flatnonzero(rows[part] < 0) // count, None, len(stale)) > 0
            ]
        own, reach[stale] = nearest(table.tree, table.points.take(stale, axis=0), count)
        planes = _one_sided_planes(table.points, own, masses)
        rows[stale], normals[stale], roughness[stale] = own, planes.normals, planes.roughness
        # At a rim half of a neighbourhood is empty, and its centroid lies 0.42 of its reach inward.
        offsets = average(table.points, own) - table.points.take(stale, axis=0)
        aside = np.sqrt((dots(offsets, offsets) - dots(offsets, planes.normals) ** 2).clip(0))
        shares[stale] = np.interp(aside / reach[stale], (0.2, 0.42), (1, 0.5))

    map_blocks(renew, size, 16384 if known else 4096, None if known else "Finding neighbours")
    if count < NEIGHBOURS:  # so few neighbours are as lopsided by chance
        shares = np.ceil(shares)
    new, areas = np.flatnonzero(shares), table.areas.copy() if known else np.empty(size)
    areas[new] = shares[new] * disc_areas(rows, reach, new)
    return table._replace(
        neighbours=rows, reach=reach, areas=areas, normals=normals, roughness=roughness
    )


def thick_sheets(table: Table) -> np.ndarray:
    """A mask of the samples around which the points scatter widely, or lay in layers."""
    return table.hoods.average((9 * table.thickness**2 > table.areas) | (table.shared > 0)) > 0.3


def sheet_areas(table: Table) -> np.ndarray:
    """The areas that say how far a sheet reaches past its samples.

    Where dense samples meet sparse ones, the gap between them is the sparse ones' to span.
    """
    hoods, areas = table.hoods, table.areas.copy()
    sparse = np.flatnonzero(hoods.reach > 2 * hoods.average(hoods.reach))
    spans = hoods.reach[sparse] ** 2 / 12
    for rows in (hoods.rows[sparse], hoods.rows[hoods.rows[sparse], -1]):
        np.maximum.at(areas, rows[:, 1:], spans[:, None])
    return areas


def _one_sided_planes(points: np.ndarray, neighbours: np.ndarray, masses: np.ndarray) -> Planes:
    """A plane for each neighbourhood, or for its nearest few where it reaches through a wall."""
    planes = fit_planes(points, neighbours, masses)
    rows = np.flatnonzero(planes.roughness > 0.4)
    near = fit_planes(points, neighbours[rows, :8], masses)
    # So few points of a noisy sheet are seldom three times as flat by chance.
    better = 3 * near.roughness < planes.roughness[rows]
    for whole, part in zip(planes, near, strict=True):
        whole[rows[better]] = part[better]
    return planes
