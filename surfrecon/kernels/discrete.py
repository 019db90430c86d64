"""Kernels on samples that are not vectors: sets, strings, graphs and any other objects."""

import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from surfrecon._support.arguments import Floats, floats, whole
from surfrecon.errors import InputError
from surfrecon.kernels.base import Kernel, Prepared, Rows, name_of
from surfrecon.kernels.inputs import Samples, objects


@dataclass(frozen=True)
class Pairwise(Kernel):
    """k(a, b) = function(a, b), for any two objects, at one Python call per pair.

    Nothing makes it valid: try it with `check_kernel`.
    """

    function: Callable[[Any, Any], float]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Pairwise takes a function of two samples, not {self.function!r}")

    def samples(self, X: Any) -> Samples:
        return objects(X)

    def gram(self, X: Samples, Y: Samples) -> Floats:
        K = np.empty((len(X), len(Y)))
        for row, x in zip(K, X, strict=True):
            row[:] = self._numbers([self.function(x, y) for y in Y])
        return K

    def _diagonal(self, X: Samples) -> Floats:
        return self._numbers([self.function(x, x) for x in X])

    def _numbers(self, results: list[float]) -> Floats:
        values = floats(f"the result of {self!r}", results)
        if values.ndim != 1:
            raise InputError(f"{self!r} must return one number, not shape {values.shape[1:]}")
        return values

    def __repr__(self) -> str:
        return f"Pairwise({name_of(self.function)})"


class Counting(Prepared):
    """A function of Σₚ count(p in x)·count(p in x′), over the parts p that samples can have."""

    @abstractmethod
    def _parts(self, sample: Any) -> Counter[Hashable]: ...

    def _apply(self, products: Floats) -> Floats:
        return products

    def samples(self, X: Any) -> Samples:
        return objects(X)

    def _against(self, Y: Samples) -> Rows:
        counts = self._count(Y)
        columns = {part: i for i, part in enumerate(dict.fromkeys(p for c in counts for p in c))}
        right = _table(counts, columns).T.tocsr()
        return lambda X: self._apply(
            (_table(counts if X is Y else self._count(X), columns) @ right).toarray()
        )

    def _diagonal(self, X: Samples) -> Floats:
        squares = [sum(n * n for n in counts.values()) for counts in self._count(X)]
        return self._apply(np.array(squares, dtype=np.float64))

    def _count(self, X: Samples) -> list[Counter[Hashable]]:
        try:
            return [self._parts(sample) for sample in X]
        except TypeError as error:
            raise InputError(f"{self!r} cannot read these samples: {error}") from None


@dataclass(frozen=True)
class SetIntersection(Counting):
    """2^|A ∩ B|, the number of subsets that two sets share. A sample is any iterable.

    >>> SetIntersection()([{1, 2, 3}], [{2, 3, 4}, set()]).tolist()
    [[4.0, 1.0]]
    """

    def _parts(self, sample: Any) -> Counter[Hashable]:
        return Counter(dict.fromkeys(sample, 1))

    def _apply(self, products: Floats) -> Floats:
        return np.exp2(products)


@dataclass(frozen=True)
class Spectrum(Counting):
    """The number of pairs of equal substrings of `length`. A sample is a string or token list.

    >>> Spectrum(length=2)(["abab"], ["bab"]).tolist()
    [[3.0]]
    """

    length: int = 3

    def __post_init__(self) -> None:
        self._store(length=whole("length", self.length))

    def _parts(self, sample: Any) -> Counter[Hashable]:
        tokens = tuple(sample)
        starts = range(len(tokens) - self.length + 1)
        return Counter(tokens[start : start + self.length] for start in starts)


@dataclass(frozen=True)
class WeisfeilerLehman(Counting):
    """The number of pairs of nodes whose neighbourhoods look alike, at each depth up to `depth`.

    A graph is a square adjacency matrix, dense or sparse, or a mapping from each node to its
    neighbours. A pair `(graph, labels)` gives each node a string or integer: `labels[node]`.
    """

    depth: int = 3

    def __post_init__(self) -> None:
        self._store(depth=whole("depth", self.depth, least=0))

    def _parts(self, sample: Any) -> Counter[Hashable]:
        labelled = isinstance(sample, tuple) and len(sample) == 2 and _is_graph(sample[0])
        graph, labels = sample if labelled else (sample, None)
        neighbours = _neighbours(graph)
        try:
            colours = {n: _colour("" if labels is None else labels[n]) for n in neighbours}
        except LookupError:
            raise InputError("a graph's labels must have an entry for every node") from None
        parts: Counter[Hashable] = Counter(colours.values())
        for _ in range(self.depth):
            colours = {
                node: _colour([colours[node], *sorted(colours[other] for other in others)])
                for node, others in neighbours.items()
            }
            parts.update(colours.values())
        return parts


def _table(counts: list[Counter[Hashable]], columns: dict[Hashable, int]) -> Any:
    """A sparse matrix with a row of counts per sample. Parts without a column are left out."""
    from scipy.sparse import csr_array

    entries = [
        (row, columns[part], count)
        for row, parts in enumerate(counts)
        for part, count in parts.items()
        if part in columns
    ]
    i, j, values = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    return csr_array((values.astype(np.float64), (i, j)), shape=(len(counts), len(columns)))


def _is_graph(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "toarray") or np.ndim(value) == 2


def _neighbours(graph: Any) -> dict[Any, list[Any]]:
    if isinstance(graph, Mapping):
        listed = {node: list(others) for node, others in graph.items()}
        return {other: [] for others in listed.values() for other in others} | listed
    matrix = floats("a graph", graph.toarray() if hasattr(graph, "toarray") else graph)
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(f"an adjacency matrix must be square, but one has shape {matrix.shape}")
    return {node: np.flatnonzero(row).tolist() for node, row in enumerate(matrix)}


def _colour(value: Any) -> bytes:
    """A name for `value` that depends on no other graph, so a sample's parts are its own."""
    plain = value.item() if isinstance(value, np.generic) else value
    return hashlib.blake2b(repr(plain).encode(), digest_size=16).digest()
