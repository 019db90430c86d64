"""Turn scanned point clouds into meshes by kernel regression.

θ is negative inside and positive outside. Faces wind counter-clockwise seen from outside.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surfrecon.errors import InputError, InputWarning

if TYPE_CHECKING:
    from surfrecon.cloud.cloud import PointCloud
    from surfrecon.cloud.read import read_points
    from surfrecon.file_to_file import reconstruct_file
    from surfrecon.mesh.mesh import Mesh
    from surfrecon.pipeline import clean_cloud, extract_mesh, fit_surface, reconstruct
    from surfrecon.surface.implicit import ImplicitSurface
    from surfrecon.surface.store import load_surface

__all__ = [
    "ImplicitSurface",
    "InputError",
    "InputWarning",
    "Mesh",
    "PointCloud",
    "clean_cloud",
    "extract_mesh",
    "fit_surface",
    "load_surface",
    "read_points",
    "reconstruct",
    "reconstruct_file",
]

# Loaded on first use, so that importing the package loads no compiler.
_HOMES = {
    "ImplicitSurface": "surface.implicit",
    "Mesh": "mesh.mesh",
    "PointCloud": "cloud.cloud",
    "clean_cloud": "pipeline",
    "extract_mesh": "pipeline",
    "fit_surface": "pipeline",
    "load_surface": "surface.store",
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
