"""Whether coordinates far from the origin have lost their detail to float32."""

import numpy as np

_SAMPLE = 2000


def float32_damage(points: np.ndarray) -> str | None:
    """Describe the loss if float32's step is more than a tenth of the distance between points."""
    sample = points[:: max(1, len(points) // _SAMPLE)]
    with np.errstate(invalid="ignore", over="ignore"):
        single = sample.astype(np.float32)
        finite = np.isfinite(single).all(axis=1)
    sample, single = sample[finite].astype(np.float64), single[finite]
    if points.dtype.kind != "f" or len(sample) < 16:
        return None
    ordered = np.sort(sample, axis=0)
    low, middle, high = ordered[[len(sample) // 20, len(sample) // 2, -1 - len(sample) // 20]]
    steps = np.ldexp(1.0, np.frexp(middle)[1] - 24) * (middle != 0)
    # The points lie on a surface, so about √n of them span it.
    if steps.max() <= 0.1 * (high - low).max() / np.sqrt(len(points)):
        return None
    if points.dtype.itemsize > 4:
        # Wider numbers may have passed through float32. Then they sit on its lattice and use its
        # last bit, on two axes at least; a regular half-metre grid does so on one at the most.
        axes = np.argsort(steps)[1:]
        on_lattice = (abs(sample - single) <= steps / 5).all(axis=0)
        use_last_bit = (single.view(np.uint32) & 1).any(axis=0)
        if not (on_lattice & use_last_bit)[axes].all():
            return None
    axis = steps.argmax()
    return (
        f"the coordinates were stored as float32, which rounds {'xyz'[axis]} near "
        f"{middle[axis]:.7g} to steps of {steps[axis]:.2g}, too coarse for these points; "
        "export them again as doubles, or shifted towards the origin"
    )
