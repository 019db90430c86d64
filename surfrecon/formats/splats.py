"""Gaussian splats in PLY: their centres, base colours and opacities.

The plain layout is that of Kerbl et al. 2023. The compressed one is PlayCanvas's, as SuperSplat
and splat-transform write it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import COLOR, POINT, Scan, side_by_side

# Colour is stored as the coefficient of the constant spherical harmonic, 1/(2√π).
_HARMONIC = 0.5 / np.sqrt(np.pi)
_BASE_COLOR = ("f_dc_0", "f_dc_1", "f_dc_2")
_CHUNK = 256  # Consecutive compressed splats that share one row of ranges.


def with_splats(scan: Scan, columns: Mapping[str, np.ndarray]) -> Scan:
    """Add the colours and weights of a plain splat file. Any other scan is returned as it is."""
    if columns.keys() >= set(_BASE_COLOR):
        # The other coefficients, 45 of them, say how the colour changes with the view.
        fields = {name: v for name, v in scan.fields.items() if not name.startswith("f_")}
        shades = 0.5 + _HARMONIC * side_by_side([columns[name] for name in _BASE_COLOR])
        colors = shades.clip(0, 1) if scan.colors is None else scan.colors
        scan = replace(scan, colors=colors, fields=fields)
    elif not columns.keys() >= {"scale_0", "rot_0"}:
        return scan
    if "opacity" not in columns:
        return scan
    opacity = 1 / (1 + np.exp(-columns["opacity"].astype(np.float64)))
    return replace(scan, weights=np.nan_to_num(opacity))


def unpack_splats(
    columns: Mapping[str, np.ndarray], ranges: Mapping[str, np.ndarray], first: int
) -> Scan:
    """Decode compressed splats, from row `first` of the file on. `ranges` is its chunk element."""
    positions = columns["packed_position"]
    chunks = (first + np.arange(len(positions))) // _CHUNK
    needed = {f"{end}_{axis}" for end in ("min", "max") for axis in POINT}
    if not ranges.keys() >= needed or chunks[-1] >= len(ranges["min_x"]):
        raise InputError("damaged: its compressed splats lack the chunks that say where they are")

    def spread(name: str, share: np.ndarray) -> np.ndarray:
        # Early files have no ranges for colour.
        if not ranges.keys() >= {f"min_{name}", f"max_{name}"}:
            return share
        return ranges[f"min_{name}"][chunks] * (1 - share) + ranges[f"max_{name}"][chunks] * share

    points = np.column_stack(list(map(spread, POINT, _shares(positions, (11, 10, 11)))))
    if "packed_color" not in columns:
        return Scan(points)
    *channels, opacity = _shares(columns["packed_color"], (8, 8, 8, 8))
    colors = np.column_stack(list(map(spread, COLOR, channels))).clip(0, 1)
    return Scan(points, colors=colors, weights=opacity)


def _shares(words: np.ndarray, widths: tuple[int, ...]) -> list[np.ndarray]:
    """Split 32-bit words, from the highest bit down, into fractions from 0 to 1."""
    words, shifts = words.astype(np.uint32), 32 - np.cumsum(widths)
    return [
        ((words >> shift) & (2**width - 1)) / (2**width - 1)
        for shift, width in zip(shifts, widths, strict=True)
    ]
