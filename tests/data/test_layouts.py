import os

import numpy as np
import pytest
from PIL import Image

from scratchnet.data import InputError, find_scans, load_dataset
from tests.scan_files import head, touch, write_nifti, write_picture, write_series


def facts(dataset):
    return [(scan.file, scan.label, scan.patient, scan.fold) for scan in dataset.scans]


def test_class_folders_skip_and_count_strays(tmp_path):
    strays = [".DS_Store", "README.md", "no/._b.png", "no/Thumbs.db", "no/z_mask.png", "overview.png"]
    strays.append("pred/c.png")
    touch(tmp_path, "yes/a.JPG", "no/b.png", "__MACOSX/yes/._a.JPG", *strays)
    (tmp_path / "empty").mkdir()
    dataset = load_dataset(tmp_path)
    assert facts(dataset) == [("no/b.png", "no", "", ""), ("yes/a.JPG", "yes", "", "")]
    assert list(dataset) == [dataset[0], dataset[-1]] == dataset.scans
    assert sorted(dataset.skipped) == sorted([*strays, "__MACOSX/", "empty/"])


def test_training_and_testing_share_their_classes(tmp_path):
    touch(tmp_path, "Training/yes/a.png", "Training/yes/b.png", "TEST/Yes/a.png")
    assert [(scan.label, scan.fold) for scan in load_dataset(tmp_path).scans] == [
        ("yes", "test"),
        ("yes", "train"),
        ("yes", "train"),
    ]


def test_a_folder_inside_a_class_is_a_patient(tmp_path):
    touch(tmp_path, "no/c.png", "yes/p1/a.png", "yes/p1/axial/b.png")
    assert load_dataset(tmp_path).patients.tolist() == ["", "p1", "p1"]


def test_masks_are_never_taken_for_scans(tmp_path):
    scans = ["no/damask.png", "no/images/a.png", "yes/Images/p2/a.png", "yes/p1/masked.png"]
    masks = ["no/masks/a.png", "yes/p1/Mask/a.png", "yes/p1/mask.png", "no/a-mask.png", "no/mask_a.png"]
    touch(tmp_path, *scans, *masks, "no/a (1)_mask_2.png", "no/a_mask - Copy (2).png", "$RECYCLE.BIN/old.png")
    dataset = load_dataset(tmp_path, target=None)
    assert (
        [scan.file for scan in dataset.scans] == [scan.file for scan in find_scans([tmp_path]).scans] == scans
    )
    assert dataset.patients.tolist() == ["", "", "p2", "p1"]


def test_other_names_for_training_and_testing(tmp_path):
    touch(tmp_path, "Test set/yes/a.png", "train_data/yes/a.png")
    assert [(scan.label, scan.fold) for scan in load_dataset(tmp_path).scans] == [
        ("yes", "test"),
        ("yes", "train"),
    ]


def test_patients_may_be_numbered_like_the_classes(tmp_path):
    touch(tmp_path, *(f"{label}/{patient}/a.png" for label in "123" for patient in "1234"))
    assert load_dataset(tmp_path).classes == ["1", "2", "3"]


