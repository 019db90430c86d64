"""Gaussian splats: their centres, base colours, opacities and shapes, and their layouts in PLY.

The plain layout is that of Kerbl et al. 2023. The compressed one is PlayCanvas's, as SuperSplat
and splat-transform write it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from surfrecon.errors import InputError
from surfrecon.formats.scan import COLOR, POINT, Scan, side_by_side

SHAPE = ("splat_xx", "splat_yy", "splat_zz", "splat_xy", "splat_xz", "splat_yz")
"""The fields that hold each splat's covariance."""

# Colour is stored as the coefficient of the constant spherical harmonic, 1/(2√π).
_HARMONIC = 0.5 / np.sqrt(np.pi)
_BASE_COLOR = ("f_dc_0", "f_dc_1", "f_dc_2")
_SIZES = ("scale_0", "scale_1", "scale_2")
_TURN = ("rot_0", "rot_1", "rot_2", "rot_3")
_CHUNK = 256  # Consecutive compressed splats that share one row of ranges.
_MOST_SPLATS = 50_000_000  # A small compressed file could otherwise fill the memory.


def check_count(count: int) -> int:
    """Return the number of splats that a compressed file declares, unless that is too many."""
    if count > _MOST_SPLATS:
        raise InputError(f"it declares more than {_MOST_SPLATS:,} splats; convert it to PLY")
    return count


def base_colors(coefficients: np.ndarray) -> np.ndarray:
    """Colours from 0 to 1, given the coefficients of the constant harmonic."""
    return (0.5 + _HARMONIC * coefficients).clip(0, 1)


def shape_fields(sizes: np.ndarray, turns: np.ndarray) -> dict[str, np.ndarray]:
    """The fields `SHAPE`, from (n, 3) standard deviations and (n, 4) quaternions w, x, y, z."""
    w, x, y, z = turns.T / np.linalg.norm(turns, axis=1)
    axes = sizes.T * np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )
    rows = dict(zip(POINT, axes, strict=True))
    return {k: (rows[k[-2]] * rows[k[-1]]).sum(axis=0).astype(np.float32) for k in SHAPE}


def shape_of(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The fields `SHAPE` among `fields`, or none if they are not those of splats."""
    return {name: fields[name] for name in SHAPE} if fields.keys() >= set(SHAPE) else {}


def covariances(fields: Mapping[str, np.ndarray]) -> np.ndarray:
    """The (n, 3, 3) matrices that the fields `SHAPE` hold."""
    entries = np.column_stack([fields[name] for name in SHAPE]).astype(np.float64)
    return entries.take([[0, 3, 4], [3, 1, 5], [4, 5, 2]], axis=1)


def turned_shapes(fields: Mapping[str, np.ndarray], turns: np.ndarray) -> dict[str, np.ndarray]:
    """The fields `SHAPE` after each splat is turned by its matrix of (n, 3, 3) `turns`."""
    turned = (turns @ covariances(fields) @ turns.swapaxes(1, 2)).astype(np.float32)
    return {name: turned[:, POINT.index(name[-2]), POINT.index(name[-1])] for name in SHAPE}


def with_largest(others: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Unit quaternions from their three smallest components, and the `place` of the fourth."""
    is_largest = np.arange(4) == place[:, None]
    turns = np.empty(is_largest.shape)
    turns[~is_largest] = others.ravel()
    turns[is_largest] = np.sqrt((1 - (others**2).sum(axis=1)).clip(0))
    return turns


def with_splats(scan: Scan, columns: Mapping[str, np.ndarray]) -> Scan:
    """Add the colours, weights and shapes of a plain splat file. Any other scan stays as it is."""
    if columns.keys() >= set(_BASE_COLOR):
        # The other coefficients, 45 of them, say how the colour changes with the view.
        fields = {name: v for name, v in scan.fields.items() if not name.startswith("f_")}
        shades = base_colors(side_by_side([columns[name] for name in _BASE_COLOR]))
        colors = shades if scan.colors is None else scan.colors
        scan = replace(scan, colors=colors, fields=fields)
    elif not columns.keys() >= {"scale_0", "rot_0"}:
        return scan
    if columns.keys() >= {*_SIZES[:2], *_TURN}:
        # The flat splats of 2D Gaussian splatting have no third size.
        flat = np.full(len(scan.points), -np.inf, np.float32)
        sizes = np.exp(np.column_stack([columns.get(name, flat) for name in _SIZES]))
        turns = side_by_side([columns[name] for name in _TURN])
        scan = replace(scan, fields=scan.fields | shape_fields(sizes, turns))
    if "opacity_linear" in columns:
        return replace(scan, weights=np.nan_to_num(columns["opacity_linear"]).clip(0, 1))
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
    scan = Scan(points, colors=colors, weights=opacity)
    if not columns.keys() >= {"packed_scale", "packed_rotation"}:
        return scan
    shares = _shares(columns["packed_scale"], (11, 10, 11))
    sizes = np.exp(np.column_stack(list(map(spread, ("scale_x", "scale_y", "scale_z"), shares))))
    place, *others = _shares(columns["packed_rotation"], (2, 10, 10, 10))
    turns = with_largest((np.column_stack(others) - 0.5) * np.sqrt(2), np.rint(3 * place))
    return replace(scan, fields=shape_fields(sizes, turns))


def _shares(words: np.ndarray, widths: tuple[int, ...]) -> list[np.ndarray]:
    """Split 32-bit words, from the highest bit down, into fractions from 0 to 1."""
    words, shifts = words.astype(np.uint32), 32 - np.cumsum(widths)
    return [
        ((words >> shift) & (2**width - 1)) / (2**width - 1)
        for shift, width in zip(shifts, widths, strict=True)
    ]
