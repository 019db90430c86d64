"""Generated inputs of one size for `benchmark.py all`. Each is made when a row first asks."""

from functools import cached_property
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import open3d as o3d
from benchmark_align import carving, scan, scattered
from benchmark_terrain import NOISE, ground
from make_sample import SIZE, surface
from sklearn import datasets, preprocessing

import surfrecon


class Inputs:
    """A scan of the sample's knot and a survey, of so many `points`, and data to learn from."""

    def __init__(self, folder: Path, points: int, samples: int) -> None:
        self.folder, self.count = folder / str(points), points
        self.folder.mkdir()
        X, self.labels = datasets.make_classification(
            samples, 20, n_informative=10, flip_y=0.05, random_state=1
        )
        self.features = preprocessing.scale(X)

    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self.count)

    @cached_property
    def cloud(self) -> surfrecon.PointCloud:
        """With noise and colours, and no normals."""
        angles = (random := self._random()).uniform(0, 2 * np.pi, (2, self.count))
        points = surface(*angles) + random.normal(0, 0.002 * SIZE, (self.count, 3))
        return surfrecon.PointCloud(points, colors=np.sin(300 * points) ** 2)

    @cached_property
    def theta(self) -> surfrecon.ImplicitSurface:
        return surfrecon.fit_surface(self.cloud)

    @cached_property
    def mesh(self) -> surfrecon.Mesh:
        return surfrecon.extract_mesh(self.theta)

    @cached_property
    def lean_mesh(self) -> surfrecon.Mesh:
        return self.mesh.simplified(len(self.mesh.faces) // 10)

    @cached_property
    def land(self) -> np.ndarray:
        """Ground points, a metre apart."""
        x, y = (random := self._random()).uniform(0, np.sqrt(self.count), (2, self.count))
        return np.column_stack([x, y, ground(x, y) + random.normal(0, NOISE, self.count)])

    @cached_property
    def town(self) -> np.ndarray:
        """That land, with houses in rows, and trees that some beams pass through."""
        x, y, z = self.land.T
        houses = (x % 50 < 12) & (y % 40 < 9)
        crowns = (np.hypot(x % 31 - 20, y % 37 - 20) < 4) * self._random().uniform(-4, 12, len(x))
        return np.column_stack([x, y, z + np.maximum(6 * houses, crowns)])

    @cached_property
    def views(self) -> list[np.ndarray]:
        """Two views of a carving, 40° apart, each in a pose of its own."""
        shape, turn = carving(random := self._random()), np.radians([0, 40])
        aheads = np.column_stack([np.cos(turn), np.sin(turn), [0, 0]])
        views = [scan(shape, -5 * ahead, ahead, 17, self.count, random) for ahead in aheads]
        return [scattered(view, random) for view in views]

    def file(self, name: str) -> Path:
        """A file that another library wrote, such as "cloud.pcd", "text.ply" or "mesh.stl"."""
        if not (path := self.folder / name).exists():
            self._write(path)
        return path

    def _write(self, path: Path) -> None:
        if path.suffix == ".surface":
            self.theta.save(path)
        elif path.stem == "mesh" and path.suffix in (".glb", ".3mf"):
            self.mesh.save(path)
        elif path.stem == "mesh":
            shape = self.mesh.to_open3d().compute_triangle_normals()
            o3d.io.write_triangle_mesh(path, shape, write_vertex_normals=False)
        elif path.stem in ("land", "town"):
            _write_las(path, getattr(self, path.stem))
        elif path.stem.startswith("view"):
            np.save(path, self.views[int(path.stem[-1])])
        elif path.suffix == ".e57":
            import pye57

            with pye57.E57(str(path), "w") as file:
                names = "cartesianX", "cartesianY", "cartesianZ"
                file.write_scan_raw(dict(zip(names, self.cloud.points.T.copy(), strict=True)))
        else:
            cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(self.cloud.points))
            cloud.colors = o3d.utility.Vector3dVector(self.cloud.colors / 255)
            o3d.io.write_point_cloud(path, cloud, write_ascii=path.stem == "text", compressed=True)


def _write_las(path: Path, points: np.ndarray) -> None:
    data: Any = laspy.create(point_format=6)
    data.header.scales = [0.001] * 3
    data.x, data.y, data.z = points.T
    data.classification = np.full(len(points), 2 if path.stem == "land" else 0, np.uint8)
    data.write(path)
