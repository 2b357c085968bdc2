from pathlib import Path

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.data import InputError, find_scans, load_dataset, open_volume, read_image
from tests.scan_files import PERSON, head, write_dicom, write_nifti, write_picture, write_series

VIEW, LABELS = head()
SLICE = VIEW[0].astype(np.uint16)


@pytest.mark.parametrize("name", ["{}.dcm", "{}.IMA", "IM{}", "1.2.840.{}"])
def test_a_series_is_sorted_in_space_and_lies_where_simpleitk_says(tmp_path, name):
    write_series(tmp_path, VIEW, name)
    volume = open_volume(tmp_path)
    assert_array_equal(volume.voxels(), VIEW, strict=True)
    assert [(s.file, s.slice) for s in find_scans([tmp_path]).scans] == [(tmp_path.name, k) for k in range(6)]
    itk = pytest.importorskip("SimpleITK")
    theirs = itk.ReadImage(itk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert_allclose(
        volume.corners()[1, 1, 1] * [-1, -1, 1], theirs.TransformIndexToPhysicalPoint((27, 31, 5))
    )


def test_a_sagittal_series_is_cut_into_axial_slices(tmp_path):
    for c in range(28):
        place = {"ImagePositionPatient": [c / 2, 0, 0], "ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
        write_dicom(tmp_path / f"{c}.dcm", VIEW[::-1, :, c].copy(), PixelSpacing=[2, 0.8], **place)
    assert_array_equal(open_volume(tmp_path).voxels(), VIEW)
    assert_allclose(open_volume(tmp_path).spacing, (2, 0.8, 0.5))
    assert_array_equal(read_image(tmp_path / "9.dcm"), VIEW[::-1, :, 9])


@pytest.mark.parametrize(
    ("pixels", "fields", "expected"),
    [
        (SLICE, {"RescaleSlope": 0.5, "RescaleIntercept": -100}, SLICE / 2 - 100),
        (~SLICE, {"photometric": "MONOCHROME1"}, SLICE),
        (~VIEW[0], {"photometric": "MONOCHROME1"}, SLICE),
        (np.dstack([np.uint8(SLICE // 9)] * 3), {"photometric": "RGB"}, SLICE // 9),
        (SLICE[::-1, ::-1].copy(), {"ImageOrientationPatient": [-1, 0, 0, 0, -1, 0]}, SLICE),
        (SLICE, {"PixelSpacing": None, "RescaleSlope": None}, SLICE),
    ],
)
def test_one_file_reads_as_a_viewer_shows_it(tmp_path, pixels, fields, expected):
    write_dicom(tmp_path / "a.png", pixels, **fields)
    assert_array_equal(read_image(tmp_path / "a.png"), expected)


def test_compressed_pixels(tmp_path):
    write_dicom(tmp_path / "a.dcm", SLICE)
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.compress(pydicom.uid.RLELossless)
    dataset.save_as(tmp_path / "a.dcm")
    assert_array_equal(read_image(tmp_path / "a.dcm"), SLICE)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return [dataset]


def test_a_file_of_many_frames(tmp_path):
    frames = [item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, -2 * k]))[0] for k in range(6)]
    shared = item(PixelValueTransformationSequence=item(RescaleSlope=2, RescaleIntercept=0))
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    write_dicom(tmp_path / "enhanced.dcm", VIEW[::-1].copy(), **groups)
    write_dicom(tmp_path / "plain.dcm", VIEW)
    assert_array_equal(open_volume(tmp_path / "enhanced.dcm").voxels(), 2 * VIEW)
    assert_array_equal(open_volume(tmp_path / "plain.dcm").voxels(), VIEW)


def test_chosen_slices_stay_single_but_are_one_patient(tmp_path):
    for k in (0, 1, 5):
        write_dicom(tmp_path / f"{k}.dcm", VIEW[k], ImagePositionPatient=[0, 0, k])
    facts = [(scan.file, scan.slice, scan.patient) for scan in find_scans([tmp_path]).scans]
    assert facts == [(f"{k}.dcm", None, "0.dcm") for k in (0, 1, 5)]


def test_files_named_one_by_one_form_their_series(tmp_path):
    write_series(tmp_path / "s", VIEW)
    assert_array_equal([scan.image() for scan in find_scans(sorted(tmp_path.glob("s/*"))).scans], VIEW)


def test_one_patient_s_series_share_a_name_that_tells_nothing(tmp_path):
    write_series(tmp_path / "a", VIEW, "x{}.dcm")
    write_series(tmp_path / "a", VIEW, "y{}.dcm", SeriesInstanceUID="1.2.4", PatientID="other")
    write_series(tmp_path / "b", VIEW, SeriesInstanceUID="1.2.5")
    dataset = load_dataset(tmp_path)
    assert [(scan.file, scan.label, scan.patient) for scan in dataset.scans[::6]] == [
        ("a/series_1", "a", "a/series_1"),
        ("a/series_2", "a", "a/series_2"),
        ("b", "b", "a/series_1"),
    ]
    assert not any(secret.lower() in repr(dataset.scans).lower() for secret in PERSON.values())


@pytest.mark.parametrize(
    ("ids", "patients"),
    [
        ("121", ["s0", "s1", "s0"]),
        ("111", ["s0", "s1", "s2"]),
        (["Anonymous", "Anonymous", "1"], ["s0", "s1", "s2"]),
    ],
)
def test_folders_of_one_person_are_joined_but_placeholders_join_nobody(tmp_path, ids, patients):
    for n, known in enumerate(ids):
        write_series(
            tmp_path / f"x/s{n}", VIEW[:2], PatientID=known, PatientName="", StudyInstanceUID=f"1.{n}"
        )
    assert load_dataset(tmp_path).patients[::2].tolist() == patients


def test_the_series_that_names_the_modality_is_preferred(tmp_path):
    write_series(tmp_path / "one", VIEW, SeriesDescription="AX T2 FLAIR")
    write_series(tmp_path / "two", VIEW, SeriesDescription="t2_tse")
    write_series(tmp_path / "other", VIEW, SeriesDescription="mprage", PatientID="other")
    for modality, files in {"flair": {"one", "other"}, "t2": {"two", "other"}}.items():
        assert {scan.file for scan in find_scans([tmp_path], modality=modality).scans} == files


def test_a_series_mask_is_a_volume_or_a_picture_for_each_file(tmp_path):
    write_series(tmp_path / "a/p1/series", VIEW)
    write_nifti(tmp_path / "a/p1/tumour_mask.nii.gz", LABELS, "RAS")
    write_series(tmp_path / "a/p2/images", VIEW, PatientID="2")
    for k, path in enumerate(open_volume(tmp_path / "a/p2/images").files):
        write_picture(tmp_path / f"a/p2/masks/{path[-5]}.png", LABELS[k])
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path).scans], list(LABELS[2:5] > 0) * 2)


