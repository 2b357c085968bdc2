from functools import partial

import numpy as np
import pytest
from mahotas.features import haralick
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops

from features import glcm_feature_names, glcm_features, glcm_matrix
from scratchnet import check
from tests.oracles import texture


def cloudy(seed, shape=(40, 50)):
    noise = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1.5)
    return np.clip(128 + 300 * noise, 0, 255).astype(np.uint8)


def named(image, convention, **arguments):
    values = glcm_features(image, convention=convention, **arguments)
    return dict(zip(glcm_feature_names(convention), values, strict=True))


def test_worked_example():
    """Two pairs, (0, 2) and (2, 0), on which the conventions disagree."""
    image = np.array([[0, 2]], np.uint8)
    skimage = named(image, "skimage", symmetric=True)
    assert [skimage[name] for name in ("ASM", "energy", "homogeneity", "entropy")] == pytest.approx(
        [0.5, 0.5**0.5, 1 / 5, np.log(2)]
    )
    matlab = named(image * 32, "matlab", symmetric=True)
    assert list(matlab.values())[:5] == pytest.approx([4, -1, 0.5, 1 / 3, 32])


@pytest.mark.parametrize("seed", range(4))
def test_matlab_13_equal_their_definitions(seed):
    image = cloudy(seed)
    mask = cloudy(seed + 9) > 170 if seed % 2 else None
    of_matrix = texture.glcm_25(texture.glcm(image, [(0, 1)], 8, 0, 255, mask)[0])
    expected = {name: of_matrix[name] for name in ("contrast", "correlation", "energy", "homogeneity")}
    expected |= texture.pixel_statistics(image, 0, 255, mask)
    assert named(image, "matlab", mask=mask) == pytest.approx(expected, rel=1e-10)


def test_statistics_of_floats_survive_a_large_offset():
    image = 1e6 + np.random.default_rng(0).standard_normal((30, 20))
    expected = texture.pixel_statistics(image, image.min(), image.max())
    assert_allclose(glcm_features(image)[4:], list(expected.values()), rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_25_equal_their_definitions(seed):
    image, settings = (
        cloudy(seed),
        {"offsets": [(seed - 1, 2)], "levels": 8 + 9 * seed, "symmetric": seed == 2},
    )
    expected = texture.glcm_25(glcm_matrix(image, **settings)[0])
    assert len(expected) == 25
    assert named(image, "extended", **settings) == pytest.approx(expected, rel=1e-9)


def test_haralicks_13_equal_mahotas():
    image = cloudy(0, (90, 70))
    for average in (False, True):
        theirs = partial(haralick, use_x_minus_y_variance=True, return_mean=average)
        check.assert_agrees(theirs, glcm_features, inputs=[image], convention="haralick", average=average)


def test_equals_skimage():
    def theirs(image):
        matrix = graycomatrix(image, [1], [0])
        return [graycoprops(matrix, name).item() for name in glcm_feature_names("skimage")]

    check.assert_agrees(theirs, glcm_features, inputs=[cloudy(1)], convention="skimage")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("convention", ["matlab", "haralick", "extended"])
@pytest.mark.parametrize("value", [np.uint8(0), np.uint8(200), 0.1, -1 / 35])
def test_a_flat_image_has_finite_features(convention, value):
    features = named(np.full((5, 7), value), convention)
    assert np.isfinite(list(features.values())).all()
    assert (features["contrast"], features["correlation"], features["entropy"]) == (0, 1, 0)
    assert features.get("kurtosis", 0) == features.get("skewness", 0) == 0
