"""Class names and verdicts."""

import numpy as np
import pytest

from scratchnet.data import Scan, make_phantoms, thumbnail
from scratchnet.study.class_names import class_meaning
from scratchnet.study.masks import Masks
from scratchnet.study.verdicts import find_verdicts

IMAGES = make_phantoms(patients=40, slices=1).images
THUMBNAILS = np.stack([thumbnail(image) for image in IMAGES])


def test_class_names():
    kinds = [("Glioma", "glioma_tumor"), ("no_tumor", "notumor", "No", "healthy"), ("yes", "Tumour"), ("1",)]
    meanings = [{class_meaning(name) for name in names} for names in kinds]
    assert meanings == [{"glioma"}, {"no"}, {"yes"}, {"1"}]


@pytest.mark.parametrize(
    ("classes", "predicted", "areas", "verdict"),
    [
        (["no_tumour", "tumour"], [0, 1, 1, 0, 0], None, "tumour"),
        (["no_tumour", "tumour"], [0, 1, 0, 1, 0], None, "no_tumour"),
        (["a", "b"], [0, 0, 0, 1, 1], None, "a"),
        (["a", "b"], [0, 0, 0, 1, 1], [0, 1, 1, 3, 0], "b"),
        (["a", "b"], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0], "no tumour found"),
    ],
)
def test_verdicts(classes, predicted, areas, verdict):
    masks = areas and Masks([], [(1, 4)] * 5, np.array(areas), np.zeros(5, bool))
    scans = [Scan("v.tif", image, patient="v", slice=z) for z, image in enumerate(IMAGES[:5])]
    (found,) = find_verdicts(scans, np.array(predicted), classes, THUMBNAILS[:5], masks)
    assert (found.patient, found.slices, found.predicted) == ("v", 5, verdict)


@pytest.mark.parametrize(
    ("numbers", "verdicts"),
    [
        ([1, 4, 2, 3], ["no"]),
        ([1, 10, 11, 2], ["no"]),
        ([1, 2, 8, 9], ["yes"]),
        ([1, 5, 9, 13], ["yes"]),
        ([None] * 4, ["yes"]),
    ],
)
def test_neighbours_are_those_in_the_head_and_not_in_the_list(numbers, verdicts):
    scans = [Scan("", IMAGES[0], patient="v", slice=z) for z in numbers]
    found = find_verdicts(scans, np.array([1, 1, 0, 0]), ["no", "yes"], THUMBNAILS[:4])
    assert [verdict.predicted for verdict in found] == verdicts
