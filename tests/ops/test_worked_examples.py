"""The cases on which libraries disagree or go wrong, with values worked by hand. They need no PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet import Tensor, models, nn, ops

pytestmark = pytest.mark.usefixtures("both_modes")


def leaf(values):
    return Tensor(np.array(values, np.float32), requires_grad=True)


def test_a_ceil_mode_window_starts_inside_the_image():
    x = np.arange(42.0).reshape(1, 1, 6, 7) - 50
    assert_array_equal(ops.max_pool2d(leaf(x), 1, 2, ceil_mode=True).numpy(), x[..., ::2, ::2])
    assert ops.max_pool2d(leaf(x), 2, ceil_mode=True).numpy()[0, 0, :, -1].tolist() == [-37, -23, -9]


def test_of_equal_values_pooling_takes_the_first_and_max_takes_all():
    pooled, reduced = leaf(np.zeros((1, 1, 2, 2))), leaf(np.zeros((1, 1, 2, 2)))
    ops.max_pool2d(pooled, 2).sum().backward()
    reduced.max().backward()
    assert pooled.grad.numpy().ravel().tolist() == [1, 0, 0, 0]
    assert reduced.grad.numpy().ravel().tolist() == [0.25] * 4


def test_padding_never_wins_and_nan_always_does():
    assert ops.max_pool2d(leaf([[[[-5, -6], [-7, -8]]]]), 2, 2, 1).numpy().ravel().tolist() == [
        -5,
        -6,
        -7,
        -8,
    ]
    assert np.isnan(ops.relu(ops.max_pool2d(leaf([[[[1, np.nan], [3, 2]]]]), 2)).item())


@pytest.mark.parametrize(
    ("kernel", "stride", "inside"), [(3, 2, [3, 2]), (2, 1, [2, 2, 2, 1]), (4, 1, [3, 4, 3, 2])]
)
def test_same_padding_takes_any_stride_and_puts_its_odd_pixel_below_and_right(kernel, stride, inside):
    """With ones for image and kernel, an output counts the taps that lie inside the image."""
    y = ops.conv2d(leaf(np.ones((1, 1, 4, 4))), leaf(np.ones((1, 1, kernel, kernel))), None, stride, "same")
    assert_array_equal(y.numpy()[0, 0], np.outer(inside, inside))


def test_the_gru_resets_before_or_after_the_product():
    """r = (¾, ¼) and z = ½, and U swaps the units of h = (1, 2). So r U h = (1½, ¼) and U r h = (½, ¾)."""
    U = np.vstack([np.zeros((4, 2)), [[0, 1], [1, 0]]])
    biases = leaf([np.log(3), -np.log(3), 0, 0, 0, 0])
    for reset_after, candidate in ((True, [1.5, 0.25]), (False, [0.5, 0.75])):
        h = ops.gru(leaf([[[0]]]), leaf([[1, 2]]), leaf(np.zeros((6, 1))), leaf(U), biases, None, reset_after)
        assert_allclose(h.numpy().ravel(), (np.tanh(candidate) + np.array([1, 2])) / 2, rtol=1e-5)


def test_batch_norm_divides_by_n_and_remembers_the_variance_over_n_minus_1():
    norm = nn.BatchNorm(1, momentum=1)
    assert_allclose(norm(leaf([[0], [2]])).numpy(), [[-1], [1]], rtol=1e-4)
    assert [norm.state_dict()[name].item() for name in ("running_mean", "running_var")] == [1, 2]
    with pytest.raises(ValueError, match="more than one value"):
        norm(leaf([[0]]))


def test_squash_is_flat_at_zero():
    s = leaf([[0, 0], [3, 4]])
    v = ops.squash(s)
    v.sum().backward()
    assert_allclose(v.numpy(), [[0, 0], [15 / 26, 20 / 26]], rtol=1e-6)
    assert s.grad.numpy()[0].tolist() == [0, 0]


def test_routing_shares_each_input_among_the_outputs():
    """Three inputs predict (2, 0) for both outputs. With c = ½, s = (3, 0); c = ⅓ would give (2, 0)."""
    v = ops.dynamic_routing(leaf(np.tile([2, 0], (1, 3, 2, 1))), rounds=1)
    assert_allclose(v.numpy(), [[[0.9, 0], [0.9, 0]]], rtol=1e-6)


@pytest.mark.parametrize(
    "build",
    [
        lambda: models.UNet(widths=(2, 3, 4, 5)),
        lambda: models.AttentionUNet(widths=(4, 4, 4)),
        lambda: models.VGGUNet((4, 4), models.VGG16(None, "average", width=4)),
    ],
    ids=["UNet", "AttentionUNet", "VGGUNet"],
)
def test_a_unet_pads_an_odd_image_and_crops_its_mask_in_place(build):
    model, x = build(), np.random.default_rng(0).random((1, 1, 31, 29), np.float32)
    padded = np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 3)])
    assert_array_equal(nn.predict(model, x), nn.predict(model, padded)[..., :31, :29], strict=True)


def test_a_weighted_sum_gives_its_gradient_in_the_images_memory_order():
    """In any other order, each op before it would have to transpose."""
    images = Tensor(np.ones((2, 4, 5, 3), np.float32).transpose(0, 3, 1, 2), requires_grad=True)
    weighted = images * Tensor(np.full((2, 1, 4, 5), 2, np.float32))
    dx = weighted.node.gradients[0](np.broadcast_to(np.float32([[[1]], [[2]], [[3]]]), images.shape))
    assert dx.strides == images.data.strides
    assert dx[1, :, 3, 4].tolist() == [2, 4, 6]
