import numpy as np
import pytest

import scratchnet
from scratchnet import check, models, nn

torch = pytest.importorskip("torch")
from tests.oracles import torch_models  # noqa: E402

X = np.random.default_rng(0).standard_normal((2, 2, 8, 8)).astype(np.float32)


def layers(m):
    upsample = m.Upsample(None, 2, "bilinear")
    head = m.Sequential(m.Flatten(), m.Linear(4 * 8 * 8, 3))
    return m.Sequential(
        m.Conv2d(2, 4, 3, padding=1), m.BatchNorm2d(4), m.ReLU(), m.MaxPool2d(2), upsample, head
    )


@pytest.fixture
def theirs():
    torch.manual_seed(0)
    return layers(torch.nn).eval()


def verdict_on(theirs, keep=lambda name: True, dtype=torch.float32, **options):
    x = torch.tensor(X).to(dtype)
    activations = check.record_activations(theirs.to(dtype), x)
    kept = {name: value for name, value in activations.items() if keep(name)}
    return check.verify_network(layers(nn), theirs.state_dict(), x, kept, **options)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_right_network_agrees_layer_by_layer_and_from_end_to_end(theirs, dtype):
    verdict = verdict_on(theirs, dtype=dtype)
    assert verdict, str(verdict)
    assert [layer.name for layer in verdict.layers] == ["0", "1", "2", "3", "4", "5.0", "5.1", "5", ""]
    assert verdict_on(theirs, lambda name: name == "", dtype)


@pytest.mark.parametrize(
    ("index", "change", "cause"),
    [
        (0, {"padding_mode": "reflect"}, "border: reflect"),
        (1, {"eps": 1e-3}, "eps: 0.001"),
        (1, {"training": True}, "mode: training"),
        (4, {"align_corners": True}, "sampling: align_corners"),
        (4, {"mode": "bicubic"}, ""),
    ],
)
def test_only_the_layer_at_fault_is_blamed_and_its_cause_is_named(theirs, index, change, cause):
    vars(theirs[index]).update(change)
    verdict = verdict_on(theirs)
    assert [(layer.name, layer.cause) for layer in verdict.layers if not layer.report] == [
        (str(index), cause)
    ]
    assert f"first diverges at {index}" in repr(verdict)
    assert "the value at (" in str(verdict)


def test_two_faults_are_both_found(theirs):
    theirs[1].eps, theirs[4].align_corners = 0.5, True
    verdict = verdict_on(theirs)
    assert verdict.first.name == "1"
    assert "also at 4 (Upsample)" in str(verdict)


def test_with_some_activations_missing_the_range_is_named(theirs):
    theirs[1].eps = 0.5
    verdict = verdict_on(theirs, lambda name: name in ("0", "3", ""))
    assert (verdict.first.name, verdict.first.unseen) == ("3", ["1", "2"])
    assert "or a layer from 1 on" in repr(verdict)


def test_an_in_place_relu_spoils_only_an_activation_that_was_not_copied(theirs):
    theirs[2].inplace, spoiled = True, {}
    assert verdict_on(theirs)
    theirs[1].register_forward_hook(lambda layer, inputs, output: spoiled.update({"1": output}))
    theirs(torch.tensor(X))
    assert check.verify_network(layers(nn), theirs.state_dict(), X, spoiled).first.cause == "a ReLU"


def test_channels_last_activations_from_a_file(theirs, tmp_path):
    activations = {name: x.numpy() for name, x in check.record_activations(theirs, torch.tensor(X)).items()}
    last = {name: np.moveaxis(x, 1, -1) for name, x in activations.items() if x.ndim == 4}
    np.savez(tmp_path / "last.npz", **last, typo=X)
    with np.load(tmp_path / "last.npz") as saved:
        arguments = layers(nn), theirs.state_dict()
        verdict = check.verify_network(*arguments, np.moveaxis(X, 1, -1), saved, channels_last=True)
        assert (bool(verdict), verdict.unused) == (True, ["typo"])
        assert "pass channels_last=True" in str(check.verify_network(*arguments, X, saved))


def test_a_nan_or_another_shape_is_reported_and_later_layers_still_run(theirs):
    activations = check.record_activations(theirs, torch.tensor(X))
    activations["0"][0, 0, 0, 0], activations["3"] = torch.nan, activations["3"][:, :1]
    verdict = check.verify_network(layers(nn), theirs.state_dict(), X, activations)
    faults = [layer.report.faults[0][:19] for layer in verdict.layers if not layer.report]
    assert (faults, len(verdict.layers)) == (["the value is NaN wh", "the value has shape"], 9)


def test_a_layer_that_runs_twice_and_one_with_two_outputs():
    ours, theirs = (m.Sequential(shared := m.Linear(8, 8), shared, m.GRU(8, 3)) for m in (nn, torch.nn))
    x = torch.tensor(X[0])
    verdict = check.verify_network(ours, theirs.state_dict(), x, check.record_activations(theirs, x))
    assert verdict, str(verdict)
    assert [layer.name for layer in verdict.layers] == ["0", "0#2", "2", ""]
    assert list(verdict.layers[2].report.errors) == ["value", "output 1"]


def test_activations_as_another_language_saves_them(theirs):
    activations = check.record_activations(theirs, torch.tensor(X[:1]))
    arguments = (
        layers(nn),
        theirs.state_dict(),
        X[:1],
        {k: x.squeeze().double() for k, x in activations.items()},
    )
    assert "pass dtype='float32'" in str(check.verify_network(*arguments))
    assert check.verify_network(*arguments, dtype="float32")


def test_a_square_matrix_that_was_not_transposed():
    ours, x = nn.Linear(8, 8, bias=False), X[0, 0]
    verdict = check.verify_network(ours, None, x, {"": x @ ours.weight.numpy()})
    assert verdict.first.cause == "weights: (in, out)"


def test_a_unet_agrees_and_our_model_is_left_as_it_was():
    scratchnet.manual_seed(0)
    ours, theirs = models.UNet(2, widths=(4, 8)), torch_models.UNet(2, widths=(4, 8))
    before, activations = ours.state_dict(), check.record_activations(theirs, torch.tensor(X))
    verdict = check.verify_network(ours, theirs.state_dict(), X, activations, training=True)
    assert verdict, str(verdict)
    np.testing.assert_equal(ours.state_dict(), before)


def test_bad_input_is_named(theirs):
    with pytest.raises(ValueError, match="no activation has a layer's name"):
        check.verify_network(layers(nn), None, X, {"conv1": X, "0": ()})
    with pytest.raises(ValueError, match="is missing"):
        check.verify_network(layers(nn), {}, X, {"0": X})
    with pytest.raises(TypeError, match="one of our models"):
        check.verify_network(theirs, None, X, {"0": X})
