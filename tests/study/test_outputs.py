import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from scratchnet.data import InputError
from scratchnet.data.manifest import as_text
from scratchnet.study.command import run_command
from scratchnet.study.report.folder import check_folder, claim_folder
from scratchnet.study.report.tables import json_text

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


@contextlib.contextmanager
def live_run():
    """Another process, which has claimed a folder and saved a checkpoint. It is killed at the end."""
    program = f"""
from scratchnet.study.report.folder import claim_folder
from scratchnet.writing import write_files
folder = claim_folder(None, {RUN})
write_files(folder / "checkpoints", {{"a.npz": lambda file: (print(folder, flush=True), input())}})
"""
    command, pipe = [sys.executable, "-c", program], subprocess.PIPE
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as process:
        try:
            yield Path(process.stdout.readline().strip())
        finally:
            process.kill()


def test_a_live_folder_is_left_alone_and_a_killed_run_is_resumed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with live_run() as folder:
        assert claim_folder(None, RUN) != folder
        for claim in (check_folder, claim_folder):
            with pytest.raises(InputError, match="another run is still using it"):
                claim(folder, RUN)
        assert len([*(folder / "checkpoints").iterdir()]) == 1
    assert claim_folder(None, RUN) == folder
    assert not [*(folder / "checkpoints").iterdir()], "the killed run's draft is removed"


def test_a_folder_is_free_once_its_command_has_ended(tmp_path):
    def command_in_another_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run_command, lambda: claim_folder(tmp_path, RUN)).result()

    def command():
        claim_folder(tmp_path, RUN)
        assert command_in_another_thread() == 2

    assert run_command(command) == 0
    assert command_in_another_thread() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["run.json"]


def test_undefined_scores_are_null():
    assert json.loads(json_text({"class": {"auc": float("nan")}})) == {"class": {"auc": None}}


def test_formulas_become_text_and_all_else_stays():
    for cell in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1"):
        assert as_text(cell) == f"'{cell}"
    for cell in ("-1", "+1", "007", "a=b"):
        assert as_text(cell) == cell
