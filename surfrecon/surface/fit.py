"""The stages of a fit, with their options: the same for a whole cloud and for a tile."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon.cloud.clean import Clean, Kind, clean
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.samples import Samples, make_samples
from surfrecon.errors import InputError
from surfrecon.kernels import Kernel, Polyharmonic
from surfrecon.solvers.patches import Patches
from surfrecon.surface.levels import ROUGHNESS, fit_coarse, fit_fine
from surfrecon.surface.regression import fit_exact

Method = Literal["patches", "exact"]
_SMOOTH_STEP = 0.05  # spacings of noise for each unit of `smooth` above 1, for clean scans' sake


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

    def clean(self, cloud: PointCloud, share: float = 1.0) -> Clean:
        """The oriented points, whose report names the kernel."""
        found = clean(
            cloud,
            surface=self.surface,
            noise=self.noise,
            keep_outliers=self.keep_outliers,
            viewpoint=self.viewpoint,
            flip=self.flip,
            share=share,
        )
        return found._replace(report=found.report | {"kernel": repr(self.kernel)})

    def fit(self, handed: list[Clean]) -> tuple[Samples, list[Patches]]:
        """The samples and their levels, finest first.

        The points are taken out of their list, so that their neighbourhoods can be freed.
        """
        found = handed.pop()
        extra = _SMOOTH_STEP * max(self.smooth - 1, 0) * np.sqrt(found.hoods.areas)
        samples = make_samples(found, self.smooth * found.noise + extra)
        exact_normals = found.exact_normals and self.smooth <= 1
        # Samples that are groups of noisy points have their own order, and are all in doubt.
        grouped = samples.tree is not found.hoods.tree
        doubtful = np.ones(len(samples.areas), bool) if grouped else found.doubtful
        del found
        if self.method == "exact":
            return samples, [fit_exact(samples, self.kernel, ROUGHNESS)]
        samples, fine = fit_fine(samples, self.kernel, exact_normals, doubtful)
        return samples, [fine, *fit_coarse(samples, self.kernel)]


def checked_fitting(
    kernel: Kernel | None = None,
    method: Method = "patches",
    noise: float | None = None,
    smooth: float = 1.0,
    surface: Kind = "auto",
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
) -> Fitting:
    """Raise `InputError` for an option that makes no sense."""
    kernel = Polyharmonic() if kernel is None else kernel
    if not isinstance(kernel, Kernel):
        raise InputError(f"kernel must be a Kernel, such as Matern(nu=2.5), not {kernel!r}")
    kernel.require_definite()
    _choice("method", method, Method)
    _choice("surface", surface, Kind)
    if flip and surface == "closed":
        raise InputError("a closed surface always faces outward, so it cannot be flipped")
    noise = None if noise is None else number("noise", noise, zero=True)
    smooth = number("smooth", smooth, zero=True)
    position = None if viewpoint is None else floats("viewpoint", viewpoint)
    if position is not None and position.shape != (3,):
        raise InputError(f"viewpoint must be three numbers, not shape {position.shape}")
    return Fitting(kernel, method, noise, smooth, surface, keep_outliers, position, flip)


def _choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
