"""Shapes and sizes, and twenty training steps beside PyTorch."""

import numpy as np
import pytest

import optim
import scratchnet
from scratchnet import Tensor, check, models, nn, ops

pytest.importorskip("torch")
import torch

from tests.oracles import torch_models, torch_ops

rng = np.random.default_rng(0)


def unet():
    def loss(losses, sigmoid):
        return lambda z, t: losses.binary_cross_entropy_with_logits(z, t) + losses.dice_loss(sigmoid(z), t)

    x = np.random.default_rng(0).random((3, 1, 21, 18))
    pair = models.UNet(widths=(8, 16, 24)), torch_models.UNet(widths=(8, 16, 24))
    return pair, (loss(nn, ops.sigmoid), loss(torch_ops, torch.sigmoid)), x, x.round(), "Adam", {}


def isolated_cnn():
    pair = models.IsolatedCNN(19, 3, 1, size=48), torch_models.IsolatedCNN(19, 3, 1, side=1, dropout=0)
    pair[0].head[5].p = 0
    x = np.random.default_rng(0).standard_normal((6, 1, 48, 48))
    return (
        pair,
        (nn.cross_entropy, torch_ops.cross_entropy),
        x,
        np.arange(6) % 3,
        "SGD",
        {"lr": 1e-4, "momentum": 0.9},
    )


def capsnet():
    sizes = {"size": 12, "width": 8, "types": 2, "kernel_size": 3, "decoder": True}
    pair, x = (
        (models.CapsNet(**sizes), torch_models.CapsNet(**sizes)),
        np.random.default_rng(0).random((4, 1, 12, 12)),
    )
    return pair, (pair[0].loss, pair[1].loss), x, (np.arange(4) % 3, x), "AdamW", {}


def gru():
    x = np.random.default_rng(0).standard_normal((7, 7, 3))
    losses = [lambda y, t, mse=mse: mse(y[0], t) for mse in (nn.mse_loss, torch_ops.mse_loss)]
    return (nn.GRU(3, 9), torch.nn.GRU(3, 9)), losses, x, np.tile(x, 3), "Adam", {"lr": 0.01}


@pytest.mark.parametrize(
    ("network", "dtype", "tolerance"),
    [(network, np.float32, 1e-3) for network in (unet, isolated_cnn, capsnet, gru)]
    + [(network, np.float64, 1e-10) for network in (unet, capsnet, gru)],
)
def test_twenty_steps_track_pytorch(network, dtype, tolerance):
    scratchnet.manual_seed(0)
    (ours, theirs), (our_loss, their_loss), x, targets, name, settings = network()
    theirs, batch = torch_models.twin_of(ours.astype(dtype), theirs).double(), nn.Examples(x, targets)
    mine, other = (
        getattr(optim, name)(ours.parameters(), **settings),
        getattr(torch.optim, name)(theirs.parameters(), **settings),
    )
    losses = []
    for _ in range(20):
        other.zero_grad()
        expected = their_loss(theirs(torch.tensor(x)), *map(torch.tensor, batch.targets))
        expected.backward()
        other.step()
        losses.append((nn.train_step(ours, mine, our_loss, batch), expected.item()))
    assert check.relative_error(*np.transpose(losses)) < tolerance
    assert losses[-1][0] < 0.9 * losses[0][0]


@pytest.mark.parametrize("size", [(1, 1), (7, 16), (37, 22)])
def test_unet_takes_any_size(size):
    assert nn.predict(models.UNet(2, 3, widths=(2, 3, 4, 5)), rng.random((1, 2, *size))).shape == (
        1,
        3,
        *size,
    )


@pytest.mark.parametrize(("layers", "features", "side"), [(19, 6144, 7), (22, 216, 2), (25, 24, 2)])
def test_isolated_cnns_have_the_papers_layer_counts_and_feature_lengths(layers, features, side):
    model, x = models.IsolatedCNN(layers).eval(), rng.standard_normal((1, 3, 227, 227), np.float32)
    # The count leaves out Flatten, and takes in the input, softmax and output.
    assert len(model.features) + len(model.head) - 1 + 3 == layers
    assert nn.predict(model.features, x).size == features
    theirs = torch_models.twin_of(model, torch_models.IsolatedCNN(layers, side=side))
    assert check.relative_error(nn.predict(model, x), theirs(torch.tensor(x)).detach()) < 1e-4


def test_capsnet_has_afshars_sizes_and_starts_where_squash_is_steep():
    model = models.CapsNet()
    assert model.classes.weight.shape == (18432, 3, 16, 8)
    lengths = np.linalg.norm(nn.predict(model, rng.random((1, 1, 64, 64))), axis=2)
    assert 0.05 < lengths.min() <= lengths.max() < 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.UNet()(Tensor(np.zeros((2, 8, 8)))), r"UNet: .* not \(2, 8, 8\)"),
        (lambda: models.IsolatedCNN(20), "19, 22 or 25"),
        (lambda: models.IsolatedCNN(25, size=128), "at least 186"),
        (
            lambda: models.IsolatedCNN()(Tensor(np.zeros((1, 3, 64, 64)))),
            r"\(3, 227, 227\), not for \(1, 3, 64, 64\)",
        ),
        (lambda: models.CapsNet(size=16), "size of 17"),
    ],
)
def test_bad_sizes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
