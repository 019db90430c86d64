"""The terrain that users hold: h(x, y) within its outline, and all that is made from it."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon._support.jobs import InMemory, Store
from surfrecon._support.memory import require_memory
from surfrecon._support.parallel import report, running, thread_count
from surfrecon._support.rounding import round_below
from surfrecon.errors import InputError, InputWarning
from surfrecon.export.options import OutputOptions
from surfrecon.export.result import write_result
from surfrecon.formats.atomic import PathLike, all_or_none, check_outputs
from surfrecon.formats.local_frame import middle
from surfrecon.formats.write_file import check_format
from surfrecon.formats.write_lines import LINE_SUFFIXES, Line, write_lines
from surfrecon.formats.write_raster import RASTER_SUFFIXES, Raster, write_raster
from surfrecon.mesh.mesh import Mesh
from surfrecon.terrain.boundary import Boundary
from surfrecon.terrain.contours import round_interval, trace
from surfrecon.terrain.kriging import Kriging
from surfrecon.terrain.outline import extent, polygons_of, wide_gaps, within
from surfrecon.terrain.quality import assess, require_plan
from surfrecon.terrain.scans import Scans
from surfrecon.terrain.search import Ground
from surfrecon.terrain.strays import without_strays
from surfrecon.terrain.target import check_target
from surfrecon.terrain.tin import lean_tin
from surfrecon.terrain.volume import Base, level_base, measure, survey_base, taut_base
from surfrecon.terrain.windows import Each, Window, each_here, window_over

_FEWEST_SAMPLES = 40_000  # of h for a TIN or a volume, so that a sparse survey's curves count


class Terrain:
    """The height of the ground: `h(x, y)`, which is NaN outside `outline`. See `fit_terrain`.

    It keeps the points, and each call fits the patches that it needs, so ask for many places
    at once.

    outline: a shapely geometry.
    crs: the system of x, y and h, or None. It is the first scan's, or the local UTM zone where that
        is in degrees or Earth-centred.
    report: the counts of points, `spacing`, `noise` and the `leave_one_out` error, for JSON.
    """

    def __init__(
        self,
        ground: Ground,
        scans: Scans,
        boundary: Boundary | None,
        fill_holes: float | None,
        each: Each | None = None,
        store: Store | None = None,
    ) -> None:
        self._placement = placement = scans.placement
        steepness = placement.steepness(shapely.Point(middle(ground.sample[:, :2])))
        ground, strays = without_strays(ground, steepness, store or InMemory())
        require_plan(ground)
        self._model, self._inputs = Kriging(ground, steepness), scans.paths
        self._threads = thread_count()
        self._each = each or partial(each_here, self._threads)
        self.crs, spacing, self._site = placement.crs, self._model.spacing, ground.hull
        if boundary is not None:
            self._site = within(ground.hull, boundary.placed(placement, ground.hull), spacing)
        self.outline = self._site
        if fill_holes is not None:
            measured = ground.hull.difference(wide_gaps(ground, fill_holes, spacing))
            self.outline = self._site.intersection(measured)
            if not self.outline.area:
                raise InputError(f"all of the area is a gap wider than {fill_holes:g}")
        # Where points crowd around a scanner, the spacing of most of them would make a huge grid.
        self._step = max(spacing, np.sqrt(ground.hull.area / ground.count) / 3)
        report("Checking", 0, 0)
        quality, self._miss = assess(self._model, scans.classes is not None or scans.sifted > 0)
        self.report: dict[str, Any] = {
            "points_read": scans.read,
            "points_used": scans.used - strays,
            "not_ground": scans.sifted,
            "outliers": strays,
            "no_data": scans.no_data,
            "dropped": scans.dropped,
            "classes_used": scans.classes,
            "spacing": spacing,
            **quality,
            "area": self.outline.area * placement.area_scale(self.outline),
            **placement.facts(self.outline),
        }

    def __repr__(self) -> str:
        return f"<Terrain of {self.report['points_used']:,} points, {extent(self.outline)}>"

    def __call__(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The heights, in the shape that `x` and `y` broadcast to."""
        return self._at(x, y, deviations=False)

    def std(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The standard deviations of those heights: small among the points, and large in gaps."""
        return self._at(x, y, deviations=True)

    def raster(self, cell_size: float | None = None) -> tuple[np.ndarray, Raster]:
        """Float32 heights at the centres of cells, in rows from the north, and where they lie."""
        window = self._window(cell_size)
        require_memory(*window.shape, task="this raster", instead="Use `save`, or larger cells")
        return np.vstack(list(self._bands(window))), window.raster

    def mesh(self, tolerance: float | None = None) -> Mesh:
        """A lean TIN whose heights are within `tolerance` of h, cut exactly at the outline.

        Like any mesh, it is in the coordinates of the first scan.
        """
        return self._placement.as_stored(self._tin(tolerance))

    def _tin(self, tolerance: float | None) -> Mesh:
        if tolerance is None:
            # Twice the deviation of a normal error with this median, so that noise gets no faces.
            noise, ground = 3 * self._miss, self._model.ground
            least = np.sqrt(ground.hull.area / ground.count) / 100 / self._model.steepness
            tolerance = float(f"{max(noise, least):.2g}")
        tolerance = number("tolerance", tolerance)
        step = self._sampling(self.outline, 0.5)
        vertices, faces = lean_tin(self._model, self.outline, tolerance, step, self._each)
        return Mesh(vertices, faces, report=self.report | {"tolerance": tolerance})

    def contours(self, interval: float | None = None, cell_size: float | None = None) -> list[Line]:
        """The lines at multiples of `interval`, each with (n, 3) `points`, from the lowest up.

        They are smoothed over about `cell_size`. Higher ground lies on their left.
        """
        interval = self._interval(interval)
        if cell_size is None:  # A dense scan has far more detail than lines so far apart can show.
            coarse = min(interval * self._model.steepness / 2, self.outline.area**0.5 / 200)
            cell_size = max(self._sampling(self.outline, 1.0), coarse)
        return trace(
            self._model, self.outline, interval, number("cell_size", cell_size), self._each
        )

    def _interval(self, interval: float | None) -> float:
        if interval is not None:
            return number("interval", interval)
        x, y, z = self._model.ground.sample.T[:3]
        inside = z[shapely.intersects_xy(self.outline, x, y)]
        return round_interval(float(np.ptp(inside if len(inside) > 10 else z)), self._miss)

    def save(
        self,
        path: PathLike,
        *,
        cell_size: float | None = None,
        tolerance: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Write a raster, LandXML, a mesh or contours, by the suffix. Returns the report.

        `options` are for a mesh, as in `reconstruct_file`: `ascii`, `up`, `origin`, `scale`...
        Contours take an `interval`.
        Any format takes `preview`, a PNG file for the hillshade. Both are written, or neither.
        """
        preview, interval = options.pop("preview", None), options.pop("interval", None)
        suffix = check_target(path, self._inputs, cell_size, tolerance, interval, options)
        check_outputs([path, preview], self._inputs)
        others: list[Any] = []
        stale: list[Path] = []
        with all_or_none():
            if suffix in RASTER_SUFFIXES:
                window = self._window(cell_size)
                others, stale = write_raster(path, window.raster, self._bands(window), self.crs)
                facts = self.report | window.raster._asdict()
            elif suffix in LINE_SUFFIXES:
                lines = self.contours(interval := self._interval(interval), cell_size)
                if not lines:
                    message = f"the ground passes no multiple of {interval:g}: it has no contours"
                    warnings.warn(message, InputWarning, stacklevel=2)
                write_lines(path, lines, self.crs)
                facts = self.report | {"interval": interval, "contours": len(lines)}
            elif suffix == ".xml":
                from surfrecon.formats.write_landxml import write_landxml

                facts = dict((tin := self._tin(tolerance)).report)
                write_landxml(path, tin.vertices, tin.faces, self.crs)
            else:
                facts = write_result(self.mesh(tolerance), None, path, OutputOptions(**options))
            if preview is not None:
                self.draw(preview)
                others.append(preview)
        for old in stale:
            old.unlink(missing_ok=True)
        return facts | ({"other_files": list(map(os.fspath, others))} if others else {})

    def draw(self, path: PathLike) -> None:
        """Write a PNG of the hillshade, with contours."""
        from surfrecon.terrain.preview import draw_terrain

        check_format(path, [".png"])
        draw_terrain(path, *self._picture(self.outline), self._relief)

    def volume(
        self, base: "float | Terrain | None" = None, *, preview: PathLike | None = None
    ) -> dict[str, Any]:
        """The report, with `fill` above the base, `cut` below it, `net` and `uncertainty`.

        base: a level, or an earlier survey. By default the taut surface through the rim.
        preview: a PNG file, to draw the map of cut and fill in.

        Volumes are on the ground, in the cube of the plan's unit. The uncertainty is one standard
        deviation.
        """
        if preview is not None:
            check_format(preview, [".png"])
        parts = [(area, over) for area, over in self._bases(base) if area.area]
        areas = [self._placement.area_scale(area) for area, _ in parts]
        scales = abs(self._placement.height_scale) * np.array(areas)[:, None]
        sums = [
            measure(self._model, over, area, self._sampling(area, 1.0), self._each)
            for area, over in parts
        ]
        fill, cut, variance = np.sum(sums * scales ** np.array([1, 1, 2]), axis=0)
        if self._placement.height_scale < 0:  # More depth is less earth.
            fill, cut = cut, fill
        facts = self.report | {
            "base": "rim" if base is None else "scan" if isinstance(base, Terrain) else float(base),
            "fill": float(fill),
            "cut": float(cut),
            "net": float(fill - cut),
            "uncertainty": float(variance**0.5),
            "area": float(np.dot(areas, [area.area for area, _ in parts])),
        }
        if preview is not None:
            self._draw_changes(preview, parts, f"Fill {fill:,.5g}, cut {cut:,.5g}")
        return facts

    @property
    def _relief(self) -> float:
        """What turns a z into a height that has true slopes over the plan."""
        return float(np.sign(self._placement.height_scale) * self._model.steepness)

    def _bases(self, base: "float | Terrain | None") -> list[tuple[shapely.Geometry, Base]]:
        """The areas to measure, each with its base."""
        if base is None:
            return [
                (polygon.intersection(self.outline), taut_base(self._model, polygon))
                for polygon in polygons_of(self._site)
            ]
        if isinstance(base, Real):
            return [(self.outline, level_base(float(floats("base", base))))]
        if not isinstance(base, Terrain):
            raise InputError(f"base must be a level or a Terrain, not {type(base).__name__}")
        site = self.outline, self.crs, self._model.steepness
        return [survey_base(*site, base._model, base.outline, base.crs)]

    def _draw_changes(
        self, path: PathLike, parts: list[tuple[shapely.Geometry, Base]], title: str
    ) -> None:
        from surfrecon.terrain.preview import draw_changes

        window, heights = self._picture(shapely.union_all([area for area, _ in parts]))
        changes, centres = np.full(window.shape, np.nan), window.centres()
        for area, base in parts:
            inside = window.inside(window.clip(area))
            under = base.model.heights if base.model else base.heights
            changes[inside] = heights[inside] - under(centres[inside])
        draw_changes(path, window, heights * self._relief, np.sign(self._relief) * changes, title)

    def _picture(self, area: shapely.Geometry) -> tuple[Window, np.ndarray]:
        from surfrecon.terrain.preview import PIXELS

        west, south, east, north = area.bounds
        size = min(max(east - west, north - south) / PIXELS, np.sqrt(area.area) / 20)
        window = window_over(area, max(size, min(self._step / 3, 3 * size)))
        return window, np.vstack(list(self._bands(window, area)))

    def _at(self, x: ArrayLike, y: ArrayLike, deviations: bool) -> np.ndarray:
        places = np.stack(np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float)), axis=-1)
        values = np.full(places.shape[:-1], np.nan)
        # The margin keeps the outline's own vertices inside, in spite of rounding.
        outline = self.outline.buffer(1e-6 * self._step, quad_segs=1)
        inside = shapely.intersects_xy(outline, places[..., 0], places[..., 1])
        with running(self._threads):
            found = self._model.estimate(places[inside], deviations=deviations)
        values[inside] = found.deviations if deviations else found.heights
        return values[()]

    def _window(self, cell_size: float | None) -> Window:
        # The margin keeps a grid of points from falling just short of its own spacing.
        size = round_below(1.15 * self._step) if cell_size is None else cell_size
        return window_over(self.outline, number("cell_size", size))

    def _sampling(self, area: shapely.Geometry, spacings: float) -> float:
        """The step at which h is sampled over an area."""
        west, south, east, north = area.bounds
        return min(
            spacings * self._step, ((east - west) * (north - south) / _FEWEST_SAMPLES) ** 0.5
        )

    def _bands(self, whole: Window, area: shapely.Geometry | None = None) -> Iterator[np.ndarray]:
        """The heights of a window, in bands of rows from the north."""
        parts, work = whole.parts(), partial(_heights, self._model, area or self.outline)
        done = zip(parts, self._each("Gridding", work, parts), strict=True)
        for _, band in groupby(done, lambda pair: pair[0].rows):
            yield np.hstack([heights for _, heights in band])


def _heights(model: Kriging, area: shapely.Geometry, window: Window) -> np.ndarray:
    heights, inside = np.full(window.shape, np.nan, np.float32), window.inside(window.clip(area))
    heights[inside] = model.heights(window.centres()[inside])
    return heights
