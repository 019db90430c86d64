"""Fit one tile with its halo, and keep what the tile owns."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surfrecon.cloud.samples import Samples, sorted_samples
from surfrecon.errors import InputError
from surfrecon.solvers.patches import Patches, make_patches
from surfrecon.spatial.boxes import holds
from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.tree import build_tree
from surfrecon.spatial.vectors import dots
from surfrecon.surface.fit import Fitting
from surfrecon.tiles import archive
from surfrecon.tiles.folder import tile_file
from surfrecon.tiles.guide import load_guide, turns
from surfrecon.tiles.plan import Plan
from surfrecon.tiles.spill import read_spilled

# In patch radii. The patch that covers a point can be centred this far off, in the next tile,
# which lays its own patches out differently.
_OVERLAP = 0.6
_SURPLUS = 1.1  # over its capacity, up to which a tile keeps all its points


class Tile(NamedTuple):
    samples: Samples | None  # None if there is no surface here
    levels: list[Patches | None]
    report: dict[str, Any]


def load_tile(folder: Path, number: int) -> Tile:
    """A tile that `fit_tile` has finished."""
    return archive.load(tile_file(folder, "fit", number))


def fit_tile(folder: Path, number: int, plan: Plan, fitting: Fitting) -> None:
    """Save the finest levels of a tile's points."""
    points, result = tile_file(folder, "points", number), tile_file(folder, "fit", number)
    if not result.exists():
        archive.save(result, _fitted(folder, points, number, plan, fitting))


def _fitted(folder: Path, path: Path, number: int, plan: Plan, fitting: Fitting) -> Tile:
    cloud = read_spilled(path, _SURPLUS * plan.capacity / plan.counts[number])
    box, guide = plan.boxes[number], load_guide(folder)
    own = holds(box, cloud.points)
    facts: dict[str, Any] = {"points": int(own.sum()), "points_used": 0, "normals_repaired": 0}
    try:
        # Even a tile of a solid encloses nothing, so its own winding number means nothing.
        found = fitting._replace(surface="open", flip=False).clean(cloud, len(cloud) / plan.points)
    except InputError as error:
        return Tile(None, [], facts | {"failure": str(error)})
    hinted = any(part is not None for part in (cloud.normals, cloud.viewpoints, fitting.viewpoint))
    found.normals[turns(found, guide, hinted) < 0] *= -1
    used = own & (found.places >= 0)
    facts |= {name: found.report[name] for name in ("spacing", "noise")}
    facts["points_used"] = int(used.sum())
    if cloud.normals is not None:
        agreement = dots(cloud.normals[used], found.normals[found.places[used]])
        facts["normals_repaired"] = int(np.count_nonzero(agreement <= 0))
    handed = [found]
    del cloud, found, guide
    samples, levels = fitting.fit(handed)
    if not (kept := holds(box, samples.tree.points)).any():
        return Tile(None, [], facts)
    colors = None if samples.colors is None else samples.colors[kept]
    arrays = samples.tree.points, samples.normals, samples.areas, samples.variances
    samples = sorted_samples(*(values[kept] for values in arrays), colors)  # type: ignore[call-arg]
    return Tile(samples, [_owned(level, box, samples) for level in levels[: plan.depth]], facts)


def _owned(level: Patches, box: np.ndarray, samples: Samples) -> Patches | None:
    """The patches in the box or over its samples, without the arrays that only `std` needs."""
    gaps = nearest(samples.tree, level.tree.points, 1)[1]
    rows = np.flatnonzero(holds(box, level.tree.points) | (gaps < _OVERLAP * level.radii))
    if not rows.size:
        return None
    centres = build_tree(level.tree.points[rows])
    rows = rows[centres.order]
    fields = level.sites[rows], level.weights[rows], level.bases
    unused = level.noise[:0].copy(), level.amplitudes[:0].copy()
    return make_patches(centres, level.support, level.radii[rows], *fields, *unused)
