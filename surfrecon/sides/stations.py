"""Find where a scanner stood from its points alone.

A scanner that turns in even steps leaves a density of cos / r² on a surface at range r, and from
its place no point hides another. A random search moves a few stations until they explain
the density.
"""

from typing import Any, NamedTuple

import numpy as np

from surfrecon._support.compiled import uncounted
from surfrecon.samples.roughness import NEIGHBOURS
from surfrecon.samples.table import Table
from surfrecon.sides.sight import facing
from surfrecon.spatial.boxes import box_around, holds, widened
from surfrecon.spatial.clusters import label_means
from surfrecon.spatial.triples import dot, minus, row
from surfrecon.spatial.vectors import dots, spread_rows
from surfrecon.views.beams import GRAZING

_SCATTER = 0.4  # of the log density: counting twenty neighbours alone gives 0.23
_EXPLAINED = 0.37  # of the misfit of an even density or a trend: the least that real stations do
_single: Any = np.float32  # doubles would halve the speed


class _Density(NamedTuple):
    """The density at some samples, about their middle, and how well stations explain it."""

    back: float  # the share of the light that the back of a surface gets
    points: np.ndarray
    normals: np.ndarray
    box: np.ndarray  # (2, 3) in which a search stays
    logs: np.ndarray
    weights: np.ndarray

    def light(self, places: np.ndarray) -> np.ndarray:
        """(places, samples): the density that a station at each place would leave."""
        light = np.empty((len(places), len(self.logs)), np.float32)
        _shine(self.points, self.normals, _single(self.back), places.astype(np.float32), light)
        return light

    def trend(self) -> np.ndarray:
        """The density whose logarithm is the best linear function of place."""
        places = np.column_stack([self.points, np.ones_like(self.logs)])
        return np.exp(places @ np.linalg.lstsq(places, self.logs)[0])

    def misfit(self, light: np.ndarray) -> np.ndarray:
        """Cauchy's loss on the log density, whatever the scanner's step.

        It is robust, so that one station is found while the others' points are still unexplained.
        """
        errors = self.logs - np.log(light)
        _losses(errors.reshape(-1, len(self.logs)), self.weights)
        return np.log(errors) @ self.weights

    def unexplained(self, places: np.ndarray) -> np.ndarray:
        """The misfit of stations at all these places together."""
        return self.misfit(self.light(places).sum(axis=0))

    def best(self, others: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The place that adds most to the light of `others`. Only the first may be far away."""
        near = holds(self.box, places)
        places = places[near | (np.arange(len(places)) == 0)]
        return places[self.misfit(others + self.light(places)).argmin()]

    def refined(self, places: np.ndarray, number: int, random: np.random.Generator) -> np.ndarray:
        """A better place near by, for this one of the stations."""
        others, place = self.light(np.delete(places, number, axis=0)).sum(axis=0), places[number]
        step = np.sort(np.linalg.norm(self.points - place, axis=1))[len(self.logs) // 4] / 2
        for steps in step * 0.6 ** np.arange(5)[:, None, None] * random.normal(size=(5, 16, 3)):
            place = self.best(others, np.vstack([place, place + steps]))
        return place

    def candidates(
        self, count: int, masses: np.ndarray, origin: np.ndarray, random: np.random.Generator
    ) -> list[np.ndarray]:
        """Up to `count` stations: as a search has moved them, and as first guessed.

        The density fixes a place only roughly, so the search can drift behind a scanner's tripod.
        """
        # Most points lie close around the stations, so the means of their clusters are a start.
        start = _k_means(self.points, masses, count)
        if count == 1:  # or the origin, which many files are centred on
            start[0] = self.best(
                np.zeros_like(self.logs), np.vstack([origin.clip(-1e3, 1e3), start])
            )
        moved = start.copy()
        for number in 2 * list(range(count)):
            moved[number] = self.refined(moved, number, random)
        # A station too many drifts off to some corner or under the floor, which it would turn.
        owners = self.light(moved).argmax(axis=0)
        lit = (dots(moved[owners] - self.points, self.normals) > 0) | (self.back == 1)
        used = np.bincount(owners, masses * lit, count) > np.bincount(owners, masses).max() / 10
        return [moved[used], start[used]] if used.any() else []


def find_stations(scan: Table, sided: bool) -> np.ndarray:
    """The fewest places of a scanner that explain the density, if any do.

    Up to four are sought in front of samples that are `sided`. Else one is, on either side.
    """
    rows, random = spread_rows(len(scan.masses), 1000), np.random.default_rng(0)
    points, areas, masses = scan.points[rows], scan.areas[rows], scan.masses[rows]
    middle, size = points.mean(axis=0), points.std(axis=0).max()
    # By points, the scanner's own surroundings would decide, and by area a few far samples.
    weights = np.sqrt(areas) / np.sqrt(areas).sum()
    points = (points - middle) / size
    box = widened(box_around(points), 0.3)
    columns = points, scan.normals[rows], box, np.log(masses / areas), weights
    density = _Density(GRAZING if sided else 1, *(part.astype(np.float32) for part in columns))
    # Stations can mimic a density that merely falls from one end of an object to the other.
    rival = min(map(density.misfit, (np.ones_like(density.logs), density.trend())))
    # The areas come from counting neighbours, whose chance error nothing can explain.
    if (1 - _EXPLAINED) * rival < np.log1p(1 / (NEIGHBOURS * _SCATTER**2)):
        return np.empty((0, 3))
    for count in range(1, 5 if sided else 2):
        for places in density.candidates(count, masses, -middle / size, random):
            # Stations get credit only for the points that they see.
            if (explained := 1 - density.unexplained(places) / rival) > _EXPLAINED:
                seen = facing(scan, middle + size * places, rows) != 0
                if explained * np.average(seen, weights=masses) > _EXPLAINED:
                    return middle + size * places
    return np.empty((0, 3))


@uncounted
def _shine(
    points: np.ndarray, normals: np.ndarray, back: float, places: np.ndarray, light: np.ndarray
) -> None:
    least, faint = _single(1e-6), _single(0.01)
    for place in range(len(places)):
        here = row(places, place)
        for i in range(len(points)):
            beam = minus(here, row(points, i))
            square = max(dot(beam, beam), least)
            distance, height = np.sqrt(square), dot(beam, row(normals, i))
            # The beams of an upright scanner crowd together towards its zenith.
            level = np.sqrt(max(square - beam[2] * beam[2], faint * square))
            light[place, i] = max(height, back * abs(height) + faint * distance) / (square * level)


@uncounted
def _losses(errors: np.ndarray, weights: np.ndarray) -> None:
    """Replace each error e by 1 + (e / scatter)², after taking its row's robust mean from it."""
    one, stiffness = _single(1), _single(_SCATTER**-2)
    for own in errors:
        mean = _single(0)
        for done in range(4):
            total = moment = _single(0)
            for i in range(len(weights)):
                square = (own[i] - mean) * (own[i] - mean)
                weight = weights[i] / (one + stiffness * square) if done else weights[i]
                total, moment = total + weight, moment + weight * own[i]
            mean = moment / total
        for i in range(len(weights)):
            own[i] = one + stiffness * (own[i] - mean) * (own[i] - mean)


def _k_means(points: np.ndarray, masses: np.ndarray, count: int) -> np.ndarray:
    """Lloyd's algorithm, from runs of equal mass of points that are in tree order."""
    labels = ((np.cumsum(masses) - masses / 2) * count / masses.sum()).astype(int)
    for _ in range(5):
        means = label_means(labels, points, masses)
        labels = np.square(points[:, None] - means).sum(axis=2).argmin(axis=1)
    return np.resize(means, (count, 3))
