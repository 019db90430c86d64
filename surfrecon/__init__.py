"""Turn scanned point clouds into meshes by kernel regression.

θ is negative inside and positive outside. Faces wind counter-clockwise seen from outside.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surfrecon.errors import InputError, InputWarning

if TYPE_CHECKING:
    from surfrecon.checks.compare import compare
    from surfrecon.cloud.cloud import PointCloud
    from surfrecon.cloud.read import read_points
    from surfrecon.field.theta import ImplicitSurface, load_surface
    from surfrecon.file_to_file import reconstruct_file
    from surfrecon.mesh.mesh import Mesh
    from surfrecon.pipeline import clean_cloud, extract_mesh, fit_surface, reconstruct
    from surfrecon.registration import Aligned, align
    from surfrecon.terrain.classify import classify_file, classify_ground
    from surfrecon.terrain.fit import fit_terrain, open_terrain
    from surfrecon.terrain.model import Terrain

__all__ = [
    "Aligned",
    "ImplicitSurface",
    "InputError",
    "InputWarning",
    "Mesh",
    "PointCloud",
    "Terrain",
    "align",
    "classify_file",
    "classify_ground",
    "clean_cloud",
    "compare",
    "extract_mesh",
    "fit_surface",
    "fit_terrain",
    "load_surface",
    "open_terrain",
    "read_points",
    "reconstruct",
    "reconstruct_file",
]

# Loaded on first use, so that importing the package loads no compiler.
_HOMES = {
    "Aligned": "registration",
    "ImplicitSurface": "field.theta",
    "Mesh": "mesh.mesh",
    "PointCloud": "cloud.cloud",
    "Terrain": "terrain.model",
    "align": "registration",
    "classify_file": "terrain.classify",
    "classify_ground": "terrain.classify",
    "compare": "checks.compare",
    "fit_terrain": "terrain.fit",
    "open_terrain": "terrain.fit",
    "clean_cloud": "pipeline",
    "extract_mesh": "pipeline",
    "fit_surface": "pipeline",
    "load_surface": "field.theta",
    "read_points": "cloud.read",
    "reconstruct": "pipeline",
    "reconstruct_file": "file_to_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surfrecon' has no attribute {name!r}")
    return getattr(import_module(f"surfrecon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
