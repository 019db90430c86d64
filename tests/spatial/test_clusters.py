"""Clusters, their planes and lines of sight against their slow, obvious twins."""

import numpy as np
import shapes
from scipy.spatial.distance import cdist

from surfrecon.spatial.clusters import Clusters, cluster_within, merge_clusters
from surfrecon.spatial.planes import fit_planes
from surfrecon.spatial.rays import blocked
from surfrecon.spatial.tree import build_tree

TREE = build_tree(shapes.haze(500))
POINTS = TREE.points


def test_each_point_joins_its_nearest_leader():
    gaps, leaders = cdist(POINTS, POINTS), []
    for i in range(len(POINTS)):
        if (gaps[i, leaders] > 0.5).all():
            leaders.append(i)
    assert np.array_equal(cluster_within(TREE, np.full(500, 0.5)), gaps[:, leaders].argmin(axis=1))


def test_opposite_sides_share_no_cluster():
    sides = np.outer(np.resize([1.0, -1.0], 500), [0, 0, 1])
    labels = cluster_within(TREE, np.full(500, 0.7), sides)
    assert np.array_equal(np.abs(np.bincount(labels, sides[:, 2])), np.bincount(labels))
    assert labels.max() < 250


def test_the_plane_of_clusters_is_that_of_their_points():
    points, masses = POINTS * [3, 2, 0.5], np.random.default_rng(0).random(500)
    merged = merge_clusters(Clusters(masses, points, np.empty((0, 6))), np.arange(500) // 50)
    rows = np.arange(10, dtype=np.int32)[None]
    found = fit_planes(merged.means, rows, merged.masses, merged.covariances)
    variances, axes = np.linalg.eigh(np.cov(points.T, aweights=masses, bias=True))
    np.testing.assert_allclose(found.spreads[0] ** 2, variances)
    np.testing.assert_allclose(abs(found.normals[0] @ axes[:, 0]), 1)


def test_a_segment_is_blocked_by_the_discs_that_it_meets():
    normals, starts, end = shapes.sphere(500), shapes.haze(200, seed=2), np.array([0.3, 2, 0])
    offsets, steps = starts[:, None] - POINTS, (end - starts)[:, None]
    shares = -(offsets * normals).sum(axis=2) / (steps * normals).sum(axis=2)
    misses = np.linalg.norm(offsets + shares[..., None] * steps, axis=2)
    expected = ((shares > 0) & (shares < 1) & (misses < 0.1)).any(axis=1)
    assert 0.2 < expected.mean() < 0.8
    assert np.array_equal(blocked(TREE, normals, np.full(500, 0.1), starts, end), expected)
