import numpy as np
from numpy.testing import assert_array_equal

from scratchnet.data import find_scans, scale_to_bytes
from tests.scan_files import head, write_dicom, write_figshare, write_nifti, write_picture, write_series


def test_one_scan_reaches_a_pipeline_alike_from_every_format(tmp_path):
    view, labels = head()
    write_picture(tmp_path / "a.png", (view[3] // 9).astype(np.uint8))
    write_picture(tmp_path / "b.TIF", view[3] / np.float32(7))
    write_dicom(tmp_path / "c.dcm", ~view[3], "MONOCHROME1", RescaleSlope=0.3, RescaleIntercept=-40)
    write_figshare(tmp_path / "1.mat", view[3], labels[3], 1, "1")
    write_nifti(tmp_path / "d.nii.gz", (view - view.mean()) / view.std(), "ARI")
    write_series(tmp_path / "e", view)
    images = [
        scale_to_bytes(scan.image()) for scan in find_scans([tmp_path]).scans if scan.slice in (None, 3)
    ]
    assert_array_equal(images, [scale_to_bytes(view[3])] * 6)