@pytest.mark.skipif(os.name == "nt", reason="links need special rights")
def test_links_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "data/yes/a.png", "elsewhere/b.png")
    (tmp_path / "data/no").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/yes/up").symlink_to(tmp_path / "data")
    assert [scan.file for scan in load_dataset(tmp_path / "data").scans] == ["no/b.png", "yes/a.png"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["README.md"], "no images"),
        (["a.png"], "scans, but no class folders"),
        (["Training/a.png", "Training/yes/a.png"], "lies in no class folder"),
        (["Training/yes/a.png", "yes/a.png"], "holds both Training/ and yes/"),
        (
            [f"{p}/{c}/a.png" for p in ("ann", "bo", "cy") for c in ("no", "yes")],
            "cy/yes/ looks like patient/class/",
        ),
        (["patient_1/G2/a.png", "patient_2/G3/a.png"], "patient_1/ looks like a patient"),
        (["P1/a.png", "P2/a.png"], "P1/ looks like a patient, not a class"),
        (["0017/a.png", "0042/a.png"], "0017/ looks like a patient"),
        (["GBM-01/a.png", "GBM-02_visit2/a.png"], "GBM-01/ looks like a patient"),
        (
            [f"{name}/a.png" for name in ("ann", "bo", "cy", "di", "eve", "flo")],
            "ann/ looks like a patient",
        ),
        (["P1/a.png", "P2/a.png", "misc/a.png"], "P1/ looks like a patient"),
        (["ann/flair.nii", "bo/visit2/bo_t1.nii"], "ann/ looks like a patient"),
        (["no/a.png", "yes/a.png", "labels.xlsx"], "labels.xlsx: damaged"),
        (["no/a.png", "yes/a.png", "labels.xls"], "labels.xls: .*save it as .xlsx"),
        (["archive.tar.gz"], "unpack archive.tar.gz first"),
        (["archive/Training/yes/a.png"], "archive/ is no class, as it holds Training/"),
        (["no/a.png", "yes/a.png", "all/no/a.png", "all/yes/a.png"], "all/ is no class"),
        (["yes/T1C+/a.png", "yes/T2/a.png"], r"yes/T1C\+/ names a sequence or plane, not a patient"),
        (["no/axial_flair/a.png", "yes/p1/a.png"], "no/axial_flair/ names a sequence or plane"),
        (["mine/Index.csv", "mine/a.png"], "holds mine/Index.csv, which would be ignored"),
        (["images/scan1.png", "masks/tumour1.png"], "no masks named like their scans"),
        (["yes/masks/a.png"], "masks, but no scans"),
        (["README.md", "yes/a.NPY"], "files like yes/a.NPY are not read"),
    ],
)
def test_folders_that_are_no_data_set(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)


