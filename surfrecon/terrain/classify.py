"""Ground classes for a cloud in memory, or from files to a file."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from surfrecon._support.parallel import Progress, report, running
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import Paths, _files, as_cloud, count_points, read_files, stream_points
from surfrecon.errors import InputError
from surfrecon.formats.atomic import PathLike, check_outputs, replacing
from surfrecon.formats.files import identify, naming
from surfrecon.formats.local_frame import middle
from surfrecon.formats.notes import header_notes
from surfrecon.formats.scan import Scan
from surfrecon.formats.write_arrays import Geometry
from surfrecon.formats.write_file import check_format
from surfrecon.formats.write_las import LAS_SUFFIXES, check_alike, copy_las, write_las
from surfrecon.formats.write_ply import header, vertex_records
from surfrecon.spatial.boxes import box_around, hull
from surfrecon.terrain.ground.growth import GROUND, LOW_NOISE, OTHER
from surfrecon.terrain.intake import BYTES_PER_POINT, Intake, checked_building
from surfrecon.terrain.quality import require_plan
from surfrecon.terrain.scans import Scans
from surfrecon.terrain.search import ground_of

if TYPE_CHECKING:
    from distributed import Client

_UNDECIDED = (0, OTHER, GROUND)  # the classes that do not say what else a point is
_NOISE = (LOW_NOISE, 18)


def classify_ground(
    source: Any,
    *,
    building: float | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> PointCloud:
    """Return the cloud with `classes`: 2 for the ground, 7 for low noise, and 1 for the rest.

    source: files, a `PointCloud` or an (n, 3) array, with z up. Without a CRS, it is in metres.
    building: the width of the largest building, in the plan's unit. By default 100 metres.

    A point that is not ground keeps any class of its own, such as 6 for a building.

    >>> x, y = np.random.default_rng(0).uniform(0, 30, (2, 4000))
    >>> shed = (abs(x - 15) < 3) & (abs(y - 15) < 2)
    >>> cloud = classify_ground(np.column_stack([x, y, x / 10 + 3 * shed]))
    >>> bool(((cloud.classes == 1) == shed).all())
    True
    """
    widest = checked_building(building)
    with running(threads, progress), ExitStack() as stack:
        cloud = as_cloud(source, fields=None, keep_outliers=True)
        usable = cloud if cloud.classes is None else cloud.select(~np.isin(cloud.classes, _NOISE))
        classifier = _Classifier(Scans(usable, all_points=True), Intake(stack), widest)
        return replace(cloud, classes=classifier(cloud.points, cloud.classes))


def classify_file(
    paths: Paths,
    output: PathLike,
    *,
    building: float | None = None,
    columns: str | Sequence[str] | None = None,
    memory: str | float | None = None,
    client: "Client | None" = None,
    workdir: PathLike | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """`classify_ground` from files of any size to one LAS, LAZ or PLY file. Returns the report.

    From LAS or LAZ to either, nothing changes but the classes. The options are those of
    `open_terrain`, and `workdir` is by default the output's folder.
    """
    files, widest = _files(paths), checked_building(building)
    as_las = check_format(output, (*LAS_SUFFIXES, ".ply")) in LAS_SUFFIXES
    check_outputs([output], files)
    if copies := as_las and _are_las(files):
        check_alike(files)
    with running(threads, progress), ExitStack() as stack:
        intake = Intake(stack, memory, client, workdir or Path(output).parent, threads, files)
        scans = Scans(files, columns, all_points=True)
        classifier = _Classifier(scans, intake, widest)
        if copies:
            copy_las(files, output, classifier)
        else:
            clouds = _reader(files, columns, scans, intake.spare)
            if as_las:
                write_las(output, map(classifier.scan, clouds()), _box(clouds()))
            else:
                _write_ply(output, map(classifier.scan, clouds()), sum(map(len, clouds())))
    counts = {str(code): int(n) for code, n in enumerate(classifier.counts) if n}
    facts = {"points_read": sum(counts.values()), "dropped": scans.dropped, "classes": counts}
    return facts | {"crs": scans.placement.stored, "output": os.fspath(output)}


class _Classifier:
    """Finds the ground of the scans, and then gives classes to points as the first stores them."""

    def __init__(self, scans: Scans, intake: Intake, building: float | None) -> None:
        held, some = intake.first_pass(scans)
        ranges = np.abs(some - middle(some)).max(axis=1)  # Far blunders must not get it refused.
        require_plan(ground_of(some[ranges <= np.quantile(ranges, 0.9, method="higher")]))
        self._scans, self._sieve = scans, intake.sieve(scans, held, some, building)
        self.counts = np.zeros(256, int)

    def __call__(self, points: np.ndarray, old: np.ndarray | None) -> np.ndarray:
        projection = self._scans.placement.projection
        classes = self._sieve.classes(projection(points) if projection.moves else points)
        if old is not None:
            kept = np.isin(old, _NOISE) | ((classes != GROUND) & ~np.isin(old, _UNDECIDED))
            classes[kept] = old[kept]
        self.counts += np.bincount(classes, minlength=256)
        report("Writing", int(self.counts.sum()), self._scans.declared)
        return classes

    def scan(self, cloud: PointCloud) -> Scan:
        """A cloud as the writers take it, with its new classes."""
        classes = self(cloud.points, cloud.classes)
        fields = {name: values for name, values in cloud.fields.items() if name != "classification"}
        arrays = cloud.points, cloud.normals, cloud.colors
        return Scan(*arrays, classes=classes, fields=fields, crs=cloud.crs)


def _are_las(files: list[Path]) -> bool:
    kinds = set()
    for path in files:
        with naming(path):
            kinds.add(identify(path) == "las")
    if len(kinds) > 1:
        raise InputError(
            "cannot join LAS files and others in one LAS file; classify each kind apart"
        )
    return kinds.pop()


def _reader(
    files: list[Path], columns: str | Sequence[str] | None, scans: Scans, spare: float
) -> Callable[[], Iterator[PointCloud]]:
    """What gives all the points, in clouds that have the same fields, as often as it is called."""
    stream = partial(stream_points, fields=None, keep_outliers=True)
    if all(count_points(path) is not None for path in files):
        firsts = (next(stream(path, chunk=1 << 10)) for path in files)
        kinds = {
            (c.normals is None, c.colors is None, *((k, v.dtype) for k, v in c.fields.items()))
            for c in firsts
        }
        if len(kinds) == 1:
            return partial(stream, files, chunk=1 << 18)
        if scans.declared * BYTES_PER_POINT > spare:
            raise InputError(
                "the files have different fields, and are too large to join within the memory; "
                "classify them one at a time"
            )
    return [read_files(files, columns, keep_outliers=True)].__iter__


def _box(clouds: Iterator[PointCloud]) -> np.ndarray:
    return hull(np.array([box_around(each.points) for each in clouds]))


def _write_ply(output: PathLike, scans: Iterator[Scan], count: int) -> None:
    with replacing(output) as file:
        for scan in scans:
            assert scan.classes is not None
            fields = (*scan.fields.items(), ("classification", scan.classes))
            # The type that holds 64-bit integers must not change from one part to the next.
            fields = tuple((k, v.astype(float) if v.itemsize == 8 else v) for k, v in fields)
            notes = header_notes({"crs": scan.crs})
            geometry = Geometry(scan.points, None, scan.normals, scan.colors, None, notes, fields)
            if not file.tell():
                file.write(header(geometry, count, None))
            file.writelines(vertex_records(geometry, False))
