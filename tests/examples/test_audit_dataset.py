import csv
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from scratchnet.data import load_any, make_phantoms, resize, thumbnail
from scratchnet.data.groups import group_scans
from scratchnet.study.command import run_command
from tests.scan_files import PERSON, head, write_nifti, write_picture, write_series

IMAGES = make_phantoms(patients=24, slices=1, size=64).images
ODD = "=1+$x$ & 'b'"


def audit(out, *arguments):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/audit_dataset.py"))["main"]
    assert run_command(lambda: main([*map(str, arguments), "--out", str(out)])) == 0
    return json.loads((out / "audit.json").read_bytes())


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def data(tmp_path):
    """Two classes that differ in size, and a test folder with one new scan and three old ones."""
    for n in range(20):
        name = f"Training/{ODD if n % 2 else 'plain'}/{n}.png"
        write_picture(tmp_path / "data" / name, IMAGES[n, :, 2:-2] if n % 2 else IMAGES[n])
    write_picture(tmp_path / "data/Testing/plain/same.png", IMAGES[0])
    write_picture(tmp_path / "data/Testing/plain/deeper.png", IMAGES[2].astype(np.uint16) * 16)
    write_picture(tmp_path / "data/Testing/plain/mirrored.png", IMAGES[1, :, 2:-2][:, ::-1])
    write_picture(tmp_path / "data/Testing/plain/new.png", IMAGES[20])
    return tmp_path / "data"


def test_every_planted_fault_is_found(data, tmp_path):
    write_picture(tmp_path / "loose/larger.png", resize(IMAGES[4], 256))
    write_picture(tmp_path / "loose/turned.png", np.rot90(IMAGES[20]))
    write_picture(tmp_path / "loose/unseen.png", IMAGES[21])
    found = audit(tmp_path / "out", "--data", data, "--against", tmp_path / "loose")
    assert [row[:2] for row in found["Classes"]["table"][1:]] == [[ODD, 10], ["plain", 14]]
    assert "24 slices hold 23 distinct images, or 21" in found["Duplicates"]["text"]
    assert [row[1] for row in found["Duplicates"]["table"][1:]] == [1, 1, 1, 0]
    assert found["Copies with conflicting labels"]["text"].endswith(": 1.")
    assert (
        "1 of the 4 testing slices are identical to a training slice, and 3"
        in found["Leaks in the given split"]["text"]
    )
    assert [row[1:4] for row in found["Overlap"]["table"][2:]] == [
        ["data", 0, 2],
        ["data, training", 0, 1],
        ["data, testing", 0, 1],
    ]
    assert [row[0] for row in found["Shortcuts"]["table"]] == ["--split", "slice", "patient", "given"]
    assert found["Shortcuts"]["table"][1][2] == pytest.approx(23 / 24)  # only the mislabelled copy is wrong
    assert found["Shortcuts"]["table"][3][2] == 0.75
    assert [row["relation"] for row in rows(tmp_path / "out/shared.csv")][1::2] == [
        "turned or mirrored",
        "saved again or resized",
    ]
    assert {row["label"] for row in rows(tmp_path / "out/duplicates.csv")} == {"plain", f"'{ODD}"}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert ODD not in page
    assert "=1+$x$ &amp; &#39;b&#39;" in page


def test_dicom_patients_are_counted_but_not_named(tmp_path, capsys):
    write_series(tmp_path / "data/a/first", head(1)[0])
    write_series(tmp_path / "data/b", np.concatenate([head(1)[0][:1], 0 * head()[0]]), PatientID="2")
    found = audit(tmp_path / "out", "--data", tmp_path / "data")
    assert found["Copies under two patients"]["text"].endswith(": 1.")
    assert "13 slices hold 12 distinct" in found["Duplicates"]["text"]  # blanks are no copies
    assert "no patient split: class 'a' has 1 group" in found["Shortcuts"]["text"]
    everything = capsys.readouterr().out + "".join(p.read_text("utf-8") for p in (tmp_path / "out").iterdir())
    assert not any(secret in everything for secret in PERSON.values())


def test_neighbouring_slices_are_no_near_copies(tmp_path):
    write_nifti(tmp_path / "data/a.nii", np.stack([IMAGES[0] + np.int16(n) for n in range(5)]))
    assert (
        "5 distinct images, or 5"
        in audit(tmp_path / "out", "--data", tmp_path / "data")["Duplicates"]["text"]
    )


def test_the_audit_counts_the_duplicates_that_a_run_does(tmp_path):
    """Three thin slices of one head, and a cropped copy of that volume."""
    thin = make_phantoms(patients=1, slices=40).images[19:22]
    write_nifti(tmp_path / "data/a.nii", thin)
    write_nifti(tmp_path / "data/b.nii", thin[:, 9:-4, 2:-11])
    found = audit(tmp_path / "out", "--data", tmp_path / "data")["Duplicates"]
    scans = load_any(tmp_path / "data").scans
    groups = group_scans(scans, np.array([thumbnail(scan.image()) for scan in scans]))
    assert (groups.duplicates, len(groups)) == (3, 1)
    assert found["text"].endswith("Duplicates: 3.")
    assert found["table"][-1] == ["cropped or padded", 3]