CLEAN = "image,label,patient,fold\nimg/a.png,glioma,007,1\nimg/b.png,glioma,007,1\nimg/é.png,other,8,2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Image\nScans, as of May\n\n" + CLEAN,
        CLEAN.replace("image,label,patient", "File Name,CLASS,Patient ID"),
        CLEAN.replace("patient", "participant_id"),
        CLEAN.replace("patient", "Patient's name"),
        CLEAN.replace("patient,fold", "patient_code,fold,patient_name"),
        CLEAN.replace("img/", ".\\IMG\\"),
        CLEAN.replace("img/", "C:\\Users\\me\\scans\\img\\"),
        CLEAN.replace("img/", ""),
        CLEAN.replace("img/", "")
        .replace(".png", "")
        .replace("image,label,patient", "image_id,Diagnosis,MRN"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("b.png,glioma", "b.png,Glioma"),
        CLEAN.replace(",1\n", ",1.0\n"),
        CLEAN.replace("b.png,glioma,007,1", "b.png,ｇlioma.,007,1e0"),
        CLEAN + CLEAN,
    ],
)
def test_index_as_people_save_it(tmp_path, text):
    touch(tmp_path, "img/a.png", "img/b.png", "img/é.png", "img/unlisted.png")
    (tmp_path / "Index.CSV").write_bytes(text.encode())
    for data in (tmp_path, tmp_path / "Index.CSV"):
        dataset = load_dataset(data)
        assert facts(dataset) == [
            ("img/a.png", "glioma", "007", "1"),
            ("img/b.png", "glioma", "007", "1"),
            ("img/é.png", "other", "8", "2"),
        ]
        assert dataset.skipped == ["img/unlisted.png"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"image,label\n", "lists no scans"),
        (b"image,patient\na.png,1\n", "no 'label' column"),
        (b"image,label\na.png,x\nc.png,y\n", "line 3: found no image file 'c.png'"),
        (b"image,label,mask\na.png,x,c.png\n", "line 2: found no mask file 'c.png'"),
        (b"title\nimage,label\na.png,\nb.png,x", "line 3: the label is missing"),
        (b"image,label,patient\na.png,x,1\nb.png,x,N/A\n", "line 3: the patient is missing"),
        (b"image,label\na.png,x\na.png,y\n", "line 3: says other things of a.png than line 2"),
        (b"image,label\na.png,glioma, high grade\n", "line 2: 3 cells"),
        (b"image,label,subject,case\na.png,x,1,2\n", "'subject' and 'case' could each be the patient"),
        (b'image,label,note\na.png,x,"open\nb.png,y,\n', "line 2: not a CSV table"),
        (b"image,label,sequence\na.png,x,early\nb.png,x,late\n", "early, late are not known"),
        (bytes(range(9)), "not a text file"),
    ],
)
def test_a_faulty_index_is_refused_with_its_line(tmp_path, content, message):
    touch(tmp_path, "a.png", "b.png")
    (tmp_path / "index.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"index\.csv.*{message}"):
        load_dataset(tmp_path)


def test_a_bare_name_must_fit_one_file(tmp_path):
    touch(tmp_path, "no/1.png", "yes/1.png")
    (tmp_path / "index.csv").write_text("image,label\n1,x\n")
    with pytest.raises(InputError, match=r"line 2: '1' could be no/1\.png or yes/1\.png"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("table", ["index.csv", "Clinical data.csv"])
def test_a_table_of_patients_labels_their_folders_and_volumes(tmp_path, table):
    touch(tmp_path, "P1/a.png", "P1/P1.png", "P2/a.png")
    (tmp_path / table).write_text("Patient;Age;Tumour type\np1;50;x\nP2;61;y\n")
    assert facts(load_dataset(tmp_path)) == [
        ("P1/P1.png", "x", "p1", ""),
        ("P1/a.png", "x", "p1", ""),
        ("P2/a.png", "y", "P2", ""),
    ]
    write_nifti(tmp_path / "more/7.nii", head()[0])
    (tmp_path / table).write_text("patient,label\n7,z\n")
    assert set(facts(load_dataset(tmp_path / table))) == {("more/7.nii", "z", "7", "")}


def test_a_patient_is_never_taken_for_the_image_of_that_number(tmp_path):
    touch(tmp_path, "1.png", "2.png")
    (tmp_path / "index.csv").write_text("bild,label,patient\n1.png,x,2\n2.png,y,1\n")
    with pytest.raises(InputError, match="line 2: there is no 'image' column"):
        load_dataset(tmp_path)


def test_masks_are_read_on_request_and_never_labelled(tmp_path):
    for name, side in {"a.png": 4, "b.png": 4, "ma.png": 4, "mb.png": 5}.items():
        Image.fromarray(np.eye(side, dtype=np.uint8)).save(tmp_path / name)
    (tmp_path / "index.csv").write_text("image,mask,label\na.png,ma.png,x\nb.png,mb.png,y\n")
    first, second = load_dataset(tmp_path).scans
    assert first.mask().sum() == 4
    with pytest.raises(InputError, match=r"line 3: .*mb\.png: the mask is \(5, 5\)"):
        second.mask()
    assert [scan.file for scan in find_scans([tmp_path]).scans] == ["a.png", "b.png"]


def test_inputs_that_hold_the_same_name_are_told_apart(tmp_path):
    touch(tmp_path, "one/a.png", "two/a.png")
    files = [scan.file for scan in find_scans([tmp_path / "one", tmp_path / "two/a.png"]).scans]
    assert files == [(tmp_path / name).as_posix() for name in ("one/a.png", "two/a.png")]


def test_an_unrelated_index_does_not_stop_a_prediction(tmp_path):
    touch(tmp_path, "a.png")
    (tmp_path / "index.csv").write_bytes(b"date,r\xe9sum\xe9\n")
    assert [scan.file for scan in find_scans([tmp_path]).scans] == ["a.png"]


@pytest.mark.parametrize(
    ("image", "mask", "label", "patient"),
    [
        ("images/{}.jpg", "masks/{}.png", "", ""),
        ("Images/img_{}.png", "Labels/mask_{}.png", "", ""),
        ("{}.png", "{}_mask.png", "", ""),
        ("t{}.png", "t{}_mask.png", "", ""),
        ("glioma/{}.png", "glioma/{}_GT.png", "glioma", ""),
        ("glioma/{}.png", "glioma/{}_ground_truth.png", "glioma", ""),
        ("glioma/{}.png", "glioma/annotations/{}_label.png", "glioma", ""),
        ("train/images/{}.png", "train/masks/{}_seg.png", "", ""),
        ("images/glioma/{}.png", "masks/glioma/{}.png", "glioma", ""),
        ("glioma/ann/images/{}.png", "glioma/ann/masks/{}.png", "glioma", "ann"),
        ("p53_mutant/{}.png", "p53_mutant/{}_mask.png", "p53_mutant", ""),
        ("images/patient_4/{}.png", "masks/patient_4/{}.png", "", "patient_4"),
    ],
)
def test_each_image_finds_its_mask(tmp_path, image, mask, label, patient):
    for n in (1, 2, 12):
        write_picture(tmp_path / image.format(n), np.full((1, 16), n, np.uint8))
        write_picture(tmp_path / mask.format(n), np.arange(16)[None] < n)
    dataset = load_dataset(tmp_path)
    assert sorted((s.image().max(), s.mask().sum(), s.label, s.patient) for s in dataset.scans) == [
        (n, n, label, patient) for n in (1, 2, 12)
    ]
    assert (dataset.has_masks, dataset.classes, dataset.skipped) == (True, [label] * bool(label), [])


@pytest.mark.parametrize(
    ("image", "mask", "label", "patient"),
    [
        ("imagesTr/{}.nii.gz", "labelsTr/{}.nii.gz", "", "imagesTr/{}"),
        ("{}/flair.nii.gz", "{}/labels.nii.gz", "", "{}"),
        ("glioma/{}_flair.nii", "glioma/{}_seg.nii", "glioma", "glioma/{}"),
        ("glioma/{}/scan.nii", "glioma/{}/tumour_mask.nii", "glioma", "{}"),
        ("glioma/sub-01_{}.nii", "glioma/sub-01_{}_mask.nii", "glioma", "sub-01"),
    ],
)
def test_each_volume_finds_its_mask(tmp_path, image, mask, label, patient):
    view, labels = head()
    for name, k in {"ann": 2, "bo": 4}.items():
        write_nifti(tmp_path / image.format(name), view)
        write_nifti(
            tmp_path / mask.format(name), labels * (np.arange(6) == k)[:, None, None].astype(np.uint8)
        )
    assert [(s.slice, s.label, s.patient) for s in load_dataset(tmp_path).scans] == [
        (2, label, patient.format("ann")),
        (4, label, patient.format("bo")),
    ]


def test_rows_that_name_volumes_and_series(tmp_path):
    view, labels = head()
    write_nifti(tmp_path / "a.nii.gz", view)
    write_series(tmp_path / "dicom/b", view)
    write_nifti(tmp_path / "m.nii.gz", labels, "RAS")
    (tmp_path / "index.csv").write_text("Volume;Seg;Grade\nA.nii.gz;m.nii.gz;II\ndicom\\b\\;m.nii.gz;IV\n")
    dataset = load_dataset(tmp_path)
    assert facts(dataset) == [("a.nii.gz", "II", "a", "")] * 3 + [("dicom/b", "IV", "dicom/b", "")] * 3
    assert dataset.skipped == []


def test_an_index_without_masks_finds_them(tmp_path):
    for folder in ("images", "masks"):
        write_picture(tmp_path / folder / "a.png", np.eye(3, dtype=np.uint8))
    (tmp_path / "index.csv").write_text("file,label\na.png,x\n")
    assert load_dataset(tmp_path).scans[0].mask().sum() == 3


def test_the_slice_column_numbers_images_and_picks_slices_of_volumes(tmp_path):
    view, labels = head()
    write_nifti(tmp_path / "a.nii", view)
    write_nifti(tmp_path / "a_seg.nii", labels)
    touch(tmp_path, "b.png")
    table = "image,label,slice\na.nii,x,4\na.nii,y,1.0\nb.png,y,17\n"
    (tmp_path / "index.csv").write_text(table)
    scans = load_dataset(tmp_path).scans
    assert [(s.label, s.slice, s.in_volume) for s in scans] == [
        ("x", 4, True),
        ("y", 1, True),
        ("y", 17, False),
    ]
    assert (scans[0].image() == view[4]).all()
    assert scans[0].mask_source is scans[1].mask_source
    (tmp_path / "index.csv").write_text(table + "a.nii,x,6")
    with pytest.raises(InputError, match=r"line 5: a\.nii has the slices 0 to 5, not '6'"):
        load_dataset(tmp_path)


def test_volumes_of_different_inputs_are_different_patients(tmp_path):
    files = ["ann/flair.nii", "bo/t1.nii", "c/scan.nii", "d/scan.nii.gz", "e/x_t1.nii"]
    for file in files:
        write_nifti(tmp_path / file, head()[0])
    patients = find_scans([tmp_path / file for file in files]).patients[::6].tolist()
    assert patients == ["ann", "bo", "scan", (tmp_path / files[3]).as_posix(), "x"]


def test_a_patient_is_the_same_at_every_visit_and_in_every_folder(tmp_path):
    visits = ["sub-01_pre", "SUB-01_post", "case2_20240131", "case2_2024-05-06", "case_3_1", "case_3_2"]
    touch(tmp_path, *(f"Training/yes/{visit}/a.png" for visit in visits))
    for file in (
        "Testing/no/sub-01.nii",
        "Testing/no/BraTS-GLI-00008-000.nii",
        "Testing/yes/BraTS-GLI-00008-001.nii",
    ):
        write_nifti(tmp_path / file, head()[0])
    patients = set(load_dataset(tmp_path).patients.tolist())
    assert patients == {"sub-01", "case2", "case_3", "BraTS-GLI-00008"}


def test_naming_all_files_of_a_case_reads_what_naming_its_folder_does(tmp_path):
    for name in ("flair", "seg", "t1"):
        write_nifti(tmp_path / f"x_{name}.nii", head()[0])
    found = find_scans(sorted(tmp_path.iterdir()), modality="t1")
    assert facts(found) == facts(find_scans([tmp_path], modality="t1")) == [("x_t1.nii", "", "x", "")] * 6
    assert found.skipped == ["x_flair.nii", "x_seg.nii"]


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("patient07_2", "patient07"),
        ("P7-12", "P7"),
        ("smith_visit2", "smith"),
        ("smith_post-op", "smith"),
        ("A17_2", "A17"),
        ("A17_scan3", "A17"),
        ("UPENN-GBM-00001_11", "UPENN-GBM-00001"),
        ("UCSF-PDGM-0429_FU003d", "UCSF-PDGM-0429"),
        *(
            (name, name)
            for name in ("site1_07", "case_2024_17", "2024_1", "brain_scan_2", "Brats18_2013_11_1")
        ),
    ],
)
def test_numbered_visits_are_one_patient_but_numbered_patients_are_not(tmp_path, name, patient):
    touch(tmp_path, f"yes/{name}/a.png", "no/other/a.png", "no/third/a.png")
    assert load_dataset(tmp_path).patients[-1] == patient


