"""scikit-learn's estimator protocol, without scikit-learn."""

import contextlib
import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from surfrecon._support.arguments import Floats, floats
from surfrecon._support.memory import require_memory
from surfrecon.errors import InputError, InputWarning
from surfrecon.kernels.base import Kernel, require_kernel
from surfrecon.kernels.distance import Gaussian
from surfrecon.kernels.inputs import Samples
from surfrecon.learn.names import column_names, require_names
from surfrecon.learn.routing import Routed

DEFAULT_KERNEL = Gaussian()


class NotFittedError(InputError, AttributeError):
    """A machine was used before `fit`."""


class DataConversionWarning(InputWarning):
    """An array was given another shape."""


@dataclasses.dataclass(eq=False)
class Estimator(Routed):
    """Parameters are dataclass fields, checked in `fit`. Fitted state ends in an underscore."""

    _estimator_type: ClassVar[str | None] = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `deep` adds those of kernels, with names like `kernel__scale`."""
        return dict(_parameters(self, deep))

    def set_params(self, **params: Any) -> Self:
        """Set parameters by the names `get_params` gives. Kernels are replaced, not edited."""
        vars(self).update(_changes(self, params))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") and not name.endswith("_in_") for name in vars(self))

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this.
        from sklearn import utils

        tags = utils.Tags(self._estimator_type, target_tags=utils.TargetTags(required=False))
        if isinstance(self, Classifier):
            tags.classifier_tags = utils.ClassifierTags()
        if isinstance(self, Regressor):
            tags.regressor_tags = utils.RegressorTags()
            tags.target_tags.multi_output = self._several_targets
        if hasattr(self, "transform"):
            tags.transformer_tags = utils.TransformerTags()
        tags.target_tags.required = isinstance(self, Classifier | Regressor)
        return tags

    def _begin_fit(self, given: Any, read: Callable[[Any], Samples]) -> Samples:
        """Forget the last fit, so that one which fails leaves no mixture, and note the features."""
        X = read(given)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        if not len(X):
            raise InputError(f"{type(self).__name__} cannot be fitted on 0 samples")
        if X.ndim == 2:
            self.n_features_in_ = X.shape[1]
        if (names := column_names(given)) is not None:
            self.feature_names_in_ = names
        return X

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            message = f"this {type(self).__name__} is not fitted yet: call fit first"
            raise _also_sklearns(NotFittedError)(message)

    def _same_features(self, given: Any, read: Callable[[Any], Samples]) -> Samples:
        """Return the samples, unless they are a table with other features than `fit` saw."""
        require_names(getattr(self, "feature_names_in_", None), given)
        X, expected = read(given), getattr(self, "n_features_in_", None)
        if X.ndim == 2 and X.dtype.kind == "f" and expected not in (None, X.shape[1]):
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {expected} "
                "features as input"
            )
        return X


@dataclasses.dataclass(eq=False)
class Machine(Estimator):
    """An estimator that sees its samples only through a kernel."""

    kernel: Kernel = DEFAULT_KERNEL

    def _training(self, X: Any) -> Samples:
        """Return a private copy of the training samples."""
        self._kernel = require_kernel(self.kernel)
        return self._begin_fit(X, self._read).copy()

    def _queries(self, X: Any) -> Samples:
        self._require_fit()
        return self._same_features(X, self._read)

    def _read(self, X: Any) -> Samples:
        return self._kernel.samples(X)

    def _require_definite(self, kernel: Kernel) -> None:
        """For machines with a bias or centring, which is all the tail that order 1 needs."""
        kernel.require_definite()
        if kernel.order > 1:
            raise InputError(
                f"{kernel!r} needs a polynomial tail, which {type(self).__name__} does not have. "
                "Use a positive definite kernel, or KernelRidge or GaussianProcess"
            )

    def _require_memory(self, count: int, copies: int, instead: str) -> None:
        task = f"{type(self).__name__} on {count:,} samples"
        require_memory(count, count, copies=copies, task=task, instead=instead)


class Classifier:
    """Adds `predict` and `score` to a machine that has a decision function."""

    _estimator_type: ClassVar[str | None] = "classifier"
    classes_: NDArray[Any]
    decision_function: Any

    def predict(self, X: Any) -> NDArray[Any]:
        """Return for each sample the label that `decision_function` favours."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of samples that are labelled correctly."""
        predicted = self.predict(X)
        right = predicted == labels(y, len(predicted))
        return float(np.average(right, weights=weights(sample_weight, len(right))))


