"""Which points to keep while reading."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.cloud.cloud import PointCloud, with_dropped
from surfrecon.errors import InputError


class PointFilter:
    """A box and a choice of classes. It remembers what it turned away, to explain no result."""

    def __init__(
        self, crop: ArrayLike | None, classes: int | Iterable[int] | None, keep_noise: bool
    ) -> None:
        self._keep_noise = keep_noise
        self._box = None if crop is None else _box(crop)
        self._classes = None if classes is None else _codes(classes)
        self._low, self._high = np.full(3, np.inf), np.full(3, -np.inf)
        self._present: set[int] = set()

    def apply(self, cloud: PointCloud, noise_classes: tuple[int, ...]) -> PointCloud:
        """Return the points that pass. Those of `noise_classes` pass only if asked for."""
        kept = cloud
        if self._classes is not None:
            if kept.classes is None:
                raise InputError("it has no classes to pick from")
            kept = kept.select(np.isin(kept.classes, self._classes))
        if self._box is not None:
            inside = (kept.points >= self._box[0]) & (kept.points <= self._box[1])
            kept = kept.select(inside.all(axis=1))
        if noise_classes and self._classes is None and not self._keep_noise:
            is_noise = np.isin(np.arange(256), noise_classes)[kept.classes]
            if is_noise.any():
                kept = with_dropped(kept.select(~is_noise), kept.dropped, int(is_noise.sum()))
        if len(cloud) and not len(kept):
            self._low = np.minimum(self._low, cloud.points.min(axis=0))
            self._high = np.maximum(self._high, cloud.points.max(axis=0))
            if cloud.classes is not None:
                self._present.update(np.unique(cloud.classes).tolist())
        return kept

    def why_empty(self) -> str:
        """Say where the points were, after none has passed."""
        low, high = (", ".join(f"{x:.10g}" for x in end) for end in (self._low, self._high))
        classes = f", in classes {sorted(self._present)}" if self._present else ""
        if self._box is None and self._classes is None:
            return "all its points are classed as noise; --keep-outliers keeps them"
        return (
            "no points are left by the crop or the classes; "
            f"they lie from ({low}) to ({high}){classes}"
        )


def _box(crop: ArrayLike) -> np.ndarray:
    try:
        box = np.array(crop, np.float64)
    except (TypeError, ValueError):
        box = np.empty(0)
    if box.shape != (2, 3) or not (box[0] <= box[1]).all():
        raise InputError(
            f"crop must be corners (low, high) of x, y, z with low <= high, not {crop!r}"
        )
    return box


def _codes(classes: int | Iterable[int]) -> list[int]:
    codes = list(classes) if isinstance(classes, Iterable) else [classes]
    if not codes or not all(isinstance(c, int | np.integer) and 0 <= c < 256 for c in codes):
        raise InputError(f"classes must be whole numbers from 0 to 255, not {classes!r}")
    return codes
