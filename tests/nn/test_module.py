import copy

import numpy as np
import pytest

from scratchnet import Tensor, nn


class Tree(nn.Module):
    def __init__(self):
        self.blocks = [nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm(3))]
        self.heads = {"type": nn.Linear(3, 2, bias=False)}
        self.again = self.heads["type"]
        self.scratch = Tensor(np.ones(2))


def test_names_follow_attributes_lists_and_dicts():
    own = [
        "blocks.0.0.weight",
        "blocks.0.0.bias",
        "blocks.0.1.weight",
        "blocks.0.1.bias",
        "heads.type.weight",
    ]
    kept = [f"blocks.0.1.{name}" for name in ("running_mean", "running_var", "num_batches_tracked")]
    assert [name for name, _ in Tree().named_parameters()] == own  # the shared layer counts once
    assert set(Tree().state_dict()) == {*own, *kept, "again.weight"}


def test_a_state_dict_is_a_copy_both_ways():
    source, target = Tree(), Tree()
    state = source.state_dict()
    target.load_state_dict(state)
    for array in state.values():
        array += 1
    np.testing.assert_equal(target.state_dict(), source.state_dict())
    assert not np.array_equal(source.state_dict()["again.weight"], state["again.weight"])


def test_loading_and_casting_keep_the_memory_order():
    model = nn.Conv2d(2, 3, 3)
    model.load_state_dict({name: array.astype(np.float64) for name, array in model.state_dict().items()})
    assert model.weight.dtype == np.float32
    assert model.weight.data.transpose(2, 3, 1, 0).flags.c_contiguous
    assert model.astype(np.float64).weight.dtype == np.float64
    assert model.weight.data.transpose(2, 3, 1, 0).flags.c_contiguous


def test_a_state_dict_that_does_not_fit_names_the_keys_and_changes_nothing():
    model, state = Tree(), Tree().state_dict()
    before = model.state_dict()
    state["extra"], state["again.weight"] = state.pop("blocks.0.0.bias"), np.zeros((3, 2))
    message = (
        r"again.weight has shape \(3, 2\), not \(2, 3\); blocks.0.0.bias is missing; extra is unexpected"
    )
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(state)
    with pytest.raises(ValueError, match=r"again\.weight holds <U1"):
        model.load_state_dict(Tree().state_dict() | {"again.weight": np.full((2, 3), "a")})
    np.testing.assert_equal(model.state_dict(), before)


def test_loose_loading_takes_what_matches_but_needs_one_match():
    model = nn.Linear(2, 1)
    model.load_state_dict({"bias": [5.0], "other": [1.0]}, strict=False)
    assert model.bias.item() == 5
    with pytest.raises(ValueError, match=r"module\.bias is unexpected"):
        model.load_state_dict({"module.bias": [5.0]}, strict=False)


def test_modes_reach_every_layer():
    model = Tree().eval()
    assert not model.blocks[0][1].training
    assert model.train().blocks[0][1].training


def test_watching_sees_and_replaces_outputs_within_the_block_only():
    model, x, seen = nn.Sequential(nn.ReLU(), nn.Identity()), Tensor(np.float32([-1, 2])), []

    def watcher(name, module, output):
        seen.append(name)
        return output * 10 if module is model[0] else None

    with model.watch(watcher):
        assert model(x).numpy().tolist() == [0, 20]
    assert model(x).numpy().tolist() == [0, 2]
    assert seen == ["0", "1", ""]


def test_a_slice_of_a_sequential_shares_its_layers():
    model = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1))
    assert len(model[1:]) == 2
    assert model[1:][-1] is model[2]
    with pytest.raises(TypeError, match="item 1 is a type"):
        nn.Sequential(nn.ReLU(), nn.ReLU)


def test_a_deep_copy_learns_alone():
    model = nn.Linear(2, 1)
    model(Tensor(np.float32([[1, 2]]))).sum().backward()
    other = copy.deepcopy(model)
    other.zero_grad()
    other(Tensor(np.float32([[3, 4]]))).sum().backward()
    assert model.weight.grad.numpy().tolist() == [[1, 2]]
    assert other.weight.grad.numpy().tolist() == [[3, 4]]


def test_bad_devices_and_dtypes_are_named():
    with pytest.raises(ValueError, match="'gpu'"):
        Tree().to("gpu")
    with pytest.raises(TypeError, match="float16"):
        Tree().astype(np.float16)


def test_a_path_is_no_state_dict():
    with pytest.raises(TypeError, match=r"np\.load\(path\)"):
        Tree().load_state_dict("weights.npz")


@pytest.mark.parametrize("setting", [{"momentum": None}, {"momentum": 90}, {"eps": None}, {"eps": -1}])
def test_batch_norm_refuses_settings_that_would_spoil_its_statistics(setting):
    with pytest.raises(ValueError, match=f"BatchNorm: {next(iter(setting))}"):
        nn.BatchNorm(3, **setting)
