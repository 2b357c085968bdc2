import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from scratchnet import Tensor, check, models, nn
from scratchnet.models import vgg

pytest.importorskip("torch")
import torch

from tests.oracles import torch_models

rng = np.random.default_rng(0)


@pytest.fixture
def narrow(monkeypatch):
    """VGG16's layers at a fraction of their widths, which spares the tests half a gigabyte."""
    monkeypatch.setattr(vgg, "BLOCKS", [[width // 32 for width in block] for block in vgg.BLOCKS])
    monkeypatch.setattr(vgg, "HIDDEN", 8)


def test_keys_and_shapes_are_torchvisions():
    ours, theirs = models.VGG16(init=nn.init.zeros), torch_models.VGG16()
    shapes = {name: parameter.shape for name, parameter in ours.named_parameters()}
    assert shapes == {name: parameter.shape for name, parameter in theirs.named_parameters()}
    assert sum(map(np.prod, shapes.values())) == 138_357_544


@pytest.mark.parametrize(
    ("pool", "their_pool"), [("max", torch.nn.MaxPool2d), ("average", torch.nn.AvgPool2d)]
)
def test_the_convolutions_agree(pool, their_pool):
    ours, x = models.VGG16(None, pool), rng.standard_normal((1, 3, 35, 70), np.float32)
    theirs = torch_models.twin_of(ours, torch_models.VGG16(None, their_pool))
    assert check.relative_error(nn.predict(ours, x), theirs(torch.tensor(x)).detach()) < 1e-4


@pytest.mark.parametrize("size", [(1, 2), (7, 7), (8, 16), (7, 10)])
def test_other_image_sizes_are_pooled_as_in_torchvision(size):
    x = rng.standard_normal((2, 3, *size), np.float32)
    expected = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(x), 7)
    np.testing.assert_allclose(vgg._average_onto_grid(Tensor(x)).numpy(), expected, atol=1e-6)


@pytest.mark.usefixtures("narrow")
def test_timms_and_torchvisions_files_load(tmp_path):
    state = models.VGG16().state_dict()
    timm = dict(state)
    for theirs, ours in vgg.TIMM_NAMES.items():
        timm |= {f"{theirs}.{kind}": timm.pop(f"{ours}.{kind}") for kind in ("weight", "bias")}
    timm["pre_logits.fc1.weight"] = timm["pre_logits.fc1.weight"].reshape(8, 16, 7, 7)
    timm["pre_logits.fc2.weight"] = timm["pre_logits.fc2.weight"].reshape(8, 8, 1, 1)
    save_file(timm, tmp_path / "timm.safetensors")
    np.savez(tmp_path / "torchvision.npz", **state)
    for path in tmp_path.iterdir():
        model = models.VGG16.pretrained(path)
        np.testing.assert_equal(model.state_dict(), state)
        assert nn.predict(model, np.zeros((1, 3, 32, 32))).shape == (1, 1000)
        assert not model.training
        assert len(models.VGG16.pretrained(path, classifier=False).parameters()) == 26


@pytest.mark.usefixtures("narrow")
def test_missing_and_wrong_weights_say_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        models.VGG16.pretrained(tmp_path / "nowhere")
    for name in ("page.safetensors", "page.npz", "page.pth"):
        (tmp_path / name).write_text("<html>not found</html>")
        with pytest.raises(ValueError, match=f"{name} is no whole"):
            models.VGG16.pretrained(tmp_path / name)
    np.savez(tmp_path / "other.npz", weight=[1])
    with pytest.raises(ValueError, match=r"other\.npz: .*features\.0\.weight is missing"):
        models.VGG16.pretrained(tmp_path / "other.npz")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"\[pretrained\].* or download"):
        models.VGG16.pretrained()


def test_imagenet_input():
    white = models.imagenet_input(np.full((1, 2, 2), 255, np.uint8))
    np.testing.assert_allclose(white[0, :, 0, 0], [0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225], rtol=1e-6)
    np.testing.assert_array_equal(models.imagenet_input(np.ones((1, 3, 2, 2))), white, strict=True)
    with pytest.raises(ValueError, match=r"must lie on \[0, 1\]"):
        models.imagenet_input(np.full((1, 2, 2), 255.0))
    with pytest.raises(ValueError, match=r"not \(1, 8, 8, 3\)"):
        models.imagenet_input(np.zeros((1, 8, 8, 3)))
