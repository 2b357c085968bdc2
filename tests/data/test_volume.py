import gzip
import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.data import (
    InputError,
    Volume,
    find_scans,
    load_dataset,
    open_volume,
    read_image,
    read_mask,
    scale_to_bytes,
)
from tests.scan_files import VIEW_TO_RAS, head, write_metaimage, write_nifti

VIEW, LABELS = head()
ALL_AXES = [order for axes in itertools.product("LR", "PA", "IS") for order in itertools.permutations(axes)]


def test_the_view_is_the_radiologist_s(tmp_path):
    voxels = np.zeros((4, 5, 6), np.uint8)  # towards the right, the front and the top
    voxels[-1, -1, -1] = 1
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(tmp_path / "a.nii")
    view = open_volume(tmp_path / "a.nii").voxels()
    assert view.shape == (6, 5, 4)
    assert view[-1, 0, 0] == 1  # the last slice, at the top left


def test_all_48_ways_to_store_a_volume_read_alike(tmp_path):
    for axes in ALL_AXES:
        write_nifti(tmp_path / "a.nii", VIEW, axes)
        volume = open_volume(tmp_path / "a.nii")
        assert_array_equal(volume.voxels(), VIEW, strict=True)
        assert_array_equal(volume.to_stored(VIEW), nibabel.load(volume.path, mmap=False).dataobj)
        assert_allclose(volume.spacing, (2, 0.8, 0.5))


@pytest.mark.parametrize("name", ["a.mha", "a.mhd"])
def test_metaimage_lies_where_nifti_does(tmp_path, name):
    pytest.importorskip("SimpleITK")
    write_metaimage(tmp_path / name, VIEW)
    write_nifti(tmp_path / "a.nii", VIEW, "ASR")
    volume = open_volume(tmp_path / name)
    assert_array_equal(volume.voxels(), VIEW, strict=True)
    assert_allclose(volume.corners(), open_volume(tmp_path / "a.nii").corners(), atol=1e-4)


def test_slope_byte_order_a_fourth_axis_of_one_and_an_upper_case_name(tmp_path):
    image = nibabel.Nifti1Image(VIEW[..., None], VIEW_TO_RAS, nibabel.Nifti1Header(endianness=">"))
    image.header.set_slope_inter(2, -5)
    (tmp_path / "脑 É.NII.GZ").write_bytes(gzip.compress(image.to_bytes()))
    voxels = open_volume(tmp_path / "脑 É.NII.GZ").voxels()
    assert voxels.dtype.isnative
    assert_array_equal(voxels, 2 * VIEW - 5)


def test_nan_is_the_outside(tmp_path):
    write_nifti(tmp_path / "a.nii", np.where(VIEW > 99, VIEW, np.nan))
    write_nifti(tmp_path / "mask.nii", np.where(LABELS, 1, np.nan))
    assert_array_equal(open_volume(tmp_path / "a.nii").voxels(), VIEW * (VIEW > 99))
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path, target=None).scans], LABELS > 0)


def test_one_slice_keeps_its_plane(tmp_path):
    write_nifti(tmp_path / "coronal.nii", LABELS[:, 15:16])
    assert_array_equal(read_image(tmp_path / "coronal.nii"), LABELS[::-1, 15])
    assert_array_equal(read_mask(tmp_path / "coronal.nii"), LABELS[::-1, 15] > 0)


def test_the_noise_beyond_the_head_stays_black(tmp_path):
    noise = np.random.default_rng(0).integers(5, 99, (4, 32, 28), np.int16)
    write_nifti(tmp_path / "a.nii", np.concatenate([VIEW, noise]))
    scans = find_scans([tmp_path]).scans
    assert_array_equal([scan.image() for scan in scans[:6]], VIEW)
    assert not any(scale_to_bytes(scan.image()).any() for scan in scans[6:])


def test_threads_share_one_decoding_of_each_volume():
    decoded = []
    volumes = [
        Volume("", VIEW.shape, VIEW_TO_RAS, lambda n=n: decoded.append(n) or VIEW + n) for n in range(9)
    ]
    with ThreadPoolExecutor(4) as pool:
        slices = list(pool.map(Volume.image, np.repeat(volumes, 6), [*range(6)] * 9))
    assert sorted(decoded) == [*range(9)]
    assert_array_equal(slices, np.concatenate([VIEW + n for n in range(9)]))


