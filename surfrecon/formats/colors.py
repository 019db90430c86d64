"""Colours on any scale, to bytes."""

from dataclasses import replace

import numpy as np

from surfrecon.formats.scan import Scan


def full_scale(colors: np.ndarray | None) -> int:
    """Return the value that stands for full intensity: 1, 255 or 65535, or 0 if all is black.

    The type alone does not tell, since many programs put 8-bit colour in 16-bit or float fields.
    The scale of a whole file is the largest scale of its parts.
    """
    peak = 0 if colors is None else np.fmax.reduce(colors, axis=None, initial=0)
    if colors is None or peak == 0:
        return 0
    # Computed colours overshoot 1 a little.
    if colors.dtype.kind == "f" and peak < 2:
        return 1
    return 255 if peak < 256 else 65535


def to_bytes(colors: np.ndarray | None, scale: int | None = None) -> np.ndarray | None:
    """Return `colors` as uint8, or None for a field that was never filled in."""
    scale = full_scale(colors) if scale is None else scale
    if colors is None or scale == 0:
        return None
    if colors.dtype == np.uint8:
        return np.ascontiguousarray(colors)
    values = np.fmin(np.fmax(colors, 0.0), scale)
    # 16 bits are written both as 256·v and as 257·v; the high byte is v either way.
    values = values / 256 if scale == 65535 else values * (255 / scale) + 0.5
    return np.minimum(values, 255).astype(np.uint8, order="C")


def with_packed_colors(scan: Scan) -> Scan:
    """Take the colours from a field called rgb or rgba, if the scan has no others."""
    for name, packed in scan.fields.items():
        if name.lower() in ("rgb", "rgba") and packed.itemsize >= 4 and scan.colors is None:
            rest = {other: values for other, values in scan.fields.items() if other != name}
            return replace(scan, colors=_unpack(packed), fields=rest)
    return scan


def _unpack(packed: np.ndarray) -> np.ndarray:
    """Split 32-bit words 0xAARRGGBB, stored as integers or as floats of the same bits."""
    if packed.itemsize > 4:
        # From text, which prints either the integer or the float, whatever type it declares.
        is_integer = (packed == np.rint(packed)) & (abs(packed) < 2**32)
        as_integers = is_integer[np.isfinite(packed)].all()
        integers = np.where(is_integer, packed, 0).astype(np.int64).astype(np.uint32)
        packed = integers if as_integers else np.where(np.isnan(packed), 0, packed).astype("f4")
    words = np.ascontiguousarray(packed, packed.dtype.newbyteorder("<"))
    return words.view(np.uint8).reshape(-1, 4)[:, 2::-1]
