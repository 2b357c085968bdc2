import numpy as np
import pytest

from scratchnet import check, nn, ops

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_pytorch_passes_with_its_gradients_in_every_precision(dtype):
    seen = set()

    def conv(x, weight, bias):
        seen.add(x.dtype)
        return F.conv2d(x, weight, bias, padding=1)

    verdict = check.verify(conv, ops.conv2d, framework=torch, dtype=dtype, padding=1)
    assert verdict, str(verdict)
    assert (seen, verdict.compared[-1]) == ({dtype}, "gradient of bias")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("Linear", (3, 2)), ("BatchNorm2d", (3,)), ("GRU", (2, 3, 2)), ("MaxPool2d", (2,))],
)
def test_a_pytorch_layer_gets_the_weights_by_name_and_keeps_its_own(name, arguments):
    theirs = getattr(torch.nn, name)(*arguments)
    before = {key: x.clone() for key, x in theirs.state_dict().items()}
    check.assert_agrees(theirs, getattr(nn, name)(*arguments), framework=torch)
    assert all(torch.equal(x, before[key]) for key, x in theirs.state_dict().items())


def test_the_running_statistics_of_a_pytorch_layer_are_compared():
    verdict = check.verify(torch.nn.BatchNorm2d(3, momentum=0.9), nn.BatchNorm2d(3), framework=torch)
    assert verdict.cause == "momentum of the old"


def test_a_stack_of_layers_in_the_wrong_mode():
    ours, theirs = (m.Sequential(m.Conv2d(2, 3, 3), m.BatchNorm2d(3), m.Tanh()) for m in (nn, torch.nn))
    check.assert_agrees(theirs, ours, framework=torch)
    assert check.verify(theirs.eval(), ours, framework=torch).cause == "mode: evaluation"
    assert check.verify(theirs.train(), ours, framework=torch, dtype="bfloat16").compared == ["value"]
    with pytest.raises(ValueError, match=r"has the weights .*0\.weight"):
        check.verify(theirs[:1], ours, framework=torch)


class WrongBackward(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.tanh())
    backward = staticmethod(lambda context, dy: dy)


@pytest.mark.parametrize(
    ("function", "dtype", "fault"),
    [
        (torch.tanh_, "float32", "it changed x"),
        (WrongBackward.apply, "float32", "the gradient of x is off"),
        (lambda x: x.float().tanh(), "bfloat16", "the value is float32"),
        (lambda x: x.bfloat16().tanh(), "float32", "the value is bfloat16"),
    ],
)
def test_faults_show_through_the_adapter(function, dtype, fault):
    assert fault in repr(check.verify(function, ops.tanh, framework=torch, dtype=dtype))


def test_a_kernel_without_a_backward_pass_is_checked_by_its_values():
    assert check.verify(lambda x: x.detach().tanh(), ops.tanh, framework=torch).compared == ["value"]
    assert check.verify(WrongBackward.apply, ops.tanh, framework=torch, gradients=False)
    assert check.verify(lambda x: torch.from_numpy(np.tanh(x)), ops.tanh)


def test_gradients_follow_a_convention():
    def keras_like(x, weight, bias):
        return F.conv2d(x.permute(0, 3, 1, 2), weight.flip(2, 3), bias).permute(0, 2, 3, 1)

    assert (
        check.verify(keras_like, ops.conv2d, framework=torch).cause == "flipped kernel + axes: channels last"
    )


def test_routing_whose_couplings_get_no_gradient():
    def routing(u_hat):
        b = u_hat.new_zeros(u_hat.shape[:3])
        for _ in range(3):
            s = (b.softmax(2)[..., None] * u_hat).sum(1)
            v = s * (norm := s.norm(dim=-1, keepdim=True)) / (1 + norm**2)
            b = b + (u_hat * v[:, None]).sum(3).detach()
        return v

    assert check.verify(routing, ops.dynamic_routing, framework=torch).cause == "couplings detached"
