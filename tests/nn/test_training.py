import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import optim
import scratchnet
from scratchnet import nn
from scratchnet.data import Augment
from scratchnet.kernels import DeviceMemoryError

rng = np.random.default_rng(0)
IMAGES = rng.standard_normal((29, 1, 4, 4), np.float32)
ROWS = nn.Examples(IMAGES, (IMAGES.sum(axis=(1, 2, 3)) > 0).astype(int), groups=np.arange(29) // 3)


def train(seed=0, loss=nn.cross_entropy, rows=ROWS[:21], lr=0.05, width=8, **options):
    """Uses all that a checkpoint must capture: batch norm, dropout, shuffling, augmenting, a schedule."""
    scratchnet.manual_seed(seed)
    layers = (
        nn.Flatten(),
        nn.Linear(16, width),
        nn.BatchNorm(width),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(width, 2),
    )
    model = nn.Sequential(*layers)
    options = {"epochs": 6, "batch_size": 5, "validation": ROWS[21:], "progress": False} | options
    optimizer = optim.AdamW(model.parameters(), lr, max_grad_norm=1)
    return model, nn.fit(
        model, optimizer, loss, rows, augment=Augment(), schedule=optim.cosine_decay(0.1), **options
    )


def failing_at(call, failure):
    """A loss that goes wrong at that call. An epoch makes four to train, two to validate and one to save."""
    calls = iter(range(1000))

    def loss(logits, labels):
        value = nn.cross_entropy(logits, labels)
        return failure(value) if next(calls) == call else value

    return loss


def raising(error):
    def failure(_):
        raise error

    return failure


def assert_same_run(one, other):
    np.testing.assert_equal(one[0].state_dict(), other[0].state_dict())
    assert (one[1].loss, one[1].validation_loss) == (other[1].loss, other[1].validation_loss)


def test_it_learns_and_a_seed_repeats_it():
    model, history = train(epochs=30, validation=None)
    assert (nn.predict(model, IMAGES[:21], batch_size=4).argmax(axis=1) == ROWS.targets[0][:21]).mean() > 0.85
    assert (history.epochs, history.best_epoch, model.training) == (30, 30, False)
    assert_same_run(train(), train())
    assert train(seed=1)[1].loss != train()[1].loss


@pytest.mark.parametrize("call", [2, 8, 23, 33])
@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (raising(KeyboardInterrupt), KeyboardInterrupt),
        (raising(DeviceMemoryError), DeviceMemoryError),
        (lambda value: value * np.nan, nn.DivergedError),
    ],
)
def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, call, failure, error):
    path = tmp_path / "new" / "run.npz"
    with pytest.raises(error, match="kept in .*run.npz" if call >= 6 else None):
        train(loss=failing_at(call, failure), checkpoint=path)
    assert_same_run(train(checkpoint=path), train())


def test_a_process_killed_while_it_saves_resumes_to_the_same_weights(tmp_path):
    program = f"""
import os, pathlib
from tests.nn.test_training import train
path = pathlib.Path({str(tmp_path / "run.npz")!r})
os.fsync = lambda file: path.exists() and (os.ftruncate(file, 100), os._exit(9))
train(checkpoint=path)"""
    assert subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode == 9
    assert len(nn.load_checkpoint(tmp_path / "run.npz")[0]["history"]["loss"]) == 1
    assert_same_run(train(checkpoint=tmp_path / "run.npz"), train())
    assert [path.name for path in tmp_path.iterdir()] == ["run.npz"]


def test_a_finished_run_is_not_trained_again_and_leaves_the_same_random_state(tmp_path):
    first, after_first = train(checkpoint=tmp_path / "run.npz"), nn.init.normal((3,), 1)
    assert_same_run(train(checkpoint=tmp_path / "run.npz"), first)
    assert train(checkpoint=tmp_path / "run.npz")[1].seconds == first[1].seconds
    np.testing.assert_array_equal(nn.init.normal((3,), 1), after_first)


def test_weights_that_turn_nan_in_the_last_step_are_not_saved(tmp_path):
    def nan_gradient(value):
        return scratchnet.Tensor.from_op(
            "bad", value.data, (value, lambda upstream: np.full_like(upstream, np.nan))
        )

    with pytest.raises(nn.DivergedError, match=r"1\.weight is NaN"):
        train(loss=failing_at(8, nan_gradient), validation=None, checkpoint=tmp_path / "run.npz")
    assert all(
        np.isfinite(array).all() for array in nn.load_checkpoint(tmp_path / "run.npz")[1]["model"].values()
    )


@pytest.mark.parametrize(
    ("change", "message"), [({"rows": ROWS[:18]}, "data"), ({"lr": 1}, "lr"), ({"width": 3}, "1.weight")]
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, change, message):
    path = tmp_path / "run.npz"
    train(epochs=1, checkpoint=path)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match=f"run.npz is from another run.*{message}"):
        train(checkpoint=path, **change)
    assert path.read_bytes() == saved


def test_a_file_that_is_no_checkpoint_is_named_and_kept(tmp_path):
    train(epochs=1, checkpoint=tmp_path / "whole.npz")
    np.savez(tmp_path / "other.npz", x=[1])
    for content in (
        b"",
        b"notes",
        (tmp_path / "whole.npz").read_bytes()[:900],
        (tmp_path / "other.npz").read_bytes(),
    ):
        (tmp_path / "run.npz").write_bytes(content)
        with pytest.raises(ValueError, match=r"run\.npz is damaged"):
            train(checkpoint=tmp_path / "run.npz")
        assert (tmp_path / "run.npz").read_bytes() == content
    nn.save_checkpoint(tmp_path / "run.npz", {"checkpoint_format": 99}, {})
    with pytest.raises(ValueError, match="newer scratchnet"):
        train(checkpoint=tmp_path / "run.npz")


