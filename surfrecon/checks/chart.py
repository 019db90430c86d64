"""The colours of deviations, and the histogram that is their legend.

Pillow draws it, since importing matplotlib would take longer than all the rest of a preview.
"""

import math
from typing import NamedTuple

import numpy as np
from PIL import ImageDraw

from surfrecon._support.rounding import round_above
from surfrecon.mesh.distance import summarise
from surfrecon.spatial.boxes import longest_side

UNMEASURED = (110, 110, 110)
_WITHIN = (158, 204, 153)
_INSIDE = (50, 55, 150), (85, 140, 190), (175, 218, 234)  # from the deepest
_OUTSIDE = (252, 185, 110), (228, 75, 50), (165, 0, 40)
_RAMP = np.array([*_INSIDE, (255, 255, 190), *_OUTSIDE])
_BARS, _STRIP = 99, 18  # the count of the bars, and the height in pixels of the colours under them


class ColorScale(NamedTuple):
    """Blue for inside and red for outside, and one calm green for all within a `tolerance`."""

    limit: float  # the deviation at which the colours end
    tolerance: float | None

    def __call__(self, deviations: np.ndarray) -> np.ndarray:
        """(n, 3) uint8, and grey for NaN."""
        stops = np.linspace(-self.limit, self.limit, len(_RAMP))
        colors = np.column_stack([np.interp(deviations, stops, channel) for channel in _RAMP.T])
        if self.tolerance is not None:
            colors[np.abs(deviations) <= self.tolerance] = _WITHIN
        colors[np.isnan(deviations)] = UNMEASURED
        return colors.round().astype(np.uint8)


def color_scale(
    vertices: np.ndarray, deviations: np.ndarray, tolerance: float | None
) -> ColorScale:
    """The scale for these deviations from a mesh."""
    if tolerance is not None:
        return ColorScale(3 * tolerance, tolerance)
    # A few stray points must not set the scale, nor rounding where the fit is exact.
    usual = float(np.nanpercentile(np.abs(deviations), 98))
    return ColorScale(max(usual, 1e-9 * longest_side(vertices)), None)


def draw_histogram(
    pen: ImageDraw.ImageDraw, box: tuple[int, ...], deviations: np.ndarray, scale: ColorScale
) -> None:
    """Bars within the pixels (left, top, right, bottom), and their labels around those."""
    (left, top, right, bottom), reach = box, 1.5 * scale.limit
    counts, edges = np.histogram(deviations.clip(-reach, reach), _BARS, (-reach, reach))
    sides, floor = np.linspace(left, right, _BARS + 1).round(), bottom - _STRIP
    rise = (floor - top) / counts.max()

    def write(x: float, y: float, text: str, anchor: str, size: int = 15) -> None:
        pen.text((x, y), text, "black", anchor=anchor, font_size=size)

    for bar, color in enumerate(map(tuple, scale((edges[:-1] + edges[1:]) / 2).tolist())):
        start, stop = sides[bar : bar + 2]
        pen.rectangle((start, floor, stop, bottom), color)
        pen.rectangle((start, floor - rise * counts[bar], stop, floor), color, "darkgrey")
    pen.line([(left, top), (left, bottom), (right, bottom)], "black")
    for length in _ticks(-reach, reach, 12):
        x = left + (right - left) * (length + reach) / (2 * reach)
        pen.line([(x, bottom), (x, bottom + 5)], "black")
        write(x, bottom + 8, f"{length:g}", "mt")
    for count in _ticks(0, counts.max(), min(counts.max(), 4)):
        pen.line([(left - 5, y := floor - rise * count), (left, y)], "black")
        write(left - 8, y, f"{count:,.0f}", "rm")
    legend = (
        "Distance from the mesh to each point: negative inside, positive outside. "
        "The end bars hold all beyond. Grey surface has no point near it."
    )
    write((left + right) / 2, bottom + 28, legend, "mt")
    summary = summarise(deviations)
    figures = ", ".join(f"{name} {summary[name]:.3g}" for name in ("mean", "rms", "p95", "max"))
    if scale.tolerance is not None:
        within = np.mean(np.abs(deviations) <= scale.tolerance)
        figures += f"; {within:.2%} within ±{scale.tolerance:g}"
    write(left, top - 10, f"{len(deviations):,} points: {figures}", "ls", 18)


def _ticks(low: float, high: float, most: int) -> np.ndarray:
    """The multiples of a round step from `low` to `high`, which are `most` steps apart at most."""
    step = round_above((high - low) / most)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
