"""An array that changes between the forward pass and `backward` never gives a wrong gradient."""

import copy

import numpy as np
import pytest

import optim
from scratchnet import Tensor, gradcheck, guard, nn, ops

CHANGED = "has changed since the forward pass"


def leaf(*shape):
    return Tensor(np.random.default_rng(0).uniform(0.2, 0.8, shape), requires_grad=True)


@pytest.mark.parametrize("size", [4, 5000])
@pytest.mark.parametrize(
    "use",
    [
        lambda w, buffer: w * buffer,
        lambda w, buffer: w / Tensor(buffer),
        lambda w, buffer: w @ Tensor(buffer).reshape(-1, 1),
        lambda w, buffer: w * Tensor(buffer[::-1]).detach(),
        lambda w, buffer: ops.log(Tensor(buffer, requires_grad=True)[1:]),
        nn.mse_loss,
        nn.binary_cross_entropy_with_logits,
        lambda w, buffer: nn.dice_loss(w.reshape(1, 1, 2, -1), buffer.reshape(1, 2, -1)),
    ],
)
def test_one_changed_element_of_a_buffer_is_refused(use, size):
    w, buffer = leaf(size), np.full(size, 0.5)
    y = use(w, buffer).sum()
    buffer[2] = np.nextafter(0.5, 1)
    with pytest.raises(RuntimeError, match=CHANGED):
        y.backward()
    buffer[2] = 0.5
    y.backward()


@pytest.mark.parametrize(
    "reach",
    [
        lambda h: h.data,
        Tensor.numpy,
        np.asarray,
        lambda h: h.detach().numpy(),
        lambda h: h.T[1].data,
        lambda h: Tensor(h).data,
        lambda h: copy.copy(h).data,
    ],
)
def test_a_result_may_be_read_but_not_written(reach):
    x = leaf(2, 3)
    h = ops.exp(x)
    y = h.sum()
    values = reach(h)
    y.backward(retain_graph=True)
    np.testing.assert_allclose(x.grad.numpy(), np.exp(x.numpy()))
    values[0] = 0
    with pytest.raises(RuntimeError, match=f"exp {CHANGED}"):
        y.backward()


def subtract_one(layer):
    layer.weight.data -= 1


@pytest.mark.parametrize("forward", [nn.Linear.forward, lambda layer, x: x @ layer.weight.T])
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: optim.SGD([layer.weight], 1.0).step(),
        lambda layer: optim.Adam([layer.weight]).step(),
        lambda layer: layer.load_state_dict(nn.Linear(2, 2).state_dict()),
        lambda layer: layer.astype(np.float64),
        subtract_one,
    ],
)
def test_changed_weights_are_refused_before_any_gradient_is_added(change, forward):
    layer, x, last = nn.Linear(2, 2), Tensor(np.ones((1, 2), np.float32), True), Tensor(np.float32(1), True)
    layer.weight.grad = Tensor(np.ones((2, 2), np.float32))
    y = forward(layer, x).sum() + last
    change(layer)
    with pytest.raises(RuntimeError, match=CHANGED):
        y.backward()
    assert x.grad is last.grad is None


def test_what_no_gradient_reads_may_change():
    x, offset, rows, labels = leaf(3, 2), np.ones(2), np.array([0, 0, 2]), np.array([0, 1, 1])
    norm = nn.BatchNorm(2).astype(np.float64).eval()

    def loss():
        return nn.cross_entropy(norm((x + offset)[rows]), labels)

    loss().backward()
    expected, x.grad = x.grad.numpy(), None
    y = loss()
    offset[:], rows[:], labels[:] = 5, 1, 0
    norm.train()(leaf(4, 2))  # moves the running statistics
    norm.running_var.data[:] = 9
    assert gradcheck(ops.tanh, x)
    y.backward()
    np.testing.assert_array_equal(x.grad.numpy(), expected)


def test_a_training_step_sums_only_its_batch(monkeypatch):
    sizes, data = [], Tensor(np.ones((1000, 3), np.float32))
    model = nn.Sequential(nn.Linear(3, 50), nn.Tanh(), nn.Linear(50, 1))
    monkeypatch.setattr(guard, "checksum", lambda array: sizes.append(array.size) or 0)
    model(data[:4]).sum().backward()
    assert sizes == [12, 12]


def test_the_checksum_sees_values_that_trade_places():
    rng = np.random.default_rng(0)
    one_hot = np.eye(4, dtype=np.float32)[rng.integers(4, size=600)]
    variants = [one_hot, -one_hot, *(rng.permutation(one_hot) for _ in range(20))]
    assert len({guard.checksum(x) for x in variants}) == len(variants)


@pytest.mark.parametrize("size", [1024, 3001, guard.WORTH_THREADS + 77])
def test_the_checksum_sees_one_bit_anywhere(size):
    words = np.zeros(size, np.uint32)
    checksums = {guard.checksum(words)}
    places = {*range(40), *range(size - 40, size), *range(0, size, size // 64)}
    for place in places:
        for bit in (1, 1 << 31):
            words[place] = bit
            checksums.add(guard.checksum(words))
        words[place] = 0
    assert len(checksums) == 1 + 2 * len(places)


@pytest.mark.parametrize(("scale", "slope"), [(lambda x: 3 * x, 3), (lambda x: x / 4, 0.25)])
def test_scaling_by_a_number_needs_no_input(scale, slope):
    values = np.ones(3)
    x = Tensor(values, requires_grad=True)
    y = scale(x)
    values[:] = 7
    y.sum().backward()
    assert x.grad.numpy().tolist() == [slope] * 3
