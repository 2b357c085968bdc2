"""The discrete wavelet transform (DWT) in two dimensions, with PyWavelets' conventions.

Along one axis, with the wavelet's filters f and g of F taps, and the signal x extended beyond its ends:

    low[i] = Σ_k f[k] x[2i + k - lead]        high[i] = Σ_k g[k] x[2i + k - lead]        lead = F - 2

The filters are orthogonal, so the inverse uses the same ones:

    x[m] = Σ_i f[m + lead - 2i] low[i] + g[m + lead - 2i] high[i]

A side of n pixels gives (n + F - 1) // 2 coefficients. In "periodization" it gives ⌈n / 2⌉, and lead is
F/2 - 1. The loops are in dwt_passes.py.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from features.batch import all_within, room, whole_batch
from features.dwt_passes import analyse, synthesise
from features.wavelets import wavelet_filters
from scratchnet.arguments import one_of, refuse_masked, whole_number
from scratchnet.kernels import Array, device_of, to_device, to_host, zeros
from scratchnet.kernels.threads import worker_count

BAND_NAMES = ("ll", "lh", "hl", "hh")
# PyWavelets' name of each boundary mode, and numpy.pad's.
MODES: dict[str, Any] = {
    "symmetric": "symmetric",
    "reflect": "reflect",
    "constant": "edge",
    "zero": "constant",
    "periodic": "wrap",
    "periodization": "wrap",
}


@dataclass(eq=False, slots=True)
class Bands:
    """One level. A band's first letter is the filter along the rows, and its second that down the columns."""

    ll: np.ndarray = field(repr=False)  # the image at half its size; PyWavelets' cA
    lh: np.ndarray = field(repr=False)  # horizontal edges, cH
    hl: np.ndarray = field(repr=False)  # vertical edges, cV
    hh: np.ndarray = field(repr=False)  # diagonal detail, cD
    shape: tuple[int, int]  # of the image: sides of 2n - 1 and 2n can give bands of one size
    wavelet: str
    mode: str

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.ll, self.lh, self.hl, self.hh))


def dwt2(image: Array, wavelet: str = "haar", mode: str = "symmetric", *, device: str | None = None) -> Bands:
    """The four sub-bands of an image or a batch. float32 stays float32, and other dtypes give float64.

    `wavelet` is "haar", "db1" to "db20", or "sym2" to "sym20". `mode` says what lies left of the row a b c d:

        "symmetric"  b a      "reflect"  c b      "constant"  a a      "zero"  0 0      "periodic"  c d

    "periodization" is periodic with no spare coefficients, so the transform of even sides is orthogonal.
    """
    images, single = whole_batch(image, device)
    (count, height, width), device = images.shape, device_of(images)
    dtype = np.float32 if images.dtype == np.float32 else np.float64
    M, lead = _matrices(_name(wavelet), one_of("mode", mode, MODES), dtype, False, device)
    h, w = _band_length(height, len(M), mode), _band_length(width, len(M), mode)
    rows = _sources(height, lead, 2 * (h + len(M) - 1), mode, device)
    columns = _sources(width, lead, 2 * (w + len(M) - 1), mode, device)
    scratch = room((worker_count(count * h, device), 4, _spaced(len(columns))), dtype, device)
    bands = room((4, count, h, w), dtype, device)
    analyse(images, M, rows, columns, lead, _blank(width, images.dtype, device), scratch, bands)
    out = to_host(bands)[:, 0] if single else to_host(bands)
    return Bands(out[0], out[1], out[2], out[3], (height, width), wavelet, mode)


