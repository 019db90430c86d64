"""What can be learnt of a cloud from near by: its samples, their noise, and their normals."""

from typing import NamedTuple

import numpy as np

from surfrecon._support.parallel import report
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.consolidate import consolidate
from surfrecon.cloud.layer import Layer, make_layer
from surfrecon.cloud.noise import estimate_noise
from surfrecon.cloud.normals import choose_normals
from surfrecon.cloud.orientation import CLEAR, Ballot, smooth_sides
from surfrecon.cloud.points import Points
from surfrecon.cloud.roughness import plane_trust
from surfrecon.cloud.samples import Samples, joined_samples
from surfrecon.cloud.sparse import with_variational_normals
from surfrecon.cloud.strays import without_strays
from surfrecon.spatial.neighbours import Neighbourhoods
from surfrecon.spatial.vectors import GOLDEN, dots


class Survey(NamedTuple):
    """Samples whose normals agree within each piece. Which way a piece faces is not settled yet."""

    samples: Samples
    masses: np.ndarray  # for each sample, about the number of points that it is the mean of
    trust: np.ndarray  # in its normal, from 0 to 1
    pieces: np.ndarray  # the label of its connected piece
    sensed: np.ndarray  # whether it faces a sensor of the cloud
    given: np.ndarray  # whether it faces as the cloud's normals do

    def select(self, rows: np.ndarray) -> tuple["Survey", np.ndarray]:
        """The survey of the samples in `rows`, and those rows in its order."""
        samples = self.samples.select(rows)
        rows = rows[samples.tree.order]
        return Survey(samples, *(part[rows] for part in self[1:])), rows

    def thinned(self, count: float, fewest: int, among: np.ndarray) -> tuple["Survey", np.ndarray]:
        """`select` for about `count` of the rows `among`, but `fewest` of each piece.

        Their areas and masses stand for all of those rows.
        """
        among = among[np.argsort(self.pieces[among], kind="stable")]
        shares = np.clip(fewest / np.bincount(self.pieces[among]).clip(1), count / len(among), None)
        chosen = np.arange(len(among)) * GOLDEN % 1 < shares[self.pieces[among]]
        part, rows = self.select(among[chosen])
        gains = 1 / np.minimum(shares[part.pieces], 1)
        samples = part.samples._replace(areas=gains * part.samples.areas)
        return part._replace(samples=samples, masses=gains * part.masses), rows


def joined_surveys(surveys: list[Survey]) -> Survey:
    """One survey of all. Its `samples.tree.order` gives each sample's row in their chain."""
    samples = joined_samples([survey.samples for survey in surveys])
    columns = list(zip(*surveys, strict=True))[1:]
    return Survey(samples, *(np.concatenate(column)[samples.tree.order] for column in columns))


class Findings(NamedTuple):
    survey: Survey
    hoods: Neighbourhoods  # of its samples
    points: Points
    places: np.ndarray  # for each of those, the row of its sample, or -1 for a stray
    exact: bool  # whether the normals say more than the points do
    thickness: np.ndarray  # of the sheet of points at each sample; 0 if too few to form one
    keep_outliers: bool


def survey_cloud(
    cloud: PointCloud,
    noise: float | None,
    keep_outliers: bool,
    viewpoint: np.ndarray | None,
    share: float,
) -> Findings:
    """Consolidate the points, leave the strays out, and estimate the noise and the normals."""
    points, means, places = consolidate(cloud, noise, share)
    layer = _sheets(make_layer(means, places), keep_outliers, viewpoint)
    report("Estimating normals", 0, 0)
    hoods, means = layer.hoods, layer.means
    normals, known, exact = choose_normals(layer)
    scatter = (means.thickness if noise is None else noise) / np.sqrt(means.masses)
    trust = plane_trust(layer.planes)
    ballot, sensed = Ballot(hoods, normals, trust, scatter), np.zeros(len(trust), bool)
    if means.towards is not None and viewpoint is None:
        hints = dots(normals, means.towards)
        signs, sensed = ballot.hinted(hints), hints != 0
    elif not means.radii.any() and known.all():
        signs = np.ones(len(trust))  # so few points cannot vote
    else:
        signs = ballot.mended(known) if known.any() else ballot.consistent()
    normals = normals * signs[:, None]
    if not exact:
        normals = smooth_sides(hoods, normals, scatter)
    if noise is None:
        scatter = estimate_noise(layer, normals, exact)

    colors = None if means.colors is None else means.colors.round().astype(np.uint8)
    samples = Samples(hoods.tree, normals, hoods.areas, scatter**2, np.zeros_like(known), colors)
    pieces = ballot.pieces(means.points, normals)
    # Where about half of a piece's given sides had to be turned, they say nothing of the whole.
    agreed = np.bincount(pieces, signs * known) > CLEAR * np.bincount(pieces, known)
    given = known & agreed[pieces] & (cloud.normals is not None)
    survey = Survey(samples, means.masses, trust, pieces, sensed, given)
    return Findings(survey, hoods, points, layer.places, exact, means.thickness, keep_outliers)


def _sheets(layer: Layer, keep_outliers: bool, viewpoint: np.ndarray | None) -> Layer:
    """The part of the layer that lies on a surface."""
    if not layer.means.radii.any():  # no place looked like a sheet
        return with_variational_normals(layer)
    return layer if keep_outliers else without_strays(layer, viewpoint)
