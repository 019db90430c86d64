"""Every option, declared once, in groups that commands take as parameters."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

import surfrecon
from surfrecon._support.parallel import report
from surfrecon.errors import InputError

if TYPE_CHECKING:
    from surfrecon import PointCloud

Point = tuple[float, float, float]
Box = tuple[float, float, float, float, float, float]


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """`command` as typer must see it: each group's fields stand in for the group."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group
            parameters += list(inspect.signature(group).parameters.values())
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        built = {
            name: group(**{field.name: values.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**values, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise BadParameter(f"it must be positive and finite, not {value:g}.")
    return value


def _not_negative(value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise BadParameter(f"it must be zero or more, not {value:g}.")
    return value


def _finite(point: Point | None) -> Point | None:
    if point is not None and not all(map(math.isfinite, point)):
        raise BadParameter("it must be three finite numbers.")
    return point


# The readers and writers explain a bad path better than typer does, hence `readable=False`.
Scans = Annotated[
    list[Path],
    Argument(
        metavar="SCAN",
        readable=False,
        help="PLY, XYZ, CSV, TXT, ASC, PTS, PTX, OBJ, PCD, LAS, LAZ or E57. Several are merged.",
    ),
]


@dataclass(frozen=True)
class Destination:
    """The main file to write."""

    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="FILE", readable=False, help="The suffix picks the format."
        ),
    ]
    ascii: Annotated[bool, Option("--ascii", help="Write PLY or STL as text.")] = False


@dataclass(frozen=True)
class Reading:
    """Which points to take from the files."""

    columns: Annotated[
        str | None,
        Option(metavar="NAMES", help="The columns of a text file, such as _,x,y,z,r,g,b."),
    ] = None
    crop: Annotated[
        Box | None,
        Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Keep the box between a low and a high corner."),
    ] = None
    classes: Annotated[
        str | None, Option(metavar="N[,N...]", help="Keep these LAS classes; 2 is the ground.")
    ] = None

    def read(self, paths: list[Path]) -> "PointCloud":
        """The merged cloud."""
        keywords = self.keywords()
        report("Reading", 0, 0)
        return surfrecon.read_points(paths, **keywords)

    def keywords(self) -> dict[str, Any]:
        """Those of `read_points`."""
        try:
            classes = None if self.classes is None else [int(c) for c in self.classes.split(",")]
        except ValueError:
            raise InputError(f"--classes takes numbers such as 2,9, not {self.classes!r}") from None
        crop = self.crop and (self.crop[:3], self.crop[3:])
        return {"columns": self.columns, "crop": crop, "classes": classes}


@dataclass(frozen=True)
class Cleaning:
    """The keywords of `clean_cloud`."""

    keep_outliers: Annotated[bool, Option("--keep-outliers", help="Reject no point.")] = False
    viewpoint: Annotated[
        Point | None,
        Option(metavar="X Y Z", callback=_finite, help="Where the sensor was; normals face it."),
    ] = None
    flip: Annotated[bool, Option("--flip", help="Make the surface face the other way.")] = False


@dataclass(frozen=True)
class Fitting:
    """The keywords that `fit_surface` adds, but for the kernel."""

    surface: Annotated[
        Literal["auto", "closed", "open"],
        Option(help="A watertight solid, or a sheet that ends where the data ends."),
    ] = "auto"
    noise: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=_not_negative,
            help="The scanner's standard deviation.  [default: estimated]",
        ),
    ] = None
    smooth: Annotated[
        float,
        Option(
            metavar="FACTOR", callback=_not_negative, help="Above 1 is smoother, below sharper."
        ),
    ] = 1.0


KernelText = Annotated[
    str | None,
    Option(
        "--kernel",
        metavar="KERNEL",
        help="A built-in, such as 'Matern(nu=2.5)', or FILE.py:NAME, which runs that file.",
    ),
]


@dataclass(frozen=True)
class Meshing:
    """The keywords of `extract_mesh`."""

    voxel_size: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=_positive,
            help="About the length of the mesh's edges.  [default: from the point spacing]",
        ),
    ] = None
    trim: Annotated[
        float | None,
        Option(
            metavar="DISTANCE",
            callback=_not_negative,
            help="How far an open surface may reach past the data.",
        ),
    ] = None
    fill_holes: Annotated[
        float | None,
        Option(
            metavar="SIZE",
            callback=_not_negative,
            help="Close an open surface's gaps up to this size.",
        ),
    ] = None
    keep_largest: Annotated[bool, Option("--keep-largest", help="Keep only the main part.")] = False


FaceCount = Annotated[
    int | None, Option("--faces", metavar="N", min=1, help="Simplify to at most this many faces.")
]


@dataclass(frozen=True)
class Frame:
    """The keywords of `Mesh.transformed`."""

    origin: Annotated[
        Point | None,
        Option(metavar="X Y Z", callback=_finite, help="The scan's point that is the mesh's zero."),
    ] = None
    scale: Annotated[
        float | None,
        Option(
            metavar="FACTOR",
            callback=_positive,
            help="Mesh units per scan unit; 1000 turns metres into millimetres.",
        ),
    ] = None

    def given(self) -> dict[str, Any]:
        """Those that were set."""
        return {name: value for name, value in vars(self).items() if value is not None}


Preview = Annotated[
    Path | None,
    Option(
        metavar="FILE.png",
        readable=False,
        help="Draw the mesh and its deviation from the points.",
    ),
]


@dataclass(frozen=True)
class Tiling:
    """When a scan is cut into tiles, and where they run."""

    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="The most memory to use, such as 2GB; a larger scan is cut into tiles.  "
            "[default: what is available]",
        ),
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the tiles on this Dask cluster.")
    ] = None
    workdir: Annotated[
        Path | None,
        Option(
            metavar="FOLDER",
            readable=False,
            help="Where the tiles are kept; workers must share it.  [default: the output's]",
        ),
    ] = None


@dataclass(frozen=True)
class Running:
    """How a command works and talks."""

    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="Threads to use.  [default: one per core]")
    ] = None
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False
    quiet: Annotated[
        bool, Option("--quiet", "-q", help="Show no progress, and no summary of a written file.")
    ] = False
