import math
from functools import partial

import numpy as np
import pytest
from mahotas.features import haralick
from scipy import stats
from scipy.ndimage import gaussian_filter
from skimage.feature import graycomatrix, graycoprops

from features import glcm_feature_names, glcm_features, glcm_matrix
from scratchnet import check

pytestmark = pytest.mark.usefixtures("both_modes")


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


@pytest.mark.parametrize("masked", [False, True])
def test_first_order_statistics_equal_scipy(masked):
    image, mask = cloudy(0), cloudy(9) > 170 if masked else None
    pixels = image[mask] if masked else image.ravel()
    expected = {
        "mean": pixels.mean(),
        "standard_deviation": pixels.std(ddof=1),
        "entropy": stats.entropy(np.bincount(pixels), base=2),
        "kurtosis": stats.kurtosis(pixels / 1, fisher=False),
        "skewness": stats.skew(pixels / 1),
    }
    ours = named(image, "matlab", mask=mask)
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=1e-10)


def test_the_scripts_own_statistics_by_hand():
    """The mask leaves the columns (1, 7) and (4,), and nothing of the third."""
    ours = named(np.array([[1.0, 4, 9], [7, 9, 9]]), "matlab", mask=[[1, 1, 0], [1, 0, 0]])
    expected = {"rms": (5 + 4) / 2, "variance": (18 + 0) / 2, "smoothness": 12 / 13, "idm": 1 + (4 + 7) / 2}
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_statistics_of_floats_survive_a_large_offset():
    noise = np.random.default_rng(0).standard_normal((30, 20))
    near, far = named(noise, "matlab"), named(noise + 1e6, "matlab")
    for name in ("standard_deviation", "variance", "kurtosis", "skewness"):
        assert far[name] == pytest.approx(near[name], rel=1e-6)


def whole_matrix_sums(counts):
    """The library takes each feature from a marginal distribution. Here it is a sum over all i and j."""
    L, p = len(counts), counts / counts.sum()
    i, j = np.indices(p.shape) + 1
    px, py, mx, my, gap = p.sum(1), p.sum(0), (p * i).sum(), (p * j).sum(), abs(i - j)
    H = stats.entropy
    hxy, seen = H(p.ravel()), p > 0
    hxy1, hxy2 = -(p[seen] * np.log(np.outer(px, py)[seen])).sum(), H(np.outer(px, py).ravel())
    used = p[px > 0][:, py > 0]
    Q = (used / px[px > 0, None]) @ (used / py[py > 0]).T  # Haralick's matrix for his 14th feature

    def E(values):
        return (p * values).sum()

    return {
        "autocorrelation": E(i * j),
        "contrast": E(gap**2),
        "correlation": E((i - mx) * (j - my)) / math.sqrt(E((i - mx) ** 2) * E((j - my) ** 2)),
        "cluster_prominence": E((i + j - mx - my) ** 4),
        "cluster_shade": E((i + j - mx - my) ** 3),
        "dissimilarity": E(gap),
        "energy": E(p),
        "entropy": hxy,
        "homogeneity": E(1 / (1 + gap)),
        "inverse_difference_moment": E(1 / (1 + gap**2)),
        "maximum_probability": p.max(),
        "variance": E((i - mx) ** 2),
        "sum_average": E(i + j),
        "sum_variance": E((i + j - E(i + j)) ** 2),
        "sum_entropy": H([E(i + j == k) for k in range(2 * L + 1)]),
        "difference_variance": E((gap - E(gap)) ** 2),
        "difference_entropy": H([E(gap == k) for k in range(L)]),
        "information_correlation_1": (hxy - hxy1) / max(H(px), H(py)),
        "information_correlation_2": math.sqrt(1 - math.exp(-2 * (hxy2 - hxy))),
        "inverse_difference_normalized": E(1 / (1 + gap / L)),
        "inverse_difference_moment_normalized": E(1 / (1 + gap**2 / L**2)),
        "mean": mx,
        "marginal_entropy": H(px),
        "inverse_variance": (p[gap > 0] / gap[gap > 0] ** 2).sum(),
        "maximal_correlation": math.sqrt(np.sort(np.linalg.eigvals(Q).real)[-2]),
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_25_equal_sums_over_the_whole_matrix(seed):
    image, settings = (
        cloudy(seed),
        {"offsets": [(seed - 1, 2)], "levels": 8 + 9 * seed, "symmetric": seed == 2},
    )
    expected = whole_matrix_sums(glcm_matrix(image, **settings)[0])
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
