"""A feature that is built on another runs the user's version of it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import features
from features import batch
from scratchnet import use

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 24, 20), np.uint8)


@pytest.mark.parametrize(
    ("target", "caller"),
    [
        (features.glcm_matrix, lambda x: features.glcm_features(x, convention="extended")),
        (features.lbp_codes, features.lbp_histogram),
        (features.glcm_features, lambda x: features.glcm_dwt_features(x)[:, :25]),
        (features.dwt2, features.dwt_features),
        (features.dwt2, lambda x: features.wavedec2(x, levels=1)[0].hh),
        (features.hog_descriptor, features.hog_descriptor),
    ],
)
def test_a_replacement_is_used_in_every_part_of_a_batch(target, caller, monkeypatch):
    monkeypatch.setitem(batch.PART_BYTES, "cpu", 11 * IMAGES[0].size)
    with use(target, lambda image, *arguments, **options: target(image[..., ::-1], *arguments, **options)):
        mirrored = caller(IMAGES)
    assert_allclose(mirrored, caller(IMAGES[..., ::-1]), atol=1e-12)
    assert not np.allclose(mirrored, caller(IMAGES))


def test_counts_of_any_dtype_give_the_same_features():
    with use(
        features.glcm_matrix, lambda *arguments, **options: features.glcm_matrix(*arguments, **options) / 1
    ):
        mine = features.glcm_features(IMAGES)
    assert_allclose(mine, features.glcm_features(IMAGES))
