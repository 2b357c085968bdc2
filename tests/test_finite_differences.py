import numpy as np
import pytest

from scratchnet import Tensor, gradcheck, nn, ops

rng = np.random.default_rng(0)


def sine(gradient):
    return lambda x: Tensor.from_op(
        "sine", np.sin(x.data), (x, lambda upstream: gradient(upstream, np.cos(x.data)))
    )


@pytest.mark.parametrize("size", [3, 40])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda u, cos: -u * cos,
        lambda u, cos: u * cos * 1.001,
        lambda u, cos: cos,
        lambda u, cos: (u * cos).T,
        lambda u, cos: u * cos * np.nan,
        lambda u, cos: u * cos * (np.arange(u.size) != 4).reshape(u.shape),
    ],
)
def test_a_right_gradient_passes_and_a_wrong_one_does_not(wrong, size):
    x = rng.standard_normal((size, size))
    assert gradcheck(sine(np.multiply), x)
    with pytest.raises(AssertionError, match=r"input 0 .* backward gives"):
        gradcheck(sine(wrong), x)


def test_a_gradient_that_is_cut_off_is_caught():
    with pytest.raises(AssertionError, match=r"input 1 at \(0,\), backward gives 0 "):
        gradcheck(lambda a, b: a * b.detach(), (np.ones(2), np.ones(2)))


def test_weights_labels_and_dropout_and_all_is_left_as_it_was():
    layer, x = nn.Linear(3, 4), Tensor(nn.init.normal((5, 3), 1))
    weight = layer.weight.data

    def loss(x, labels, *_):
        return nn.cross_entropy(ops.dropout(layer(x), 0.5, True), labels)

    assert gradcheck(loss, x, np.array([0, 1, 2, 3, 0]), *layer.parameters())
    assert layer.weight.data is weight
    assert (layer.weight.grad, x.dtype) == (None, np.float32)


def test_nothing_to_check_is_no_pass():
    with pytest.raises(ValueError, match="no input"):
        gradcheck(ops.exp, Tensor(np.ones(2)))
    with pytest.raises(TypeError, match="one Tensor"):
        gradcheck(lambda x: x.numpy(), np.ones(2))