@pytest.mark.parametrize(
    "classes", [("0", "1", "2"), ("grade_02", "grade_03"), ("01_glioma", "02_none"), ("G2", "G3")]
)
def test_numbered_classes_are_classes(tmp_path, classes):
    touch(tmp_path, *(f"{name}/a.png" for name in classes))
    assert load_dataset(tmp_path).classes == list(classes)


def test_the_outputs_of_a_run_are_no_part_of_the_data(tmp_path):
    touch(tmp_path, "no/a.png", "yes/a.png", "runs/1/run.json", "runs/1/index.csv", "runs/1/chart.png")
    dataset = load_dataset(tmp_path)
    assert (dataset.classes, dataset.skipped) == (["no", "yes"], ["runs/1/"])


def test_what_could_hold_ids_or_masks_is_named_if_it_is_not_read(tmp_path):
    touch(tmp_path, "no/a.png", "yes/a.png", "yes/b_mask.png", "yes/a.npy", "no/deep/er/ids.csv")
    assert load_dataset(tmp_path).notes == [
        "Took nothing from the tables no/deep/er/ids.csv.",
        "Paired no scan with the masks yes/b_mask.png.",
        "Cannot read yes/a.npy.",
    ]


@pytest.mark.parametrize(("first", "second", "patients"), [(4, 2, 4), (2, 4, 8)])
def test_of_two_numbers_alike_the_one_with_fewer_values_may_be_the_visit(tmp_path, first, second, patients):
    touch(tmp_path, *(f"yes/GBM_{a:02}_{b:02}/a.png" for a in range(first) for b in range(second)))
    assert len(set(load_dataset(tmp_path).patients)) == patients


