"""Every feature, in Python and as a command, on a small and a large input, beside a peer."""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import benchmark_align
import laspy
import numpy as np
import open3d as o3d
import pye57
from benchmark_inputs import Inputs
from scipy import interpolate, ndimage, spatial
from sklearn import cluster, decomposition, gaussian_process, kernel_ridge, neighbors, svm
from sklearn.linear_model import BayesianRidge

import surfrecon
from surfrecon import learn
from surfrecon._support.parallel import thread_count
from surfrecon.formats.meshes import read_mesh
from surfrecon.kernels import Gaussian
from surfrecon.tiles.budget import whole_bytes

SIZES = (10_000, 1000), (300_000, 10_000)  # points, and samples to learn from
GAMMA = 0.05
BELL = Gaussian(scale=(2 * GAMMA) ** -0.5)
ENOUGH = 1.0  # seconds, after which a call is not repeated

Call = Callable[[], Any]


class Contest(NamedTuple):
    """What is timed of one feature on one input."""

    ours: Call
    theirs: Call | None
    command: Sequence[object] = ()


def reading(name: str, peer: Callable[[str], Any] | None, i: Inputs) -> Contest:
    path, read = i.file(name), read_mesh if name.startswith("mesh") else surfrecon.read_points
    return Contest(partial(read, path), peer and partial(peer, str(path)), ["info", path])


def writing(suffix: str, i: Inputs) -> Contest:
    path, shape = i.folder / f"out.{suffix}", i.mesh.to_open3d().compute_triangle_normals()
    peer = partial(o3d.io.write_triangle_mesh, path, shape, write_vertex_normals=False)
    return Contest(partial(i.mesh.save, path), None if suffix == "3mf" else peer)


def meshing(i: Inputs, *flags: object, output: str = "out.ply") -> list[object]:
    return ["reconstruct", i.file("cloud.ply"), *flags, "-o", output]


def tiles(i: Inputs) -> Contest:
    whole = partial(surfrecon.reconstruct_file, i.file("cloud.ply"), i.folder / "out.ply")
    memory = whole_bytes(max(i.count / 2, 11_000))
    return Contest(
        partial(whole, memory=memory), whole, meshing(i, "--memory", f"{memory / 1e3}kB")
    )


def preview(i: Inputs) -> Contest:
    draw = partial(surfrecon.compare, i.mesh, i.cloud, preview=i.folder / "out.png")
    plain = partial(surfrecon.compare, i.mesh, i.cloud)
    return Contest(draw, plain, meshing(i, "--preview", "out.png"))


def texture(i: Inputs) -> Contest:
    import xatlas

    mesh = i.lean_mesh
    unwrap = partial(xatlas.parametrize, 1000 * mesh.vertices, mesh.faces)
    command = meshing(i, "--faces", len(mesh.faces), "--texture", 2048, output="out.glb")
    return Contest(partial(mesh.textured, i.cloud), unwrap, command)


def simplifying(i: Inputs) -> Contest:
    count = len(i.mesh.faces) // 10
    peer = partial(i.mesh.to_open3d().simplify_quadric_decimation, count)
    return Contest(partial(i.mesh.simplified, count), peer, meshing(i, "--faces", count))


