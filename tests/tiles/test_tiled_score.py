"""Tiles pool their scores."""

import pytest
import shapes


def test_the_held_out_error_of_tiles_is_the_noise(scan, tiled):
    report = tiled(scan(shapes.sphere(16_000, noise=0.002)), voxel_size=0.1)[1]
    assert report["held_out_error"] == pytest.approx(0.0021, rel=0.1)
