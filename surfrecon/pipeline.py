"""The one call from a scan to a mesh, and its stages."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats, number
from surfrecon._support.parallel import Progress, running
from surfrecon.cloud.clean import Kind
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import as_cloud
from surfrecon.errors import InputError
from surfrecon.extract.grids import cells_around, make_grid, require_room, rough_area, search_cells
from surfrecon.extract.marching import march
from surfrecon.extract.surface import mesh_surface
from surfrecon.kernels import Kernel
from surfrecon.mesh.mesh import Mesh
from surfrecon.surface.fit import Method, checked_fitting
from surfrecon.surface.implicit import ImplicitSurface


def reconstruct(
    cloud: Any,
    *,
    kernel: Kernel | None = None,
    method: Method = "patches",
    noise: float | None = None,
    smooth: float = 1.0,
    surface: Kind = "auto",
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
    voxel_size: float | None = None,
    trim: float | None = None,
    fill_holes: float | None = None,
    keep_largest: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Mesh:
    """Turn a scan into a mesh: `fit_surface`, then `extract_mesh`, with the options of both.

    >>> points = np.random.default_rng(0).normal(size=(2000, 3))
    >>> mesh = reconstruct(points / np.linalg.norm(points, axis=1, keepdims=True))
    >>> mesh.topology.closed, round(mesh.volume, 2)
    (True, 4.19)
    """
    check_lengths(voxel_size, trim, fill_holes)
    with running(threads, progress):
        cloud = as_cloud(cloud)
        check_voxel_size(cloud.points, voxel_size)
        theta = fit_surface(
            cloud,
            kernel=kernel,
            method=method,
            noise=noise,
            smooth=smooth,
            surface=surface,
            keep_outliers=keep_outliers,
            viewpoint=viewpoint,
            flip=flip,
        )
        del cloud
        return extract_mesh(
            theta,
            voxel_size=voxel_size,
            trim=trim,
            fill_holes=fill_holes,
            keep_largest=keep_largest,
        )


def clean_cloud(
    cloud: Any,
    *,
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> PointCloud:
    """The cloud without its outliers, in its own order, with oriented unit normals.

    The options are those of `fit_surface`.
    """
    fitting = checked_fitting(keep_outliers=keep_outliers, viewpoint=viewpoint, flip=flip)
    with running(threads, progress):
        cloud = as_cloud(cloud)
        found = fitting.clean(cloud)
    kept = found.places >= 0
    return replace(cloud.select(kept), normals=found.normals[found.places[kept]])


def fit_surface(
    cloud: Any,
    *,
    kernel: Kernel | None = None,
    method: Method = "patches",
    noise: float | None = None,
    smooth: float = 1.0,
    surface: Kind = "auto",
    keep_outliers: bool = False,
    viewpoint: ArrayLike | None = None,
    flip: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> ImplicitSurface:
    """Fit θ to a `PointCloud`, a path or several, an (n, 3) array, or a trimesh or Open3D cloud.

    kernel: sees each patch scaled to the unit ball. The default is r³.
    method: "patches" blends local fits; "exact" is one dense solve, for up to 5,000 points.
    noise: the standard deviation of the points along their normals. Estimated by default.
    smooth: multiplies the noise. Above 1 it smooths even a scan that has none.
    surface: "closed" for a solid, "open" for a sheet, or "auto" to tell from the normals.
    keep_outliers: keep the points that lie on no surface.
    viewpoint: a position that the surface faces, in place of the cloud's own sensors.
    flip: face the other way. A solid then becomes a room, which is open.
    threads: by default, every core. The result does not depend on it.
    progress: called with a stage's name, the work done and the work in all (0 if unknown).
    """
    start = time.perf_counter()
    fitting = checked_fitting(
        kernel, method, noise, smooth, surface, keep_outliers, viewpoint, flip
    )
    with running(threads, progress):
        found = [fitting.clean(as_cloud(cloud))]
        del cloud
        closed, facts = found[0].closed, found[0].report
        samples, levels = fitting.fit(found)
        facts["seconds"] = time.perf_counter() - start
        return ImplicitSurface(fitting.kernel, levels, samples, closed, facts)


def extract_mesh(
    function: ImplicitSurface | Callable[[np.ndarray], ArrayLike],
    *,
    voxel_size: float | None = None,
    bounds: ArrayLike | None = None,
    seeds: ArrayLike | None = None,
    trim: float | None = None,
    fill_holes: float | None = None,
    keep_largest: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Mesh:
    """Mesh the zero set of a fitted surface, or of any function from (n, 3) points to n values.

    Negative is inside. Memory grows with the surface, not with the volume.

    voxel_size: the side of a cell. By default about a fitted surface's spacing, or 1/128 of the
        longest side of the bounds.
    bounds: (low, high) corners, which a plain function needs. A solid is capped where they cut it.
    seeds: points within a voxel of a plain function's surface; only the parts that they touch are
        meshed. Without them a lattice of 128 steps along the longest side is searched, which can
        miss a part that holds no ball 1/70 of that side across. NaN values end the surface.
    trim: how far an open surface reaches past its points. By default one local spacing.
    fill_holes: the diameter up to which its inner gaps close. By default six local spacings.
    keep_largest: keep only the part on which most points lie.
    """
    start = time.perf_counter()
    check_lengths(voxel_size, trim, fill_holes)
    box = None if bounds is None else floats("bounds", bounds)
    if box is not None and (box.shape != (2, 3) or (box[0] >= box[1]).any()):
        raise InputError("bounds must be two corners (low, high), with low < high on every axis")
    with running(threads, progress):
        if isinstance(function, ImplicitSurface):
            if seeds is not None:
                raise InputError("a fitted surface is followed from its own points: omit seeds")
            mesh = mesh_surface(
                function,
                voxel_size=voxel_size,
                bounds=box,
                trim=trim,
                fill_holes=fill_holes,
                keep_largest=keep_largest,
            )
        elif trim is not None or fill_holes is not None or keep_largest:
            raise InputError("trim, fill_holes and keep_largest need a surface from fit_surface")
        else:
            mesh = _mesh_function(function, voxel_size, box, seeds)
    mesh._history["seconds"] = mesh._history.get("seconds", 0) + time.perf_counter() - start
    return mesh


def check_voxel_size(points: np.ndarray, voxel_size: float | None) -> None:
    """Refuse, before any fit, a voxel size whose mesh would not fit in memory."""
    if voxel_size is not None:
        require_room(rough_area(points), number("voxel_size", voxel_size))


def _mesh_function(
    function: Callable[[np.ndarray], ArrayLike],
    voxel_size: float | None,
    box: np.ndarray | None,
    seeds: ArrayLike | None,
) -> Mesh:
    if not callable(function) or box is None:
        raise InputError("extract_mesh needs a fitted surface, or a function and its bounds")

    def field(points: np.ndarray) -> np.ndarray:
        values = np.asarray(function(points), np.float64)
        if values.shape not in ((len(points),), (len(points), 1)):
            raise InputError(
                f"the function must give one value for each of {len(points)} points, "
                f"but gave shape {values.shape}"
            )
        return values.reshape(-1)

    grid = make_grid(box[0], box[1], voxel_size or float(np.ptp(box, axis=0).max()) / 128)
    if seeds is None:
        cells = search_cells(field, grid)
    elif (places := floats("seeds", seeds)).shape[-1:] == (3,):
        cells = cells_around(grid, places.reshape(-1, 3))
    else:
        raise InputError(f"seeds must have shape (n, 3), not {places.shape}")
    vertices, faces = march(field, grid, cells)
    if not len(faces):
        where = "in the bounds" if seeds is None else "within a voxel of the seeds"
        raise InputError(f"no surface found: the function does not change its sign {where}")
    return Mesh(vertices, faces, report={"voxel_size": grid.voxel_size})


def check_lengths(voxel_size: float | None, trim: float | None, fill_holes: float | None) -> None:
    """Refuse lengths that are not finite, or too small."""
    for name, value in (("voxel_size", voxel_size), ("trim", trim), ("fill_holes", fill_holes)):
        if value is not None:
            number(name, value, zero=name != "voxel_size")
