"""A scanner's station is told from a shift of the frame."""

import numpy as np
import pytest

from surfrecon.formats.stations import is_station

pytestmark = pytest.mark.filterwarnings("error")

SHIFT = np.array([500_000, 5_400_000, 0])
_random = np.random.default_rng(9)
_x, _y = _random.uniform(-50, 50, (2, 6000))
HILLS = np.column_stack([_x, _y, 0.2 * _x + 4 * np.sin(_x / 7) * np.cos(_y / 9)])
RAYS = _random.normal(size=(6000, 3))
RAYS /= np.linalg.norm(RAYS, axis=1, keepdims=True)
# Level ground 1.6 below a scanner, out to 50 from it.
GROUND = RAYS[RAYS[:, 2] < -0.03] * -1.6 / RAYS[RAYS[:, 2] < -0.03, 2:]


@pytest.mark.parametrize(
    ("points", "position", "is_turned", "expected"),
    [
        pytest.param(GROUND + SHIFT, SHIFT, False, True, id="a station on a round mark"),
        pytest.param(RAYS + SHIFT + 0.4, SHIFT + 0.4, False, True, id="inside a thinned room"),
        pytest.param(HILLS + SHIFT, SHIFT + 90, True, True, id="a posed view from above"),
        pytest.param(HILLS, (0, 0, -90), False, True, id="local, from below"),
        pytest.param(HILLS, SHIFT, False, False, id="a shift that was taken off"),
        pytest.param(HILLS + SHIFT, SHIFT - (0, 0, 300), False, False, id="a shift underground"),
        pytest.param(HILLS + SHIFT, SHIFT - (0, 0, 20), False, False, id="a shift just below"),
        pytest.param(GROUND + SHIFT, SHIFT - (0, 0, 30), False, False, id="below a true station"),
        pytest.param(HILLS + SHIFT, SHIFT + HILLS.min(0), False, False, id="the low corner"),
        pytest.param(HILLS + SHIFT, SHIFT + HILLS.mean(0), False, False, id="the centroid"),
        pytest.param(RAYS, (0, 0, 4), True, False, id="a merged solid, half of it hidden"),
        pytest.param(np.nan * RAYS, (0, 0, 4), True, False, id="no points"),
    ],
)
def test_the_points_must_bear_a_sensor_out(points, position, is_turned, expected):
    assert is_station(points, np.array(position), is_turned=is_turned) is expected
