"""scikit-learn's metadata routing: how a pipeline learns which step wants `sample_weight`.

scikit-learn is imported only when one of these methods is called.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any

_METHODS = ("fit", "predict", "decision_function", "transform", "score")


class Routed:
    """Gives a machine `set_fit_request` and the like, for each method that takes metadata."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method in _METHODS:
            if _metadata(cls, method):
                setattr(cls, f"set_{method}_request", _setter(method))

    def get_metadata_routing(self) -> Any:
        """Return scikit-learn's record of the metadata that each method has asked for."""
        from sklearn.utils.metadata_routing import MetadataRequest

        # scikit-learn's `clone` copies the attribute of this name.
        if (earlier := getattr(self, "_metadata_request", None)) is not None:
            return copy.deepcopy(earlier)
        requests = MetadataRequest(owner=type(self).__name__)
        for method in _METHODS:
            for name in _metadata(type(self), method):
                getattr(requests, method).add_request(param=name, alias=None)
        return requests


def _metadata(kind: type, method: str) -> list[str]:
    """The arguments of a method, other than the samples and the targets."""
    function = getattr(kind, method, None)
    names = inspect.signature(function).parameters if function else ()
    return [name for name in names if name not in ("self", "X", "y")]


def _setter(method: str) -> Callable[..., Any]:
    def set_request(self: Any, **aliases: bool | str | None) -> Any:
        """Ask for metadata with True or with its name in the pipeline, or decline it with False."""
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "This method is only available when metadata routing is enabled. You can enable "
                "it using sklearn.set_config(enable_metadata_routing=True)."
            )
        if unknown := aliases.keys() - (known := _metadata(type(self), method)):
            raise TypeError(f"Unexpected args: {unknown} in {method}. It takes: {known}")
        requests = self.get_metadata_routing()
        for name, alias in aliases.items():
            if alias is not UNCHANGED:
                getattr(requests, method).add_request(param=name, alias=alias)
        self._metadata_request = requests
        return self

    set_request.__name__ = f"set_{method}_request"
    return set_request
