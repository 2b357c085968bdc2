"""What one thread does with a network for a moment, no other thread sees."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import optim
from scratchnet import Tensor, check, dispatch, manual_seed, nn, no_grad, reference_mode
from scratchnet.modes import recording
from scratchnet.nn.inference import evaluating

X = np.random.default_rng(0).normal(2, 1, (4, 1, 5, 5)).astype(np.float32)
BATCH = nn.Examples(X, [0, 1, 0, 1])


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class Pause(nn.Module):
    """At its next call, waits while another thread runs `meanwhile`."""

    meanwhile = None

    def forward(self, x):
        meanwhile, self.meanwhile = self.meanwhile, None
        if meanwhile:
            in_another_thread(meanwhile)
        return x


def network():
    manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm(2), nn.Dropout(), nn.Flatten(), nn.Linear(18, 2), Pause()
    return nn.Sequential(*layers)


USES = [
    lambda model: nn.predict(model, X),
    lambda model: nn.grad_cam(model, X, "1"),
    lambda model: nn.summary(model, X.shape),
]


@pytest.mark.parametrize("use", USES)
def test_a_training_step_in_the_midst_of_inference_is_the_usual_one(use):
    def step(model):
        nn.train_step(model, optim.SGD(model.parameters(), 0.1), nn.cross_entropy, BATCH)

    step(alone := network())
    model = network()
    model[-1].meanwhile = lambda: step(model)
    use(model)
    assert_equal(model.state_dict(), alone.state_dict())
    assert all(module.training for _, module in model.named_modules())


@pytest.mark.parametrize("use", USES)
def test_many_threads_get_the_answers_of_one(use):
    model = network()
    expected, before = [other(model) for other in USES], model.state_dict()
    found = []
    model[-1].meanwhile = lambda: found.extend(other(model) for other in USES)
    assert_equal(use(model), expected[USES.index(use)])
    with ThreadPoolExecutor(4) as pool:
        found += pool.map(lambda other: other(model), USES * 10)
    assert_equal(found, expected * 11)
    assert_equal(model.state_dict(), before)


def test_modes_hold_for_their_own_thread_and_block():
    model = network()

    def modes():
        return model[2].training, recording.get(), (not dispatch.mode.get().reference)

    with evaluating(model), no_grad(), reference_mode():
        assert (modes(), in_another_thread(modes)) == ((False,) * 3, (True,) * 3)
        in_another_thread(model.eval)
        model[2].train()
        assert model[2].training
    assert modes() == (False, True, True)


def test_recording_a_pytorch_module_ignores_other_threads():
    torch = pytest.importorskip("torch")

    class Busy(torch.nn.Sequential):
        def forward(self, x):
            in_another_thread(lambda: self[0](x + 1))
            return self[0](x)

    activations = check.record_activations(Busy(torch.nn.ReLU()), torch.ones(2))
    assert {name: x.tolist() for name, x in activations.items()} == {"0": [1, 1], "": [1, 1]}


def test_a_watcher_sees_only_its_own_thread():
    model, seen = nn.Identity(), []
    with model.watch(lambda name, layer, output: seen.append(output.item())):
        in_another_thread(lambda: model(Tensor(1.0)))
        model(Tensor(2.0))
    assert_array_equal(seen, [2])
