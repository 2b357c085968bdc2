"""A checkpoint is resumed by the run that wrote it, and by no other."""

import functools

import numpy as np
import pytest

import optim
from scratchnet import manual_seed, nn, ops
from scratchnet.data import Augment

IMAGES = np.random.default_rng(0).standard_normal((24, 1, 4, 4), np.float32)
ROWS = nn.Examples(IMAGES, np.r_[2, np.arange(23) % 2])  # class 2 is rare


class Own(nn.Module):
    def __init__(self, gain=1.0, p=0.2):
        self.apply = lambda x, training: ops.dropout(x * gain, p, training)

    def forward(self, x):
        return self.apply(x, self.training)


def build(seed=0, middle=nn.ReLU, own=Own, momentum=0.1, init=nn.init.glorot_uniform, prepare=id):
    if seed is not None:
        manual_seed(seed)
    first = nn.Linear(16, 6, init=init)
    model = nn.Sequential(
        nn.Flatten(), first, nn.BatchNorm(6, momentum=momentum), middle(), own(), nn.Linear(6, 3)
    )
    prepare(model)
    return model


def fit(path, model, loss=nn.cross_entropy, **options):
    usual = {"epochs": 3, "batch_size": 4, "augment": Augment(), "schedule": optim.cosine_decay()}
    optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9)
    return nn.fit(model, optimizer, loss, ROWS[:16], checkpoint=path, progress=False, **usual | options)


def freeze(model):
    model[1].weight.requires_grad = False


def load(value):
    return lambda model: model[1].load_state_dict({"bias": np.full(6, value)}, strict=False)


def stopping(at):
    """The usual schedule, with a Ctrl-C at that step."""

    def schedule(step, steps):
        if step == at:
            raise KeyboardInterrupt
        return optim.cosine_decay()(step, steps)

    return schedule


@pytest.mark.parametrize(
    ("network", "options", "named"),
    [
        ({"middle": nn.Tanh}, {}, "the layer '3'"),
        ({"momentum": 0.5}, {}, "the layer '2'"),
        ({"own": lambda: Own(gain=1.1)}, {}, "what the network computes"),
        ({"own": lambda: Own(p=0.4)}, {}, "what the network computes"),
        ({"seed": 1}, {}, "the seed"),
        ({"init": nn.init.he_normal}, {}, "the initial weights"),
        ({"prepare": load(1), "seed": None}, {}, "the weights that were loaded"),
        ({"prepare": freeze}, {}, "the weights that are frozen"),
        ({"prepare": lambda model: model.astype(np.float64)}, {}, "the weights' dtype"),
        ({}, {"loss": lambda z, y: nn.cross_entropy(z, y) * 1.0001}, "the loss"),
        ({}, {"loss": functools.partial(nn.cross_entropy, weight=[1, 1, 3])}, "the loss"),
        ({}, {"augment": None}, "the augmentation"),
        ({}, {"augment": Augment(intensity=0.15)}, "the augmentation"),
        ({}, {"schedule": None}, "the schedule"),
        ({}, {"schedule": optim.cosine_decay(final=0.1), "epochs": 5}, "the schedule"),
        ({}, {"epochs": 2}, "epochs, which was 3"),
        ({}, {"batch_size": 8}, "batch_size, which was 4"),
    ],
)
def test_another_run_is_refused_by_name_and_nothing_changes(tmp_path, network, options, named):
    path = tmp_path / "run.npz"
    fit(path, build())
    saved, model = path.read_bytes(), build(**network)
    weights = model.state_dict()
    for _ in range(2):
        with pytest.raises(ValueError, match=f"from another run: it differs in {named}"):
            fit(path, model, **options)
    assert path.read_bytes() == saved
    np.testing.assert_equal(model.state_dict(), weights)


def test_another_score_or_less_patience_is_refused(tmp_path):
    options = {"validation": ROWS[16:], "score": lambda z, y: z.mean(), "patience": 2}
    fit(tmp_path / "run.npz", build(), **options)
    for change, named in ({"score": lambda z, y: z.max()}, "the score"), ({"patience": 1}, "patience"):
        with pytest.raises(ValueError, match=f"differs in {named}"):
            fit(tmp_path / "run.npz", build(), **options | change)
    assert fit(tmp_path / "run.npz", build(), **options | {"patience": None}).epochs == 3


def test_functions_are_known_by_their_results_however_they_are_wrapped(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "run.npz", build(), schedule=stopping(at=5))
    wrapped = {"loss": functools.partial(nn.cross_entropy, weight=None), "augment": Augment().__call__}
    assert fit(tmp_path / "run.npz", build(), **wrapped).loss == fit(None, build()).loss


@pytest.mark.parametrize("how", ["no seed", "same model", "same model, seeded again", "smaller batches"])
def test_a_stopped_run_goes_on(tmp_path, how):
    path, seed = tmp_path / "run.npz", None if how == "no seed" else 0
    model = build(seed, prepare=load(1))
    with pytest.raises(KeyboardInterrupt):
        fit(path, model, schedule=stopping(at=5))
    (first,) = nn.load_checkpoint(path)[0]["history"]["seconds"]
    if how == "same model, seeded again":
        manual_seed(0)
    model = model if how.startswith("same model") else build(seed, prepare=load(1))
    options = {"batch_size": 2} if how == "smaller batches" else {}
    history = fit(path, model, **options)
    assert (history.epochs, history.seconds[0]) == (3, first)
    longer = fit(path, build(seed, prepare=load(1)), epochs=4, **options)
    assert longer.seconds[:-1] == history.seconds


def test_functions_with_randomness_of_their_own_are_known_by_name(tmp_path):
    own = np.random.default_rng(0)

    def noisy(inputs, targets, generator):
        return (inputs[0] + own.normal(size=inputs[0].shape),), targets

    first = fit(tmp_path / "run.npz", build(), augment=noisy)
    assert fit(tmp_path / "run.npz", build(), augment=noisy) == first
    with pytest.raises(ValueError, match="differs in the loss"):
        fit(tmp_path / "run.npz", build(), nn.margin_loss, augment=noisy)
