from pathlib import Path

import numpy as np
import pytest

from scratchnet import load_model, nn
from scratchnet.study.heatmaps import uncropped

TESTS = Path(__file__).parents[1]


def test_a_map_goes_back_to_where_its_crop_came_from():
    heat = np.float32([[[0, 1], [0, 0]]] * 2)
    cropped, whole = uncropped(heat, [np.s_[1:3, 4:6], None], 8)
    assert np.argwhere(cropped).tolist() == [[1, 5]]
    assert (whole[0, 7], whole[7, 0]) == (1, 0)


LAYERS = {
    "cnn_features_svm": nn.MaxPool2d,
    "fcm_hho_cnn": nn.BatchNorm,
    "vgg_unet_mfo": nn.ReLU,
    "eo_capsnet": nn.Sequential,
}


@pytest.mark.parametrize("name", LAYERS)
def test_every_network_explains_each_slice_by_itself_and_predicts_as_before(name, monkeypatch):
    def grad_cam(model, inputs, layer, *classes, real=nn.grad_cam, **options):
        assert isinstance(layer, LAYERS[name])  # the examples pick it by its place
        return real(model, inputs, layer, *classes, **options)

    monkeypatch.setattr(nn, "grad_cam", grad_cam)
    stored = TESTS / "examples/fixtures" / f"{name}_format_1"
    model = load_model(f"{stored}.npz")
    with np.load(f"{stored}_expected.npz") as expected:
        images = list(expected["images"][:3])
    before = model.predict(images).probabilities
    heatmaps = model.heatmaps(images)
    assert (len(heatmaps), heatmaps.min()) == (3, 0)
    assert 0.5 < heatmaps.max() <= 1
    assert np.abs(heatmaps[0] - heatmaps[2]).max() > 0.1
    np.testing.assert_allclose(model.heatmaps(images[2])[0], heatmaps[2], atol=0.02)
    np.testing.assert_array_equal(model.predict(images).probabilities, before)


def test_a_pipeline_without_a_network_has_none():
    assert load_model(TESTS / "study/fixtures/figshare_knn_format_1.npz").heatmaps(np.eye(64)) is None
