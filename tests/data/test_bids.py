import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from scratchnet.data import InputError, find_scans, load_dataset
from tests.scan_files import head, touch, write_nifti

VIEW, LABELS = head()
VISITS = [("ann", "pre"), ("ann", "post"), ("02", "pre")]


@pytest.fixture
def study(tmp_path):
    root = tmp_path / "ds001"
    for subject, session in VISITS:
        stem = f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}"
        for k, ending in enumerate(["FLAIR", "T1w", "ce-gad_T1w", "part-phase_T1w"]):
            write_nifti(root / f"{stem}_{ending}.nii.gz", VIEW + k)
        write_nifti(root / f"derivatives/manual/{stem}_label-lesion_mask.nii.gz", LABELS)
        for other in ("desc-brain_mask", "desc-preproc_FLAIR", "dseg", "space-MNI_label-lesion_mask"):
            touch(root, f"derivatives/pipeline/{stem}_{other}.nii.gz")
        touch(root, f"{stem}_bold.nii.gz".replace("anat", "func"), f"sourcedata/{stem}.dcm")
    (root / "participants.tsv").write_text(
        "participant_id\tage\tgroup\nsub-ann\t50\tglioma\nsub-02\tn/a\tother\n"
    )
    return root


@pytest.mark.parametrize(("modality", "k"), [("flair", 0), ("t1", 1), ("t1ce", 2)])
def test_entities_participants_and_derivatives(study, modality, k):
    for data in (study, study.parent):
        scans = load_dataset(data, modality=modality).scans
        assert [(s.patient, s.label) for s in scans[::3]] == [
            ("sub-02", "other"),
            *[("sub-ann", "glioma")] * 2,
        ]
        assert_array_equal([scan.image() for scan in scans], [*VIEW[2:5] + k] * 3)
        assert_array_equal([scan.mask() for scan in scans], list(LABELS[2:5] > 0) * 3)
    assert len(find_scans([study / "sub-ann"], modality=modality)) == 12


def test_any_column_of_the_participants_can_be_the_label(study):
    dataset = load_dataset(study, label_column="age")
    assert (dataset.classes, set(dataset.patients)) == (["50"], {"sub-ann"})


def test_a_sidecar_is_inherited_and_the_nearest_wins(tmp_path):
    for subject in "12":
        write_nifti(tmp_path / f"sub-{subject}/anat/sub-{subject}_T1w.nii", VIEW)
    (tmp_path / "T1w.json").write_text(json.dumps({"ContrastBolusIngredient": "GADOLINIUM"}))
    (tmp_path / "sub-2/anat/sub-2_T1w.json").write_text(json.dumps({"ContrastBolusIngredient": ""}))
    assert [scan.sequence for scan in find_scans([tmp_path]).scans[::6]] == ["t1ce", "t1"]


def test_a_table_names_the_labels_of_a_discrete_segmentation(tmp_path):
    write_nifti(tmp_path / "sub-1/anat/sub-1_FLAIR.nii", VIEW)
    write_nifti(tmp_path / "derivatives/a/sub-1/anat/sub-1_dseg.nii", np.maximum(LABELS, VIEW > 99))
    (tmp_path / "derivatives/a/dseg.tsv").write_text("index\tname\n1\tWhite matter\n4\tTumor\n")
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path, target=None).scans], LABELS > 0)


def test_two_raters_stop_the_run(study):
    write_nifti(
        study / "derivatives/second/sub-02/ses-pre/anat/sub-02_ses-pre_label-tumor_mask.nii.gz", LABELS
    )
    with pytest.raises(InputError, match="could each be the mask"):
        load_dataset(study)


def test_contrast_that_is_named_as_the_acquisition(tmp_path):
    for name in ("sub-1_T1w", "sub-1_acq-gad_T1w", "sub-1"):
        write_nifti(tmp_path / f"sub-1/anat/{name}.nii", VIEW)
    assert {scan.file for scan in find_scans([tmp_path], modality="t1").scans} == {"sub-1/anat/sub-1_T1w.nii"}


@pytest.mark.parametrize(("space", "fits"), [("orig", True), ("T1w", True), ("T2w", False), ("MNI", False)])
def test_a_mask_may_name_the_space_of_its_raw_image(tmp_path, space, fits):
    write_nifti(tmp_path / "sub-1/anat/sub-1_T1w.nii", VIEW)
    write_nifti(tmp_path / f"derivatives/manual/sub-1/anat/sub-1_space-{space}_label-lesion_mask.nii", LABELS)
    (tmp_path / "participants.tsv").write_text("participant_id\tgroup\nsub-1\tglioma\n")
    assert load_dataset(tmp_path).has_masks == fits


def test_the_times_in_a_subjects_table_of_scans_are_no_patient_ids(study):
    (study / "participants.tsv").unlink()
    names = [(k, f"ses-{s}/anat/sub-ann_ses-{s}") for k, s in enumerate(("pre", "post"), 1)]
    lines = [f"{name}_{suffix}.nii.gz\t2020-01-0{k}" for k, name in names for suffix in ("T1w", "FLAIR")]
    (study / "sub-ann/sub-ann_scans.tsv").write_text("\n".join(["filename\tacq_time", *lines]))
    assert set(load_dataset(study).patients) == {"sub-ann", "sub-02"}
