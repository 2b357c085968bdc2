import pytest

from scratchnet.data import InputError, load_dataset
from tests.scan_files import head, write_nifti, write_picture

VIEW, LABELS = head()


@pytest.fixture
def data(tmp_path):
    for name, labels in {"glioma/ill": LABELS, "none/well": 0 * LABELS}.items():
        write_nifti(tmp_path / f"{name}.nii", VIEW)
        write_nifti(tmp_path / f"{name}_mask.nii", labels)
    return tmp_path


@pytest.mark.parametrize(
    ("options", "ill", "well"),
    [
        ({}, [2, 3, 4], range(6)),
        ({"target": None}, range(6), range(6)),
        ({"slices_per_patient": 1}, [3], [3]),
        ({"slices_per_patient": 2}, [2, 4], [1, 4]),
        ({"slices_per_patient": 99}, [2, 3, 4], range(6)),
        ({"slices_per_patient": 3, "target": "presence"}, [1, 3, 5], [1, 3, 5]),
    ],
)
def test_which_slices_are_kept(data, options, ill, well):
    expected = [("glioma/ill", k) for k in ill] + [("none/well", k) for k in well]
    assert [(scan.patient, scan.slice) for scan in load_dataset(data, **options).scans] == expected


def test_presence_comes_from_the_masks(data):
    dataset = load_dataset(data, target="presence")
    assert dataset.classes == ["no_tumour", "tumour"]
    assert dataset.labels.tolist() == [0, 0, 1, 1, 1, 0] + [0] * 6
    (data / "none/well_mask.nii").unlink()
    with pytest.raises(InputError, match=r"none/well\.nii has none"):
        load_dataset(data, target="presence")


def test_without_ids_a_class_stands_in_for_its_patients(tmp_path):
    for name, k in {"ill/a": 0, "ill/b": 3, "well/c": 0}.items():
        write_picture(tmp_path / f"{name}.png", VIEW[k].astype("u2"))
        write_picture(tmp_path / f"{name}_mask.png", LABELS[k])
    assert [scan.file for scan in load_dataset(tmp_path).scans] == ["ill/b.png", "well/c.png"]
    with pytest.raises(InputError, match="needs patient ids"):
        load_dataset(tmp_path, slices_per_patient=1)


@pytest.mark.parametrize("options", [{"target": "grade"}, {"modality": "pet"}, {"slices_per_patient": 0}])
def test_a_wrong_option_is_named(data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        load_dataset(data, **options)
