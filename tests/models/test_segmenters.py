"""The VGG-UNet, the attention UNet and the cascaded GRU, beside PyTorch."""

import numpy as np
import pytest

import optim
import scratchnet
from scratchnet import Tensor, check, models, nn
from scratchnet.models.vgg_unet import dense_layers

pytest.importorskip("torch")
import torch

from tests.oracles import torch_models, torch_ops, torch_segmenters

IMAGES = np.random.default_rng(0).random((3, 1, 30, 21))
ROWS = np.random.default_rng(0).standard_normal((6, 14))


def vgg_unet(widths):
    ours = models.VGGUNet(widths, models.VGG16(None, "average", width=4))
    return (
        ours,
        torch_segmenters.VGGUNet(widths, 4),
        "binary_cross_entropy_with_logits",
        IMAGES,
        IMAGES.round(),
    )


def attention_unet(**options):
    pair = (library.AttentionUNet(1, (4, 8, 12), 0.0, **options) for library in (models, torch_segmenters))
    return *pair, "binary_cross_entropy_with_logits", IMAGES, IMAGES.round()


def cascaded_gru(groups):
    pair = (library.CascadedGRU(3, groups, (5, 7)) for library in (models, torch_segmenters))
    return *pair, "cross_entropy", ROWS, np.arange(6) % 3


NETWORKS = {
    "VGG-UNet": lambda: vgg_unet((32, 16, 8, 4)),
    "slim VGG-UNet": lambda: vgg_unet((6, 5)),
    "attention UNet": attention_unet,
    "slim attention UNet": lambda: attention_unet(slim=True, stride=2),
    "GRU with equal groups": lambda: cascaded_gru(2),
    "GRU with a longer last group": lambda: cascaded_gru(4),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-7)])
@pytest.mark.parametrize("network", NETWORKS)
def test_training_tracks_pytorch(network, dtype, tolerance):
    scratchnet.manual_seed(0)
    ours, theirs, loss, x, y = NETWORKS[network]()
    theirs = torch_models.twin_of(ours.astype(dtype), theirs).double()
    mine, other = optim.SGD(ours.parameters(), 0.05), torch.optim.SGD(theirs.parameters(), 0.05)
    before = nn.predict(ours, x)
    for _ in range(3):
        other.zero_grad()
        expected = getattr(torch_ops, loss)(theirs(torch.tensor(x)), torch.tensor(y))
        expected.backward()
        other.step()
        found = nn.train_step(ours, mine, getattr(nn, loss), nn.Examples(x, y))
        assert found == pytest.approx(expected.item(), rel=tolerance)
    assert all(parameter.grad is not None for parameter in ours.parameters())
    after = theirs.eval()(torch.tensor(x)).detach().numpy()
    assert check.relative_error(nn.predict(ours, x) - before, after - before) < 20 * tolerance


def test_the_attention_unet_joins_the_papers_112_and_88_channels():
    assert [score.weight.shape[1] for score in models.AttentionUNet().scores] == [112, 88]


def test_the_vgg_unet_keeps_vgg16s_keys_and_input_scale():
    vgg = models.VGG16(None, "average", width=4)
    unet, x = models.VGGUNet((4,), vgg), np.random.default_rng(0).random((1, 1, 32, 32), np.float32)
    assert vgg.state_dict().keys() <= unet.state_dict().keys()
    expected = nn.predict(vgg.features[:-1], models.imagenet_input(x))
    assert check.relative_error(unet.encode(Tensor(x))[-1].numpy(), expected) < 1e-5


def test_the_dense_layers_give_1000_features():
    assert nn.predict(dense_layers(14, 8, classes=3)[:-1], ROWS).shape == (6, 1000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.VGGUNet((8,) * 5), "one to four"),
        (lambda: models.AttentionUNet(widths=(8, 10)), "multiples of 4"),
        (lambda: models.AttentionUNet(widths=(8,)), "two or more"),
        (lambda: models.CascadedGRU(2)(Tensor(np.zeros((5, 3)))), r"\(N, 4 or more\), not \(5, 3\)"),
    ],
)
def test_bad_sizes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
