"""2-D image files, decoded to the pixels that a viewer shows, at their full bit depth.

The file's content decides the format, whatever its extension. Sizes are checked in the header, before any
pixel is decoded.
"""

import io
import os
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from scratchnet.data.errors import InputError, blaming, check_size
from scratchnet.data.formats.labels import LUMA, SMALL_LABELS, labels_of_pixels

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
MAX_PIXELS = 8192 * 8192
MAX_BYTES = 600_000_000


def read_grey(path: str) -> np.ndarray:
    pixels, _ = _read(path, as_mask=False)
    return pixels if pixels.ndim == 2 else to_grey(pixels)


def read_image_labels(path: str) -> np.ndarray:
    with blaming(path, "image"):
        return labels_of_pixels(*_read(path, as_mask=True))


def read_channel(path: str, channel: int) -> np.ndarray:
    """One channel of an image whose three channels are MRI sequences, not colours."""
    pixels, _ = _read(path, as_mask=True)  # which keeps them apart
    return pixels if pixels.ndim == 2 else np.ascontiguousarray(pixels[..., channel])


def to_grey(pixels: np.ndarray) -> np.ndarray:
    grey = sum(weight * pixels[..., channel] for channel, weight in enumerate(LUMA))
    return np.asarray(grey if pixels.dtype.kind == "f" else np.rint(grey), pixels.dtype)


def _read(path: str, as_mask: bool) -> tuple[np.ndarray, bool]:
    """(H, W) grey or (H, W, 3) colour pixels, and whether their compression was lossy."""
    with blaming(path, "image"):
        check_size(os.path.getsize(path), MAX_BYTES)
        with open(path, "rb", buffering=0) as file:
            content = file.readall()  # at once: each of a decoder's small reads would hand the GIL over
        decode = _read_tiff if content[:2] in (b"II", b"MM") else _read_with_pillow
        try:
            pixels = decode(io.BytesIO(content), as_mask)
        except UnidentifiedImageError:
            raise InputError("not a JPEG, PNG, TIFF or BMP image") from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise InputError(f"more than the limit of {MAX_PIXELS:,} pixels") from None
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise InputError("holds NaN or infinite pixels")
    is_lossy = content.startswith(b"\xff\xd8") or content[8:16] == b"WEBPVP8 "
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False), is_lossy


def check_header(pixels: int, slices: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"more than the limit of {MAX_PIXELS:,} pixels")
    if slices > 1:
        raise InputError(f"holds {slices} slices or frames; save one in each file")


def _read_with_pillow(file: io.BytesIO, as_mask: bool) -> np.ndarray:
    image: Any = Image.open(file, formats=FORMATS)
    has_previews = image.format in ("MPO", "TIFF")  # whose further frames are no slices
    check_header(image.width * image.height, 1 if has_previews else getattr(image, "n_frames", 1))
    if not as_mask:
        image.draft("L", None)  # a JPEG stores luma apart, so its colours need no decoding
    is_grey = image.mode == "L" or (as_mask and image.mode == "1")
    if image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
        import imagecodecs  # Pillow would keep only one byte of each 16-bit channel

        pixels = _over_black(imagecodecs.png_decode(file.getvalue()))
    elif image.mode.startswith(("I", "F")) or (is_grey and not image.has_transparency_data):
        pixels = np.array(image)
    elif image.has_transparency_data:
        rgba = np.array(image.convert("RGBA"))
        pixels = _over_black(rgba)
        if as_mask and not pixels.any() and rgba[0, 0, 3] == 0:  # black paint on a clear sheet
            pixels = rgba[..., 3]
    else:
        pixels = np.array(image.convert("RGB" if as_mask else "L"))
    if as_mask and image.mode == "P":  # its numbers are the labels, unless black is one of the later ones
        numbers, is_black = np.array(image), ~np.atleast_3d(pixels).any(axis=2)
        if numbers.max() <= SMALL_LABELS and not numbers[is_black].any() and numbers[0, 0] == 0:
            pixels = numbers
    return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))


def _read_tiff(file: io.BytesIO, as_mask: bool) -> np.ndarray:
    """Pillow knows more kinds of colour; tifffile keeps every depth."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        slices = page.imagedepth * sum(not other.aspage().is_reduced for other in tiff.pages)
        in_colour = page.samplesperpixel - len(page.extrasamples) > 1
        if page.samplesperpixel > (4 if in_colour else 2):
            slices *= page.samplesperpixel
        check_header(page.imagelength * page.imagewidth, slices)
        if max(np.add(page.dataoffsets, page.databytecounts)) > tiff.filehandle.size:
            raise EOFError("its pixels end early")
        if page.bitspersample <= 8 and page.dtype.kind != "i":
            return _read_with_pillow(file, as_mask)
        pixels = page.asarray()
        pixels = np.moveaxis(pixels, 0, 2) if page.axes == "SYX" else pixels
        pixels = _upright(_over_black(pixels), page.tags.valueof("Orientation", 1))
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            return (2**page.bitspersample - 1 if pixels.dtype.kind == "u" else 0) - pixels
        return pixels


def _over_black(pixels: np.ndarray) -> np.ndarray:
    """Blend away the alpha channel, if there is one."""
    if pixels.ndim == 2 or pixels.shape[2] == 3:
        return pixels
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    if alpha.min() < opaque:
        colour = (colour * (alpha / np.float32(opaque))).astype(pixels.dtype)
    return colour[..., 0] if colour.shape[2] == 1 else colour


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo EXIF's orientations 2 to 8: every mix of a transpose and two flips."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
