import matplotlib.image
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

from scratchnet.data import InputError, load_dataset, make_phantoms, read_mask
from scratchnet.data.masks import tumour_among
from tests.scan_files import head, write_nifti, write_picture

RADIUS = np.hypot(*(np.indices((96, 96)) - np.array([40, 55])[:, None, None]))
RINGS = np.select([RADIUS < 6, RADIUS < 12, RADIUS < 22], [2, 4, 1]).astype(np.uint8)
RINGS[70:85, 8:20] = 4
TRUTH = RINGS > 0


def wrong_share(found, truth=TRUTH):
    return np.count_nonzero(found != truth) / np.count_nonzero(truth)


@pytest.mark.parametrize("colours", ["viridis", "jet", "gray", "binary", "tab10", "hot"])
@pytest.mark.parametrize("labels", [TRUTH, RINGS], ids=["one", "several"])
def test_a_colour_map_is_undone(tmp_path, colours, labels):
    matplotlib.image.imsave(tmp_path / "m.png", labels, cmap=colours)
    assert_array_equal(read_mask(tmp_path / "m.png"), TRUTH)


def test_an_empty_mask_stays_empty_under_a_colour_map(tmp_path):
    for name in ("m.png", "m.jpg"):
        matplotlib.image.imsave(tmp_path / name, 0 * RINGS)
        assert not read_mask(tmp_path / name).any()


@pytest.mark.parametrize("quality", [75, 95])
@pytest.mark.parametrize("pixels", [TRUTH * np.uint8(255), RINGS * 63, ~TRUTH * np.uint8(255)], ids=range(3))
@pytest.mark.parametrize("name", ["m.jpg", "m.png"])
def test_jpeg_is_undone_also_once_it_is_saved_as_png(tmp_path, pixels, quality, name):
    Image.fromarray(pixels).save(tmp_path / "m.jpg", quality=quality)
    Image.open(tmp_path / "m.jpg").save(tmp_path / "m.png")
    assert wrong_share(read_mask(tmp_path / name)) < 0.02


def test_a_colour_map_saved_as_jpeg(tmp_path):
    matplotlib.image.imsave(tmp_path / "m.jpg", RINGS)
    assert wrong_share(read_mask(tmp_path / "m.jpg")) < 0.02


@pytest.mark.parametrize("method", [Image.BILINEAR, Image.BICUBIC, Image.LANCZOS])
@pytest.mark.parametrize("side", [64, 192, 400])
@pytest.mark.parametrize("pixels", [TRUTH * np.uint8(255), RINGS * 63], ids=["one", "several"])
def test_interpolation_does_not_grow_a_mask(tmp_path, method, side, pixels):
    Image.fromarray(pixels).resize((side, side), method).save(tmp_path / "m.png")
    truth = np.array(Image.fromarray(np.float32(TRUTH)).resize((side, side), method)) > 0.5
    assert wrong_share(read_mask(tmp_path / "m.png"), truth) < 0.06


def test_what_cannot_be_recovered_is_refused_by_name(tmp_path):
    Image.fromarray(RINGS).save(tmp_path / "faint.jpg")
    Image.fromarray(np.random.default_rng(0).integers(1, 255, (9, 9), np.uint8)).save(tmp_path / "noise.png")
    for name, message in {
        "faint.jpg": "JPEG cannot keep labels",
        "noise.png": "background is unknown",
    }.items():
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_mask(tmp_path / name)


@pytest.mark.parametrize("labels", [RINGS, RINGS * 60, RINGS * np.uint16(1000)], ids=range(3))
def test_a_mask_keeps_its_labels_and_a_table_says_which_are_tumour(tmp_path, labels):
    write_picture(tmp_path / "a.png", RINGS)
    write_picture(tmp_path / "m.png", labels)
    (tmp_path / "index.csv").write_text(
        f"image,mask,tumour_labels\na.png,m.png,{labels.max() // 2} {labels.max()}"
    )
    (scan,) = load_dataset(tmp_path).scans
    assert_array_equal(scan.mask_labels(), labels)
    assert_array_equal(scan.mask(), RINGS > 1)


def test_a_resampled_volume_is_cut_at_one_half(tmp_path):
    view, labels = head()
    soft = ndimage.gaussian_filter(np.float32(labels > 0), 0.6)
    write_nifti(tmp_path / "a.nii", view)
    write_nifti(tmp_path / "a_mask.nii", soft)
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path, target=None).scans], soft > 0.5)


@pytest.mark.parametrize("is_stripped", [False, True])
@pytest.mark.parametrize("suffix", ["nii", "png"])
def test_a_mask_of_the_whole_brain_is_refused(tmp_path, is_stripped, suffix):
    made = make_phantoms(patients=1, slices=3, size=64)
    write, part = (write_nifti, slice(None)) if suffix == "nii" else (write_picture, 1)
    write(tmp_path / f"a.{suffix}", (made.images * made.brains if is_stripped else made.images)[part])
    write(tmp_path / f"a_mask.{suffix}", made.brains.astype(np.uint8)[part])
    with pytest.raises(InputError, match=rf"a_mask\.{suffix}: this mask covers the brain"):
        load_dataset(tmp_path)
    with pytest.raises(InputError, match="covers the brain"):
        load_dataset(tmp_path, target=None).scans[0].mask()
    (tmp_path / "index.csv").write_text(f"image,mask,tumour_labels\na.{suffix},a_mask.{suffix},1")
    assert load_dataset(tmp_path).scans[0].mask().any()


def test_the_names_of_labels_say_which_are_tumour():
    names = {
        "background": [0],
        "brain tumor": [1],
        "NETC": [2],
        "RC": [3],
        "tumour cavity": [4],
        "brain": [5],
    }
    assert tumour_among(names, "x") == (1, 2)
    assert tumour_among({"Segment_1": [1], "ventricles": [2]}, "x") == (1,)
    for unclear in ({"tumour": [1], "Segment_2": [2]}, {"brain": [1]}):
        with pytest.raises(InputError, match="give tumour_labels"):
            tumour_among(unclear, "x")


def test_an_empty_mask_that_a_colour_map_made_white_is_refused(tmp_path):
    write_picture(tmp_path / "a.png", make_phantoms(patients=1, slices=1, size=96).images[0])
    matplotlib.image.imsave(tmp_path / "a_mask.png", 0 * RINGS, cmap="binary")
    with pytest.raises(InputError, match="covers the brain"):
        load_dataset(tmp_path)


def test_a_colour_as_dark_as_the_background_survives_jpeg(tmp_path):
    matplotlib.image.imsave(tmp_path / "m.jpg", RINGS, cmap="tab10")
    assert wrong_share(read_mask(tmp_path / "m.jpg")) < 0.06


def test_black_paint_on_a_transparent_sheet(tmp_path):
    write_picture(tmp_path / "m.png", np.dstack([0 * RINGS] * 3 + [TRUTH * np.uint8(255)]))
    assert_array_equal(read_mask(tmp_path / "m.png"), TRUTH)


def test_labels_of_different_unknown_names_are_not_all_taken_for_tumour():
    assert tumour_among({"Segment_1": [1], "Segment_2": [2]}, "a") == (1, 2)
    with pytest.raises(InputError, match="which of the labels VS, cochlea are tumour"):
        tumour_among({"VS": [1], "cochlea": [2]}, "a")
