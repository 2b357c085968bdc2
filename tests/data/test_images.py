import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from scratchnet.data import InputError, make_phantoms, read_image, read_mask

PHANTOM = make_phantoms(1, 1, 48)
GREY, MASK = PHANTOM.images[0, :, 4:44], PHANTOM.masks[0, :, 4:44]
DEEP = GREY.astype(np.uint16) * 16


def png(width, height, depth, colour_type, rows):
    """A PNG written by hand, since Pillow writes neither 16-bit colour nor a false header."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    body = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + body + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(("TIFF", mode) for mode in ("L", "P", "RGB", "RGBA", "CMYK")),
        *(("BMP", mode) for mode in ("L", "P", "RGB")),
        ("GIF", "L"),
    ],
)
def test_lossless_8_bit_files_read_exactly_whatever_their_name(tmp_path, kind, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "glióma 脑.JPG", kind)
    np.testing.assert_array_equal(read_image(tmp_path / "glióma 脑.JPG"), GREY, strict=True)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_reads_within_its_loss(tmp_path, mode, progressive):
    Image.fromarray(GREY).convert(mode).save(tmp_path / "a.jpg", quality=100, progressive=progressive)
    assert np.abs(read_image(tmp_path / "a.jpg").astype(int) - GREY).max() <= 2


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_colour_becomes_luma(tmp_path, name):
    Image.new("RGB", (8, 8), (200, 100, 50)).save(tmp_path / name)
    assert np.all(read_image(tmp_path / name) == 124)


@pytest.mark.parametrize(("colour_type", "colours", "alphas"), [(0, 1, 0), (2, 3, 0), (4, 1, 1), (6, 3, 1)])
def test_16_bit_png_keeps_its_depth(tmp_path, colour_type, colours, alphas):
    pixels = np.dstack([DEEP] * colours + [np.full_like(DEEP, 65535)] * alphas).astype(">u2")
    (tmp_path / "a.png").write_bytes(png(40, 48, 16, colour_type, pixels))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), DEEP, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("byteorder", "<>")
def test_deep_tiff_keeps_its_values(tmp_path, dtype, byteorder):
    pixels = (GREY - (0 if dtype[0] == "u" else 128.0)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pixels, byteorder=byteorder, compression="zlib")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels, strict=True)


@pytest.mark.parametrize("pixels", [GREY, DEEP, DEEP.astype(np.float32)])
def test_lzw_tiff(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels, strict=True)


@pytest.mark.parametrize(("axis", "planes"), [(2, "contig"), (0, "separate")])
def test_16_bit_colour_tiff(tmp_path, axis, planes):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([DEEP] * 3, axis), photometric="rgb", planarconfig=planes)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), DEEP, strict=True)


@pytest.mark.parametrize("pixels", [GREY, DEEP])
def test_white_is_zero_tiff_is_inverted(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", ~pixels, photometric="miniswhite")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), pixels, strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "pixels"),
    [("a.jpg", GREY), ("a.png", np.dstack([GREY] * 3)), ("a.png", DEEP), ("a.tif", GREY), ("a.tif", DEEP)],
)
def test_exif_orientation_is_applied_once(tmp_path, name, pixels, orientation):
    image = Image.fromarray(pixels)
    image.save(tmp_path / f"plain{name}")
    exif = image.getexif()
    exif[274] = orientation
    image.save(tmp_path / name, exif=exif)
    expected = Image.fromarray(read_image(tmp_path / f"plain{name}"))
    expected.getexif()[274] = orientation
    np.testing.assert_array_equal(read_image(tmp_path / name), ImageOps.exif_transpose(expected))


def test_transparent_parts_are_black(tmp_path):
    pixels = np.dstack([np.where(MASK, GREY, 255)] * 3 + [255 * MASK]).astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), GREY * MASK)


def palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("one_bit.png", Image.fromarray(MASK)),
        ("zero_one.png", Image.fromarray(MASK.astype(np.uint8))),
        ("labels.tif", Image.fromarray((MASK * (1 + GREY % 4)).astype(np.uint16))),
        ("lossy.jpg", Image.fromarray(MASK * np.uint8(255))),
        ("dark_blue.png", Image.fromarray(np.dstack([0 * MASK, 0 * MASK, MASK]).astype(np.uint8))),
        ("black_second.png", palette(~MASK, [255, 0, 0, 0, 0, 0])),
        ("no_black.png", palette(MASK, [68, 1, 84, 253, 231, 37])),
    ],
)
def test_masks(tmp_path, name, image):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), MASK, strict=True)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    Image.fromarray(GREY).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match=rf"{name}: (damaged or truncated|not a JPEG)"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text("<html>Not found</html>"), "not a JPEG"),
        (lambda path: None, "No such file"),
        (lambda path: tifffile.imwrite(path, np.where(MASK, np.nan, GREY)), "holds NaN"),
        (lambda path: tifffile.imwrite(path, np.stack([GREY] * 5)), "holds 5 slices"),
        (lambda path: path.write_bytes(png(9000, 9000, 8, 0, GREY)), "more than the limit"),
        (lambda path: path.write_bytes(png(10000, 10000, 8, 0, GREY)), "more than the limit"),
        (lambda path: path.write_bytes(png(99999, 99999, 8, 0, GREY)), "more than the limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_refusals_name_the_file_and_the_cause(tmp_path, write, message):
    write(tmp_path / "a.tif")
    with pytest.raises(InputError, match=rf"a\.tif: {message}"):
        read_image(tmp_path / "a.tif")


def test_a_huge_tiff_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages.first.tags[tag].overwrite(60000)
    with pytest.raises(InputError, match="more than the limit"):
        read_image(tmp_path / "a.tif")