def test_after_a_nan_the_model_is_back_at_its_best():
    model, factors = nn.Linear(1, 1, bias=False, init=nn.init.zeros), [1, np.nan, 1]
    setup = model, optim.SGD(model.parameters(), 0.25), nn.mse_loss, nn.Examples([[1]], [[2]])
    with pytest.raises(nn.DivergedError, match="lower the learning rate"):
        nn.fit(*setup, epochs=3, schedule=lambda step, _: factors[step], progress=False)
    assert model.weight.item() == 1


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    """Written out here, so that no change to the code can change it."""
    settings = {"lr": 0.25, "momentum": 0.5, "weight_decay": 0.0, "nesterov": False, "max_grad_norm": None}
    header = {
        "checkpoint_format": 1,
        "run": {"data": [775923062], "score": False, "optimizer": "SGD", **settings},
        "history": {"loss": [4.0], "validation_loss": [], "validation_score": [], "seconds": [0.1]},
        "random": {"bit_generator": "PCG64", "state": {"state": 1, "inc": 3}, "has_uint32": 0, "uinteger": 0},
    }
    arrays = {"model/weight": [[1.0]], "optimizer/steps": [1], "optimizer/0.velocity": [[-4.0]]}
    np.savez(tmp_path / "run.npz", header=json.dumps(header), **arrays)
    model, rows = nn.Linear(1, 1, bias=False), nn.Examples(np.float32([[1]]), np.float32([[2]]))
    optimizer = optim.SGD(model.parameters(), **settings)
    history = nn.fit(model, optimizer, nn.mse_loss, rows, epochs=2, checkpoint=tmp_path / "run.npz")
    assert (history.loss, model.weight.item()) == ([4, 1], 2)


def test_patience_stops_and_the_best_epoch_is_kept():
    scores, outputs = iter([1, 3, 2, 3, 9, 9]), []
    model, history = train(score=lambda logits, labels: (outputs.append(logits), next(scores))[1], patience=2)
    assert (history.validation_score, history.best_epoch) == ([1, 3, 2, 3], 2)
    np.testing.assert_allclose(nn.predict(model, IMAGES[21:]), outputs[1], atol=1e-6)

    model, history = train(epochs=40, patience=3)
    assert history.epochs == history.best_epoch + 3 < 40
    kept = nn.cross_entropy(model(scratchnet.Tensor(IMAGES[21:])), *ROWS[21:].targets).item()
    assert kept == pytest.approx(min(history.validation_loss), rel=1e-5)


def test_bad_setups_are_refused_before_training():
    with pytest.raises(ValueError, match="1 groups, such as 6, are in both"):
        train(loss=None, validation=ROWS[20:])
    with pytest.raises(ValueError, match="need `validation`"):
        train(loss=None, validation=None, patience=2)
    with pytest.raises(ValueError, match="batch_size"):
        train(loss=None, batch_size=0)
    with pytest.raises(TypeError, match=r"nn\.Examples"):
        train(loss=None, rows=(IMAGES, IMAGES))
    with pytest.raises(ValueError, match=r"\(29, 1, 4, 4\), \(3,\)"):
        nn.Examples(IMAGES, [0, 1, 0])
    with pytest.raises(ValueError, match="at least one"):
        ROWS[:0]


@pytest.mark.parametrize(
    ("rows", "size", "expected"),
    [(7, 3, [3, 4]), (8, 3, [3, 3, 2]), (6, 3, [3, 3]), (2, 1, [1, 1]), (1, 4, [1])],
)
def test_no_row_is_dropped_or_left_alone(rows, size, expected):
    assert [len(batch) for batch in ROWS[:rows].batches(size, np.arange(rows))] == expected
    assert ROWS[:rows].count_batches(size) == len(expected)


def test_several_inputs_outputs_and_targets():
    class Both(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1)

        def forward(self, a, b):
            return self.layer(a) + b, b

    a, b = rng.standard_normal((2, 16, 1))
    model, rows = Both(), nn.Examples((a, b), (2 * a, b))
    nn.fit(
        model,
        optim.SGD(model.parameters(), 0.2),
        lambda y, s, t: nn.mse_loss(y[0], s + t),
        rows,
        epochs=60,
        progress=False,
    )
    np.testing.assert_allclose(nn.predict(model, (a, b), batch_size=5), (2 * a + b, b), atol=1e-3)


def test_progress_and_curves(capsys):
    _, history = train(epochs=2, progress=True, score=lambda logits, labels: 0.5)
    assert "epoch 2/2" in (shown := capsys.readouterr().err)
    assert "validation_score=0.5" in shown
    losses, scores = history.plot().axes
    assert [[*line.get_ydata()] for line in losses.lines[:2]] == [history.loss, history.validation_loss]
    assert [*scores.lines[0].get_ydata()] == [0.5, 0.5]


def test_the_optimiser_of_an_earlier_model_is_refused():
    optimizer = optim.SGD(nn.Linear(16, 2).parameters())
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
    with pytest.raises(ValueError, match="none of this model's weights"):
        nn.fit(model, optimizer, nn.cross_entropy, ROWS, epochs=1, progress=False)


def test_one_number_does_not_turn_channels_into_rows():
    with pytest.raises(TypeError, match=r"examples\[\[3\]\]"):
        nn.Examples(IMAGES, IMAGES)[3]


def test_predict_names_an_output_that_it_cannot_join():
    class Named(nn.Module):
        def forward(self, x):
            return {"logits": x}

    with pytest.raises(TypeError, match="not a dict"):
        nn.predict(Named(), IMAGES)