PEOPLE = {"ann": "glioma", "bo": "glioma", "cy": "none", "di": "none"}


@pytest.mark.parametrize(
    "visits", [("_1", "_2"), (" (1)", " (2)"), ("", "_2"), ("_MR1", "_MR2"), ("_20230102", "_20240131")]
)
def test_visits_are_told_from_ids_by_all_the_names_together(tmp_path, visits):
    touch(tmp_path, *(f"{label}/{name}{visit}/a.png" for name, label in PEOPLE.items() for visit in visits))
    dataset = load_dataset(tmp_path)
    assert dataset.patients.tolist() == [name for name in PEOPLE for _ in visits]
    assert "for visits of one patient, di." in dataset.notes[0]


def test_patients_who_are_numbered_within_their_class_stay_apart(tmp_path):
    touch(tmp_path, *(f"{label}/{label}_{k}/a.png" for label in ("glioma", "none", "other") for k in (1, 2)))
    assert len(set(load_dataset(tmp_path).patients)) == 6


def test_the_visits_of_a_volume_are_one_patient_in_training_and_testing(tmp_path):
    for file in ("train/yes/GBM007_1.nii", "test/yes/GBM007_2.nii", "train/no/1.nii", "test/no/1.nii"):
        write_nifti(tmp_path / file, head()[0][:1])
    assert load_dataset(tmp_path).patients.tolist() == ["test/no/1", "GBM007", "train/no/1", "GBM007"]


