"""The sRGB transfer function (IEC 61966-2-1), between a scan's colour bytes and linear light."""

import numpy as np


def to_linear(colors: np.ndarray) -> np.ndarray:
    """Bytes as linear values from 0 to 1."""
    values = colors / 255
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def from_linear(values: np.ndarray) -> np.ndarray:
    """The bytes that are nearest to linear values from 0 to 1."""
    return np.searchsorted(to_linear(np.arange(255) + 0.5), values).astype(np.uint8)
