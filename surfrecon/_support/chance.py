"""Random numbers that repeat from run to run, and that nobody else has used."""

import numpy as np


def generator(purpose: str) -> np.random.Generator:
    """A generator that is seeded by the words for what it is to draw.

    With a common seed such as 0, the numbers that pick a sample could be the very ones that placed
    the points, in a simulated scan or in an earlier thinning. The sample would then hold only one
    side of the shape.
    """
    return np.random.default_rng(list(purpose.encode()))
