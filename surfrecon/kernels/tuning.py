"""A kernel's continuous parameters as one vector, for an optimiser to move."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon.kernels.algebra import Scaled, Series
from surfrecon.kernels.base import Kernel
from surfrecon.kernels.dot import Polynomial


class Parameter(NamedTuple):
    """One number in a kernel. A scale for each axis is several."""

    name: str
    value: float


def parameters_of(kernel: Kernel) -> list[Parameter]:
    """Every number that can be tuned, in all the kernel's parts."""
    found = []
    for name, setting in kernel._tunable().items():
        if isinstance(setting, Kernel):
            found += parameters_of(setting)
        else:
            values = setting if isinstance(setting, tuple) else [setting]
            found += [Parameter(name, value) for value in values if _is_free(kernel, value)]
    return found


def with_values(kernel: Kernel, values: Floats) -> Kernel:
    """The kernel with these values, in the order of `parameters_of`."""
    return _filled(kernel, iter(np.asarray(values).tolist()))


def _filled(kernel: Kernel, values: Iterator[float]) -> Kernel:
    def filled(setting: Any) -> Any:
        if isinstance(setting, Kernel):
            return _filled(setting, values)
        if isinstance(setting, tuple):
            return tuple(map(filled, setting))
        return next(values) if _is_free(kernel, setting) else setting

    return kernel._with({name: filled(setting) for name, setting in kernel._tunable().items()})


def _is_free(kernel: Kernel, value: float) -> bool:
    """A weight, a coefficient or an offset of zero says that its term is absent."""
    return bool(value) or not isinstance(kernel, Scaled | Series | Polynomial)
