"""Kernels on sets, strings and graphs, against counts made the slow way."""

from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array

from surfrecon import InputError
from surfrecon.kernels import Pairwise, SetIntersection, Spectrum, WeisfeilerLehman, check_kernel

rng = np.random.default_rng(3)
SETS = [set(rng.choice(8, size).tolist()) for size in rng.integers(0, 7, 12)]
STRINGS = ["".join(rng.choice(list("abc"), size)) for size in rng.integers(0, 15, 12)]
HALVES = [np.triu(rng.random((size, size)) < 0.4, 1) for size in rng.integers(1, 7, 12)]
GRAPHS = [half | half.T for half in HALVES]


def shared_subsets(a, b):
    return sum(set(subset) <= b for size in range(9) for subset in combinations(a, size))


def equal_pairs(a, b):
    return sum(a[i : i + 2] == b[j : j + 2] for i in range(len(a) - 1) for j in range(len(b) - 1))


def unfolded(graph, node, depth):
    below = (unfolded(graph, other, depth - 1) for other in np.flatnonzero(graph[node]))
    return sorted(below) if depth else []


def equal_trees(a, b):
    pairs = [(u, v, depth) for u in range(len(a)) for v in range(len(b)) for depth in range(3)]
    return sum(unfolded(a, u, depth) == unfolded(b, v, depth) for u, v, depth in pairs)


@pytest.mark.parametrize(
    ("kernel", "slow", "samples"),
    [
        (SetIntersection(), shared_subsets, SETS),
        (Spectrum(2), equal_pairs, STRINGS),
        (WeisfeilerLehman(2), equal_trees, GRAPHS),
    ],
)
def test_matches_the_slow_count(kernel, slow, samples):
    K = Pairwise(slow)(samples)
    np.testing.assert_array_equal(kernel(samples), K)
    np.testing.assert_array_equal(kernel(samples[:9], samples[9:]), K[:9, 9:])
    np.testing.assert_array_equal(kernel.diag(samples), np.diag(K))
    assert check_kernel(kernel.normalized().exp() + kernel * kernel, samples).valid


def test_every_form_of_a_graph_is_the_same_graph():
    path = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    forms = [path, path.tolist(), csr_array(path), {"m": "ab", "a": "m", "b": "m"}]
    assert (WeisfeilerLehman(1)(forms) == 9 + 5).all()
    assert (WeisfeilerLehman(1)(np.stack([path, path])) == 9 + 5).all()


def test_node_labels_tell_graphs_apart():
    edge = [[0, 1], [1, 0]]
    graphs = [(edge, "CO"), (edge, np.array(["O", "C"])), (edge, "CC")]
    assert WeisfeilerLehman(1)(graphs[:1], graphs).tolist() == [[4, 4, 2]]


def test_token_lists_may_differ_in_length():
    assert Spectrum(2)([["a", "red", "fox"]], [["red", "fox"], ["fox"]]).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("kernel", "samples", "cause"),
    [
        (Spectrum(), "one string", "sequence of samples"),
        (SetIntersection(), {1, 2}, "sequence of samples"),
        (SetIntersection(), [1, 2], "cannot read"),
        (SetIntersection(), [range(2000)], "infinity"),
        (WeisfeilerLehman(), [np.ones((2, 3))], "square"),
        (WeisfeilerLehman(), [(np.ones((2, 2)), ["C"])], "every node"),
        (Pairwise(lambda a, b: None), [1], "real numbers"),
        (Pairwise(lambda a, b: [1, 2]), [1], "one number"),
    ],
)
def test_bad_samples_are_refused(kernel, samples, cause):
    with pytest.raises(InputError, match=cause):
        kernel(samples)