def test_a_mask_stored_in_another_order_is_aligned(tmp_path):
    write_nifti(tmp_path / "a.nii.gz", VIEW, "LPS")
    write_nifti(tmp_path / "a_seg.nii.gz", LABELS, "IRA")
    scans = load_dataset(tmp_path).scans
    assert [(scan.file, scan.slice, scan.patient) for scan in scans] == [
        ("a.nii.gz", k, "a") for k in (2, 3, 4)
    ]
    assert_array_equal([scan.mask() for scan in scans], LABELS[2:5] > 0)
    assert_allclose(scans[0].spacing, (0.8, 0.5))


@pytest.mark.parametrize(
    ("labels", "shift", "message"), [(LABELS[1:], 0, r"is \(5, 32, 28\), but"), (LABELS, 3, "3.0 mm off")]
)
def test_a_mask_on_another_grid_is_refused(tmp_path, labels, shift, message):
    write_nifti(tmp_path / "a.nii", VIEW)
    nibabel.Nifti1Image(labels, VIEW_TO_RAS + shift * np.eye(4, k=3)).to_filename(tmp_path / "m.nii")
    (tmp_path / "index.csv").write_text("image,mask\na.nii,m.nii\n")
    with pytest.raises(InputError, match=rf"index\.csv, line 2: .*m\.nii: .*{message}"):
        load_dataset(tmp_path)


def declaring(*shape):
    header = nibabel.Nifti1Header()
    header.set_data_shape(shape)
    return gzip.compress(header.binaryblock + bytes(999))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (declaring(4000, 4000, 4000), "more than the limit"),
        (declaring(1, 1, 30000), "more than the limit"),
        (declaring(600, 600, 600), "end early"),
        (declaring(20, 20, 20), "damaged or truncated"),
        (declaring(8, 8, 8, 4), "8 x 8 x 8 x 4, not one 3-D volume"),
        (b"<html>", "damaged or truncated"),
        (b"", "damaged or truncated"),
    ],
    ids=range(7),
)
def test_refusals_name_the_file_and_take_no_memory(tmp_path, content, message):
    (tmp_path / "a.nii.gz").write_bytes(content)
    tracemalloc.start()
    with pytest.raises(InputError, match=rf"a\.nii\.gz: .*{message}"):
        open_volume(tmp_path / "a.nii.gz").voxels()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize(("side", "message"), [(4000, "more than the limit"), (20, "damaged or truncated")])
def test_faulty_metaimage(tmp_path, side, message):
    pytest.importorskip("SimpleITK")
    header = f"NDims = 3\nDimSize = {side} {side} {side}\nElementType = MET_SHORT\nElementDataFile = LOCAL\n"
    (tmp_path / "a.mha").write_bytes(header.encode() + bytes(99))
    with pytest.raises(InputError, match=rf"a\.mha: .*{message}"):
        open_volume(tmp_path / "a.mha").voxels()


def test_a_truncated_compressed_metaimage_is_refused(tmp_path):
    pytest.importorskip("SimpleITK")
    write_metaimage(tmp_path / "a.mha", VIEW)
    (tmp_path / "a.mha").write_bytes((tmp_path / "a.mha").read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"a\.mha: damaged or truncated"):
        open_volume(tmp_path / "a.mha").voxels()


def test_a_wrong_checksum_is_noticed(tmp_path):
    write_nifti(tmp_path / "a.nii.gz", np.zeros((64, 128, 128), np.int16))
    content = (tmp_path / "a.nii.gz").read_bytes()
    (tmp_path / "a.nii.gz").write_bytes(content[:-8] + bytes(4) + content[-4:])
    with pytest.raises(InputError, match="CRC check failed"):
        open_volume(tmp_path / "a.nii.gz").voxels()


@pytest.mark.parametrize(
    ("shape", "steps", "view"),
    [
        ((64, 24, 60), (0.9, 5.5, 0.9), (24, 60, 64)),  # thick coronal
        ((40, 64, 60), (4, 1, 1), (40, 60, 64)),  # thick sagittal
        ((64, 8, 60), (1, 1, 1), (8, 60, 64)),  # a thin coronal slab
        ((20, 64, 60), (1.2, 0.5, 0.5), (60, 64, 20)),  # a sagittal 3-D scan can be cut any way
    ],
)
def test_millimetres_decide_whether_a_stack_keeps_its_plane(tmp_path, shape, steps, view):
    nibabel.Nifti1Image(np.zeros(shape, np.uint8), np.diag([*steps, 1])).to_filename(tmp_path / "a.nii")
    assert open_volume(tmp_path / "a.nii").shape == view
