"""Where cells may be wider than the samples are apart."""

import numpy as np
import pytest
import shapes

from surfrecon.extract.detail import plain_sizes
from surfrecon.samples.samples import sorted_samples

COUNT = 6000
SPACING = shapes.spacing(4, COUNT)
SQUARE = shapes.square(COUNT)
UP = np.tile([0.0, 0, 1], (COUNT, 1))


def widths(points, normals, noise=0.1, colors=None):
    """The samples' places, and their cells in spacings."""
    ones = np.ones(len(points))
    fields = normals, SPACING**2 * ones, (noise * SPACING) ** 2 * ones, ones > 0, colors
    samples = sorted_samples(points, *fields)
    return samples.tree.points, plain_sizes(samples, 100_000) / SPACING


def middle(points, sizes):
    return np.median(sizes[np.abs(points[:, :2]).max(axis=1) < 0.8])


def test_a_plane_gets_wide_cells_but_by_its_rim():
    points, sizes = widths(SQUARE, UP)
    margins = (1 - np.abs(points).max(axis=1)) / SPACING
    assert np.mean(sizes[margins > 8] > 3) > 0.99
    assert np.mean(sizes[margins < 1] < 1.5) > 0.3  # each of which splits the cells around it


@pytest.mark.parametrize("side", [-1, 1], ids=["wall", "gap"])
@pytest.mark.parametrize("apart", [0.5, 2, 3.5, 6])
def test_no_cell_reaches_past_the_middle_of_a_wall_or_a_gap(apart, side):
    other = shapes.square(COUNT, seed=1) + side * apart * SPACING * UP
    width = middle(*widths(np.vstack([SQUARE, other]), np.vstack([UP, -UP])))
    assert width <= 1.001 * apart / 2
    assert width > 1.5 or apart < 3


def test_cells_narrow_with_the_bend_and_widen_with_the_noise():
    def width(radius, noise):
        count = round(4 * np.pi * radius**2)
        normals = shapes.sphere(count)
        return np.median(widths(radius * SPACING * normals, normals, noise)[1])

    assert 0 == width(2, 0.1) < width(20, 0) < width(40, 0) < width(40, 0.1)


def test_cells_stay_narrow_where_the_colour_changes():
    stripes = np.repeat(255 * (SQUARE[:, :1] % (6 * SPACING) < 3 * SPACING), 3, axis=1)
    assert middle(*widths(SQUARE, UP, colors=stripes.astype(np.uint8))) < 1
    assert middle(*widths(SQUARE, UP, colors=np.zeros((COUNT, 3), np.uint8))) > 3