def idwt2(bands: Bands, *, device: str = "cpu") -> np.ndarray:
    """The image that has these sub-bands, in its own shape. The bands may have been edited."""
    if not isinstance(bands, Bands):
        raise ValueError(f"bands must be what dwt2 returns, not a {type(bands).__name__}")
    (height, width), mode = bands.shape, one_of("mode", bands.mode, MODES)
    refuse_masked("bands", list(bands))
    arrays = list(map(np.asarray, bands))
    dtype = np.float32 if arrays[0].dtype == np.float32 else np.float64
    M, lead = _matrices(_name(bands.wavelet), mode, dtype, True, device)
    h, w = _band_length(height, len(M), mode), _band_length(width, len(M), mode)
    shape, batches = (*arrays[0].shape[:-2][:1], h, w), []
    for name, band in zip(BAND_NAMES, arrays, strict=True):
        if band.shape != shape or band.dtype.kind not in "buif":
            raise ValueError(
                f"band {name} must be real numbers of shape {shape}, not {band.dtype} {band.shape}"
            )
        batches.append(to_device(np.ascontiguousarray(band[None] if band.ndim == 2 else band, dtype), device))
    images = room((len(batches[0]), height, width), dtype, device)
    margin = len(M) if mode == "periodization" else 0  # no other mode reaches beyond a band
    columns = _sources(w, margin, w + 2 * margin, "periodic", device)
    scratch = room((worker_count(len(images) * h, device), 6, _spaced(w + 2 * len(M))), dtype, device)
    synthesise(images, M, lead, columns, scratch, *batches)
    images = to_host(images)
    if not all_within(images.ravel(), np.inf):
        raise ValueError("the bands hold NaN or infinite coefficients")
    return images[0] if len(shape) == 2 else images


def wavedec2(
    image: Array,
    wavelet: str = "haar",
    levels: int = 2,
    mode: str = "symmetric",
    *,
    device: str | None = None,
) -> list[Bands]:
    """Several levels, the finest first. Each is the `dwt2` of the `ll` before it."""
    device = device_of(image) if device is None else device
    pyramid = []
    for _ in range(whole_number("levels", levels, 1, 30)):
        pyramid.append(dwt2(image, wavelet, mode, device=device))
        image = pyramid[-1].ll
    return pyramid


def waverec2(pyramid: Sequence[Bands], *, device: str = "cpu") -> np.ndarray:
    """The inverse of `wavedec2`, from the details of every level and the `ll` of the last."""
    if not isinstance(pyramid, Sequence) or not pyramid or not all(isinstance(b, Bands) for b in pyramid):
        raise ValueError("pyramid must be the list that wavedec2 returns")
    image = pyramid[-1].ll
    for bands in reversed(pyramid):
        image = idwt2(replace(bands, ll=image), device=device)
    return image


def _name(wavelet: Any) -> str:
    """Something that can be a cache's key, and that `wavelet_filters` refuses unless it was a name."""
    return wavelet if isinstance(wavelet, str) else repr(wavelet)


def _band_length(pixels: int, tap_pairs: int, mode: str) -> int:
    return (pixels + 1) // 2 if mode == "periodization" else (pixels + 2 * tap_pairs - 1) // 2


def _spaced(length: int) -> int:
    """Room for a row of scratch memory, such that two workers never write to one cache line."""
    return length // 16 * 16 + 32


@functools.lru_cache(maxsize=64)
def _blank(width: int, dtype: Any, device: str) -> Array:
    return zeros((width,), dtype, device)


@functools.cache
def _matrices(wavelet: str, mode: str, dtype: Any, inverse: bool, device: str) -> tuple[Array, int]:
    """The filters as the 2×2 matrices of dwt_passes.py, and `lead`."""
    f, g = wavelet_filters(wavelet)
    M = np.stack([f.reshape(-1, 2), g.reshape(-1, 2)], axis=2 if inverse else 1)
    return to_device(M.astype(dtype), device), len(f) // 2 - 1 if mode == "periodization" else len(f) - 2


@functools.lru_cache(maxsize=256)
def _sources(pixels: int, lead: int, length: int, mode: str, device: str) -> Array:
    """Which pixel stands at each of `length` places, `lead` of them before the first. -1 stands for zero."""
    numbers = np.arange(1, pixels + 1)
    if mode == "periodization" and pixels % 2:
        numbers = np.append(numbers, pixels)  # an odd side repeats its last pixel
    return to_device(np.pad(numbers, (lead, length - lead - len(numbers)), MODES[mode]) - 1, device)