def test_reports_are_skipped(tmp_path):
    write_series(tmp_path, VIEW)
    write_dicom(tmp_path / "report.dcm", SLICE, SOPClassUID=pydicom.uid.BasicTextSRStorage)
    report = pydicom.dcmread(tmp_path / "report.dcm")
    del report.Rows, report.PixelData
    report.save_as(tmp_path / "report.dcm")
    assert find_scans([tmp_path]).skipped == ["report.dcm"]


@pytest.mark.parametrize(
    ("fields", "kept", "message"),
    [
        ({"Rows": 60000, "Columns": 60000}, None, "more than the limit"),
        ({"NumberOfFrames": 10**9}, None, "the limit is 8192"),
        ({"Rows": 8000, "Columns": 8000, "NumberOfFrames": 99}, None, "more than the limit"),
        ({}, 0, "not a DICOM file"),
        ({}, 400, "ends early"),
        ({}, 1500, "damaged or truncated"),
    ],
)
def test_refusals(tmp_path, fields, kept, message):
    write_dicom(tmp_path / "a.dcm", SLICE, **fields)
    (tmp_path / "a.dcm").write_bytes((tmp_path / "a.dcm").read_bytes()[:kept])
    with pytest.raises(InputError, match=rf"a\.dcm: .*{message}"):
        read_image(tmp_path / "a.dcm")


def test_a_copied_file_leaves_the_series_whole_and_a_missing_one_is_told(tmp_path):
    view = head()[0]
    write_series(tmp_path, view)
    (tmp_path / "1 - Copy.dcm").write_bytes((tmp_path / "1.dcm").read_bytes())
    found = find_scans([tmp_path])
    assert ([scan.slice for scan in found.scans], len(found.skipped)) == ([*range(6)], 1)

    middle = Path(found.scans[0].source.files[3])
    middle.write_bytes(middle.read_bytes()[:-100])
    with pytest.raises(InputError) as refusal:
        found.scans[0].image()
    assert str(refusal.value).startswith(f"{middle}: damaged")
    middle.unlink()
    assert "6 DICOM files as single pictures" in find_scans([tmp_path]).notes[0]


@pytest.mark.parametrize(
    ("pixels", "fields", "spacing"),
    [
        (SLICE, {}, (1, 0.8, 0.5)),
        (SLICE, {"PixelSpacing": None}, None),
        (VIEW, {"SliceThickness": 4}, (4, 0.8, 0.5)),
        (VIEW, {"SliceThickness": 4, "SpacingBetweenSlices": 5}, (5, 0.8, 0.5)),
        (VIEW, {}, None),
    ],
)
def test_a_scan_has_a_spacing_only_if_its_header_gives_one(tmp_path, pixels, fields, spacing):
    write_dicom(tmp_path / "a.dcm", pixels, **fields)
    scan = find_scans([tmp_path]).scans[0]
    assert (scan.spacing and scan.source.spacing) == spacing
