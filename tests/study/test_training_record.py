"""What a model remembers of its training set, and the patients that it is therefore not tested on."""

import json
from pathlib import Path

import numpy as np
import pytest

from scratchnet.data import make_phantoms, thumbnail
from scratchnet.data.prepare import fingerprints
from scratchnet.study.leakage.training_record import TrainingRecord, hash_ids

MADE = make_phantoms(patients=8, slices=1, seed=5)
THUMBNAILS = np.array([thumbnail(image) for image in MADE.images])
FIRST_HALF = [True] * 4 + [False] * 4


def stored(record):
    return TrainingRecord.read(json.loads(json.dumps({"salt": record.salt})), record.arrays())


def test_a_stored_record_knows_its_ids_and_cropped_images_but_no_blank():
    blank = np.zeros((1, 32, 32), np.uint8)
    record = stored(TrainingRecord.of(np.concatenate([THUMBNAILS[:4], blank]), MADE.patients[:4]))
    cropped = np.array([thumbnail(image[10:-3, 4:-12]) for image in MADE.images])
    assert record.knows_images(cropped).tolist() == record.knows_ids(MADE.patients).tolist() == FIRST_HALF
    assert not record.knows_images(blank).any()
    assert not record.knows_ids(np.array([""])).any()
    assert sum(array.nbytes for array in record.arrays().values()) == 4 * (32 + 16 + 8)


def test_ids_are_the_same_whatever_their_case_punctuation_and_leading_zeros():
    ids = np.array(["TCGA_CS_0941", "tcga-cs-941", "TCGA_CS_0942", ""])
    first, same, other, nobody = hash_ids(ids, "salt")
    assert (same, nobody) == (first, 0)
    assert len({first, other, hash_ids(ids, "pepper")[0]}) == 3


def test_a_model_of_version_0_3_knows_its_scans_and_patients_and_hands_them_on():
    with np.load(Path(__file__).parents[1] / "examples/fixtures/tumour_unet_format_1.npz") as file:
        old = TrainingRecord.read(json.loads(file["header"].tobytes()), file)
    made = make_phantoms()  # of which it learnt from four fifths
    mirrored = np.array([thumbnail(image[:, ::-1]) for image in made.images])
    learnt = old.knows_images(mirrored)
    assert learnt.sum() == 320
    np.testing.assert_array_equal(old.knows_ids(made.patients), learnt)

    new = stored(TrainingRecord.of(THUMBNAILS[:4], np.array(["someone else"]), earlier=old))
    assert new.knows_images(np.concatenate([mirrored, THUMBNAILS])).tolist() == [*learnt, *FIRST_HALF]
    assert new.knows_ids(np.append(made.patients, "someone else")).tolist() == [*learnt, True]


def test_a_model_with_checksums_alone_knows_its_exact_scans():
    old = TrainingRecord.read({}, {"fingerprints": fingerprints(THUMBNAILS[:4])})
    assert old.knows_images(THUMBNAILS).tolist() == FIRST_HALF


@pytest.mark.parametrize(
    "damage",
    [
        {"image_hashes": np.zeros((8, 31), np.uint8)},
        {"image_windows": np.zeros((7, 2, 2), np.float32)},
        {"image_windows": np.full((8, 2, 2), np.nan, np.float32)},
        {"id_hashes": np.zeros(3)},
        {"owners": np.ones(3, np.uint64)},
    ],
)
def test_malformed_arrays_are_refused(damage):
    with pytest.raises(ValueError, match="its "):
        TrainingRecord.read({}, TrainingRecord.of(THUMBNAILS, MADE.patients).arrays() | damage)


def renumber(folder):
    """Patient p23 becomes p3."""
    index = Path(folder, "index.csv")
    index.write_text(index.read_text().replace(",p2", ",p").replace(",p3,", ",P-003,"))


def test_other_images_under_a_known_id_are_not_tested_with_a_given_model(bench, capsys):
    bench.write("later", range(20, 34))
    renumber("later")
    bench.write("between", range(40, 50))
    assert bench.run("--data data --fold none --out first") == 0
    assert bench.run("--data between --init first --fold none --out second") == 0
    assert bench.run("--data later --segmenter second --fold all --out out") == 0
    assert {row["patient"] for row in bench.rows("out/patients.csv")} == {f"p{n}" for n in range(30, 34)}
    assert "leaves out 10 patients whose id" in capsys.readouterr().out


@pytest.mark.parametrize(("patients", "status"), [(range(20, 34), 0), (range(20, 30), 2)])
def test_other_images_under_a_known_id_are_no_external_test(bench, capsys, patients, status):
    bench.write("other", patients)
    renumber("other")
    assert bench.run("--data data --external other --out out") == status
    assert "leaves out 10 patients whose id" in "".join(capsys.readouterr())
    if status == 0:
        assert {row["group"] for row in bench.rows("out/external.csv")} == {f"p{n}" for n in range(30, 34)}
