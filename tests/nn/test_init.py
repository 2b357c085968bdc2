import numpy as np
import pytest

import scratchnet
from scratchnet import nn


@pytest.mark.parametrize(
    ("name", "variance"),
    [
        ("glorot_uniform", 2 / 1350),
        ("glorot_normal", 2 / 1350),
        ("he_uniform", 2 / 450),
        ("he_normal", 2 / 450),
    ],
)
def test_the_variance_follows_the_fans(name, variance):
    scratchnet.manual_seed(0)
    weight = nn.Conv2d(50, 100, 3, init=getattr(nn.init, name)).weight.numpy()
    assert weight.dtype == np.float32
    assert weight.var() == pytest.approx(variance, rel=0.03)
    assert abs(weight.mean()) < 0.02 * weight.std()


def test_he_keeps_the_mean_square_through_an_upsampling():
    scratchnet.manual_seed(0)
    y = nn.predict(
        nn.Sequential(nn.ConvTranspose2d(64, 32, 2, stride=2), nn.ReLU()), nn.init.normal((2, 64, 8, 8), 1)
    )
    assert (y**2).mean() == pytest.approx(1, rel=0.1)
