"""The hand-made features of the vgg_unet_mfo paper: 25 of the GLCM, and 13 of each wavelet sub-band.

The paper gives only those counts. Which features they are, and the wavelet, are our reading.
"""

import numpy as np
from scipy import ndimage

from features.batch import for_each_image, require_pixels
from features.dwt import BAND_NAMES, dwt2
from features.haralick import glcm_feature_names, glcm_features
from features.wavelets import wavelet_filters
from scratchnet.kernels import Array, device_of, to_host


def dwt_feature_names() -> tuple[str, ...]:
    """The 52 names of `dwt_features`, from "ll_contrast" to "hh_idm"."""
    return tuple(f"{band}_{name}" for band in BAND_NAMES for name in glcm_feature_names())


def glcm_dwt_feature_names() -> tuple[str, ...]:
    """The 77 names of `glcm_dwt_features`."""
    return tuple(f"glcm_{name}" for name in glcm_feature_names("extended")) + dwt_feature_names()


def glcm_dwt_features(
    image: Array, wavelet: str = "db4", mask: Array | None = None, *, device: str | None = None
) -> np.ndarray:
    """`glcm_features(convention="extended")`, then `dwt_features`. A blank image gives finite values."""
    texture = glcm_features(image, mask=mask, convention="extended", device=device)
    return np.concatenate([texture, dwt_features(image, wavelet, mask, device=device)], axis=-1)


def dwt_features(
    image: Array, wavelet: str = "db4", mask: Array | None = None, *, device: str | None = None
) -> np.ndarray:
    """The 13 `glcm_features` of each sub-band of `dwt2`, binned over that band's own range.

    With a `mask`, the pixels outside are first set to the mean inside, so that they leave no trace, and only
    the coefficients that lie on the mask count.
    """
    filters = wavelet_filters(wavelet)

    def compute(images: Array, masks: Array | None) -> np.ndarray:
        device, inside = device_of(images), None if masks is None else to_host(masks)
        if inside is not None:
            require_pixels(inside.any(axis=(1, 2)), "pixel to transform")
            pixels = to_host(images)
            images = np.where(inside, pixels, pixels.mean((1, 2), float, keepdims=True, where=inside))
        bands = list(dwt2(images, wavelet, device=device))
        regions = [None] * 4 if inside is None else _on_the_mask(inside, filters, bands[0].shape)
        return np.hstack(
            [glcm_features(b, mask=r, device=device) for b, r in zip(bands, regions, strict=True)]
        )

    return for_each_image(compute, image, mask, device, lambda height, width: 16 * height * width)


def _on_the_mask(masks: np.ndarray, filters: tuple[np.ndarray, ...], shape: tuple[int, ...]) -> list:
    """For each band, the coefficients whose filters have their centre of energy on the mask or next to it."""
    taps = len(filters[0])
    near = ndimage.binary_dilation(np.pad(masks, [(0, 0), (taps, taps), (taps, taps)]), np.ones((1, 3, 3)))
    # Coefficient i starts at pixel 2i - (taps - 2), which is 2i + 2 in the frame.
    low, high = (2 + int(np.arange(taps) @ f**2) for f in filters)
    centres = (low, low), (high, low), (low, high), (high, high)
    return [near[:, r::2, c::2][:, : shape[1], : shape[2]] for r, c in centres]
