import openpyxl
import pytest

from scratchnet.data import InputError, find_scans, load_dataset
from tests.scan_files import head, touch, write_nifti, write_series


def patients(folder):
    return load_dataset(folder).patients.tolist()


def test_tables_beside_class_folders_give_the_patients(tmp_path):
    touch(tmp_path, "no/a.png", "no/b.png", "yes/c.png", "yes/d.png")
    (tmp_path / "train.csv").write_text("File,Subject\nno/a.png,7\nc.png,7\n")
    (tmp_path / "test.tsv").write_text("image\tpatient\nb\t8\n")
    dataset = load_dataset(tmp_path)
    assert (dataset.patients.tolist(), dataset.labels.tolist()) == (["7", "8", "7", ""], [0, 0, 1, 1])
    assert dataset.notes == ["Took patient ids from test.tsv and train.csv. Scans without: 1."]
    assert dataset.skipped == []
    (tmp_path / "test.tsv").write_text("image\tpatient\na\t8\n")
    with pytest.raises(InputError, match=r"test\.tsv and train\.csv: no/a\.png has two patients"):
        load_dataset(tmp_path)


def test_a_table_joins_folders_and_never_parts_one_that_it_lists_in_part(tmp_path):
    touch(tmp_path, "yes/may/a.png", "yes/may/b.png", "yes/june/c.png")
    (tmp_path / "visits.csv").write_text("path,patient\nyes/may/a.png,7\nyes/june,7\n")
    assert patients(tmp_path) == ["7"] * 3


def test_tables_about_other_things_are_skipped(tmp_path):
    touch(tmp_path, "no/a.png", "yes/b.png")
    tables = {
        "ages.csv": b"patient,age\n7,50\n",
        "read me.txt": b"Files\nscans of May, June\n",
        "README.txt": b"Files, images, labels\n",
        "x.csv": b"\xe9",
    }
    for name, content in tables.items():
        (tmp_path / name).write_bytes(content)
    dataset = load_dataset(tmp_path)
    assert (dataset.patients.tolist(), dataset.skipped) == (["", ""], sorted(tables))
    assert dataset.notes == ["Took nothing from the tables ages.csv, x.csv."]


def test_the_only_table_of_labels_is_the_index(tmp_path):
    touch(tmp_path, "a.png", "b.png")
    (tmp_path / "labels.csv").write_text("image,label,patient\na.png,x,1\nb.png,y,2\n")
    (tmp_path / "features.csv").write_text("file,label,patient,pixels\na.png,,,9\n")
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.patients.tolist()) == (["x", "y"], ["1", "2"])
    assert dataset.notes[0] == "Read labels.csv as the index."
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
def test_images_that_are_named_after_their_patients(tmp_path, name, patient):
    touch(tmp_path, *(f"{'no' if p < 3 else 'yes'}/{name.format(p, k)}" for p in (1, 2, 3) for k in (1, 2)))
    assert patients(tmp_path) == [patient.format(p) for p in (1, 1, 2, 2, 3, 3)]
    touch(tmp_path, "yes/other.png")
    if patient:
        with pytest.raises(InputError, match=r"other\.png: its name gives no patient"):
            load_dataset(tmp_path)


def test_unlabelled_scans_keep_their_patients_and_slices_but_no_label(tmp_path):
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


FILES = [f"{'no' if k < 4 else 'yes'}/{k}.png" for k in range(8)]
IDS = [name for name in ("Müller", "Søren", "Muñoz", "007") for _ in range(2)]


def table(header="image,patient"):
    return "\r\n".join([header, *(f"{file},{name}" for file, name in zip(FILES, IDS, strict=True))])


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append(line.split(","))
    book.save(path)


@pytest.mark.parametrize(
    ("name", "separator", "encoding"),
    [
        ("ids.csv", ";", "cp1252"),
        ("ids.txt", "\t", "utf-16"),
        ("tables/ids.csv", ",", "utf-8"),
        ("ids.xlsx", "", ""),
    ],
)
def test_ids_in_every_form_that_excel_saves(tmp_path, name, separator, encoding):
    touch(tmp_path, *FILES, name, "~$ids.xlsx")
    if encoding:
        (tmp_path / name).write_bytes(table().replace(",", separator).encode(encoding))
    else:
        save_workbook(tmp_path / name, about="Our study", scans="Scans of May\n\n" + table())
    assert patients(tmp_path) == IDS


