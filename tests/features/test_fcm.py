import pickle

import numpy as np
import pytest
import skfuzzy
from numpy.testing import assert_allclose, assert_array_equal

from features import fcm, fuzzy_cmeans, fuzzy_cmeans_rows
from scratchnet import use
from scratchnet.data import make_phantoms

RNG = np.random.default_rng(0)
PHANTOM = make_phantoms(patients=1, slices=1, size=48)
SCAN, BRAIN = PHANTOM.images[0], PHANTOM.brains[0]
CENTRES = np.array([[-4.0, 0, 1], [0, 4, 0], [4, 0, -1]])
ROWS = CENTRES[np.arange(3000) % 3] + RNG.normal(size=(3000, 3))


@pytest.mark.usefixtures("both_modes")
def test_worked_example():
    """With centres 0 and 4, the pixel 1 has u = 1 / (1 + (1/3)²) = 0.9, and each pixel on a centre has 1."""
    found = fuzzy_cmeans(np.array([[0, 1, 4]], np.uint8), 2, start=[0, 4], max_iterations=1)
    assert_allclose(found.centers, [0.81 / 1.81, 4.01 / 1.01])
    assert found.labels.tolist() == [[0, 0, 1]]


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize("image", [SCAN, SCAN.astype(np.int16) * 200 - 30000, SCAN + RNG.random(SCAN.shape)])
def test_an_image_equals_scikit_fuzzy(image):
    found = fuzzy_cmeans(image, 3, tolerance=1e-10)
    centres, u, *_ = skfuzzy.cmeans(
        image.reshape(1, -1) / 1, 3, 2, 1e-9, 500, init=RNG.random((3, image.size))
    )
    order = centres[:, 0].argsort()
    assert_allclose(found.centers, centres[order, 0], rtol=1e-6)
    assert_allclose(found.memberships, u[order].reshape(3, 48, 48), atol=1e-6)
    assert_array_equal(found.labels, found.memberships.argmax(axis=0))


@pytest.mark.usefixtures("both_modes")
@pytest.mark.parametrize(("count", "features", "m"), [(40, 2, 2), (300, 3, 1.5), (3000, 3, 3)])
def test_each_iteration_on_rows_equals_scikit_fuzzys(count, features, m):
    rows, start = ROWS[:count, :features], CENTRES[:, :features] / 2
    found = fuzzy_cmeans_rows(rows, 3, m, start=start, tolerance=0, max_iterations=4)
    first = skfuzzy.cmeans_predict(rows.T, start, m, 0, 2, init=np.ones((3, count)))[0]
    centres, u, *_ = skfuzzy.cmeans(rows.T, 3, m, 0, 4, init=first)
    assert found.iterations == 4
    assert_allclose(found.centers, centres, atol=1e-12)
    assert_allclose(found.memberships, u.T, atol=1e-7)
    assert_array_equal(found.labels, u.argmax(axis=0))


def test_your_own_update_or_memberships_run_in_every_iteration():
    with use(fcm.update, lambda x, weights, centres, m: centres + 1):
        assert fuzzy_cmeans(SCAN, 2, start=[0, 9], max_iterations=5).centers.tolist() == [5, 14]

    def k_means(x, centres, m):
        return np.eye(len(centres))[abs(x - centres.T).argmin(axis=1)].T

    with use(fcm.memberships, k_means):
        found = fuzzy_cmeans(np.array([[0, 2, 10, 14]], np.uint8), 2)
    assert found.centers.tolist() == [1, 12]
    assert found.memberships[0].tolist() == [[1, 1, 0, 0]]


@pytest.mark.usefixtures("both_modes")
def test_an_update_refuses_shapes_that_do_not_fit():
    for weights, centres in [(np.ones(7), CENTRES), (np.ones(9), CENTRES[:, :2])]:
        with pytest.raises(ValueError, match=r"does not fit|broadcast"):
            fcm.update(ROWS[:9], weights, centres, 2.0)


def test_every_seed_finds_the_blobs_in_one_order():
    for seed in range(4):
        assert_allclose(fuzzy_cmeans_rows(ROWS[:600], 3, seed=seed).centers, CENTRES, atol=0.3)


