"""Picture files as people save them, decoded to the pixels that a viewer shows, at their full depth.

The file's content decides the format, whatever its extension. Sizes are checked in the header, before any
pixel is decoded.
"""

import io
import os
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from scratchnet.data.errors import InputError, blaming
from scratchnet.data.formats.labels import LUMA, SMALL_LABELS, picture_labels

SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
MAX_PIXELS = 8192 * 8192
MAX_BYTES = 600_000_000


def read_picture(path: str | os.PathLike[str]) -> np.ndarray:
    pixels = _read(path, as_mask=False)
    return pixels if pixels.ndim == 2 else to_grey(pixels)


def read_picture_labels(path: str | os.PathLike[str]) -> np.ndarray:
    with blaming(path, "picture"):
        content = _content(path)
        is_lossy = content.startswith(b"\xff\xd8") or content[8:16] == b"WEBPVP8 "
        pixels = _decode(content, as_mask=True)
        return picture_labels(pixels, is_lossy)


def read_channel(path: str | os.PathLike[str], channel: int) -> np.ndarray:
    """One channel of a picture whose three are no colours, but MRI sequences."""
    pixels = _read(path, as_mask=True)  # which keeps them apart
    return pixels if pixels.ndim == 2 else np.ascontiguousarray(pixels[..., channel])


def to_grey(pixels: np.ndarray) -> np.ndarray:
    grey = sum(weight * pixels[..., channel] for channel, weight in enumerate(LUMA))
    return np.asarray(grey if pixels.dtype.kind == "f" else np.rint(grey), pixels.dtype)


def _read(path: str | os.PathLike[str], as_mask: bool) -> np.ndarray:
    with blaming(path, "picture"):
        return _decode(_content(path), as_mask)


def _content(path: str | os.PathLike[str]) -> bytes:
    check_file_size(path)
    with open(path, "rb", buffering=0) as file:
        return file.readall()  # at once: each of a decoder's small reads would hand the GIL over


def _decode(content: bytes, as_mask: bool) -> np.ndarray:
    """(H, W) grey or (H, W, 3) colour pixels, in the machine's byte order."""
    decode = _read_tiff if content[:2] in (b"II", b"MM") else _read_with_pillow
    try:
        pixels = decode(io.BytesIO(content), as_mask)
    except UnidentifiedImageError:
        raise InputError("not a JPEG, PNG, TIFF or BMP picture") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise InputError(f"more than the limit of {MAX_PIXELS:,} pixels") from None
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise InputError("holds NaN or infinite pixels")
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def check_file_size(path: str | os.PathLike[str]) -> None:
    if os.path.getsize(path) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES // 10**6} MB")


def check_header(pixels: int, slices: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"more than the limit of {MAX_PIXELS:,} pixels")
    if slices > 1:
        raise InputError(f"holds {slices} slices or frames; save one in each file")


def _read_with_pillow(file: BinaryIO, as_mask: bool) -> np.ndarray:
    picture: Any = Image.open(file, formats=FORMATS)
    has_previews = picture.format in ("MPO", "TIFF")  # whose further frames are no slices
    check_header(picture.width * picture.height, 1 if has_previews else getattr(picture, "n_frames", 1))
    if not as_mask:
        picture.draft("L", None)  # a JPEG stores luma apart, so its colours need no decoding
    is_grey = picture.mode == "L" or (as_mask and picture.mode == "1")
    if picture.format == "PNG" and picture.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B"):
        pixels = _read_deep_colour_png(file, picture.tile[0].args)
    elif picture.mode.startswith(("I", "F")) or (is_grey and not picture.has_transparency_data):
        pixels = np.array(picture)
    elif picture.has_transparency_data:
        rgba = np.array(picture.convert("RGBA"))
        pixels = _over_black(rgba)
        if as_mask and not pixels.any() and rgba[0, 0, 3] == 0:  # black paint on a clear sheet
            pixels = rgba[..., 3]
    else:
        pixels = np.array(picture.convert("RGB" if as_mask else "L"))
    if as_mask and picture.mode == "P":  # its numbers are the labels, unless black is one of the later ones
        numbers, is_black = np.array(picture), ~np.atleast_3d(pixels).any(axis=2)
        if numbers.max() <= SMALL_LABELS and not numbers[is_black].any() and numbers[0, 0] == 0:
            pixels = numbers
    return _upright(pixels, picture.getexif().get(ExifTags.Base.Orientation, 1))


def _read_deep_colour_png(file: BinaryIO, layout: str) -> np.ndarray:
    """Pillow keeps one byte of each 16-bit channel, so decode twice: the high bytes, then the low ones."""

    def decode(layout: str) -> np.ndarray:
        picture: Any = Image.open(file, formats=["PNG"])
        picture.tile = [picture.tile[0]._replace(args=layout)]
        return np.array(picture)

    if layout == "LA;16B":  # two channels of two bytes fit in four of one
        return _over_black(decode("RGBA").view(">u2"))
    return _over_black(decode(layout).astype(np.uint16) << 8 | decode(layout.replace("16B", "16L")))


def _read_tiff(file: BinaryIO, as_mask: bool) -> np.ndarray:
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
