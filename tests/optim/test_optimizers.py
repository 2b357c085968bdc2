import copy

import numpy as np
import pytest

import optim
from scratchnet import Tensor, check, nn

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3}),
]


def leaf(values, gradient):
    parameter = nn.Parameter(np.array(values, np.float32))
    parameter.grad = Tensor(np.array(gradient, np.float32))
    return parameter


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_clipped_steps_agree_with_pytorch(name, settings, dtype):
    """Weights and gradients lie in different memory orders, and one parameter misses some steps."""
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in [(), (3, 4), (5, 6), (181, 190)]]
    arrays[1:3] = arrays[1].T, arrays[2][::2, 1:]
    ours = [nn.Parameter(array) for array in arrays]
    theirs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    mine, other = (
        getattr(optim, name)(ours, 0.1, max_grad_norm=50, **settings),
        getattr(torch.optim, name)(theirs, 0.1, **settings),
    )
    for step in range(6):
        mine.zero_grad(), other.zero_grad()
        for a, b in [*zip(ours, theirs, strict=True)][step % 2 :]:
            gradient = np.array(rng.normal(0, step / 10, a.shape), dtype)
            a.grad, b.grad = Tensor(gradient), torch.tensor(gradient, dtype=torch.float64)
        torch.nn.utils.clip_grad_norm_(theirs, 50)
        mine.step(), other.step()
    for a, b in zip(ours, theirs, strict=True):
        assert a.dtype == dtype
        assert check.relative_error(a.numpy(), b.detach()) < (1e-6 if dtype == np.float32 else 1e-13)


def test_worked_steps():
    w = leaf([1], [2])
    sgd = optim.SGD([w, w], lr=0.1, momentum=0.5)
    sgd.step(), sgd.step(lr_factor=0.5)
    assert w.item() == pytest.approx(1 - 0.1 * 2 - 0.05 * 3)

    w = leaf([1, 1, 1], [1e-3, -50, 0])
    optim.Adam([w], lr=0.1).step()  # the first step is lr, whatever the slope
    np.testing.assert_allclose(w.numpy(), [0.9, 1.1, 1], rtol=1e-5)


def test_steps_reach_the_weights_after_loading_and_copying():
    model = nn.Linear(1, 1, bias=False)
    model.weight.grad, sgd = Tensor(np.ones((1, 1), np.float32)), optim.SGD(model.parameters(), lr=1)
    sgd.step()
    model.load_state_dict({"weight": [[5]]})
    sgd.step()
    other, its_sgd = copy.deepcopy((model, sgd))
    its_sgd.step()
    assert (model.weight.item(), other.weight.item()) == (4, 3)


def test_clipping_keeps_the_direction():
    a, b = leaf([0], [3]), leaf([0], [4])
    assert optim.clip_grad_norm([a, b], 10).item() == 5
    assert optim.clip_grad_norm(iter([a, b]), 1).item() == 5
    assert (a.grad.item(), b.grad.item()) == pytest.approx((0.6, 0.8))


def test_gradients_that_arrive_as_one_array_are_each_clipped_once():
    a, b, upstream = nn.Parameter(np.zeros(2)), nn.Parameter(np.zeros(2)), np.ones(2)
    (a + b).backward(upstream)
    optim.clip_grad_norm([a, b], 1)
    np.testing.assert_allclose([a.grad.numpy(), b.grad.numpy(), upstream / 2], 0.5, rtol=1e-5)


def test_state_is_saved_checked_and_follows_a_cast():
    model = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1))
    model[0].weight.grad = model[0].weight.detach()
    first, second = optim.Adam(model.parameters()), optim.Adam(model.parameters())
    first.step()
    second.load_state_dict(first.state_dict())
    assert set(second.state_dict()) == {"steps", "0.m", "0.v"}
    np.testing.assert_equal(second.state_dict(), first.state_dict())
    model.astype(np.float64)
    second.step()
    assert second.state_dict()["0.m"].dtype == np.float64
    with pytest.raises(ValueError, match=r"SGD at 0\.m, 0\.v, 0\.velocity"):
        optim.SGD(model.parameters(), momentum=0.9).load_state_dict(first.state_dict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optim.SGD([]), "one or more tensors"),
        (lambda: optim.SGD(nn.Linear(1, 1)), r"such as model.parameters\(\)"),
        (lambda: optim.SGD([np.zeros(2)]), "one or more tensors"),
        (lambda: optim.SGD([leaf(0, 0)], lr=-1), "SGD: lr"),
        (lambda: optim.SGD([leaf(0, 0)], lr=np.nan), "SGD: lr"),
        (lambda: optim.AdamW([leaf(0, 0)], betas=(0.9, 1)), "AdamW: beta2"),
        (lambda: optim.Adam([leaf([0, 0], [1])]).step(), r"\(2,\) .* \(1,\)"),
        (lambda: optim.clip_grad_norm([leaf(0, 0)], 0), "max_norm"),
        (lambda: optim.cosine_decay(warmup=100), "warmup is a share"),
        (lambda: optim.step_decay(at=(30, 60)), "at is a share"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_schedules():
    def factors(schedule, steps):
        return pytest.approx([schedule(step, steps) for step in range(steps)])

    assert factors(optim.cosine_decay(), 3) == [1, 0.75, 0.25]
    assert factors(optim.cosine_decay(warmup=0.5, final=0.2), 4) == [0.5, 1, 1, 0.6]
    assert factors(optim.step_decay(), 4) == [1, 1, 0.1, 0.01]
    assert factors(optim.exponential_decay(0.001), 3) == [1, 0.1, 0.01]


def test_scale_lr_slows_only_the_chosen_parameters():
    slow, fast = (Tensor(np.zeros(2, np.float32), requires_grad=True) for _ in range(2))
    optimizer = optim.SGD([slow, fast], lr=1.0)
    assert "lr_scales" not in optimizer.settings()  # so checkpoints from without it resume
    assert optimizer.scale_lr([slow], 0.25).settings()["lr_scales"] == [0.25, 1.0]
    (slow + fast).sum().backward()
    optimizer.step(lr_factor=0.5)
    assert (slow.numpy()[0], fast.numpy()[0]) == (-0.125, -0.5)
    with pytest.raises(ValueError, match="does not hold"):
        optimizer.scale_lr([Tensor(np.zeros(1))], 0.5)
