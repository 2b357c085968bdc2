import json

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scratchnet.data import InputError, find_scans, load_dataset
from tests.scan_files import VIEW_TO_RAS, head, new, write_nifti, write_picture

VIEW, LABELS = head()


def describe(root, **content):
    new(root / "dataset.json").write_text(json.dumps(content))


def test_regions_and_the_ignore_label(tmp_path):
    labels = LABELS.copy()
    labels[2] //= 4
    labels[5] = 7
    root = tmp_path / "Dataset001_Glioma"
    for channel in (0, 1):
        write_nifti(root / f"imagesTr/seg_study_1_000{channel}.nii.gz", VIEW + channel)
    write_nifti(root / "labelsTr/seg_study_1.nii.gz", labels)
    regions = {"background": 0, "whole tumor": [1, 4], "enhancing tumor": 4, "ignore": 7}
    describe(root, channel_names={"0": "T1", "1": "FLAIR"}, labels=regions)
    dataset = load_dataset(tmp_path, target=None)
    assert (dataset.classes, dataset.modality, dataset.skipped) == (
        [],
        "flair",
        [f"{root.name}/imagesTr/seg_study_1_0000.nii.gz"],
    )
    assert_array_equal([scan.image() for scan in dataset.scans], VIEW + 1)
    assert_array_equal([scan.mask() for scan in dataset.scans], LABELS > 0)
    assert [scan.slice for scan in load_dataset(root, target="presence").scans] == [0, 1, 2, 3, 4]
    for paths in ([root / "imagesTr"], sorted(root.glob("imagesTr/*"))):
        assert_array_equal(find_scans(paths, modality="t1").scans[0].image(), VIEW[0])


def test_two_dimensional_cases(tmp_path):
    for case in ("a", "b"):
        for channel in (0, 1):
            write_picture(tmp_path / f"imagesTr/{case}_000{channel}.png", np.uint16(VIEW[3] + channel))
        write_picture(tmp_path / f"labelsTr/{case}.png", LABELS[3])
    describe(tmp_path, channel_names={"0": "T2", "1": "T1c"}, labels={"background": 0, "lesion": 4})
    scans = load_dataset(tmp_path, modality="t1ce").scans
    assert_array_equal([scan.image() for scan in scans], [VIEW[3] + 1] * 2)
    assert_array_equal([scan.mask() for scan in scans], [LABELS[3] > 0] * 2)


def test_the_channels_of_a_colour_image_are_no_sequences(tmp_path):
    write_picture(tmp_path / "imagesTr/a_0000.png", np.dstack([np.uint8(VIEW[3] // 9)] * 3))
    write_picture(tmp_path / "labelsTr/a.png", LABELS[3])
    describe(tmp_path, channel_names={"0": "R", "1": "G", "2": "B"})
    assert_array_equal(load_dataset(tmp_path).scans[0].image(), VIEW[3] // 9)


def test_the_decathlon_keeps_its_channels_on_a_fourth_axis(tmp_path):
    channels = np.stack([VIEW + k for k in range(4)], axis=-1)
    nibabel.Nifti1Image(channels, VIEW_TO_RAS).to_filename(new(tmp_path / "imagesTr/BRATS_001.nii.gz"))
    write_nifti(tmp_path / "labelsTr/first.nii.gz", LABELS)
    names = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
    pairs = [{"image": "./imagesTr/BRATS_001.nii.gz", "label": "./labelsTr/first.nii.gz"}]
    describe(tmp_path, modality=names, labels={"0": "background", "4": "edema"}, training=pairs)
    for k, modality in enumerate(["flair", "t1", "t1ce", "t2"]):
        assert_array_equal(
            [scan.image() for scan in load_dataset(tmp_path, modality=modality).scans], VIEW[2:5] + k
        )
    with pytest.raises(InputError, match=r"several MRI sequences \(flair, t1, t1ce, t2\)"):
        find_scans([tmp_path], modality=None)


@pytest.mark.parametrize("text", ["{", "[1]", '{"channel_names": ["T1"]}', '{"labels": {"tumour": "one"}}'])
def test_a_faulty_description_is_named(tmp_path, text):
    write_nifti(tmp_path / "imagesTr/a.nii", VIEW)
    write_nifti(tmp_path / "labelsTr/a.nii", LABELS)
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=r"dataset\.json: damaged"):
        load_dataset(tmp_path)


def test_two_channels_are_never_one_sequence(tmp_path):
    for channel in (0, 1):
        write_nifti(tmp_path / f"imagesTr/a_000{channel}.nii", VIEW)
    describe(tmp_path, channel_names={"0": "T1 subtraction", "1": "T1"})
    assert {scan.file for scan in find_scans([tmp_path], modality="t1").scans} == {"imagesTr/a_0001.nii"}
