from pathlib import Path

import numpy as np
from PIL import Image

from scratchnet.study.leakage.shortcut import occlude
from scratchnet.study.segmentation.masks import bounding_box


def test_the_box_covers_the_tumour_and_a_margin_and_nothing_of_it_shows():
    image, mask = np.full((100, 200), -5.0), np.zeros((100, 200), bool)
    mask[[1, 40], [50, 99]] = True
    image[mask], image[99, 0] = (-900, 900), -7
    box = bounding_box(mask)
    np.testing.assert_allclose(box, [0, 0.44, 0.22, 0.53])
    blanked = occlude(image, box)
    assert (blanked[:44, 44:106] == -7).all()
    assert np.sum(blanked == -7) <= 45 * 64


def test_a_class_that_shows_outside_the_tumour_is_found_out(bench, capsys):
    assert bench.run("--data data --fold all --out out") == 0
    control = bench.metrics("out")["shortcut_control"]
    assert (control["accuracy"], control["thumbnail_accuracy"]) == (1, 1)
    assert control["box_accuracy"] <= control["largest_class_share"] == 0.5
    assert "With the tumour covered by a black box: 100.0%" in capsys.readouterr().out
    assert "with the tumour covered" in Path("out/report.html").read_text("utf-8")


def test_a_class_that_shows_only_in_the_tumour_is_gone(bench):
    for row in bench.rows("data/index.csv"):
        image = np.array(Image.open(f"data/{row['image']}"))
        image[image == 255] = 130 if row["label"] == "dark" else 250
        image[56:] = 255
        Image.fromarray(image).save(f"data/{row['image']}")
    assert bench.run("--data data --fold all --out out") == 0
    metrics = bench.metrics("out")
    assert metrics["accuracy"] == 1
    assert max(metrics["shortcut_control"][key] for key in ("accuracy", "thumbnail_accuracy")) <= 0.7


def test_the_lack_of_a_box_does_not_give_away_a_scan_without_tumour(bench):
    for patient in range(10):
        image = np.array(Image.open(f"data/{patient}_1.png"))
        Image.fromarray(np.where(image == 255, 70, image)).save(f"data/{patient}_1.png")
        Image.new("L", (64, 64)).save(f"data/{patient}_1_mask.png")
    assert bench.run("--data data --target presence --fold all --out out") == 0
    control = bench.metrics("out")["shortcut_control"]
    assert control["box_accuracy"] <= control["largest_class_share"] + 0.1


def test_the_test_masks_change_the_control_and_no_real_answer(bench):
    assert bench.run("--data data --out before") == 0
    for row in bench.rows("before/predictions.csv"):
        Image.new("L", (64, 64), 255).save(f"data/{row['file'].replace('.png', '_mask.png')}")
    header, *lines = Path("data/index.csv").read_text().split()  # unless declared, such a mask is refused
    Path("data/index.csv").write_text(
        "\n".join([f"{header},tumour_labels", *(f"{line},255" for line in lines)])
    )
    assert bench.run("--data data --out after") == 0
    before, after = (
        [row | {"dice": ""} for row in bench.rows(f"{o}/predictions.csv")] for o in ("before", "after")
    )
    assert before == after
    assert [bench.metrics(o)["shortcut_control"]["accuracy"] for o in ("before", "after")] == [1, 0.5]
