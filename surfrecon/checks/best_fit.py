"""The rigid move that lays a scan best on a mesh.

Rough poses come from the search that places views. Each is refined by Gauss-Newton on the exact
distances to the triangles, with Tukey's weights: a dent or a fixture that lies several times the
noise off the mesh has no say at all, so it does not pull the fit.
"""

from functools import cached_property

import numpy as np

from surfrecon._support.chance import generator
from surfrecon._support.parallel import map_blocks
from surfrecon.checks.sampling import FARTHEST, MeshSample, sample_mesh
from surfrecon.mesh.distance import gauge
from surfrecon.spatial.boxes import longest_side
from surfrecon.spatial.vectors import dots, unit
from surfrecon.views.poses import twist_poses

_POINTS = (1000, 20_000, 100_000)  # to refine each rough pose, to choose one, and to finish it
_POSES = 12
_MODEL = (100_000, 1500)  # places on the mesh that stand in for its scan, and facets that vote
_TUKEY = 4.685  # times the noise, which keeps 95% of the efficiency of least squares
_FITTING = (0.25, 0.3186)  # the least share of points on the part, and that quantile of |N(0, 1)|
_SHRINK = 0.7  # of the reach in a round, at most, lest it lose the points that are yet to fit


class Model:
    """A mesh to fit scans to. Points further from it than `farthest` have no say in the end."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, farthest: float | None) -> None:
        self.vertices, self.faces, self.gauge = vertices, faces, gauge(vertices, faces)
        self._farthest, self._size = farthest or np.inf, longest_side(vertices)

    def best_pose(self, points: np.ndarray) -> np.ndarray:
        """The (4, 4) pose of the points, wherever they are. Of equal ones, the least move."""
        few, more, most = (_some(points, count) for count in _POINTS)
        poses = self._closest(few, self._rough_poses(most), self._size / 20)
        turned = [turn @ poses[0] for turn in self._near_symmetries()]
        near = [np.abs(self.gauge(_moved(few, p), None)[0]) < self._size / 200 for p in turned]
        best = np.argsort(-np.sum(near, axis=1), kind="stable")[:_POSES]
        poses += self._closest(few, [turned[n] for n in best], self._size / 50)
        gaps = np.abs([self.gauge(_moved(more, pose), None)[0] for pose in poses])
        # Poses of a part that is nearly symmetric differ in few points, which are off the mesh.
        off = (gaps > 0.7 * (reach := self._reach(gaps[0]))).astype(int)
        excess = off - off[off.sum(axis=1).argmin()]
        equal = excess.sum(axis=1) <= 3 * np.sqrt(np.abs(excess).sum(axis=1))
        moves = [np.linalg.norm(_moved(few, pose) - few) for pose in poses]
        pose = self._refined(more, poses[np.where(equal, moves, np.inf).argmin()], 2 * reach)
        return self._refined(most, pose, reach)

    def _closest(
        self, points: np.ndarray, poses: list[np.ndarray], reach: float
    ) -> list[np.ndarray]:
        """The poses, refined, that fit about as well as the best of them, which comes first."""
        poses = map_blocks(
            lambda n, _: self._refined(points, poses[n], reach, rounds=20), len(poses), 1
        )
        gaps = np.abs([self.gauge(_moved(points, pose), None)[0] for pose in poses])
        noise = self._reach(gaps[np.quantile(gaps, _FITTING[0], axis=1).argmin()])
        counts = (gaps <= 2 * noise).sum(axis=1)
        order = np.argsort(-counts, kind="stable")
        return [poses[n] for n in order[:_POSES] if counts[n] > 0.8 * counts.max()]

    def _near_symmetries(self) -> list[np.ndarray]:
        """Turns about the mesh's principal axes that lay most of it on itself, with no turn.

        Votes cannot tell the ways of a plate apart by one small pin, so each is tried.
        """
        middle = self._even.mean(axis=0)
        axes = np.linalg.eigh(np.cov(self._even.T))[1].T
        angles = np.radians(np.arange(0, 360, 15))
        spins = [twist_poses(np.c_[np.outer(angles, axis), np.zeros((24, 3))]) for axis in axes]
        # A turn about one axis, with or without a half turn about the next.
        turns = np.vstack([*spins, *(spins[n] @ spins[n - 1][12] for n in range(3))])
        turns = turns[np.unique(turns.round(6) + 0.0, axis=0, return_index=True)[1]]
        turns[:, :3, 3] = middle - turns[:, :3, :3] @ middle
        gaps = np.abs([self.gauge(_moved(self._even[:100], turn), None)[0] for turn in turns])
        return list(turns[np.quantile(gaps, 0.8, axis=1) < self._size / 100])

    @cached_property
    def _sample(self) -> MeshSample:
        return sample_mesh(self.vertices, self.faces, _MODEL[0])

    @cached_property
    def _even(self) -> np.ndarray:
        """Places on the mesh, spread by area alone and in no order."""
        places, _, areas = self._sample
        return generator("to fit").choice(places, len(places), p=areas / areas.sum())

    def gain_by_moving(self, points: np.ndarray) -> tuple[float, float] | None:
        """The median distance before and after a small move, if that takes most of it away."""
        few = _some(points, _POINTS[0])
        gaps = np.abs(self.gauge(few, None)[0])
        # Six unknowns can fit a handful of points anywhere.
        if len(few) < 100 or (before := float(np.median(gaps))) < 1e-6 * self._size:
            return None
        pose = self._refined(few, np.eye(4), 10 * before)
        after = float(np.median(np.abs(self.gauge(_moved(few, pose), None)[0])))
        return (before, after) if after < before / 3 else None

    def _rough_poses(self, points: np.ndarray) -> list[np.ndarray]:
        from surfrecon.views.matches import likely_poses, table_of
        from surfrecon.views.sketch import sketch_shape, view_radius

        places, whole = self._sample.places, view_radius(self._even)
        # A scan of one corner needs finer facets than the whole part, and a table no coarser ones.
        radius = float(np.clip(view_radius(points), whole / 2, whole))
        scan, model = (
            sketch_shape(points, radius, _MODEL[1]),
            sketch_shape(places, radius, _MODEL[1]),
        )
        centred = np.eye(4)
        centred[:3, 3] = np.median(self._even, axis=0) - np.median(points, axis=0)
        if scan is None or model is None:
            return [np.eye(4), centred]
        poses = likely_poses(scan, model, (table_of(scan), table_of(model)), _POSES)
        return [np.eye(4), centred, *model.frame @ poses @ np.linalg.inv(scan.frame)]

    def _reach(self, gaps: np.ndarray) -> float:
        """The distance beyond which a point is no noise, even if most points are of a table."""
        reach = _TUKEY * np.quantile(gaps, _FITTING[0]) / _FITTING[1]
        for _ in range(3):
            reach = _TUKEY * 1.4826 * np.median(gaps[gaps <= reach])
        return max(min(float(reach), self._farthest), 1e-9 * self._size)

    def _refined(
        self, points: np.ndarray, pose: np.ndarray, reach: float, rounds: int = 40
    ) -> np.ndarray:
        """The best pose near this one, from the points that lie within `reach` at first."""
        for _ in range(rounds):
            gaps, found = self.gauge(placed := _moved(points, pose), None)
            if not (near := np.abs(gaps) < reach).any():
                break
            gaps, placed = gaps[near], placed[near]
            corner, *others = self.vertices[self.faces[found[near]].T]
            normals, middle = unit(np.cross(*(others - corner))), placed.mean(axis=0)
            # Beyond an edge the distance has no use, since it is not taken along the normal.
            heights = dots(placed - corner, normals)
            slopes = np.c_[np.cross((placed - middle) / self._size, normals), normals]
            weighted = slopes.T * (1 - (gaps / reach) ** 2) ** 2
            # A motion that the shape does not resist, such as a turn of a shaft, is left alone.
            twist = np.linalg.lstsq(weighted @ slopes, -weighted @ heights, rcond=1e-6)[0]
            step = twist_poses(np.r_[twist[:3] / self._size, twist[3:]][None])[0]
            step[:3, 3] += middle - step[:3, :3] @ middle
            pose, wanted = step @ pose, self._reach(np.abs(gaps))
            if np.linalg.norm(twist) < reach / 300 and wanted > 0.9 * reach:
                break
            reach = min(reach, max(wanted, _SHRINK * reach, 3 * float(np.linalg.norm(twist))))
        return pose


def _some(points: np.ndarray, count: int) -> np.ndarray:
    rows = generator("to fit").choice(len(points), min(count, len(points)), replace=False)
    return points[np.sort(rows)].clip(-FARTHEST, FARTHEST)


def _moved(points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points @ pose[:3, :3].T + pose[:3, 3]