@pytest.mark.usefixtures("both_modes")
def test_m_near_one_is_k_means():
    found = fuzzy_cmeans_rows(ROWS[:90] / 100, 3, m=1.0001)
    assert_array_equal(found.memberships.round(3), np.eye(3)[found.labels])
    assert_allclose(found.centers, [ROWS[:90][found.labels == j].mean(axis=0) / 100 for j in range(3)])


def test_merged_centres_give_a_warning():
    with pytest.warns(UserWarning, match="centres have merged"):
        fuzzy_cmeans_rows(RNG.normal(size=(100, 50)), 5)


def test_ten_blobs_in_50_dimensions_stay_apart_and_numpys_generator_is_left_alone():
    rng, before = np.random.default_rng(0), pickle.dumps(np.random.get_state())  # noqa: NPY002
    centres = 5 * rng.normal(size=(10, 50))
    found = fuzzy_cmeans_rows(np.repeat(centres, 20, axis=0) + 0.1 * rng.normal(size=(200, 50)), 10)
    assert_allclose(found.centers, centres[centres[:, 0].argsort()], atol=0.15)
    assert found.memberships.max(axis=1).min() > 0.99
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_a_mask_equals_its_pixels_alone():
    found, alone = fuzzy_cmeans(SCAN, mask=BRAIN), fuzzy_cmeans(SCAN[BRAIN][None])
    assert_array_equal(found.centers, alone.centers)
    assert_array_equal(found.memberships[:, BRAIN], alone.memberships[:, 0])
    assert (found.labels[~BRAIN] == -1).all()
    assert not found.memberships[:, ~BRAIN].any()


@pytest.mark.parametrize("mask", [None, BRAIN])
def test_the_spatial_variant_resists_noise(mask):
    rng = np.random.default_rng(0)
    truth, chance = np.tile(np.arange(48) // 16, (48, 1)), rng.random((48, 48))
    noisy = np.where(chance < 0.1, 255 * (chance < 0.05), rng.normal(60 + 60 * truth, 20))
    noisy = noisy.clip(0, 255).astype(np.uint8)
    plain, spatial = (fuzzy_cmeans(noisy, 3, mask=mask, spatial=on) for on in (False, True))
    assert np.mean((plain.labels == truth)[BRAIN]) < 0.85
    assert np.mean((spatial.labels == truth)[BRAIN]) > 0.97
    assert_allclose(spatial.memberships.sum(axis=0), 1 if mask is None else mask, atol=1e-6)


def test_a_hot_pixel_takes_one_cluster_and_spoils_no_other():
    image = SCAN + np.linspace(0, 1, 48)
    hot = np.where(np.arange(image.size).reshape(48, 48) == 0, 1e7, image)
    assert_allclose(fuzzy_cmeans(hot, 4).centers, [*fuzzy_cmeans(image, 3).centers, 1e7], rtol=0.01)


@pytest.mark.usefixtures("both_modes")
def test_fewer_values_than_clusters():
    for image in (np.full((4, 4), 7, np.uint8), np.full((4, 4), 7.0)):
        found = fuzzy_cmeans(image)
        assert_allclose(found.centers, 7)
        assert_allclose(found.memberships, 0.25)
    two = fuzzy_cmeans(np.array([[0, 0, 9]], np.uint8))
    assert_allclose(two.centers[two.labels], [[0, 0, 9]], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "data", "arguments", "message"),
    [
        (fuzzy_cmeans, SCAN, {"m": 1}, "above 1"),
        (fuzzy_cmeans, SCAN, {"clusters": 0}, "clusters"),
        (fuzzy_cmeans, SCAN, {"start": [1, 2]}, "start must be"),
        (fuzzy_cmeans, SCAN, {"spatial": True, "window": 4}, "odd"),
        (fuzzy_cmeans, SCAN, {"device": "gpu"}, "device must be"),
        (fuzzy_cmeans_rows, ROWS.T, {}, "at least as many rows"),
        (fuzzy_cmeans_rows, ROWS[0], {}, "samples, features"),
        (fuzzy_cmeans_rows, ROWS * np.nan, {}, "NaN"),
    ],
)
def test_bad_arguments(function, data, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(data, **arguments)
