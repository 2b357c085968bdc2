import re
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.data import InputError, find_scans, load_dataset, open_volume, read_image
from tests.scan_files import PERSON, head, write_dicom, write_nifti, write_picture, write_series

VIEW, LABELS = head()
SLICE = VIEW[0].astype(np.uint16)


@pytest.mark.parametrize("name", ["{}.dcm", "{}.IMA", "IM{}", "1.2.840.{}", "{}.img", "{}.jpg"])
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
    write_series(tmp_path / "other", VIEW, SeriesDescription="head", PatientID="other")
    for modality, files in {"flair": {"one", "other"}, "t2": {"two", "other"}}.items():
        assert {scan.file for scan in find_scans([tmp_path], modality=modality).scans} == files


def test_a_series_mask_is_a_volume_or_an_image_for_each_file(tmp_path):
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
@pytest.mark.filterwarnings("ignore:Invalid value for VR")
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
    assert "5 DICOM files as single images" in find_scans([tmp_path]).notes[0]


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


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"BurnedInAnnotation": "YES"}, "screens"),
        ({"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage}, "screens"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "screens"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localisers"),
        ({"SeriesDescription": "3-pl T2* FGRE loc"}, "localisers"),
        ({"SeriesDescription": "AAHead_Scout"}, "localisers"),
        ({"SeriesDescription": "gre_field_mapping", "RepetitionTime": 400, "EchoTime": 5}, "field maps"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase images"),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "diffusion"),
        ({"ScanningSequence": ["EP", "SE"], "RepetitionTime": 5000, "EchoTime": 90}, "diffusion"),
        ({"DiffusionBValue": 1000.0}, "diffusion"),
        ({"SOPClassUID": pydicom.uid.MRSpectroscopyStorage}, "objects without an image"),
        ({"SOPClassUID": pydicom.uid.UltrasoundImageStorage}, "neither MRI nor CT"),
        ({"SOPClassUID": pydicom.uid.SegmentationStorage}, "segmentation objects"),
    ],
)
def test_only_anatomical_series_are_read_and_the_rest_is_counted(tmp_path, fields, reason):
    write_series(tmp_path / "scan", VIEW)
    write_series(tmp_path / "other", VIEW[:2], SeriesInstanceUID="1.9", **fields)
    for paths in ([tmp_path], sorted(tmp_path.glob("*/*"), reverse=True)):
        found = find_scans(paths)
        assert (len(found), len(found.skipped)) == (6, 2)
        assert re.match(f"Skipped 2 of the DICOM files as .*{reason}", found.notes[0])


def test_a_burned_in_name_is_refused_even_where_a_table_lists_it(tmp_path):
    write_dicom(tmp_path / "a.dcm", SLICE, SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    (tmp_path / "index.csv").write_text("image,label\na.dcm,x\n")
    assert_array_equal(load_dataset(tmp_path).scans[0].image(), SLICE)
    write_dicom(tmp_path / "a.dcm", SLICE, BurnedInAnnotation="YES")
    with pytest.raises(InputError, match=r"line 2: a\.dcm holds no scan"):
        load_dataset(tmp_path)
    with pytest.raises(InputError, match="holds no scan, but screens"):
        read_image(tmp_path / "a.dcm")


def test_a_series_is_split_by_echo_and_orientation_and_one_that_repeats_is_skipped(tmp_path):
    for name, echo in {"pd{}": 14, "t2{}": 98}.items():
        write_series(tmp_path / "echoes", VIEW + echo, name, RepetitionTime=3000, EchoTime=echo)
    assert_array_equal([scan.image() for scan in find_scans([tmp_path], modality="t2").scans], VIEW + 98)
    write_series(tmp_path / "planes", VIEW)
    for k in range(3):
        place = {"ImagePositionPatient": [5 * k, 0, 0], "ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}
        write_dicom(tmp_path / f"planes/side{k}", VIEW[k], **place)
    assert [row.series.shape[0] for row in find_scans([tmp_path / "planes"]).manifest] == [6, 3]
    write_series(tmp_path / "planes", VIEW, "again{}")
    assert len(find_scans([tmp_path / "planes"])) == 3


def test_an_enhanced_file_declares_its_timing_in_groups(tmp_path):
    frames = [item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, 2 * k]))[0] for k in range(6)]
    shared = item(
        MRTimingAndRelatedParametersSequence=item(RepetitionTime=9000),
        MREchoSequence=item(EffectiveEchoTime=120.0),
        MRModifierSequence=item(InversionTimes=2500.0),
    )
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": shared}
    write_dicom(tmp_path / "a.bin", VIEW, SOPClassUID=pydicom.uid.EnhancedMRImageStorage, **groups)
    assert find_scans([tmp_path], modality=None).modality == "flair"


