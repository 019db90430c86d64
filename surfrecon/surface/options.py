"""The options of a fit."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel, Polyharmonic
from surfrecon.kernels.discrete import Counting
from surfrecon.sides.settle import Kind
from surfrecon.surface.evidence import Base

Method = Literal["patches", "exact"]


class Fitting(NamedTuple):
    """The options of `surfrecon.fit_surface`, after `checked_fitting`."""

    kernel: Kernel
    method: Method
    noise: float | None
    smooth: float
    surface: Kind
    keep_outliers: bool
    viewpoint: np.ndarray | None
    flip: bool
    align: bool
    isolate: bool = False
    base: Base | None = None  # what an isolated thing stands on

    @property
    def has_beams(self) -> bool:
        """Whether the cloud's own sensors count. A viewpoint or a flip overrules them."""
        return self.viewpoint is None and not self.flip


def checked_fitting(
    kernel: Kernel | None = None,
    method: Method = "patches",
    noise: float | None = None,
    smooth: float = 1.0,
    surface: Kind = "auto",
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
    align: bool = True,
    isolate: bool = False,
) -> Fitting:
    """Raise `InputError` for an option that makes no sense."""
    kernel = Polyharmonic() if kernel is None else kernel
    if not isinstance(kernel, Kernel):
        raise InputError(f"kernel must be a Kernel, such as Matern(nu=2.5), not {kernel!r}")
    kernel.require_definite()
    if isinstance(kernel, Counting):
        raise InputError(f"the kernel {kernel!r} does not take points, but strings, sets or graphs")
    _choice("method", method, Method)
    _choice("surface", surface, Kind)
    if flip and surface == "closed":
        raise InputError("a closed surface always faces outward, so it cannot be flipped")
    noise = None if noise is None else number("noise", noise, zero=True)
    smooth = number("smooth", smooth, zero=True)
    position = None if viewpoint is None else floats("viewpoint", viewpoint)
    if position is not None and position.shape != (3,):
        raise InputError(f"viewpoint must be three numbers, not shape {position.shape}")
    return Fitting(
        kernel,
        method,
        noise,
        smooth,
        surface,
        bool(keep_outliers),
        position,
        bool(flip),
        bool(align),
        bool(isolate),
    )


def _choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