def test_a_workbook_whose_sheets_compete_is_refused(tmp_path):
    touch(tmp_path, *FILES)
    save_workbook(tmp_path / "index.xlsx", labels=table("image,label"), ids=table())
    with pytest.raises(InputError, match="the sheets 'labels' and 'ids' could each be the table"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table().replace("Søren", "Søren, jr", 1), "line 4: 3 cells"),
        (table().replace("no/1.png", "no/1.jpg"), "line 3: found no image file 'no/1.jpg'"),
        (table("image,Proband"), "the column 'Proband' may hold patient ids"),
        (table("image,owner_id"), "the column 'owner_id' may hold patient ids"),
        (table("image,Hospital Number"), "the column 'Hospital Number' may hold patient ids"),
        (table().replace("Søren", "", 1), "line 4: the patient is missing"),
        (table("Bild,patient"), "its column 'Bild' lists scans"),
        (table("Bild;Wer").replace(",", ";"), "lists scans"),
    ],
)
def test_ids_that_cannot_be_read_stop_the_run(tmp_path, text, message):
    touch(tmp_path, *FILES)
    (tmp_path / "ids.csv").write_text(text, "utf-8")
    with pytest.raises(InputError, match=rf"ids\.csv.*{message}"):
        load_dataset(tmp_path)


def test_the_options_name_the_columns(tmp_path):
    touch(tmp_path, *FILES)
    lines = [
        f"{file},{name},{k % 2},{50 + k // 2}" for k, (file, name) in enumerate(zip(FILES, IDS, strict=True))
    ]
    for name in ("ids.csv", "index.csv"):
        (tmp_path / name).write_text("\n".join(["image,Wer,IDH status,age", *lines]), "utf-8")
        dataset = load_dataset(tmp_path, patient_column="wer", label_column="IDH status")
        assert (dataset.patients.tolist(), dataset.labels.tolist()) == (IDS, [0, 1] * 4)
        assert not any(load_dataset(tmp_path, patient_column="none", label_column="IDH status").patients)
        with pytest.raises(InputError, match=r"--patient-column: no table .* has a column 'who'"):
            load_dataset(tmp_path, patient_column="who")
        (tmp_path / name).unlink()


def test_an_index_without_ids_takes_them_from_a_table_beside_it(tmp_path):
    touch(tmp_path, *FILES)
    (tmp_path / "index.csv").write_text("\n".join(["image,label", *(f"{file},{file[0]}" for file in FILES)]))
    (tmp_path / "ids.csv").write_text(table(), "utf-8")
    assert patients(tmp_path) == IDS


def test_a_table_that_contradicts_the_folders_stops_the_run(tmp_path):
    touch(tmp_path, "no/a.png", "yes/b.png")
    (tmp_path / "labels.csv").write_text("image,label\na.png,no\nb.png,no\n")
    with pytest.raises(InputError, match=r"calls yes/b\.png 'no', but its folder says 'yes'"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, label_column="label").classes == ["no"]


def test_a_table_of_patients_finds_their_folders_at_any_depth(tmp_path):
    view = head()[0][:2]
    write_series(tmp_path / "export/2024/001/2", view, PatientID="a")
    write_series(tmp_path / "export/2024/002/1", view, PatientID="b")
    write_nifti(tmp_path / "export/2025/003_visit2/flair.nii", view)
    (tmp_path / "index.csv").write_text("patient,label\n1,x\n2,y\n3,z\n")
    found = [(scan.file[12:15], scan.patient, scan.label) for scan in load_dataset(tmp_path).scans[::2]]
    assert found == [("001", "1", "x"), ("002", "2", "y"), ("003", "3", "z")]


def test_folders_that_a_table_calls_patients_are_no_classes(tmp_path):
    touch(tmp_path, "smith/a.png", "jones/a.png")
    (tmp_path / "clinical.csv").write_text("patient,diagnosis\nSmith,x\nJones,y\n")
    assert load_dataset(tmp_path).classes == ["x", "y"]


def test_an_index_without_ids_keeps_those_of_its_folders(tmp_path):
    touch(tmp_path, "P1/a.png", "P1_visit2/a.png")
    for visit in ("baseline", "week4"):
        write_nifti(tmp_path / f"smith/{visit}/flair.nii", head()[0][:1])
    lines = [f"{image},x" for image in ("P1/a.png", "P1_visit2/a.png", "smith/baseline", "smith/week4")]
    (tmp_path / "index.csv").write_text("\n".join(["image,label", *lines]))
    assert patients(tmp_path) == ["P1", "P1", "smith", "smith"]


def test_ids_that_never_repeat_do_not_hide_a_column_of_people(tmp_path):
    touch(tmp_path, *FILES)
    lines = [f"{file},x,{k},H{k // 2}" for k, file in enumerate(FILES)]
    (tmp_path / "index.csv").write_text("\n".join(["image,label,case,patient_ref", *lines]))
    with pytest.raises(InputError, match="give --patient-column 'patient_ref', or --patient-column case"):
        load_dataset(tmp_path)
    assert len(set(load_dataset(tmp_path, patient_column="case").patients)) == 8


