"""A file of points for each tile, which grows as the scan streams by."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surfrecon._support.chance import generator
from surfrecon.cloud.cloud import PointCloud, merge
from surfrecon.spatial.boxes import route
from surfrecon.tiles.archive import END, append
from surfrecon.tiles.folder import tile_file

_FIELDS = {"points": "3f8", "normals": "3f4", "colors": "3u1", "viewpoints": "3f8"}
_FIELDS["weights"] = "f8"


def spill(
    folder: Path, boxes: np.ndarray, clouds: Iterable[tuple[PointCloud, np.ndarray]]
) -> list[int]:
    """Give each point to every box within its halo. Returns how many each box got."""
    counts = [0] * len(boxes)
    for cloud, halos in clouds:
        names = [name for name in _FIELDS if getattr(cloud, name) is not None]
        records = np.empty(len(cloud), [(name, _FIELDS[name]) for name in names])
        for name in names:
            records[name] = getattr(cloud, name)
        for number, rows in route(boxes, cloud.points, halos):
            append(tile_file(folder, "points", number), records[rows])
            counts[number] += len(rows)
    for number in range(len(boxes)):
        append(tile_file(folder, "points", number), END)
    return counts


def read_spilled(path: Path, share: float) -> PointCloud:
    """The points of a tile's file, or a random `share` of them."""
    random, clouds = generator("points of a crowded tile"), []
    with path.open("rb") as file:
        while file.tell() < path.stat().st_size - len(END):
            records = np.load(file)
            if share < 1:
                records = records[random.random(len(records)) < share]
            clouds.append(PointCloud(**{name: records[name] for name in records.dtype.names}))
    return merge(clouds)
