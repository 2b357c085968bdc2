"""The filters of Haar, Daubechies and symlet wavelets, computed from their definition.

A low-pass filter with N vanishing moments has 2N taps. Its polynomial has N zeros at z = -1, and N - 1 more,
one for each root y of

    P(y) = Σ_{k<N} C(N - 1 + k, k) y^k,        y = (2 - z - 1/z) / 4

Each y gives the pair z and 1/z, and either will do. Daubechies' filters take the one inside the unit circle.
Symlets take some from outside, which makes the filter nearly symmetric.
"""

import functools
import math

import numpy as np

MOST_MOMENTS = 20
# Which zeros each of the published symlets takes from inside (i) or outside (o) the unit circle, for the
# roots y from left to right. A complex root and its conjugate count as one.
SYMLET_ZEROS = (
    "i", "i", "io", "oi", "oio", "oii", "ioio", "iooi", "oioio", "iooii", "oioioi",
    "iioooi", "iiooioi", "iioooii", "oiiooioi", "ioooiiio", "oiooiioio", "iioioooii", "oioiiooioi",
)  # fmt: skip
WAVELETS = (
    "haar",
    *(f"db{N}" for N in range(1, MOST_MOMENTS + 1)),
    *(f"sym{N}" for N in range(2, MOST_MOMENTS + 1)),
)


def wavelet_filters(wavelet: str) -> tuple[np.ndarray, np.ndarray]:
    """The low-pass filter f and the high-pass filter g[k] = (-1)^k f[2N - 1 - k].

    These are PyWavelets' `rec_lo` and `rec_hi`.
    """
    if not isinstance(wavelet, str) or wavelet not in WAVELETS:
        families = f"'haar', 'db1' to 'db{MOST_MOMENTS}' or 'sym2' to 'sym{MOST_MOMENTS}'"
        raise ValueError(f"wavelet must be {families}, not {wavelet!r}")
    N = 1 if wavelet == "haar" else int(wavelet.lstrip("dbsym"))
    f = _low_pass(N, SYMLET_ZEROS[N - 2] if wavelet.startswith("sym") else "i" * (N // 2)).copy()
    return f, f[::-1] * (-1) ** np.arange(2 * N)


@functools.cache
def _low_pass(N: int, sides: str) -> np.ndarray:
    roots = np.roots([math.comb(N - 1 + k, k) / 4**k for k in reversed(range(N))]).astype(complex) / 4
    zeros = [-1] * N
    for y, side in zip(np.sort(roots[roots.imag >= 0]), sides, strict=True):
        z = 1 - 2 * y + 2 * np.sqrt(y * (y - 1))
        z = z if (abs(z) < 1) == (side == "i") else 1 / z
        zeros += [z, z.conjugate()] if y.imag else [z]
    # Multiplying the factors out would lose digits, so the polynomial is evaluated around the unit circle.
    delay = np.exp(-1j * np.pi * np.arange(2 * N) / N)
    f = np.fft.ifft(np.prod(1 - np.outer(zeros, delay), axis=0)).real
    return f * math.sqrt(2) / f.sum()
