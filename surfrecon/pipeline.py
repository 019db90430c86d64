"""The one call from a scan to a mesh, and its stages."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from surfrecon._support.arguments import floats
from surfrecon._support.jobs import InMemory
from surfrecon._support.parallel import Progress, report, running
from surfrecon.checks.openings import NOTABLE, count_openings, mark_guesses, wall_faults
from surfrecon.checks.sampling import sample_mesh
from surfrecon.checks.verdict import Check
from surfrecon.checks.views import view_faults
from surfrecon.cloud.cloud import PointCloud
from surfrecon.cloud.read import as_cloud, reading_facts
from surfrecon.cloud.systems import in_local_frame, normal_matrix
from surfrecon.errors import InputError
from surfrecon.extract.function import mesh_function
from surfrecon.extract.options import FillHoles, Meshing, checked_meshing, require_room, rough_area
from surfrecon.extract.surface import mesh_surface
from surfrecon.field.theta import ImplicitSurface
from surfrecon.formats.local_frame import LocalFrame, local_frame
from surfrecon.kernels import Kernel
from surfrecon.mesh.local import in_scan_coordinates
from surfrecon.mesh.mesh import Mesh
from surfrecon.mesh.splat_colors import has_splats, paint_vertices
from surfrecon.mesh.standing import above_support, with_flat_base, without_base
from surfrecon.sides.settle import Kind
from surfrecon.spatial.boxes import EVERYWHERE
from surfrecon.spatial.vectors import dots
from surfrecon.surface.blocks import final_samples, fit_blocks
from surfrecon.surface.isolate import isolated
from surfrecon.surface.options import Fitting, Method, checked_fitting
from surfrecon.surface.survey import Block, survey_blocks
from surfrecon.views.views import Views, posed, settle_views, view_names, with_views

# What is kept of the scan that each living surface was fitted to.
_CHECKS: WeakKeyDictionary[ImplicitSurface, Check] = WeakKeyDictionary()
_SPLATS: WeakKeyDictionary[ImplicitSurface, list[PointCloud]] = WeakKeyDictionary()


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
    align: bool = True,
    isolate: bool = False,
    voxel_size: float | None = None,
    tolerance: float | None = None,
    bounds: ArrayLike | None = None,
    trim: float | None = None,
    fill_holes: FillHoles = None,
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
    options = checked_meshing(voxel_size, tolerance, bounds, trim, fill_holes, keep_largest)
    with running(threads, progress):
        viewpoint, viewpoints = split_viewpoint(viewpoint)
        fitting = checked_fitting(
            kernel, method, noise, smooth, surface, keep_outliers, viewpoint, flip, align, isolate
        )
        names = view_names(cloud)
        cloud = as_cloud(cloud, keep_outliers=keep_outliers, viewpoints=viewpoints)
        if options.voxel_size and bounds is None:  # refused now, and not after the fit
            frame = local_frame(cloud.crs, cloud.points)
            require_room(rough_area(frame.apply(cloud.points)), options.voxel_size)
        theta = fitted_surface(cloud, fitting, names)[0]
        del cloud
        return extract_mesh(
            theta,
            voxel_size=voxel_size,
            tolerance=tolerance,
            bounds=bounds,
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

    The options are those of `fit_surface`. No point moves, so views are not aligned.
    """
    viewpoint, viewpoints = split_viewpoint(viewpoint)
    fitting = checked_fitting(
        keep_outliers=keep_outliers, viewpoint=viewpoint, flip=flip, align=False
    )
    with running(threads, progress):
        cloud = as_cloud(cloud, keep_outliers=keep_outliers, viewpoints=viewpoints)
        local, fitting, views, frame = _in_place(cloud, fitting)
        (load,), (sides,), _ = survey_blocks(
            [_whole(local, views)], fitting, lambda: views.beams, InMemory()
        )
        normals = final_samples(block := load(), sides, fitting)[1]
    kept = np.append(normals.any(axis=1), False)[block.points.places]
    rows = block.points.places[kept]
    cloud, normals = cloud.select(kept), normals[rows]
    if not frame.is_identity:
        normals = normals @ np.linalg.inv(normal_matrix(cloud.crs, frame))
    if cloud.normals is not None:
        # A normal that was given and means something stays, but for its side.
        given = np.append(block.table.vouched, False)[block.table.places[rows]]
        cosines = dots(cloud.normals, normals) * given
        normals = np.where(cosines[:, None], np.sign(cosines)[:, None] * cloud.normals, normals)
    return replace(cloud, normals=normals)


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
    align: bool = True,
    isolate: bool = False,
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
    viewpoint: a position that the surface faces, in place of the cloud's own sensors, or one for
        each of several inputs.
    flip: face the other way. A solid then becomes a room, which is open.
    align: refine the poses of views that overlap, and search for them if the views plainly lie in
        different frames. The report's "poses" say how each has moved: None if it is left out.
    isolate: keep only the thing that stands on the scan's table or floor, as a solid whose mesh has
        a flat base. With no such support, keep the main part. See the report's "object".
    threads: by default, every core. The result does not depend on it.
    progress: called with a stage's name, the work done and the work in all (0 if unknown).
    """
    viewpoint, viewpoints = split_viewpoint(viewpoint)
    fitting = checked_fitting(
        kernel, method, noise, smooth, surface, keep_outliers, viewpoint, flip, align, isolate
    )
    with running(threads, progress):
        scan = as_cloud(cloud, keep_outliers=keep_outliers, viewpoints=viewpoints)
        return fitted_surface(scan, fitting, view_names(cloud))[0]


def fitted_surface(
    cloud: PointCloud, fitting: Fitting, names: Sequence[str]
) -> tuple[ImplicitSurface, np.ndarray | None]:
    """θ of a cloud from files of these `names`, and a mask of its object if that is isolated."""
    start, facts = time.perf_counter(), reading_facts(cloud, len(cloud))
    cloud, fitting, views, frame = _in_place(cloud, fitting)
    judged, thing = views.announced(cloud, names), None
    if fitting.isolate:
        thing = isolated(cloud, fitting, views.beams)
        judged, cloud, fitting = judged.select(thing.kept), thing.cloud, thing.fitting
    with (check := Check(judged)).explaining():
        fit = fit_blocks([_whole(cloud, views)], fitting, lambda: views.beams, InMemory())
    if thing:
        fit = fit._replace(report=thing.corrected(fit.report))
    fit = fit._replace(report=facts | frame.record() | views.facts(frame) | fit.report)
    theta = ImplicitSurface(fit.model(fitting.kernel))
    theta.report["seconds"] = time.perf_counter() - start
    _CHECKS[theta], _SPLATS[theta] = check, [cloud] * has_splats(cloud)
    return theta, thing.kept if thing else None


def _in_place(cloud: PointCloud, fitting: Fitting) -> tuple[PointCloud, Fitting, Views, LocalFrame]:
    """The cloud and the options in the local frame, with each view in its final pose.

    Also returns those poses with the views' beams, and that frame.
    """
    frame = local_frame(cloud.crs, cloud.points)
    cloud, fitting = with_views(in_local_frame(cloud, frame)), local_fitting(fitting, frame)
    views = settle_views(cloud, len(cloud), fitting.align, fitting.has_beams)
    cloud = posed(cloud, views.poses)
    if views.beams is not None:
        views.beams.record(cloud)
    return cloud, fitting, views, frame


def local_fitting(fitting: Fitting, frame: LocalFrame) -> Fitting:
    """The options with their viewpoint in the local frame."""
    viewpoint = fitting.viewpoint
    return fitting if viewpoint is None else fitting._replace(viewpoint=frame.apply(viewpoint))


def _whole(cloud: PointCloud, views: Views) -> Block:
    return Block(EVERYWHERE, lambda: cloud, 1.0, views.disagreement)


def extract_mesh(
    function: ImplicitSurface | Callable[[np.ndarray], ArrayLike],
    *,
    voxel_size: float | None = None,
    tolerance: float | None = None,
    bounds: ArrayLike | None = None,
    seeds: ArrayLike | None = None,
    trim: float | None = None,
    fill_holes: FillHoles = None,
    keep_largest: bool = False,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Mesh:
    """Mesh the zero set of a fitted surface, or of any function from (n, 3) points to n values.

    Negative is inside. Memory grows with the surface, not with the volume.

    voxel_size: the side of a cell. Alone, it gives an even mesh. By default cells follow a fitted
        surface's local spacing, or are 1/128 of the longest side of a function's bounds.
    tolerance: the most that the mesh may depart from a fitted surface, whose faces are then as
        large as that allows. By default it follows the surface's own uncertainty.
    bounds: (low, high) corners, which a plain function needs. A solid is capped where they cut it.
    seeds: points within a voxel of a plain function's surface; only the parts that they touch are
        meshed. Without them a lattice of 128 steps along the longest side is searched, which can
        miss a part that holds no ball 1/70 of that side across. NaN values end the surface.
    trim: how far an open surface reaches past its points. By default 0.8 local spacings.
    fill_holes: the diameter up to which its inner gaps close, or "all". By default six local
        spacings.
    keep_largest: keep only the part on which most points lie.
    """
    start = time.perf_counter()
    options = checked_meshing(voxel_size, tolerance, bounds, trim, fill_holes, keep_largest)
    with running(threads, progress):
        if not isinstance(function, ImplicitSurface):
            mesh = mesh_function(function, options, seeds)
        elif seeds is None:
            mesh = checked_mesh(function, options)
        else:
            raise InputError("a fitted surface is followed from its own points: omit seeds")
    mesh._history["seconds"] = mesh._history.get("seconds", 0) + time.perf_counter() - start
    return mesh


def checked_mesh(theta: ImplicitSurface, options: Meshing) -> Mesh:
    """The mesh of θ, compared with its scan, or with its samples if it comes from a file."""
    points, guessed = theta._samples.tree.points, theta._model.guessed
    measured = points if guessed is None or guessed.all() else points[~guessed]
    check = _CHECKS.get(theta) or Check(PointCloud(above_support(measured, theta.report)))
    with check.explaining():
        mesh, scraps = mesh_surface(theta, options)
    mesh = with_flat_base(mesh)
    mark_guesses(mesh, theta._model)
    paint_vertices(mesh, _SPLATS.get(theta, ()))
    report("Checking", 0, 0)
    sample = sample_mesh(mesh.vertices, without_base(mesh))
    more = [*view_faults(sample, theta.report, theta._model.beams), *wall_faults(theta.report)]
    mesh._history |= check.judge(
        sample,
        scraps,
        partial=options.partial,
        leeway=options.leeway,
        more=more,
        samples=theta._samples,
    )
    if theta.closed and mesh._history["unsupported"] >= NOTABLE:
        mesh._history["openings"] = count_openings(mesh.vertices, without_base(mesh), theta._model)
    return in_scan_coordinates(mesh, theta._frame, options.bounds)


def split_viewpoint(viewpoint: ArrayLike | None) -> tuple[ArrayLike | None, ArrayLike | None]:
    """One viewpoint, which is for the fit, or else one for each input, which are for the reader."""
    several = viewpoint is not None and floats("viewpoint", viewpoint).ndim == 2
    return (None, viewpoint) if several else (viewpoint, None)
