"""The ways in which one view may lie on another, and the evidence for each.

Votes give rough poses. Each is settled on the other view, and then judged by how much surface the
two share, how firmly that holds them, and what contradicts it (Huber and Hebert 2003).
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from surfrecon.spatial.neighbours import nearest
from surfrecon.spatial.vectors import dots, spread_rows, unit
from surfrecon.views.facets import Facets
from surfrecon.views.poses import normal_equations, twist_poses
from surfrecon.views.sketch import SLACK, STEP, Layer, Sketch, favourites, look
from surfrecon.views.voting import PairTable, pair_table, voted_poses

_VOTERS = 220
_ROUGH = (24, (1.5, 1.0, 0.7, 0.5, 0.4))  # poses, and each round's reach in steps
_CLOSE = (6, 800, (0.5, 0.35, 0.25, 0.25))  # poses, facets, and reaches
_JUDGED = 1500  # facets of each view
_GRIP = (2e-4, 3e-3)  # with less, views can slide: at least, and for each slack of their residual
_SQUARELY = 0.3  # the cosine of a beam that leaves no doubt about the side that it hit
_PARALLEL = 0.8  # the cosine between normals of the same place


class Evidence(NamedTuple):
    """Areas are shares of a view, as the mean over the two."""

    shared: float  # where the views agree
    astray: float  # where one lies just off the other, or cuts it
    through: float  # where the beams of one passed through the other
    grip: float  # the shared area that resists the easiest slide or turn
    residual: float  # the root mean square height where they agree
    expected: float  # the most residual that the views' own roughness and a sensor's faults explain

    @property
    def doubt(self) -> float:
        """What contradicts the pose, over what supports it.

        Right poses mostly stay under 0.5, from rims, thin walls and stray beams.
        """
        # Any two smooth hills lie close over a wide area, but not as close as a hill on itself.
        loose = 3 * max(self.residual - self.expected, 0) / SLACK
        return (2 * self.astray + 12 * self.through) / (self.shared + 1e-9) + loose

    @property
    def holds(self) -> bool:
        """Whether the views cannot slide on each other. Noise lends flat ones a little grip."""
        return bool(self.grip > max(_GRIP[0], _GRIP[1] * self.residual / SLACK))

    @property
    def merit(self) -> float:
        """The shared area, less for doubt, and less if it slides: any plane fits on any other."""
        return self.shared * np.exp(-2 * self.doubt) * (1 if self.holds else 1 / 3)


class _Contact(NamedTuple):
    """Facets in each of several poses, with the nearest facet of the other view."""

    points: np.ndarray
    normals: np.ndarray
    others: np.ndarray  # the other's normal, turned to the same side
    heights: np.ndarray
    trust: np.ndarray  # 0 beyond the other's rim
    parallel: np.ndarray


def table_of(sketch: Sketch) -> PairTable:
    facets = sketch.coarse.facets
    return pair_table(facets.points[sketch.keys], facets.normals[sketch.keys], STEP)


def likely_poses(
    moving: Sketch, fixed: Sketch, tables: tuple[PairTable, PairTable], most: int = _CLOSE[0]
) -> np.ndarray:
    """Up to `most` different (4, 4) poses that lay much of one sketch on the other."""
    poses, votes = voted_poses(*tables, rows := _favourite_keys(moving, _VOTERS))
    # In a room any corner on any other gets many votes, but most such poses are seen through.
    votes = votes * np.exp(-30 * _seen_through(moving, fixed, poses, STEP / 3))
    poses = poses[distinct(poses, votes, moving, 2.5 * STEP, pooled=True)[: _ROUGH[0]]]
    poses, scores = _settled(
        moving.coarse.facets, moving.keys[rows], fixed.coarse, poses, _ROUGH[1]
    )
    scores -= 5 * _seen_through(moving, fixed, poses, 0)
    return settled(moving, fixed, poses[distinct(poses, scores, moving, STEP)[:most]])


def _favourite_keys(sketch: Sketch, most: int) -> np.ndarray:
    return favourites(sketch.coarse.facets.trust[sketch.keys], most)


def _seen_through(moving: Sketch, fixed: Sketch, poses: np.ndarray, error: float) -> np.ndarray:
    """Roughly the share of the two views that is seen through in each pose of this `error`."""
    shares = np.zeros(len(poses))
    for own, other, ways in ((moving, fixed, poses), (fixed, moving, np.linalg.inv(poses))):
        if other.sights:
            rows = own.keys[_favourite_keys(own, _VOTERS)]
            placed = _copies(own.coarse.facets, rows, ways)
            passed = np.array([look(s.beams, *placed, error) > 0 for s in other.sights])
            shares += passed.reshape(len(passed), len(poses), -1).mean(axis=2).min(axis=0) / 2
    return shares


def settled(moving: Sketch, fixed: Sketch, poses: np.ndarray) -> np.ndarray:
    """The poses that fit best near these, the best first, and each once."""
    rows = spread_rows(len(moving.fine.tree.order), _CLOSE[1])
    poses, scores = _settled(moving.fine.facets, rows, fixed.fine, poses, _CLOSE[2])
    return poses[distinct(poses, scores, moving, STEP)]


def apart(poses: np.ndarray, others: np.ndarray, sketch: Sketch) -> np.ndarray:
    """For each of the `poses` and each of the `others`, the rms distance between their facets."""
    points = np.c_[sketch.coarse.facets.points[sketch.keys], np.ones(len(sketch.keys))]
    values, vectors = np.linalg.eigh(points.T @ points / len(points))
    root = vectors * np.sqrt(values.clip(0))
    a, b = ((some @ root).reshape(-1, 16) for some in (poses, others))
    return np.sqrt((dots(a, a)[:, None] + dots(b, b) - 2 * a @ b.T).clip(0))


def distinct(
    poses: np.ndarray, scores: np.ndarray, sketch: Sketch, reach: float, pooled: bool = False
) -> list[int]:
    """The rows of the poses with no better one in `reach`, best first. Those may pool scores."""
    near = apart(poses, poses, sketch) < reach
    free, rows, totals = np.ones(len(poses), bool), [], []
    for row in np.argsort(-scores, kind="stable"):
        if free[row]:
            rows.append(int(row))
            totals.append(scores[near[row] & free].sum() if pooled else scores[row])
            free &= ~near[row]
    return [rows[rank] for rank in np.argsort(-np.array(totals), kind="stable")]


def _copies(
    facets: Facets, rows: np.ndarray | slice, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points and normals of some facets in the first pose, then in the second, and so on."""
    turns = poses[:, :3, :3].transpose(0, 2, 1).copy()
    points = facets.points[rows] @ turns + poses[:, None, :3, 3]
    return points.reshape(-1, 3), (facets.normals[rows] @ turns).reshape(-1, 3)


