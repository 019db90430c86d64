"""The point cloud."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from surfrecon.cloud.depth import unproject
from surfrecon.errors import InputError, InputWarning
from surfrecon.formats.colors import to_bytes
from surfrecon.formats.npy import array_scan

_PER_POINT = ("points", "normals", "colors", "viewpoints", "classes", "weights", "views")
# What a merged cloud holds for the points of a part that lacks the field.
_UNKNOWN = {
    "normals": 0.0,
    "colors": 128,
    "viewpoints": np.nan,
    "classes": 0,
    "weights": 1.0,
    "views": 0,
}
_MOST_VIEWS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class PointCloud:
    """Points in space, with what else is known of each. An absent field is None.

    Arrays of any integer or float type are converted, and rows with a non-finite coordinate are
    dropped. A writable array that needs no change is shared with the caller, not copied.

    >>> PointCloud([[0, 0, 0], [1, 0, 0], [np.nan, 0, 0]], normals=[[0, 0, 2]] * 3)
    PointCloud(2 points, normals, 1 dropped)
    """

    points: np.ndarray
    """(n, 3) float64, C-contiguous. Given as (n, 6), the last three columns are the normals."""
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
    weights: np.ndarray | None = None
    """(n,) float64, finite and not negative: each point's say in the fit. Only ratios count."""
    views: np.ndarray | None = None
    """(n,) int32, the number of each point's view, from 0: its file, or its scan in an E57 or PTX
    file. None stands for one view."""
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Other properties by name, such as intensity. Each is (n,), in a numeric type of its own."""
    crs: str | None = None
    """The coordinate reference system, as WKT or as "EPSG:code"."""
    dropped: int = 0
    """How many rows were dropped for a non-finite coordinate."""
    classed_as_noise: int = 0
    """How many points were left out while reading, because their LAS class is noise."""
    warnings: tuple[str, ...] = ()
    """What reading its files warned of. The report of a mesh repeats it."""

    def __post_init__(self) -> None:
        # Widening a signalling NaN sets the "invalid" flag.
        with np.errstate(invalid="ignore", over="ignore"):
            points = _writable(self._positions(), np.float64)
            rules = (_normals, _colors, _viewpoints, _classes, _weights, _views)
            for name, rule in zip(_PER_POINT[1:], rules, strict=True):
                if (given := getattr(self, name)) is not None:
                    self._set(name, rule(given, len(points)))
        self._set("points", points)
        self._set("fields", _fields(self.fields, len(points)))
        if not isinstance(self.crs, str | None):
            raise InputError(f"crs must be a string, not {type(self.crs).__name__}")
        for name in ("dropped", "classed_as_noise"):
            if not isinstance(count := getattr(self, name), int | np.integer) or count < 0:
                raise InputError(f"{name} must be a count, not {count!r}")
            self._set(name, int(count))
        if not (finite := np.isfinite(points)).all():
            self._keep(finite.all(axis=1))
        self._set("dropped", self.dropped + len(points) - len(self))

    @classmethod
    def from_depth(
        cls,
        depth: ArrayLike,
        intrinsics: ArrayLike,
        *,
        pose: ArrayLike | None = None,
        unit: float = 1.0,
        colors: ArrayLike | None = None,
    ) -> "PointCloud":
        """The view of a depth camera, row by row, with its `viewpoints`.

        In the camera's frame x is right, y is down and z is ahead.

        depth: (rows, columns), the z of each pixel. 0 is no return, and so is NaN or infinity.
        intrinsics: the camera's 3×3 matrix, with the centres of pixels at whole numbers.
        pose: the 4×4 matrix that takes the camera's frame to the world.
        unit: the length that a depth of 1 stands for, such as 0.001 for millimetres.
        colors: (rows, columns, 3), registered to the depth.

        >>> PointCloud.from_depth([[0, 2000]], [[4, 0, 0], [0, 4, 0], [0, 0, 1]], unit=1e-3).points
        array([[0.5, 0. , 2. ]])
        """
        points, sensor, pixels = unproject(depth, intrinsics, pose, unit)
        if colors is not None:
            colors = _numbers("colors", colors, (*pixels.shape, 3))[pixels]
        return cls(points, colors=colors, viewpoints=sensor)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 0.1 pickled no `fields`, which unlike the other defaults is not on the class.
        self.__dict__.update({"fields": {}} | state)

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        fields = [name for name in (*_PER_POINT[1:], "crs") if getattr(self, name) is not None]
        fields += [f"{len(self.fields)} fields"] if self.fields else []
        dropped = [f"{self.dropped:,} dropped"] if self.dropped else []
        return f"PointCloud({', '.join([f'{len(self):,} points', *fields, *dropped])})"

    def select(self, rows: ArrayLike | slice) -> "PointCloud":
        """Return the cloud of `rows`: a boolean mask, indices or a slice."""
        part = copy.copy(self)
        part._keep(rows)
        return part

    def _positions(self) -> np.ndarray:
        """Return the first three columns of `points`, and set what three more columns hold."""
        scan = array_scan(_numbers("points", self.points, (-1, 3), (-1, 6)))
        if scan.remark:
            warn(scan.remark, InputWarning, stacklevel=4)
            self._set("warnings", (*self.warnings, scan.remark))
        for name in ("normals", "colors"):
            if (values := getattr(scan, name)) is not None:
                if getattr(self, name) is not None:
                    raise InputError(f"points has six columns, so {name} must not be given too")
                self._set(name, values)
        return scan.points

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _keep(self, rows: ArrayLike | slice) -> None:
        index = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        if index.dtype == bool and index.shape == (len(self),):
            index = np.flatnonzero(index)
        if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
            raise InputError(f"rows must be indices, a slice or a mask of {len(self)} booleans")
        index = index.astype(np.intp, copy=False)
        self._set("fields", {name: values.take(index) for name, values in self.fields.items()})
        for name in _PER_POINT:
            if (values := getattr(self, name)) is None:
                continue
            if name == "viewpoints" and values.strides[0] == 0:
                self._set(name, _viewpoints(values[0], len(index)))
            else:
                self._set(name, values.take(index, axis=0))
        if self.normals is not None and not self.normals.any():
            self._set("normals", None)
        if self.viewpoints is not None:
            self._set("viewpoints", _viewpoints(self.viewpoints, len(index)))


def with_dropped(
    cloud: PointCloud, dropped: int, classed_as_noise: int = 0, heard: Iterable[str] = ()
) -> PointCloud:
    """Return the cloud with other counts of rows left out, and with more warnings.

    Unlike `replace`, this does not check every array again.
    """
    same = copy.copy(cloud)
    same._set("dropped", dropped)
    same._set("classed_as_noise", classed_as_noise)
    same._set("warnings", tuple(dict.fromkeys([*cloud.warnings, *heard])))
    return same


def as_views(cloud: PointCloud, first: int) -> PointCloud:
    """Return the cloud with its views numbered from `first`."""
    if not first:
        return cloud
    same = copy.copy(cloud)
    same._set(
        "views", np.full(len(cloud), first, np.int32) + (0 if cloud.views is None else cloud.views)
    )
    return same


def merge(clouds: Sequence[PointCloud]) -> PointCloud:
    """Join clouds end to end, in the coordinate system of the first that names one."""
    if len(clouds) == 1:
        return clouds[0]

    def joined(parts: list[np.ndarray | None], unknown: float | None = None) -> Any:
        if (model := next((part for part in parts if part is not None), None)) is None:
            return None
        if unknown is None:
            unknown = np.nan if model.dtype.kind == "f" else 0
        blank = np.full(model.shape[1:], unknown, model.dtype)
        return np.concatenate(
            [
                np.broadcast_to(blank, (len(cloud), *blank.shape)) if part is None else part
                for cloud, part in zip(clouds, parts, strict=True)
            ]
        )

    names = dict.fromkeys(name for cloud in clouds for name in cloud.fields)
    return PointCloud(
        np.concatenate([cloud.points for cloud in clouds]),
        crs=next((cloud.crs for cloud in clouds if cloud.crs), None),
        dropped=sum(cloud.dropped for cloud in clouds),
        classed_as_noise=sum(cloud.classed_as_noise for cloud in clouds),
        warnings=tuple(dict.fromkeys(line for cloud in clouds for line in cloud.warnings)),
        fields={name: joined([cloud.fields.get(name) for cloud in clouds]) for name in names},
        **{
            name: joined([getattr(cloud, name) for cloud in clouds], unknown)
            for name, unknown in _UNKNOWN.items()
        },
    )


def _writable(array: np.ndarray, kind: DTypeLike) -> np.ndarray:
    """Return an array that any library accepts. Open3D refuses one that is read-only."""
    return np.require(array, kind, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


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
    normals = _writable(array, np.float64)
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
    return np.zeros((count, 3), np.uint8) if converted is None else _writable(converted, np.uint8)


def _viewpoints(given: ArrayLike, count: int) -> np.ndarray | None:
    views = _numbers("viewpoints", given, (count, 3), (3,))
    if views.ndim == 2 and count and views.strides[0] == 0:
        views = views[0]
    views = views.astype(np.float64, copy=False)
    known = np.isfinite(views)
    known = known.all(axis=None if known.all() else -1, keepdims=True)  # by rows is far slower
    if not count or not known.any():
        return None
    if views.ndim == 1:
        return np.broadcast_to(views, (count, 3))
    return _writable(views if known.all() else np.where(known, views, np.nan), np.float64)


def _classes(given: ArrayLike, count: int) -> np.ndarray:
    classes = _numbers("classes", given, (count,))
    codes = _writable(classes, np.uint8)
    if (codes != classes).any():
        raise InputError("classes must be whole numbers from 0 to 255")
    return codes


def _weights(given: ArrayLike, count: int) -> np.ndarray:
    weights = _writable(_numbers("weights", given, (count,)), np.float64)
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise InputError("weights must be finite and not negative")
    return weights


def _views(given: ArrayLike, count: int) -> np.ndarray:
    views = _numbers("views", given, (count,))
    numbers = _writable(views, np.int32)
    if (numbers != views).any() or (
        count and not 0 <= numbers.min() <= numbers.max() < _MOST_VIEWS
    ):
        raise InputError(f"views must be whole numbers from 0 to {_MOST_VIEWS - 1:,}")
    return numbers


def _fields(given: Mapping[str, ArrayLike] | None, count: int) -> dict[str, np.ndarray]:
    if not isinstance(given, Mapping | None) or not all(isinstance(k, str) for k in given or {}):
        raise InputError("fields must be a mapping from names to arrays")
    fields = {}
    for name, values in (given or {}).items():
        if isinstance(values, np.ndarray) and values.dtype == bool:
            values = values.astype(np.uint8)
        array = _numbers(f"the field {name!r}", values, (count,))
        fields[name] = _writable(array, array.dtype.newbyteorder("="))
    return fields