def signed_distances(mesh: surfrecon.Mesh, points: np.ndarray) -> Any:
    scene = o3d.t.geometry.RaycastingScene()
    scene.add_triangles(mesh.vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    return scene.compute_signed_distance(points.astype(np.float32))


def comparing(i: Inputs) -> Contest:
    command = ["compare", i.file("mesh.ply"), i.file("cloud.ply")]
    peer = partial(signed_distances, i.mesh, i.cloud.points)
    return Contest(partial(surfrecon.compare, i.mesh, i.cloud), peer, command)


def field(i: Inputs) -> Contest:
    step = np.ptp(i.cloud.points, axis=0).max() / np.cbrt(i.count)
    values, origin = i.theta.grid(step)
    nodes = origin + step * np.moveaxis(np.indices(values.shape), 0, -1)
    command = ["field", i.file("knot.surface"), "--step", step, "-o", "out.npz"]
    return Contest(partial(i.theta.grid, step), partial(signed_distances, i.mesh, nodes), command)


def section(i: Inputs) -> Contest:
    ours = partial(i.mesh.section, "x=0", every=0.01)
    planes = [0, 0, 0], [1, 0, 0], np.arange(-10, 11) / 100
    command = ["section", i.file("mesh.ply"), "--at", "x=0", "--every", 0.01, "-o", "out.dxf"]
    return Contest(ours, partial(i.mesh.to_trimesh().section_multiplane, *planes), command)


def aligning(i: Inputs) -> Contest:
    command = ["align", i.file("view0.npy"), i.file("view1.npy"), "-o", "out.ply"]
    peer = partial(benchmark_align.theirs, i.views)
    return Contest(partial(surfrecon.align, i.views), peer, command)


def evaluating(method: str, i: Inputs) -> Contest:
    places = i.cloud.points[::5]
    peer = partial(spatial.KDTree(i.cloud.points).query, k=16, workers=thread_count())
    baseline = partial(peer if method == "__call__" else i.theta, places)
    return Contest(partial(getattr(i.theta, method), places), baseline)


def on_tin(land: np.ndarray) -> np.ndarray:
    """The heights of the Delaunay TIN on a grid of metres."""
    steps = np.arange(0.5, land[:, 0].max())
    return interpolate.LinearNDInterpolator(land[:, :2], land[:, 2])(steps, steps[:, None])


def under_tin(land: np.ndarray) -> float:
    """The volume of the prisms under the Delaunay TIN."""
    corners = land[spatial.Delaunay(land[:, :2]).simplices]
    areas = np.abs(np.linalg.det(corners[:, 1:, :2] - corners[:, :1, :2])) / 2
    return areas @ corners[:, :, 2].mean(axis=1)


def opened(town: np.ndarray) -> np.ndarray:
    """The ground by the progressive morphological filter (Zhang et al. 2003), in 2 m cells."""
    cells = tuple((town[:, :2] // 2).astype(int).T)
    lowest = np.full(np.max(cells, axis=1) + 1, np.inf)
    np.minimum.at(lowest, cells, town[:, 2])
    is_ground = np.ones(len(town), bool)
    for width in (3, 5, 9, 17, 33):
        lowest = ndimage.grey_opening(lowest, width)
        is_ground &= town[:, 2] - lowest[cells] < min(0.3 * width, 3)
    return is_ground


def terrain(product: str, peer: Callable[..., Any] | None, words: str, i: Inputs) -> Contest:
    land, (command, *flags) = i.land, words.split()
    return Contest(
        lambda: getattr(surfrecon.fit_terrain(land, classify=False), product)(),
        peer and partial(peer, land),
        [command, i.file("land.laz"), *flags],
    )


def ground(i: Inputs) -> Contest:
    command = ["ground", i.file("town.laz"), "-o", "out.laz"]
    return Contest(partial(surfrecon.classify_ground, i.town), partial(opened, i.town), command)


def learning(ours: Any, theirs: Any, share: float, i: Inputs) -> Contest:
    """Fit a `share` of the samples, and answer for a tenth of those."""
    count = int(share * len(i.labels))
    X, y = i.features[:count], i.labels[:count]

    def use(model: Any) -> Any:
        answer = getattr(model.fit(X, y), "predict", None) or getattr(model, "transform", len)
        return answer(X[::10])

    return Contest(partial(use, ours), theirs and partial(use, theirs))


def local_fit(i: Inputs) -> Contest:
    X, y, queries = i.land[:, :2], i.land[:, 2], i.land[::20, :2] + 0.5
    peer = partial(interpolate.RBFInterpolator, X, y, neighbors=32, kernel="cubic", smoothing=1)
    return Contest(
        lambda: learn.LocalKernelRidge().fit(X, y).predict(queries), lambda: peer()(queries)
    )


_READERS = {
    "PLY": ("cloud.ply", "Open3D", o3d.io.read_point_cloud),
    "PLY as text": ("text.ply", "Open3D", o3d.io.read_point_cloud),
    "PCD": ("cloud.pcd", "Open3D", o3d.io.read_point_cloud),
    "XYZ": ("cloud.xyz", "`np.loadtxt`", np.loadtxt),
    "LAS": ("land.las", "laspy", lambda path: laspy.read(path).xyz),
    "LAZ": ("land.laz", "laspy", lambda path: laspy.read(path).xyz),
    "E57": ("cloud.e57", "pye57", lambda path: pye57.E57(path).read_scan_raw(0)),
    **{
        f"a mesh, {suffix.upper()}": (f"mesh.{suffix}", "Open3D", o3d.io.read_triangle_mesh)
        for suffix in ("ply", "obj", "stl", "glb", "off")
    },
    "a mesh, 3MF": ("mesh.3mf", "", None),
}
_RBF = gaussian_process.kernels.RBF((2 * GAMMA) ** -0.5, "fixed")
# With scikit-learn's nearest match. Those that take cubic time get a share of the samples.
_MACHINES = [
    (learn.SVC(BELL), svm.SVC(gamma=GAMMA), 1),
    (learn.SVR(BELL), svm.SVR(gamma=GAMMA), 0.5),
    (learn.OneClassSVM(BELL, nu=0.1), svm.OneClassSVM(gamma=GAMMA, nu=0.1), 1),
    (learn.KernelRidge(BELL), kernel_ridge.KernelRidge(kernel="rbf", gamma=GAMMA), 0.3),
    (learn.GaussianProcess(BELL), gaussian_process.GaussianProcessRegressor(_RBF, alpha=0.01), 0.3),
    (learn.KernelFisher(BELL), None, 0.3),
    (
        learn.KernelPCA(BELL, n_components=5),
        decomposition.KernelPCA(5, kernel="rbf", gamma=GAMMA),
        0.3,
    ),
    (learn.KernelCCA(BELL), None, 0.15),
    (learn.SpectralClustering(BELL), cluster.SpectralClustering(2, gamma=GAMMA), 0.3),
    (learn.NadarayaWatson(BELL), neighbors.KNeighborsRegressor(100, weights="distance"), 1),
    (learn.BayesianLinearRegression(), BayesianRidge(), 1),
]
FEATURES: dict[str, tuple[str, Callable[[Inputs], Contest]]] = {
    **{
        f"Read {title}": (peer, partial(reading, name, read))
        for title, (name, peer, read) in _READERS.items()
    },
    **{
        f"Write {suffix.upper()}": ("Open3D" * (suffix != "3mf"), partial(writing, suffix))
        for suffix in ("ply", "obj", "stl", "glb", "off", "3mf")
    },
    "`reconstruct`": (
        "",
        lambda i: Contest(partial(surfrecon.reconstruct, i.cloud), None, meshing(i)),
    ),
    "`--memory`, in tiles": ("In one piece", tiles),
    "`--faces`, to a tenth": ("Open3D", simplifying),
    "`--texture`, of that tenth": ("xatlas, only unwrapping", texture),
    "`--preview`": ("`compare` without it", preview),
    "`compare`": ("Open3D, only the distances", comparing),
    "`align`, two views": ("Open3D: FPFH, RANSAC, ICP", aligning),
    "`section`, 20 planes": ("trimesh", section),
    "`field`": ("Open3D", field),
    "θ, at a fifth of the points": ("SciPy's 16 nearest", partial(evaluating, "__call__")),
    "`gradient`": ("θ", partial(evaluating, "gradient")),
    "`std`": ("θ", partial(evaluating, "std")),
    "`terrain`, a raster": ("SciPy's TIN", partial(terrain, "raster", on_tin, "terrain -o o.tif")),
    "`terrain`, a TIN": ("", partial(terrain, "mesh", None, "terrain -o o.xml")),
    "`terrain`, contours": ("", partial(terrain, "contours", None, "terrain -o o.dxf")),
    "`volume`": ("SciPy's TIN", partial(terrain, "volume", under_tin, "volume")),
    "`ground`": ("A plain morphological filter", ground),
    **{
        f"`{type(ours).__name__}`" + f", {share:.0%} of the samples" * (share < 1): (
            f"scikit-learn's `{type(theirs).__name__}`" if theirs is not None else "",
            partial(learning, ours, theirs, share),
        )
        for ours, theirs, share in _MACHINES
    },
    "`LocalKernelRidge`": ("SciPy's `RBFInterpolator`", local_fit),
}


def features(repeats: int, words: Sequence[str] = ()) -> bool:
    """A Markdown table of the seconds of every feature, or of the rows with one of `words`."""
    warnings.simplefilter("ignore")
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    print(
        "| Feature | Python: small | Large | Command: small | Large | Peer |\n" + "|---" * 6 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Inputs(Path(folder), *size) for size in SIZES)
        for title, (peer, prepare) in FEATURES.items():
            if words and not any(word.lower() in title.lower() for word in words):
                continue
            prepare(small).ours()  # compiles
            calls, commands = [], []
            for inputs in (small, large):
                ours, theirs, command = prepare(inputs)
                calls.append(_seconds(ours, repeats))
                calls[-1] += f" ({_seconds(theirs, repeats)})" if theirs else ""
                commands.append(_seconds(partial(_run, command, folder), 1) if command else "")
            print("|", " | ".join([title, *calls, *commands, peer]), "|", flush=True)
    return True


def _run(command: Sequence[object], folder: str) -> None:
    words = [sys.executable, "-m", "surfrecon", *map(str, command), "-q"]
    if (done := subprocess.run(words, cwd=folder, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)


def _seconds(call: Call, repeats: int) -> str:
    """The best time of a call, to two digits."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < ENOUGH:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return np.format_float_positional(min(times), 2, fractional=False, trim="-")
