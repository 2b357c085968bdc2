import pytest

from scratchnet.data import InputError, find_scans, load_dataset
from tests.scan_files import touch


def patients(folder):
    return load_dataset(folder).patients.tolist()


def test_tables_beside_class_folders_give_the_patients(tmp_path):
    touch(tmp_path, "no/a.png", "no/b.png", "yes/c.png", "yes/d.png")
    (tmp_path / "train.csv").write_text("File,Subject\nno/a.png,7\nc.png,7\nlost.png,9\n")
    (tmp_path / "test.tsv").write_text("image\tpatient\nb\t8\n")
    dataset = load_dataset(tmp_path)
    assert (dataset.patients.tolist(), dataset.labels.tolist()) == (["7", "8", "7", ""], [0, 0, 1, 1])
    assert (dataset.notes, dataset.skipped) == (["Took patient ids from test.tsv and train.csv."], [])
    (tmp_path / "test.tsv").write_text("image\tpatient\na\t8\n")
    with pytest.raises(InputError, match=r"test\.tsv and train\.csv give no/a\.png different patients"):
        load_dataset(tmp_path)


def test_a_table_joins_folders_and_never_parts_one_that_it_lists_in_part(tmp_path):
    touch(tmp_path, "yes/may/a.png", "yes/may/b.png", "yes/june/c.png")
    (tmp_path / "visits.csv").write_text("path,patient\nyes/may/a.png,7\nyes/june,7\n")
    assert patients(tmp_path) == ["7"] * 3


def test_tables_about_other_things_are_skipped(tmp_path):
    touch(tmp_path, "no/a.png", "yes/b.png")
    tables = {"ages.csv": b"patient,age\n7,50\n", "old.csv": b"image,patient\nc.png,7\n", "x.csv": b"\xe9"}
    for name, content in tables.items():
        (tmp_path / name).write_bytes(content)
    dataset = load_dataset(tmp_path)
    assert (dataset.patients.tolist(), dataset.notes, dataset.skipped) == (["", ""], [], list(tables))


def test_the_only_table_of_labels_is_the_index(tmp_path):
    touch(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text("image,label,patient\na.png,x,1\nb.png,y,2\n")
    (tmp_path / "features.csv").write_text("file,label,patient,pixels\na.png,,,9\n")
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.patients.tolist()) == (["x", "y"], ["1", "2"])
    assert dataset.notes == ["Read labels.csv as the index."]
    (tmp_path / "test.csv").write_text("image,label\nb.png,y\n")
    with pytest.raises(InputError, match=r"labels\.csv and test\.csv each list its scans"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("P0{}_slice{}.png", "P0{}"),
        ("patient {} ({}).jpg", "patient {}"),
        ("sub-{}_ses-{}_T1.png", "sub-{}"),
        ("BraTS20_Training_00{}_7{}.png", "BraTS20_Training_00{}"),
        ("p{}{}.jpg", ""),  # as in Kaggle's pituitary folder
        ("id_{}_copy{}.png", ""),
        ("case{}{}_t1.png", ""),  # no id repeats
        ("p53_{}{}.png", ""),
    ],
)
def test_pictures_that_are_named_after_their_patients(tmp_path, name, patient):
    touch(tmp_path, *(f"{'no' if p < 3 else 'yes'}/{name.format(p, k)}" for p in (1, 2, 3) for k in (1, 2)))
    assert patients(tmp_path) == [patient.format(p) for p in (1, 1, 2, 2, 3, 3)]
    touch(tmp_path, "yes/other.png")
    assert set(patients(tmp_path)) == {""}


def test_loose_scans_keep_their_patients_and_slices_but_no_label(tmp_path):
    for site in ("north", "south"):
        touch(tmp_path / site, "a.png", "b.png", "unlisted.png")
        table = f"image,label,patient,slice\na.png,x,7,0\nb.png,y,{site},12.0\n"
        (tmp_path / site / "index.csv").write_text(table)
    scans = find_scans([tmp_path / "north"]).scans
    assert [(s.label, s.patient, s.slice) for s in scans] == [("", "7", 0), ("", "north", 12), ("", "", None)]
    both = find_scans([tmp_path / "north", tmp_path / "south"]).patients.tolist()
    assert both == [
        f"{tmp_path.as_posix()}/north/7",
        "north",
        "",
        f"{tmp_path.as_posix()}/south/7",
        "south",
        "",
    ]