def test_a_mistyped_volume_does_not_become_a_patient_of_its_own(tmp_path):
    for name in ("no/may", "no/june", "yes/july"):
        write_nifti(tmp_path / f"{name}.nii", head()[0][:1])
    (tmp_path / "ids.csv").write_text("image,patient\nmay,1\njuni,1\njuly,2\n")
    with pytest.raises(InputError, match="line 3: found no image file 'juni'"):
        load_dataset(tmp_path)


PEOPLE = {"ann": "glioma", "bo": "glioma", "cy": "none"}


@pytest.mark.parametrize(("name", "encoding"), [("notes/ids.txt", "utf-16"), ("notes/2024/ids.csv", "utf-8")])
def test_a_table_gives_its_ids_at_any_depth(tmp_path, name, encoding):
    touch(tmp_path, "no/a.png", "yes/b.png", name)
    (tmp_path / name).write_text("image\tpatient\nno/a.png\t7\nyes/b.png\t8\n", encoding)
    assert patients(tmp_path) == ["7", "8"]


@pytest.mark.parametrize("path", ["{label}/{name}_{k}.png", "{label}/site_{k}/{name}/a.png"])
def test_listed_patients_are_found_in_names_and_below_other_folders(tmp_path, path):
    touch(tmp_path, *(path.format(label=c, name=name, k=k) for name, c in PEOPLE.items() for k in (1, 2)))
    (tmp_path / "clinic.csv").write_text("patient,age\nann,50\nbo,61\ncy,47\n")
    assert sorted(patients(tmp_path)) == ["ann", "ann", "bo", "bo", "cy", "cy"]


def test_the_number_of_a_series_is_no_listed_patient(tmp_path):
    touch(tmp_path, "yes/ann/1/a.png", "yes/ann/2/a.png", "no/bo/1/a.png")
    (tmp_path / "clinic.csv").write_text("patient,age\n1,50\n2,61\n")
    assert patients(tmp_path) == ["bo", "ann", "ann"]


@pytest.mark.parametrize(
    ("header", "line", "message"),
    [
        ("name,diagnosis", "{name},{label}", "a column lists the folders"),
        ("image,diagnosis", "{name}/a.png,{label}", "ann/ may be a patient and no class"),
        ("image,patient,diagnosis", "{name}/a.png,{name},{label}", ""),
    ],
)
def test_a_table_tells_that_a_few_folders_are_no_classes(tmp_path, header, line, message):
    touch(tmp_path, *(f"{name}/a.png" for name in PEOPLE))
    lines = [line.format(name=name, label=label) for name, label in PEOPLE.items()]
    (tmp_path / "clinic.csv").write_text("\n".join([header, *lines]))
    if message:
        with pytest.raises(InputError, match=message):
            load_dataset(tmp_path)
    else:
        assert {scan.patient: scan.label for scan in load_dataset(tmp_path).scans} == PEOPLE


@pytest.mark.parametrize("header", ["source_id", "visit_id", "site_patient"])
def test_ids_under_a_header_that_also_names_something_else_stop_the_run(tmp_path, header):
    touch(tmp_path, "no/a.png", "no/b.png", "yes/c.png")
    (tmp_path / "ids.csv").write_text(f"image,{header}\na.png,1\nb.png,1\nc.png,2\n")
    with pytest.raises(InputError, match=f"'{header}' may hold patient ids"):
        load_dataset(tmp_path)


def test_images_that_are_predicted_apart_keep_what_their_data_sets_index_says(tmp_path):
    touch(tmp_path, "scans/may/a.png", "scans/may/new.png", "scans/june/a.png")
    table = "image,patient,slice,sequence\nscans/may/a.png,7,12,flair\nscans\\june\\a.png,7,3,flair\n"
    (tmp_path / "index.csv").write_text(table)
    may, june = tmp_path / "scans/may", tmp_path / "scans/june"
    for paths in ([may, june], [may / "a.png", may / "new.png", june / "a.png"]):
        found = find_scans(paths)
        assert [(scan.patient, scan.slice) for scan in found.scans] == [("7", 12), ("", None), ("7", 3)]
        assert "index.csv says of 2 of the images" in found.notes[0]
    (tmp_path / "index.csv").write_bytes(bytes(range(9)))
    assert find_scans([may]).patients.tolist() == ["", ""]


def test_every_table_whose_labels_are_not_used_is_named(tmp_path):
    touch(tmp_path, "no/a.png", "yes/b.png")
    for name in ("one.csv", "two.csv"):
        (tmp_path / name).write_text("image,label,patient\na.png,0,7\nb.png,1,8\n")
    notes = [note.partition(" are not the classes")[0] for note in load_dataset(tmp_path).notes]
    assert notes[1:3] == ["The labels in one.csv", "The labels in two.csv"]
