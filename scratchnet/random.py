"""The one source of randomness for initial weights and dropout."""

import numpy as np

_generator = np.random.default_rng()


def generator() -> np.random.Generator:
    return _generator


def manual_seed(seed: int) -> None:
    """Make what follows repeat exactly. NumPy's global generator is left alone."""
    _generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state
