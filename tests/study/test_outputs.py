import json
import os

import pytest

from scratchnet.data import InputError
from scratchnet.study.outputs import as_text, claim_folder, json_text, write_files

RUN = {"pipeline": "example", "seed": 0}


def test_each_run_gets_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders = {claim_folder(None, RUN) for _ in range(3)}
    assert [folder.parent.name for folder in folders] == ["runs"] * 3


@pytest.mark.skipif(os.name == "nt", reason="links need special rights")
def test_a_link_to_a_missing_disk_is_an_error_and_no_endless_search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").symlink_to(tmp_path / "unplugged")
    with pytest.raises(OSError, match="runs"):
        claim_folder(None, RUN)


def test_a_folder_takes_the_same_run_and_no_other(tmp_path):
    (tmp_path / ".DS_Store").touch()
    assert claim_folder(tmp_path, RUN) == claim_folder(tmp_path, RUN) == tmp_path
    with pytest.raises(InputError, match="differs in its seed"):
        claim_folder(tmp_path, RUN | {"seed": 1})


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "thesis.txt", tmp_path / "thesis.txt" / "inside"):
        with pytest.raises(InputError, match="--out"):
            claim_folder(out, RUN)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_an_interrupted_write_changes_no_file(tmp_path):
    def interrupted(file):
        file.write(b"half")
        raise KeyboardInterrupt

    write_files(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, {"a": "new", "b": interrupted})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}


def test_undefined_scores_are_null():
    assert json.loads(json_text({"class": {"auc": float("nan")}})) == {"class": {"auc": None}}


def test_formulas_become_text_and_all_else_stays():
    for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"):
        assert as_text(cell) == f"'{cell}"
    for cell in ("-1", "+1", "007", "a=b"):
        assert as_text(cell) == cell
