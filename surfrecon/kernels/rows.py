"""Gram matrices of radial kernels, a row at a time, in compiled loops."""

import numpy as np

from surfrecon._support.arguments import Floats
from surfrecon._support.compiled import jit, uncounted
from surfrecon._support.parallel import map_blocks
from surfrecon.kernels.program import RadialProgram, apply_profile, is_uneven

# Samples per panel. One feature of a panel, its radii and the scratch all stay in the L1 cache.
PANEL = 256
# Multiply-adds that make a block of work worth handing to a thread.
_BLOCK_WORK = 1 << 23


def panels_of(Y: Floats) -> Floats:
    """Regroup (n, dim) samples as (panels, dim, PANEL), so that a row reads memory in order."""
    padded = np.zeros((-(-len(Y) // PANEL) * PANEL, Y.shape[1]))
    padded[: len(Y)] = Y
    return np.ascontiguousarray(padded.reshape(-1, PANEL, Y.shape[1]).transpose(0, 2, 1))


def radial_gram(program: RadialProgram, X: Floats, panels: Floats, count: int) -> Floats:
    """Return k(‖x − y‖) for the first `count` samples y of `panels`.

    Differences are taken directly. Expanding the square would lose digits far from the origin.
    """
    K = np.empty((len(X), count))
    X = np.require(X, np.float64, ["C", "W"])

    def fill(start: int, stop: int) -> None:
        fill_rows(program, X[start:stop], panels, K[start:stop])

    size = max(1, _BLOCK_WORK // max(1, panels.size))
    if len(X) > size:
        map_blocks(fill, len(X), size)
    else:
        fill(0, len(X))
    return K


@jit
def fill_rows(program: RadialProgram, X: Floats, panels: Floats, out: Floats) -> None:
    """Set out[i, j] = k(X[i], sample j of `panels`), for as many j as `out` has columns."""
    _fill(program, X, panels, out, np.empty(len(program.metrics) * PANEL), np.empty(2 * PANEL))


@uncounted
def _fill(
    program: RadialProgram,
    X: Floats,
    panels: Floats,
    out: Floats,
    whole_radii: Floats,
    scratch: Floats,
) -> None:
    dim, metrics = X.shape[1], program.metrics
    # Where all axes count alike, four features go in each pass, to save loads and stores.
    plain = 0 if is_uneven(metrics) else dim - dim % 4
    for start in range(0, out.shape[1], PANEL):
        panel = panels[start // PANEL]
        count = min(PANEL, out.shape[1] - start)
        for i in range(len(X)):
            for m in range(len(metrics)):
                radii = whole_radii[m * count : (m + 1) * count]
                for j in range(count):
                    radii[j] = 0.0
                for f in range(0, plain, 4):
                    x0, x1, x2, x3 = X[i, f], X[i, f + 1], X[i, f + 2], X[i, f + 3]
                    y0, y1, y2, y3 = panel[f], panel[f + 1], panel[f + 2], panel[f + 3]
                    for j in range(count):
                        a, b, c, d = y0[j] - x0, y1[j] - x1, y2[j] - x2, y3[j] - x3
                        radii[j] += a * a + b * b + c * c + d * d
                for f in range(plain, dim):
                    x0, y0, multiplier = X[i, f], panel[f], metrics[m, f]
                    for j in range(count):
                        radii[j] += ((y0[j] - x0) * multiplier) ** 2
                for j in range(count):
                    radii[j] = np.sqrt(radii[j])
            apply_profile(program, whole_radii[: len(metrics) * count], out[i, start:], scratch)
