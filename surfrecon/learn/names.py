"""The names of features, and data frames as output, as scikit-learn has them."""

import sys
from importlib import import_module
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats
from surfrecon.errors import InputError

_OUTPUTS = ("default", "pandas", "polars")


def column_names(X: Any) -> NDArray[np.object_] | None:
    """The names of a data frame's columns, if they are all text."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None


def require_names(fitted: NDArray[np.object_] | None, X: Any) -> None:
    """Refuse a data frame whose columns are not the `fitted` ones, in scikit-learn's phrases."""
    if fitted is None or (names := column_names(X)) is None or np.array_equal(names, fitted):
        return
    faults = ""
    for title, odd in (
        ("unseen at fit time", {*names} - {*fitted}),
        ("seen at fit time, yet now missing", {*fitted} - {*names}),
    ):
        if odd:
            faults += f"Feature names {title}:\n" + "".join(f"- {n}\n" for n in sorted(odd)[:5])
    raise InputError(
        "The feature names should match those that were passed during fit.\n"
        + (faults or "Feature names must be in the same order as they were in fit.")
    )


class Transformer:
    """Adds the names of its features, and data frames, to a machine that has `transform`."""

    _require_fit: Any
    _n_features_out: int

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return names such as "kernelpca0". `input_features` are only checked."""
        self._require_fit()
        if input_features is not None:
            if not np.array_equal(
                input_features, getattr(self, "feature_names_in_", input_features)
            ):
                raise InputError("input_features is not equal to feature_names_in_")
            if len(input_features) != (
                count := getattr(self, "n_features_in_", len(input_features))
            ):
                raise InputError(f"input_features should have length equal to the {count} features")
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{number}" for number in range(self._n_features_out)], object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return a "pandas" or "polars" data frame, or by "default" an array."""
        if transform is not None:
            if transform not in _OUTPUTS:
                raise InputError(f"transform must be one of {_OUTPUTS}, not {transform!r}")
            # scikit-learn's `clone` copies the attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def _output(self, values: Floats, X: Any) -> Any:
        """The features of `X` in the container that this machine, or scikit-learn, is set to."""
        sklearn = sys.modules.get("sklearn")
        kind = sklearn.get_config()["transform_output"] if sklearn else "default"
        kind = getattr(self, "_sklearn_output_config", {}).get("transform", kind)
        if kind == "default":
            return values
        library, names = import_module(kind), self.get_feature_names_out()
        if kind == "polars":
            return library.DataFrame(values, schema=names.tolist(), orient="row")
        index = X.index if isinstance(X, library.DataFrame | library.Series) else None
        return library.DataFrame(values, index=index, columns=names)
