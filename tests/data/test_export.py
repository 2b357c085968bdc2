import gzip
import io

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from scratchnet.data import Scan, find_scans, mask_files, open_volume
from tests.scan_files import VIEW_TO_RAS, head, write_dicom, write_nifti, write_series

VIEW, LABELS = head()


def written(path, masks):
    ((name, write),) = mask_files(find_scans([path]).scans, masks).items()
    write(file := io.BytesIO())
    return name, file.getvalue()


@pytest.mark.parametrize("axes", ["LPS", "RAS", "AIL"])
def test_a_volume_s_mask_is_in_its_own_grid(tmp_path, axes):
    write_nifti(tmp_path / "sub/a.nii", LABELS, axes)
    name, content = written(tmp_path, LABELS > 0)
    mask, original = (
        nibabel.Nifti1Image.from_bytes(gzip.decompress(content)),
        nibabel.load(tmp_path / "sub/a.nii"),
    )
    assert name == "sub/a.nii.gz"
    assert_array_equal(mask.dataobj, original.get_fdata() > 0)
    assert_allclose([mask.get_sform(), mask.get_qform()], [original.affine] * 2, atol=1e-5)


def test_a_series_mask_lies_over_the_series(tmp_path):
    write_series(tmp_path / "in/series", VIEW)
    name, content = written(tmp_path / "in", LABELS > 0)
    (tmp_path / name).write_bytes(content)
    mask = open_volume(tmp_path / "series.nii.gz")
    assert_array_equal(mask.voxels(), LABELS > 0)
    assert_allclose(mask.corners(), open_volume(tmp_path / "in/series").corners(), atol=1e-4)


def test_a_lone_dicom_file_gets_a_png_in_its_stored_order(tmp_path):
    write_dicom(tmp_path / "a.dcm", VIEW[3], ImageOrientationPatient=[-1, 0, 0, 0, 1, 0])
    name, content = written(tmp_path, [LABELS[3] > 0])
    assert name == "a.png"
    assert_array_equal(Image.open(io.BytesIO(content)), 255 * (LABELS[3, :, ::-1] > 0))


def test_names_stay_inside_and_apart_and_no_mask_is_asked_for_early():
    names = {
        "a.jpg": "a.jpg.png",
        "A.png": "A.png.png",
        "x/b.v2.tif": "x/b.v2.png",
        "../../c.png": "c.png",
        "/etc/d.png": "etc/d.png",
        "C:\\..\\e.png": "C/e.png",
        "f.png/g.png": "f.png/g.png",
        "f.jpg": "f_2.png",
        "../h.png": "h.png.png",
        "h.png": "h.png_3.png",
        "": "scan.png",
    }
    assert list(mask_files([Scan(file, np.eye(2)) for file in names], None)) == list(names.values())


@pytest.mark.parametrize(("unit", "step"), [("meter", 0.002), ("micron", 2000), ("mm", 2), ("unknown", 2)])
def test_spacing_is_in_millimetres_and_a_mask_keeps_its_volume_s_unit(tmp_path, unit, step):
    image = nibabel.Nifti1Image(VIEW, np.diag([step, step, step, 1]))
    image.header.set_xyzt_units(unit, "sec")
    image.to_filename(tmp_path / "a.nii")
    scans = find_scans([tmp_path]).scans
    name, content = written(tmp_path, [scan.image() > 0 for scan in scans])
    (tmp_path / name).write_bytes(content)
    mask = open_volume(tmp_path / name)
    assert_allclose([*scans[0].spacing, *mask.spacing], 2, rtol=1e-6)
    assert_allclose(mask.affine, image.affine, rtol=1e-6)


@pytest.mark.parametrize(("qform_code", "sform_code"), [(1, 2), (1, 0), (0, 4), (0, 0)])
def test_a_mask_copies_both_transforms_of_its_image_and_nothing_else(tmp_path, qform_code, sform_code):
    image = nibabel.Nifti1Image(VIEW, None)
    image.set_qform(VIEW_TO_RAS, qform_code)
    image.set_sform(VIEW_TO_RAS + 17 * np.eye(4, k=3), sform_code)
    image.header["descrip"] = "Janet Roe"
    image.to_filename(tmp_path / "a.nii")
    scans = find_scans([tmp_path]).scans
    content = gzip.decompress(written(tmp_path, [scan.image() > 99 for scan in scans])[1])
    mask, image = nibabel.Nifti1Image.from_bytes(content), nibabel.load(tmp_path / "a.nii")
    assert (mask.header["qform_code"], mask.header["sform_code"]) == (qform_code, sform_code)
    for transform in ("get_qform", "get_sform", "get_best_affine"):
        assert_array_equal(getattr(mask.header, transform)(), getattr(image.header, transform)())
    assert_array_equal(mask.dataobj, VIEW > 99)
    assert b"Roe" not in content
