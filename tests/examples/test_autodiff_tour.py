import re
import runpy
import sys
from pathlib import Path

import pytest

TOUR = str(Path(__file__).parents[2] / "examples" / "autodiff_tour.py")


def tour(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [TOUR, *map(str, arguments)])
    with pytest.raises(SystemExit) as end:
        runpy.run_path(TOUR, run_name="__main__")
    return end.value.code


def test_the_tour_gets_its_answers_and_draws_its_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert tour(monkeypatch, "--size", 32, "--epochs", 4) == 0
    said = capsys.readouterr().out
    assert "is 15, and dy/dx = 2x + 2 is 8" in said
    assert "gradcheck says True" in said
    assert "[[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]" in said
    assert float(re.search(r"never seen: (.*)", said)[1]) > 0.3
    assert {path.name for path in tmp_path.glob("runs/*/[!.]*[gt]")} == {
        "graph.png",
        "curves.png",
        "outlines.png",
        "layers.txt",
    }


def test_a_folder_in_use_is_refused(tmp_path, monkeypatch, capsys):
    (tmp_path / "graph.png").write_text("mine")
    assert tour(monkeypatch, "--out", tmp_path) == 2
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "graph.png").read_text() == "mine"