def _touch(facets: Facets, rows: np.ndarray | slice, fixed: Layer, poses: np.ndarray) -> _Contact:
    (points, normals), trust = _copies(facets, rows, poses), np.tile(facets.trust[rows], len(poses))
    found, gaps = nearest(fixed.tree, points, 1)
    others = fixed.facets.normals.take(found := found[:, 0], axis=0)
    cosines = dots(normals, others)
    others *= np.copysign(1, cosines)[:, None]
    heights = dots(points - fixed.facets.points.take(found, axis=0), others)
    over = gaps**2 - heights**2 < fixed.facets.side**2 + heights**2 / 8
    trust = over * np.minimum(trust, fixed.facets.trust[found])
    return _Contact(points, normals, others, heights, trust, np.abs(cosines) > _PARALLEL)


def _settled(
    facets: Facets,
    rows: np.ndarray | slice,
    fixed: Layer,
    poses: np.ndarray,
    reaches: tuple[float, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """All poses after a step of Gauss-Newton for each reach, and how much each lays on `fixed`."""
    for reach in reaches:
        points, _, normals, heights, trust, parallel = _touch(facets, rows, fixed, poses)
        weights = trust * parallel * (1 - (heights / (reach * STEP)) ** 2).clip(0) ** 2
        labels = np.repeat(np.arange(len(poses)), len(points) // len(poses))
        sums = normal_equations(points, normals, heights, weights, labels, len(poses))
        # A little damping keeps a pose from sliding away along a plane.
        damping = (1e-3 * weights.reshape(len(poses), -1).sum(axis=1) + 1e-9)[:, None, None]
        twists = np.linalg.solve(sums[..., :6] + damping * np.eye(6), -sums[..., 6:])
        poses = twist_poses(twists[..., 0]) @ poses
    off = trust * (np.abs(heights) < 3 * reach * STEP) - weights
    scores = (weights - off / 2).reshape(len(poses), -1).sum(axis=1)
    return poses, scores / (facets.trust[rows].sum() + 1e-9)


def weigh(moving: Sketch, fixed: Sketch, pose: np.ndarray, wary: bool = False) -> Evidence:
    """What speaks for and against `moving` lying on `fixed` in this pose.

    The beams from a guessed stand are taken warily if that is asked, or if there are several.
    """
    sums, passed = np.zeros(4), []
    for own, other, way in ((moving, fixed, pose), (fixed, moving, np.linalg.inv(pose))):
        rows = spread_rows(len(own.fine.tree.order), _JUDGED)
        contact = _touch(own.fine.facets, rows, other.fine, way[None])
        trust, off = own.fine.facets.trust[rows], np.abs(contact.heights) / SLACK
        total = trust.sum() + 1e-9
        over = trust * (contact.trust > 0) / total
        shared = over * contact.parallel * (off < 1)
        astray = over * ((off > 1) & (off < 3))
        sums += shared.sum(), astray.sum(), _grip(contact, shared), shared @ contact.heights**2
        unsure = wary or len(other.sights) > 1
        passed.append([sight.passes(*contact[:2], trust / total, unsure) for sight in other.sights])
        if own is moving:
            opposed = _opposed(moving, fixed, pose, contact, shared)
    # Of the places where the sensors may have stood, those count that excuse the most.
    through = np.add.outer(passed[1] or [0.0], passed[0] or [0.0])
    through += 2 * opposed
    shared, astray, grip, squares = (sums / 2).tolist()
    expected = max(0.35 * SLACK, 3 * moving.roughness, 3 * fixed.roughness)
    residual = np.sqrt(squares / (shared + 1e-30))
    return Evidence(shared, astray, through.min() / 2, grip, residual, expected)


def _opposed(
    moving: Sketch, fixed: Sketch, pose: np.ndarray, contact: _Contact, shared: np.ndarray
) -> np.ndarray:
    """For each two stands, the shared area that they see from opposite sides, as none can be."""
    areas = np.zeros((len(moving.sights) or 1, len(fixed.sights) or 1))
    for (i, own), (j, other) in product(enumerate(moving.sights), enumerate(fixed.sights)):
        stands = pose[:3, :3] @ own.beams.sensors[0] + pose[:3, 3], other.beams.sensors[0]
        first, second = (dots(unit(stand - contact.points), contact.normals) for stand in stands)
        areas[i, j] = shared @ (
            (first * second < 0) & (np.minimum(first**2, second**2) > _SQUARELY**2)
        )
    # A guess may be on the wrong side, so sides only tell which guesses go together.
    return areas - areas.min() * any(sight.guessed for sight in moving.sights + fixed.sights)


def _grip(contact: _Contact, areas: np.ndarray) -> float:
    """The least stiffness against any motion that moves the shared surface by one unit.

    One slope is taken from each view, so that noise in the normals does not pass for shape.
    """
    if not areas.any():
        return 0.0
    offsets = contact.points - areas @ contact.points / areas.sum()
    offsets /= np.sqrt(areas @ dots(offsets, offsets) / areas.sum()) + 1e-30
    own, other = (np.c_[np.cross(offsets, n), n] for n in (contact.normals, contact.others))
    stiffness = own.T @ (other * areas[:, None])
    return float(np.linalg.eigvalsh(stiffness + stiffness.T)[0] / 2)
