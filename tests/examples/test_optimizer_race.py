import csv
import runpy
from pathlib import Path

import pytest
from PIL import Image

from optim import equilibrium
from optim.landscapes import sphere
from scratchnet.examples import example_scripts
from scratchnet.study.command import run_command

main = runpy.run_path(str(example_scripts()["optimizer_race"]))["main"]


def run(arguments):
    return run_command(lambda: main(arguments.split()))


def test_the_race_shows_the_pull_toward_the_origin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run("--functions Sphere --runs 1 --seed 4 --budget 3000 --dimensions 10") == 0
    (out,) = Path("runs").iterdir()
    assert str(out) in capsys.readouterr().out
    with (out / "costs.csv").open(newline="") as file:
        cost = {(row["method"], row["optimum"]): float(row["cost"]) for row in csv.DictReader(file)}
    assert cost["eo", "centred"] == equilibrium(sphere, [-100] * 10, 100, seed=4, budget=3000).cost
    loss = {method: cost[method, "shifted"] / cost[method, "centred"] for method, _ in cost}
    assert min(loss["eo"], loss["hho"]) > 1e4
    assert max(loss["mfo"], loss["random"]) < 100
    for name in ("convergence.png", "paths.png"):
        with Image.open(out / name) as picture:
            assert picture.convert("L").getextrema() == (0, 255)
    assert run(f"--runs 2 --out {out}") == 2
    assert "holds a run that differs" in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments", ["--budget 0", "--functions cube", "--dimensions 1", "--dimensions 9999999"]
)
def test_bad_options_get_one_line(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    assert run(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert arguments.split()[0] in line
    assert not Path("runs").exists()