def test_declared_padding_becomes_black(tmp_path):
    padded = np.where(VIEW[0] > 99, VIEW[0], -2000).astype(np.int16)
    write_dicom(tmp_path / "a.dcm", padded, PixelPaddingValue=-2000)
    assert_array_equal(read_image(tmp_path / "a.dcm"), np.maximum(padded, 0))


@pytest.mark.parametrize(
    ("syntax", "encode", "error"),
    [
        (pydicom.uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12), 0),
        (pydicom.uid.JPEGLSLossless, imagecodecs.jpegls_encode, 0),
        (pydicom.uid.JPEGExtended12Bit, partial(imagecodecs.jpeg8_encode, level=100, bitspersample=12), 3),
    ],
)
def test_the_kinds_of_jpeg_that_scanners_write(tmp_path, syntax, encode, error):
    pixels = VIEW[0] // 2 - (0 if error else 500)
    write_dicom(path := tmp_path / "a.dcm", pixels, BitsStored=12, HighBit=11)
    dataset, packed = pydicom.dcmread(path), bytes(encode(pixels.view(np.uint16) & 0xFFF))
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = pydicom.encaps.encapsulate([packed])
    dataset.save_as(path)
    assert_allclose(read_image(path), pixels, atol=error)
    dataset.PixelData = pydicom.encaps.encapsulate([packed[:-200]])
    dataset.save_as(path)
    with pytest.raises(InputError, match="end early"):
        read_image(path)


@pytest.mark.parametrize("ids", [("SMITH", "JONES"), ("1", "2", "3")])
def test_folders_that_each_hold_one_person_are_no_classes(tmp_path, ids):
    for name, known in zip(("smith", "jones", "lee"), ids, strict=False):
        write_series(tmp_path / name / "20240131/3", VIEW[:2], PatientID=known)
    with pytest.raises(InputError, match="jones/ looks like a patient"):
        load_dataset(tmp_path)


def test_previews_colour_maps_and_spectra_on_a_disc_are_skipped(tmp_path):
    write_series(tmp_path / "DICOM/1", VIEW)
    write_dicom(tmp_path / "DICOMDIR", SLICE, SOPClassUID=pydicom.uid.MediaStorageDirectoryStorage)
    write_picture(tmp_path / "IHE_PDI/1.png", SLICE)
    colours = np.zeros((8, 8, 3), np.uint8)
    write_dicom(tmp_path / "DICOM/2/1", colours, "RGB", ImageType=["DERIVED", "SECONDARY"])
    write_dicom(tmp_path / "DICOM/3/1", SLICE, SeriesDescription="PROBE-SV 144")
    found = find_scans([tmp_path])
    assert {scan.file for scan in found.scans} == {"DICOM/1"}
    assert all(word in " ".join(found.notes) for word in ("IHE_PDI/1.png", "colour maps", "spectra"))


def test_an_orientation_of_zeros_counts_as_none(tmp_path):
    write_dicom(tmp_path / "a.dcm", SLICE, ImageOrientationPatient=[0] * 6)
    assert_array_equal(read_image(tmp_path / "a.dcm"), SLICE)