class Regressor:
    """Adds `score` to a machine that predicts numbers."""

    _estimator_type: ClassVar[str | None] = "regressor"
    predict: Any
    _several_targets = True

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the targets."""
        predicted = self.predict(X)
        count = len(predicted)
        t, w = targets(y, count).reshape(count, -1), weights(sample_weight, count)
        if t.size != predicted.size:
            raise InputError(f"y has shape {t.shape}, but predictions have {predicted.shape}")
        missed = w @ (t - predicted.reshape(t.shape)) ** 2
        spread = w @ (t - np.average(t, axis=0, weights=w)) ** 2
        # A constant target scores 1 if it is met and 0 if not.
        return float(1 - np.divide(missed, spread, out=np.sign(missed), where=spread > 0).mean())


def targets(y: Any, count: int) -> Floats:
    """Return a copy of `y` as (count,) or (count, k) floats."""
    t = floats("y", _given(y))
    if t.shape[:1] != (count,) or t.ndim > 2 or not t.size:
        raise InputError(f"y must have a number or a row for each of {count} samples: {t.shape}")
    return t.copy()


def weights(sample_weight: Any, count: int) -> Floats:
    """Return `count` weights, all 1 by default."""
    w = np.ones(count) if sample_weight is None else floats("sample_weight", sample_weight)
    if w.shape != (count,):
        raise InputError(f"sample_weight must have shape ({count},), not {w.shape}")
    if (w < 0).any() or not w.any():
        raise InputError("sample_weight must not be negative, nor all zero")
    return w


def labels(y: Any, count: int) -> NDArray[Any]:
    """Return `y` as a (count,) array of labels of any type."""
    mixed = isinstance(_given(y), list | tuple) and (
        len({isinstance(label, str) for label in y}) > 1 or any(type(v) is tuple for v in y)
    )
    # NumPy would make text of numbers beside strings, and columns of tuples.
    array = np.fromiter(y, dtype=object) if mixed else np.asarray(y)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"y must have one label for each of {count} samples, not {array.shape}")
    if (array != array).any():
        raise InputError("y holds NaN, which is not a label")
    return array.ravel()


def classes(y: Any, count: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distinct labels, sorted if they can be, and each sample's index among them."""
    array = labels(y, count)
    warn_of_column(y)
    if array.dtype == object:
        distinct = list(dict.fromkeys(array))
        with contextlib.suppress(TypeError):
            distinct = sorted(distinct)
        index = {label: i for i, label in enumerate(distinct)}
        names, codes = np.fromiter(distinct, dtype=object), np.array([index[v] for v in array])
    else:
        names, codes = np.unique(array, return_inverse=True)
    if len(names) < 2:
        raise InputError(f"y has only one class, {names.tolist()[0]!r}; a classifier needs two")
    if array.dtype.kind == "f" and len(names) == count > 20 and (names % 1).any():
        raise InputError("y is continuous, with a class for every sample: use a regressor")
    return names, codes


def warn_of_column(y: Any) -> None:
    """Warn, as scikit-learn does, where a machine for one target is given an (n, 1) array."""
    if hasattr(y, "__array__") and np.asarray(y).ndim == 2:
        message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()"
        warnings.warn(message, _also_sklearns(DataConversionWarning), stacklevel=3)


def _also_sklearns(ours: Any) -> Any:
    """An exception class that scikit-learn's of the same name catches too, if that is loaded."""
    theirs = getattr(sys.modules.get("sklearn.exceptions"), ours.__name__, None)
    return _derived(ours, theirs) if theirs else ours


@functools.cache
def _derived(ours: Any, theirs: Any) -> type:
    # It pickles as ours, since no other process could import it.
    return type(ours.__name__, (ours, theirs), {"__reduce__": lambda self: (ours, self.args)})


def _given(y: Any) -> Any:
    if y is None:
        raise InputError("this machine requires y to be passed, but the target y is None")
    return y


def _parameters(owner: Any, deep: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(owner, Kernel):
        settings = owner._settings()
    else:
        fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
        settings = {field.name: getattr(owner, field.name) for field in fields if field.init}
    for name, value in settings.items():
        yield name, value
        if deep and isinstance(value, Kernel):
            yield from ((f"{name}__{inner}", v) for inner, v in _parameters(value, deep))


def _changes(owner: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The new values of `owner`'s own fields, with nested names applied to copies of kernels."""
    current = dict(_parameters(owner, deep=False))
    changes: dict[str, Any] = {}
    nested: dict[str, dict[str, Any]] = {}
    for path, value in params.items():
        name, _, rest = path.partition("__")
        if name not in current:
            known = ", ".join(current) or "none"
            raise InputError(f"{owner!r} has no parameter {name!r}. It has: {known}")
        if rest:
            nested.setdefault(name, {})[rest] = value
        else:
            changes[name] = value
    for name, inner in nested.items():
        part = changes.get(name, current[name])
        edits = _changes(part, inner)
        changes[name] = part._with(edits)
    return changes
