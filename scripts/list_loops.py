"""List the compiled loops that a reconstruction can need, for the first run to compile ahead.

    python scripts/list_loops.py

Run it after adding or renaming a loop, or changing the types of its arguments. A test says when.
Run it twice if the loops were not compiled yet: one that another has just compiled is overlooked.
"""

import json
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

import surfrecon
from surfrecon.cli.ahead import LIST


def lines_of(work: Callable[[], None]) -> list[str]:
    """A line for each loop that Python calls for the first time in this process, in order."""
    lines, compile_for = [], Dispatcher._compile_for_args

    def note(loop: Any, *arguments: Any) -> Any:
        kinds = [_written(loop.typeof_pyval(argument)) for argument in arguments]
        lines.append(json.dumps([_name(loop.py_func), *kinds]))
        return compile_for(loop, *arguments)

    with patch.object(Dispatcher, "_compile_for_args", note):
        work()
    return list(dict.fromkeys(lines))


def _name(member: Any) -> str:
    return f"{member.__module__.removeprefix('surfrecon.')}.{member.__name__}"


def _written(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        fields = list(map(_written, kind))
        named = isinstance(kind, types.BaseNamedTuple)
        return {_name(kind.instance_class): fields} if named else fields
    if isinstance(kind, types.Array):
        return f"{_written(kind.dtype)} {kind.ndim} {kind.layout}" + " readonly" * (
            not kind.mutable
        )
    return "boolean" if kind == types.boolean else str(kind)


def reconstruct_all() -> None:
    """Reconstruct small scans that between them take every turn of the pipeline."""
    rng = np.random.default_rng(0)
    around, across = rng.uniform(0, 2 * np.pi, (2, 2000))
    radii = 1 + 0.4 * np.cos(across)
    ring = np.column_stack([radii * np.cos(around), radii * np.sin(around), 0.4 * np.sin(across)])
    noisy = ring + rng.normal(0, 0.03, ring.shape)
    # A ball with a wide gap, which is a solid, a bowl or a room as the options have it.
    ball = rng.normal(size=(1500, 3))
    ball /= np.linalg.norm(ball, axis=1, keepdims=True)
    ball = ball[ball[:, 2] < 0.5]
    colors = np.full(ball.shape, 128, np.uint8)
    room = surfrecon.PointCloud(ball, colors=colors, viewpoints=np.zeros(3))
    views = [surfrecon.PointCloud(ring + eye / 200, viewpoints=eye) for eye in np.eye(3)[1:] * 5]
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        # The commonest run comes first, since the list is in the order of first use.
        np.save(path := Path(folder, "ring.npy"), ring)
        surfrecon.reconstruct_file(path, path.with_suffix(".ply"))
        solid = surfrecon.reconstruct(np.vstack([noisy, noisy[:9]]), surface="closed")
        solid.simplified(200).clipped([(-2, -2, 0), (2, 2, 2)]).topology.crossings  # noqa: B018
        surfrecon.reconstruct(room, surface="open").thickened(0.1)
        surfrecon.reconstruct(ball, surface="closed")
        surfrecon.fit_surface(views)
        surfrecon.reconstruct(np.vstack([ball, noisy / 3]), viewpoint=(0, 0, 0.9))


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in lines_of(reconstruct_all)))