def test_a_folder_named_like_a_patient_counts_below_a_year_or_a_site(tmp_path):
    touch(tmp_path, "no/2020/P01/a.png", "no/2021/P01/a.png", "yes/2020/P02/a.png")
    assert load_dataset(tmp_path).patients.tolist() == ["P01", "P01", "P02"]


def test_one_volume_in_each_folder_makes_a_patient_unless_the_folders_are_diagnoses(tmp_path):
    for k, (patient, label) in enumerate({"ann": "glioma", "bo": "pituitary", "cy": "healthy"}.items()):
        for name in ("3 AX FLAIR", "4 AX T1"):
            write_nifti(tmp_path / f"people/{patient}/{name}.nii", head()[0][:1])
        write_nifti(tmp_path / f"people/{patient}/seg.nii", head()[1][:1])
        write_series(tmp_path / f"classes/{label}/s{k}", head()[0][:2], PatientID=str(k + 1))
    people = load_dataset(tmp_path / "people")
    assert (people.classes, people.patients.tolist()) == ([], ["ann", "bo", "cy"])
    assert load_dataset(tmp_path / "classes").classes == ["glioma", "healthy", "pituitary"]


def test_the_digit_of_a_sequence_does_not_number_a_patient(tmp_path):
    kinds = ["astrocytoma", "ependymoma", "germinoma", "glioma", "meningioma", "normal", "schwannoma"]
    touch(tmp_path, *(f"{kind} {sequence}/a.png" for kind in kinds for sequence in ("T1", "T1C+", "T2")))
    assert len(load_dataset(tmp_path).classes) == 21
