"""Class names and patient-level votes."""

import numpy as np
import pytest

from scratchnet.data import Scan, make_phantoms, thumbnail
from scratchnet.study.labels import canonical_name
from scratchnet.study.patients import patient_votes

IMAGES = make_phantoms(patients=40, slices=1).images
THUMBNAILS = np.stack([thumbnail(image) for image in IMAGES])


def test_class_names():
    kinds = [("Glioma", "glioma_tumor"), ("no_tumor", "notumor", "No", "healthy"), ("yes", "Tumour"), ("1",)]
    meanings = [{canonical_name(name) for name in names} for names in kinds]
    assert meanings == [{"glioma"}, {"no"}, {"yes"}, {"1"}]


@pytest.mark.parametrize(
    ("classes", "predicted", "areas", "expected"),
    [
        (["no_tumour", "tumour"], [0, 1, 1, 0, 0], None, "tumour"),
        (["no_tumour", "tumour"], [0, 1, 0, 1, 0], None, "no_tumour"),
        (["a", "b"], [0, 0, 0, 1, 1], None, "a"),
        (["a", "b"], [0, 0, 0, 1, 1], [0, 1, 1, 3, 0], "b"),
        (["a", "b"], [0, 0, 0, 1, 1], [0, 0, 0, 0, 0], "no tumour found"),
    ],
)
def test_votes(classes, predicted, areas, expected):
    scans = [Scan("v.tif", image, patient="v", slice=z) for z, image in enumerate(IMAGES[:5])]
    (found,) = patient_votes(scans, np.array(predicted), classes, THUMBNAILS[:5], areas and np.array(areas))
    assert (found.patient, found.slices, found.predicted) == ("v", 5, expected)


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ([1, 4, 2, 3], ["no"]),
        ([1, 10, 11, 2], ["no"]),
        ([1, 2, 8, 9], ["yes"]),
        ([1, 5, 9, 13], ["yes"]),
        ([None] * 4, ["yes"]),
    ],
)
def test_neighbours_are_those_in_the_head_and_not_in_the_list(numbers, expected):
    scans = [Scan("", IMAGES[0], patient="v", slice=z) for z in numbers]
    found = patient_votes(scans, np.array([1, 1, 0, 0]), ["no", "yes"], THUMBNAILS[:4])
    assert [vote.predicted for vote in found] == expected
