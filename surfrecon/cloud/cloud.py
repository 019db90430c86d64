"""The point cloud."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon.errors import InputError
from surfrecon.formats.colors import to_bytes

_PER_POINT = ("points", "normals", "colors", "viewpoints", "classes")
# What a merged cloud holds for the points of a part that lacks the field.
_UNKNOWN = {"normals": 0.0, "colors": 128, "viewpoints": np.nan, "classes": 0}


@dataclass(frozen=True, eq=False, repr=False)
class PointCloud:
    """Points in space, with what else is known of each. An absent field is None.

    Arrays of any integer or float type are converted, and rows with a non-finite coordinate are
    dropped. An array that needs no change is shared with the caller, not copied.

    >>> PointCloud([[0, 0, 0], [1, 0, 0], [np.nan, 0, 0]], normals=[[0, 0, 2]] * 3)
    PointCloud(2 points, normals, 1 dropped)
    """

    points: np.ndarray
    """(n, 3) float64, C-contiguous."""
    _: KW_ONLY
    normals: np.ndarray | None = None
    """(n, 3) float64. Rows are unit, or zero where unknown."""
    colors: np.ndarray | None = None
    """(n, 3) uint8. Given as integers up to 255 or 65535, or as floats up to 1."""
    viewpoints: np.ndarray | None = None
    """(n, 3) float64, the sensor's position for each point, NaN where unknown. Given as (3,), it
    becomes a read-only view of that one position."""
    classes: np.ndarray | None = None
    """(n,) uint8, LAS classification codes."""
    crs: str | None = None
    """The coordinate reference system, as WKT or as "EPSG:code"."""
    dropped: int = 0
    """How many rows were dropped for a non-finite coordinate."""

    def __post_init__(self) -> None:
        # Widening a signalling NaN sets the "invalid" flag.
        with np.errstate(invalid="ignore", over="ignore"):
            points = np.ascontiguousarray(_numbers("points", self.points, (-1, 3)), np.float64)
            rules = (_normals, _colors, _viewpoints, _classes)
            for name, rule in zip(_PER_POINT[1:], rules, strict=True):
                if (given := getattr(self, name)) is not None:
                    self._set(name, rule(given, len(points)))
        self._set("points", points)
        if not isinstance(self.crs, str | None):
            raise InputError(f"crs must be a string, not {type(self.crs).__name__}")
        if not isinstance(self.dropped, int | np.integer) or self.dropped < 0:
            raise InputError(f"dropped must be a count, not {self.dropped!r}")
        if not (finite := np.isfinite(points)).all():
            self._keep(finite.all(axis=1))
        self._set("dropped", int(self.dropped) + len(points) - len(self))

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        fields = [name for name in (*_PER_POINT[1:], "crs") if getattr(self, name) is not None]
        dropped = [f"{self.dropped:,} dropped"] if self.dropped else []
        return f"PointCloud({', '.join([f'{len(self):,} points', *fields, *dropped])})"

    def select(self, rows: ArrayLike | slice) -> "PointCloud":
        """Return the cloud of `rows`: a boolean mask, indices or a slice."""
        part = copy.copy(self)
        part._keep(rows)
        return part

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _keep(self, rows: ArrayLike | slice) -> None:
        index = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        if index.dtype == bool and index.shape == (len(self),):
            index = np.flatnonzero(index)
        if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
            raise InputError(f"rows must be indices, a slice or a mask of {len(self)} booleans")
        for name in _PER_POINT:
            if (values := getattr(self, name)) is None:
                continue
            if name == "viewpoints" and values.strides[0] == 0:
                self._set(name, _viewpoints(values[0], len(index)))
            else:
                self._set(name, values.take(index.astype(np.intp, copy=False), axis=0))
        if self.normals is not None and not self.normals.any():
            self._set("normals", None)
        if self.viewpoints is not None:
            self._set("viewpoints", _viewpoints(self.viewpoints, len(index)))


def with_dropped(cloud: PointCloud, dropped: int) -> PointCloud:
    """Return `replace(cloud, dropped=dropped)` without checking every array again."""
    same = copy.copy(cloud)
    same._set("dropped", dropped)
    return same


def merge(clouds: Sequence[PointCloud]) -> PointCloud:
    """Join clouds end to end, in the coordinate system of the first that names one."""
    if len(clouds) == 1:
        return clouds[0]
    fields: dict[str, Any] = {}
    for name, unknown in _UNKNOWN.items():
        parts = [getattr(cloud, name) for cloud in clouds]
        if (model := next((part for part in parts if part is not None), None)) is not None:
            blank = np.full(model.shape[1:], unknown, model.dtype)
            fields[name] = np.concatenate(
                [
                    np.broadcast_to(blank, (len(cloud), *blank.shape)) if part is None else part
                    for cloud, part in zip(clouds, parts, strict=True)
                ]
            )
    return PointCloud(
        np.concatenate([cloud.points for cloud in clouds]),
        crs=next((cloud.crs for cloud in clouds if cloud.crs), None),
        dropped=sum(cloud.dropped for cloud in clouds),
        **fields,
    )


def _numbers(name: str, given: ArrayLike, *shapes: tuple[int, ...]) -> np.ndarray:
    """Return real numbers in one of `shapes`, where -1 stands for any length."""
    wanted = str(shapes[0]).replace("-1", "n")
    try:
        array = np.asarray(given)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of shape {wanted}: {error}") from None
    if array.dtype.kind not in "iuf":
        found = array.dtype if array.ndim else type(given).__name__
        raise InputError(f"{name} must be an array of integers or floats, not {found}")
    if not any(s == array.shape or (s[0] == -1 and s[1:] == array.shape[1:]) for s in shapes):
        hint = "; transpose it" if array.ndim == 2 and len(array) == 3 != array.shape[1] else ""
        raise InputError(f"{name} must have shape {wanted}, not {array.shape}{hint}")
    if isinstance(given, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(given), np.nan, array)
    return array


def _normals(given: ArrayLike, count: int) -> np.ndarray | None:
    array = _numbers("normals", given, (count, 3))
    normals = np.ascontiguousarray(array, np.float64)
    squares = np.einsum("ij,ij->i", normals, normals)
    if not count or (squares.min() > 1 - 1e-14 and squares.max() < 1 + 1e-14):
        return normals if count else None
    unknown = ~((squares > 1e-300) & (squares < np.inf))
    if unknown.all():
        return None
    squares[unknown] = 1
    own = not np.may_share_memory(normals, array)
    normals = np.divide(normals, np.sqrt(squares, out=squares)[:, None], normals if own else None)
    normals[unknown] = 0
    return normals


def _colors(given: ArrayLike, count: int) -> np.ndarray | None:
    colors = _numbers("colors", given, (count, 3))
    if colors.dtype != np.uint8 and ((colors <= -1) | (colors > 65535)).any():
        raise InputError("colors must be integers from 0 to 255 or 65535, or floats from 0 to 1")
    converted = to_bytes(colors, 255 if colors.dtype == np.uint8 else None)
    return np.zeros((count, 3), np.uint8) if converted is None else converted


def _viewpoints(given: ArrayLike, count: int) -> np.ndarray | None:
    views = _numbers("viewpoints", given, (count, 3), (3,))
    if views.ndim == 2 and count and views.strides[0] == 0:
        views = views[0]
    views = views.astype(np.float64, copy=False)
    known = np.isfinite(views).all(axis=-1, keepdims=True)
    if not count or not known.any():
        return None
    if views.ndim == 1:
        return np.broadcast_to(views, (count, 3))
    return np.ascontiguousarray(views if known.all() else np.where(known, views, np.nan))


def _classes(given: ArrayLike, count: int) -> np.ndarray:
    classes = _numbers("classes", given, (count,))
    codes = np.ascontiguousarray(classes, np.uint8)
    if (codes != classes).any():
        raise InputError("classes must be whole numbers from 0 to 255")
    return codes
