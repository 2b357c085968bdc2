import json

import pytest

from scratchnet.data import InputError, find_scans, load_dataset
from scratchnet.data.sequences import sequence_named, sequence_of, sequence_of_file
from tests.scan_files import head, touch, write_nifti, write_series

VIEW = head()[0][:2]
NAMES = {
    "t1": [
        "Ax T1 FLAIR",
        "t1_se_tra",
        "sT1W_3D_TFE",
        "Sag FSPGR BRAVO",
        "T1 pre contrast",
        "t1 ohne KM",
        "T1 post-op",
        "T1 C-",
        "T1 SE FLAIR",
        "FLAIR AX T1",
        "t1_tirm_tra_dark-fluid",
    ],
    "t1ce": [
        "Ax T1 FLAIR +C",
        "t1_mprage_sag_KM",
        "POST AX T1",
        "T1W_SE Gd",
        "T1+C",
        "T1gd",
        "T1FS+C",
        "AX T1 non-fs +C",
        "T1 Gadovist",
        "3D T1 C+",
        "T1 AX POSTCONTRAST",
    ],
    "flair": [
        "Ax T2 FLAIR",
        "t2_tirm_tra_dark-fluid",
        "t2_spc_da-fl_sag",
        "T2W_FLAIR",
        "3D_Brain_VIEW_FLAIR",
        "FLAIR +C",
        "T2FLAIR",
    ],
    "t2": ["Ax T2 PROPELLER", "t2_tse_tra", "eT2W_TSE", "T2 post"],
    "swi": ["Ax T2* GRE", "t2_swi_tra", "t2_fl2d_tra_hemo"],
    "": ["AX", "Series 12", "part1", "T12 spine"],
}


@pytest.mark.parametrize("sequence", NAMES)
def test_names_as_the_vendors_write_them(sequence):
    assert {name: sequence_named(name) for name in NAMES[sequence]} == dict.fromkeys(
        NAMES[sequence], sequence
    )


@pytest.mark.parametrize(
    ("stem", "sequence"),
    [
        ("sub-01_post_t1", "t1"),
        ("c_t1", "t1"),
        ("x_pre_t1ce", "t1ce"),
        ("x_t1_post", "t1ce"),
        ("Brats18_CBICA_ADC_1_t2", "t2"),
    ],
)
def test_a_files_name_also_tells_the_patient_and_the_visit(stem, sequence):
    assert sequence_of_file(stem) == sequence


@pytest.mark.parametrize(
    ("times", "agent", "name", "sequence"),
    [
        ((9000, 120, 2500), "", "T2", "flair"),
        ((4000, 100, 0), "", "FLAIR", "t2"),
        ((9000, 120, 0), "", "FLAIR", "flair"),
        ((2000, 20, 860), "", "FLAIR", "t1"),
        ((2300, 3, 900), "Gadovist", "", "t1ce"),
        ((600, 10, 0), "NONE", "", "t1"),
        ((600, 10, 0), "", "AX +C", "t1ce"),
        ((4000, 100, 0), "Gadovist", "", "t2"),
        ((3000, 14, 0), "", "pd+t2", "pd"),
        ((5000, 60, 160), "", "T2", "stir"),
    ],
)
def test_the_timing_comes_before_the_name(times, agent, name, sequence):
    tags = dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), times, strict=True))
    assert sequence_of(tags | {"ContrastBolusAgent": agent}, name) == sequence


def test_a_sidecar_or_a_folder_tells_a_volumes_sequence(tmp_path):
    for name in ("ann/5", "ann/7", "bo/FLAIR/image", "bo/T1/image"):
        write_nifti(tmp_path / f"{name}.nii", VIEW)
    (tmp_path / "ann/5.json").write_text(json.dumps({"RepetitionTime": 0.6, "EchoTime": 0.01}))
    (tmp_path / "ann/7.json").write_text(
        json.dumps({"RepetitionTime": 9, "EchoTime": 0.1, "InversionTime": 2.5})
    )
    assert {scan.file for scan in find_scans([tmp_path]).scans} == {"ann/7.nii", "bo/FLAIR/image.nii"}


def test_images_that_differ_only_in_their_sequence_are_not_mixed(tmp_path):
    touch(tmp_path, *(f"{label}/7_{name}.png" for label in ("no", "yes") for name in ("flair", "t1")))
    dataset = load_dataset(tmp_path, modality="t1")
    assert ([scan.file for scan in dataset.scans], dataset.modality) == (
        ["no/7_t1.png", "yes/7_t1.png"],
        "t1",
    )


def test_a_table_that_lists_two_sequences_gives_one(tmp_path):
    touch(tmp_path, "a.png", "b.png", "c.png")
    table = "image,label,patient,sequence\na.png,x,1,T1\nb.png,x,1,FLAIR\n"
    (tmp_path / "index.csv").write_text(table)
    assert [scan.file for scan in load_dataset(tmp_path).scans] == ["b.png"]
    (tmp_path / "index.csv").write_text(table + "c.png,y,2,T2\n")
    with pytest.raises(InputError, match=r"line 4: c\.png: has no flair scan"):
        load_dataset(tmp_path)


def test_series_that_may_be_different_sequences_stop_the_run(tmp_path):
    write_series(tmp_path / "1", VIEW, SeriesDescription="head ax")
    write_series(tmp_path / "2", VIEW, SeriesDescription="head cor 2")
    assert len(find_scans([tmp_path])) == 4
    write_series(tmp_path / "3", VIEW, SeriesDescription="research")
    with pytest.raises(InputError, match="cannot tell which of this patient's 2 kinds of series"):
        find_scans([tmp_path])


@pytest.mark.parametrize("names", [("T1/1.png", "FLAIR/2.png"), ("t1_10.png", "flair_52.png")])
def test_a_patients_images_are_of_one_sequence(tmp_path, names):
    touch(tmp_path, *(f"{patient}/{name}" for patient in ("no/ann", "yes/bo") for name in names))
    files = [scan.file for scan in load_dataset(tmp_path).scans]
    assert files == [f"no/ann/{names[1]}", f"yes/bo/{names[1]}"]
    assert [scan.file for scan in find_scans([tmp_path / "no/ann"], modality="t1").scans] == [names[0]]


def test_sequences_may_be_the_classes(tmp_path):
    touch(tmp_path, "T1/1.png", "FLAIR/1.png")
    assert load_dataset(tmp_path).classes == ["FLAIR", "T1"]
