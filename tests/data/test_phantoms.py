import numpy as np
import pytest

from scratchnet.data import make_phantoms


def test_masks_match_labels_and_lie_in_the_brain():
    made = make_phantoms(patients=12, slices=3, size=32)
    assert (made.images.shape, made.images.dtype) == ((36, 32, 32), np.uint8)
    np.testing.assert_array_equal(made.masks.any(axis=(1, 2)), made.labels != "no_tumour")
    assert not np.any(made.masks & ~made.brains)
    assert len(set(zip(made.patients, made.labels, strict=True))) == 12


def test_a_patient_depends_on_the_seed_alone():
    few, more, other = make_phantoms(2, 2, 32), make_phantoms(3, 2, 32), make_phantoms(2, 2, 32, seed=1)
    np.testing.assert_array_equal(few.images, more.images[:4])
    assert np.any(few.images != other.images)


def test_the_most_similar_slice_is_the_same_patient_s():
    made = make_phantoms(patients=12, slices=4, size=48)
    similarity = np.corrcoef(made.images.reshape(48, -1)) - np.eye(48)
    assert np.mean(made.patients[similarity.argmax(axis=1)] == made.patients) > 0.9


def test_nonsense_is_refused():
    with pytest.raises(ValueError, match="size >= 16"):
        make_phantoms(size=4)
