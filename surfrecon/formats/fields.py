"""Per-point properties that the fit does not use, such as intensity, time or a label."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import DTypeLike

from surfrecon.errors import InputError
from surfrecon.formats.text import quote

_CLASS_NAMES = ("class", "classes", "classification")
# Quantities that scanners store as whole numbers, and that vary smoothly all the same.
_MEASURE = re.compile(
    r"intens|reflect|amplitude|temperature|heat|angle|time|range|dist|depth|height|deviation|"
    r"confidence|quality|signal|ambient|infrared|alpha|opacity|^(i|t|temp|nir)$"
)
_LABEL = re.compile(r"(?i:class|label|segment|instance|index|(^|[\W_])id$)|[a-z](Id|ID)$")


class FieldChoice:
    """The fields to read: those in `names`, or all if that is None."""

    def __init__(self, names: str | Iterable[str] | None) -> None:
        if isinstance(names, str):
            names = [name.strip() for name in names.split(",")]
        self.names = list(names) if isinstance(names, Iterable) else names
        if self.names is not None and not (
            isinstance(self.names, list) and all(isinstance(name, str) for name in self.names)
        ):
            raise InputError(f'fields must be names, such as ["intensity"], not {names!r}')

    def pick(self, offered: Collection[str], *, has_classes: bool = False) -> dict[str, str]:
        """Return the name among `offered` of each wanted field, other than the classes."""
        if self.names is None:
            return {name: name for name in offered}
        spellings = {_plain(name): name for name in offered}
        picked = {}
        for name in self.names:
            if (found := name if name in offered else spellings.get(_plain(name))) is not None:
                picked[name] = found
            elif not (has_classes and _plain(name) == "class"):
                choices = ", ".join(map(quote, [*offered, *["class"] * has_classes]))
                rest = f"; choose from {choices}" if choices else ", nor any other"
                raise InputError(f"it has no field {quote(name)}{rest}")
        return picked

    def take(
        self, fields: Mapping[str, np.ndarray], classes: np.ndarray | None
    ) -> dict[str, np.ndarray]:
        """Return the wanted arrays, in the order and under the names that were asked for."""
        picked = self.pick(fields, has_classes=classes is not None)
        return {
            name: fields[picked[name]] if name in picked else np.asarray(classes)
            for name in self.names or picked
        }


def is_label(name: str, values: np.ndarray) -> bool:
    """Whether a field names things, so that two of its values must never be averaged.

    Whole numbers are labels, whatever their type, unless the name is that of a measure.
    """
    if values.dtype.kind == "f" and (np.nan_to_num(values) % 1).any():
        return False
    return bool(_LABEL.search(name)) or not _MEASURE.search(_plain(name))


def as_declared(column: np.ndarray, kind: DTypeLike) -> np.ndarray:
    """Return a column that was parsed from text in the type `kind`, if that can hold it."""
    if column.dtype != np.float64 or column.dtype == kind:
        return column
    with np.errstate(all="ignore"):
        typed = column.astype(kind)
    return typed if typed.dtype.kind == "f" or (typed == column).all() else column


def _plain(name: str) -> str:
    """A name without its case, its punctuation, and the prefix that CloudCompare adds."""
    word = re.sub(r"^scalar|[\W_]", "", name.lower())
    return "class" if word in _CLASS_NAMES else word
