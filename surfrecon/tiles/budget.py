"""How much work fits in how much memory. The costs are measured peaks, with a margin."""

import math
import re
import shutil
from numbers import Real
from pathlib import Path

from surfrecon._support.memory import available_memory
from surfrecon.errors import InputError
from surfrecon.extract.options import BYTES_PER_FACE, FACES_PER_AREA

BASE = 350e6  # the interpreter, the libraries, and the compiler at work
BYTES_PER_POINT = 1100  # of a fit
BYTES_PER_SAMPLE = 400  # of a fitted surface
BYTES_PER_FINISHED_FACE = 500  # of a whole mesh, while it is simplified or written
_DISK_PER_FACE = 150  # in the working folder and the output
_MOST_FACES = 4e9  # they have half as many vertices, which PLY numbers in 31 bits
FEWEST_POINTS = 10_000  # in a tile: a smaller one would be mostly halo
MOST_POINTS = 2_000_000  # in a tile: a larger one is no faster, and loses more when interrupted
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)


def memory_budget(memory: str | float | None) -> float:
    """Bytes, from their number, from a size such as "2GB" or "1.5GiB", or else as available."""
    if memory is None:
        # Much of the base is taken already, and a small scan must run on a busy machine too.
        return max(available := available_memory(), BASE + available / 2)
    if isinstance(memory, str) and (size := _SIZE.fullmatch(memory)):
        return float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1)
    if isinstance(memory, Real) and 0 < float(memory) < math.inf:
        return float(memory)
    raise InputError(f"memory must be a size such as 2GB or 800MB, not {memory!r}")


def whole_bytes(points: float, faces: float = 0) -> float:
    """The peak memory of a reconstruction without tiles."""
    return BASE + max(BYTES_PER_POINT * points, BYTES_PER_SAMPLE * points + BYTES_PER_FACE * faces)


def tile_capacity(budget: float, points: int, holder: str = "") -> int:
    """The points that one tile of a cloud may hold, halo included."""
    # Small tiles have long seams, and all seams are held at once to be welded.
    fewest = min(max(FEWEST_POINTS, points ** (2 / 3)), MOST_POINTS)
    if budget < whole_bytes(fewest):
        enough = 10 * math.ceil(whole_bytes(fewest) / 1e7)
        raise InputError(
            f"{shown_size(budget)} of memory{holder} is too little; {enough}MB would do"
        )
    return min(round((budget - BASE) / BYTES_PER_POINT), MOST_POINTS)


def require_mesh_room(folder: Path, area: float, voxel_size: float) -> None:
    """Refuse a voxel size at which the mesh of this area would fit no file, or not on the disk."""
    free = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.iterdir())
    faces, most = FACES_PER_AREA * area / voxel_size / voxel_size, free / _DISK_PER_FACE
    if faces > min(most, _MOST_FACES):
        holder = "a PLY file" if most > _MOST_FACES else f"the disk of {folder.parent}"
        smallest = 1.1 * math.sqrt(FACES_PER_AREA * area / max(min(most, _MOST_FACES), 1))
        raise InputError(
            f"a voxel size of {voxel_size:.3g} gives about {faces:.2g} faces, too many for "
            f"{holder}; {smallest:.2g} or more would fit"
        )


def shown_size(size: float) -> str:
    """Bytes as a person would type them."""
    return f"{size / 1e6:.3g}MB" if size < 999e6 else f"{size / 1e9:.3g}GB"
