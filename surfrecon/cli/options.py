"""Every option, declared once, in groups that commands take as parameters."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from click import BadParameter

from surfrecon._support.parallel import report
from surfrecon.cli.groups import Argument, Option
from surfrecon.errors import InputError

if TYPE_CHECKING:
    from surfrecon import PointCloud

Point = tuple[float, float, float]
Box = tuple[float, float, float, float, float, float]
Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


def positive(value: float) -> float:
    """Check an option that is a length or a factor."""
    if not 0 < value < math.inf:
        raise BadParameter(f"it must be positive and finite, not {value:g}.")
    return value


def _not_negative(value: float) -> float:
    if not value >= 0:
        raise BadParameter(f"it must be zero or more, not {value:g}.")
    return value


def _at_least_one(count: int) -> int:
    if count < 1:
        raise BadParameter(f"it must be 1 or more, not {count}.")
    return count


def _finite(point: Point) -> Point:
    if not all(map(math.isfinite, point)):
        raise BadParameter("it must be three finite numbers.")
    return point


def size_or_all(text: str) -> Any:
    """Parse an option that is a length or the word all."""
    try:
        return text if text == "all" else _not_negative(float(text))
    except ValueError:
        raise BadParameter(f"it must be a length or the word all, not {text!r}.") from None


Scans = Annotated[
    list[Path],
    Argument(
        metavar="SCAN",
        help="PLY, LAS, LAZ, E57, PCD, PTX, OBJ, NPY or a text table. Several are merged.",
    ),
]
Output = Annotated[
    Path, Option("--output", "-o", metavar="FILE", help="The suffix picks the format.")
]
Columns = Annotated[
    str | None, Option(metavar="NAMES", help="The columns of a text file, such as _,x,y,z,r,g,b.")
]


@dataclass(frozen=True)
class Destination:
    """The main file to write."""

    title: ClassVar = "Output"
    output: Output
    ascii: Annotated[bool, Option("--ascii", help="Write PLY or STL as text.")] = False


@dataclass(frozen=True)
class Reading:
    """Which points to take from the files."""

    title: ClassVar = "Reading"
    columns: Columns = None
    crop: Annotated[
        Box | None,
        Option(metavar="X0 Y0 Z0 X1 Y1 Z1", help="Keep the box between a low and a high corner."),
    ] = None
    classes: Annotated[
        str | None, Option(metavar="N[,N...]", help="Keep these LAS classes; 2 is the ground.")
    ] = None

    def read(self, paths: list[Path], **others: Any) -> "PointCloud":
        """The merged cloud, by default without fields. `others` are keywords of `read_points`."""
        keywords: dict[str, Any] = self.keywords() | {"fields": ()} | others
        from surfrecon.cloud.read import read_files

        report("Reading", 0, 0)
        return read_files(paths, **keywords)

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

    title: ClassVar = "Cleaning"
    keep_outliers: Annotated[bool, Option("--keep-outliers", help="Reject no point.")] = False
    viewpoint: Annotated[
        list[Point] | None,
        Option(
            metavar="X Y Z",
            callback=_finite,
            help="Where the sensor was. Once, or once for each file.",
        ),
    ] = None
    flip: Annotated[bool, Option("--flip", help="Make the surface face the other way.")] = False

    def keywords(self) -> dict[str, Any]:
        """The fields, with a lone viewpoint taken out of its list."""
        lone = self.viewpoint and len(self.viewpoint) == 1
        return vars(self) | ({"viewpoint": self.viewpoint[0]} if self.viewpoint and lone else {})


@dataclass(frozen=True)
class Fitting:
    """The keywords that `fit_surface` adds, but for the kernel."""

    title: ClassVar = "Fitting"
    surface: Annotated[
        Literal["auto", "closed", "open"],
        Option(metavar="auto|closed|open", help="Closed is a watertight solid; open, a sheet."),
    ] = "auto"
    noise: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=_not_negative,
            help="The scanner's standard deviation, if you know it.",
        ),
    ] = None
    smooth: Annotated[
        float,
        Option(
            metavar="FACTOR", callback=_not_negative, help="Above 1 is smoother, below 1 sharper."
        ),
    ] = 1.0


Isolate = Annotated[
    bool, Option("--object", help="Keep only the thing on the table or floor, with a flat base.")
]
KernelText = Annotated[
    str | None,
    Option(
        "--kernel", metavar="KERNEL", help="Such as 'Matern(nu=2.5)'. FILE.py:NAME runs a file."
    ),
]


@dataclass(frozen=True)
class Meshing:
    """The keywords of `extract_mesh`."""

    title: ClassVar = "Meshing"
    tolerance: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=positive,
            help="The most that the mesh may depart from the fit.",
        ),
    ] = None
    voxel_size: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=positive,
            help="Make an even mesh, with edges about this long.",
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
            metavar="SIZE|all",
            parser=size_or_all,
            help="Close a sheet's gaps up to this size, or all.",
        ),
    ] = None
    keep_largest: Annotated[bool, Option("--keep-largest", help="Keep only the main part.")] = False


FaceCount = Annotated[
    int | None,
    Option(
        "--faces", metavar="N", callback=_at_least_one, help="Simplify to at most this many faces."
    ),
]


@dataclass(frozen=True)
class Printing:
    """The keywords of `OutputOptions` that make a mesh fit to print."""

    title: ClassVar = "For a printer"
    clip: Annotated[
        Box | None,
        Option(
            metavar="X0 Y0 Z0 X1 Y1 Z1", help="Cut the mesh to this box, flat. Takes inf and -inf."
        ),
    ] = None
    thickness: Annotated[
        float | None,
        Option(
            metavar="LENGTH",
            callback=positive,
            help="Put a wall behind a sheet. With --size, in its units.",
        ),
    ] = None
    size: Annotated[
        float | None,
        Option(metavar="LENGTH", callback=positive, help="Scale the longest side to this."),
    ] = None
    on_bed: Annotated[bool, Option("--on-bed", help="Centre it, and stand it on zero.")] = False


@dataclass(frozen=True)
class Carrying:
    """The keywords of `OutputOptions` that take more than the shape from the scan."""

    title: ClassVar = "Colour and fields"
    texture: Annotated[
        int | None,
        Option(
            metavar="PIXELS",
            callback=_at_least_one,
            help="Bake the colour into an image, for GLB or OBJ.",
        ),
    ] = None
    fields: Annotated[
        str | None,
        Option(metavar="NAMES", help="Carry properties to a PLY, such as intensity,class."),
    ] = None


@dataclass(frozen=True)
class Frame:
    """The keywords of `OutputOptions` that lead from the scan's coordinates to the file's."""

    title: ClassVar = "Coordinates"
    up: Annotated[
        Axis | None,
        Option(metavar="AXIS", help="The scan's up, such as y or -z. Turns it upright."),
    ] = None
    origin: Annotated[
        Point | None,
        Option(metavar="X Y Z", callback=_finite, help="The scan's point that is the mesh's zero."),
    ] = None
    scale: Annotated[
        float | None,
        Option(
            metavar="FACTOR",
            callback=positive,
            help="Mesh units per scan unit: 1000 for metres to mm.",
        ),
    ] = None


Preview = Annotated[
    Path | None, Option(metavar="FILE.png", help="Draw the mesh and its deviation from the points.")
]


@dataclass(frozen=True)
class Tiling:
    """When a scan is cut into tiles, and where they run."""

    title: ClassVar = "Large scans"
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
            help="Where the tiles are kept; workers must share it.  [default: the output's]",
        ),
    ] = None


@dataclass(frozen=True)
class Running:
    """How a command works and talks."""

    title: ClassVar = "Running"
    threads: Annotated[
        int | None,
        Option(
            metavar="N", callback=_at_least_one, help="Threads to use.  [default: one per core]"
        ),
    ] = None
    json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False
    quiet: Annotated[
        bool, Option("--quiet", "-q", help="No progress, and no summary of a written file.")
    ] = False
