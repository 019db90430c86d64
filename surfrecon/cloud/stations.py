"""Find where a scanner stood from its points alone, and what can be seen from there.

A scanner that turns in even steps leaves a density of cos / r² on a surface at range r, and from
its place no point hides another. Stations are added one by one, each by a random search, for as
long as they explain the density better.
"""

from typing import NamedTuple

import numpy as np

from surfrecon.cloud.samples import Samples
from surfrecon.spatial.rays import blocked
from surfrecon.spatial.vectors import dots, spread_rows

_MOST_STATIONS = 8
_EVEN = 0.25  # a misfit that leaves nothing to explain: counting twenty neighbours alone gives 0.18
_EXPLAINED = 0.6  # of the misfit of an even density: the most that real stations leave
_GAIN = 0.88  # and the most that a further one leaves of what was left
_SEEN = 0.5  # the share of the points that they must see
_OBLIQUE = 0.15  # the cosine below which a view tells little: the normal's error can turn it
DEBUG = False


class _Density(NamedTuple):
    """The density at some samples, about their middle, and how well stations explain it."""

    points: np.ndarray
    normals: np.ndarray
    logs: np.ndarray
    weights: np.ndarray

    def light(self, places: np.ndarray) -> np.ndarray:
        """(places, samples): the density that a station at each place would leave."""
        points, normals, places = self.points, self.normals, places.astype(np.float32)
        squares = (
            dots(places, places)[:, None] - 2 * places @ points.T + dots(points, points)
        ).clip(1e-6)
        cosines = (places @ normals.T - dots(points, normals)) / np.sqrt(squares)
        # The beams of an upright scanner crowd together towards its zenith.
        level = np.maximum(1 - (places[:, 2:] - points[:, 2]) ** 2 / squares, 1e-2)
        # The back of a surface gets a little light too, since its normal may be the wrong way.
        return np.maximum(cosines, _OBLIQUE * np.abs(cosines) + 0.01) / (squares * np.sqrt(level))

    def misfit(self, light: np.ndarray) -> np.ndarray:
        """The mean error of the log density, whatever the scanner's step."""
        errors = self.logs - np.log(light)
        return np.abs(errors - (errors @ self.weights)[..., None]) @ self.weights

    def unevenness(self) -> float:
        """The misfit of an even density."""
        typical = np.quantile(self.logs, 0.5, weights=self.weights, method="inverted_cdf")
        return float(np.abs(self.logs - typical) @ self.weights)

    def falls_off(self, stations: np.ndarray) -> bool:
        """Whether stations explain the dimmer half too. A dense spot on an even scan does not."""
        light = self.light(stations).sum(axis=0)
        dim = light < np.quantile(light, 0.5, weights=self.weights, method="inverted_cdf")
        weights = dim * self.weights / (dim @ self.weights)
        half = self._replace(weights=weights)
        if DEBUG:
            print("dim", half.misfit(light), half.unevenness())
        return bool(half.misfit(light) < 1.25 * half.unevenness())

    def best(self, others: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Which of the places does most beside the `others`."""
        return places[self.misfit(self.light(others).sum(axis=0) + self.light(places)).argmin()]

    def refined(
        self, others: np.ndarray, place: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """A better place near by."""
        step = np.quantile(np.linalg.norm(self.points - place, axis=1), 0.25) / 2
        for shrink in 0.6 ** np.arange(6):
            place = self.best(
                others, np.vstack([place, place + step * shrink * random.normal(size=(24, 3))])
            )
        return place


def find_stations(samples: Samples, masses: np.ndarray) -> np.ndarray:
    """(k, 3) places in front of the samples, or none if the density does not bear them out."""
    rows, random = spread_rows(len(masses), 1500), np.random.default_rng(0)
    points, areas = samples.tree.points[rows], samples.areas[rows]
    middle, size = points.mean(axis=0), points.std(axis=0).max()
    # By points, the scanner's own surroundings would decide, and by area a few far samples.
    weights = np.sqrt(areas) / np.sqrt(areas).sum()
    columns = (points - middle) / size, samples.normals[rows], np.log(masses[rows] / areas), weights
    density = _Density(*(column.astype(np.float32) for column in columns))
    left = even = density.unevenness()
    stations = tried = np.empty((0, 3))
    # One station of several can fit worse than none, so two more are tried before giving up.
    while len(tried) < min(len(stations) + 2, _MOST_STATIONS) and left > _EVEN:
        # Guesses: the origin, which many files are centred on, and places in front of samples.
        some = random.integers(len(areas), size=200)
        guesses = density.points[some] + random.random((200, 1)) * density.normals[some]
        guesses[0] = np.clip(-middle / size, -1e3, 1e3)
        tried = np.vstack([tried, density.best(tried, guesses)])
        for number in reversed(range(len(tried))):
            tried[number] = density.refined(np.delete(tried, number, axis=0), tried[number], random)
        if DEBUG:
            print(
                (middle + size * tried).round(1).tolist(),
                density.misfit(density.light(tried).sum(axis=0)),
            )
        if (now := density.misfit(density.light(tried).sum(axis=0))) < _GAIN * left:
            stations, left = tried.copy(), now
            # Or the next station would be put behind the normals that are the wrong way.
            cosines = facing(samples, middle + size * stations, rows)
            density.normals[:] = np.where(cosines[:, None] < 0, -1, 1) * samples.normals[rows]
    if DEBUG:
        print(
            "stations",
            (middle + size * stations).round(2).tolist(),
            even,
            left / even,
            len(stations) and np.mean(cosines != 0),
        )
    if left < _EXPLAINED * even and np.mean(cosines != 0) > _SEEN and density.falls_off(stations):
        return middle + size * stations
    return np.empty((0, 3))


def facing(samples: Samples, stations: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
    """The cosine of each normal with the direction of the station that sees it best, else 0."""
    points, normals, spacings = (
        samples.tree.points[rows],
        samples.normals[rows],
        np.sqrt(samples.areas),
    )
    cosines, brightest = np.zeros((2, len(points)))
    for station in stations:
        ranges = np.linalg.norm(station - points, axis=1) + 1e-100
        here = dots(station - points, normals) / ranges
        light = np.abs(here) / ranges**2
        asked = np.flatnonzero((light > brightest) & (np.abs(here) > _OBLIQUE))
        # Rays start clear of the noise, and each sample hides a disc that overlaps its neighbours'.
        lifts = np.sign(here) * (spacings[rows] / 3 + 2 * np.sqrt(samples.variances[rows]))
        starts = points[asked] + lifts[asked, None] * normals[asked]
        asked = asked[~blocked(samples.tree, samples.normals, 1.2 * spacings, starts, station)]
        cosines[asked], brightest[asked] = here[asked], light[asked]
    return cosines
