import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet import Tensor, manual_seed, nn, no_grad, ops


class Reader(nn.Module):
    """Scores that are weighted sums of the cells of its input."""

    def __init__(self, weights):
        self.map, self.weights = nn.Identity(), nn.Parameter(np.float32(weights))

    def forward(self, x):
        A = self.map(x)
        return A, A.flatten(1) @ self.weights


def test_a_worked_example():
    A = [[[[1, 2], [3, 4]], [[4, 0], [0, 12]]]]
    # Class 0 is 4 times channel 0's last cell, minus channel 1's first cell. So α = (1, -1/4).
    model = Reader(np.transpose([[0, 0, 0, 4, -1, 0, 0, 0], [-1] * 8]))
    assert_allclose(nn.grad_cam(model, A, "map"), [[[0, 2 / 3], [1, 1 / 3]]], atol=1e-7)
    assert_allclose(nn.grad_cam(model, A, model.map, pooled=False), [[[0, 0], [0, 1]]])
    assert not nn.grad_cam(model, A, "map", classes=1).any()


@pytest.mark.parametrize(
    "ending", [lambda z: z, lambda z: z[:, 0], ops.sigmoid, lambda z: ops.sigmoid(z).reshape(-1)]
)
def test_a_single_score_stands_for_two_classes(ending):
    class OneScore(Reader):
        def forward(self, x):
            return ending(super().forward(x)[1])

    model = OneScore([[1], [-1]])  # the left cell speaks for class 1, and the right one for class 0
    A, left, right = [[[[2, 1]]], [[[1, 2]]]], [[1, 0]], [[0, 1]]
    for classes, expected in (None, [left, right]), (0, [right, right]), ([1, 1], [left, left]):
        assert_allclose(nn.grad_cam(model, A, "map", classes, pooled=False), expected)
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.grad_cam(model, A, "map", 2)


def network(lib):
    stage = [lib.Conv2d(1, 4, 3, padding=1), lib.BatchNorm2d(4), lib.ReLU(), lib.MaxPool2d(2)]
    head = [lib.Conv2d(4, 4, 3, padding=1), lib.BatchNorm2d(4), lib.ReLU(), lib.Flatten(), lib.Dropout(0.5)]
    return lib.Sequential(*stage, *head, lib.Linear(64, 3))


X = np.random.default_rng(0).normal(size=(5, 1, 8, 8)).astype(np.float32)


@pytest.mark.parametrize("classes", [None, [0, 1, 2, 0, 1]])
@pytest.mark.parametrize("pooled", [True, False])
def test_against_pytorch(pooled, classes):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    ours, theirs = network(nn), network(torch.nn)
    theirs(torch.tensor(X))  # moves the running statistics
    ours.load_state_dict(theirs.eval().state_dict())
    found = nn.grad_cam(ours, X, "3", classes, pooled=pooled, batch_size=2)
    for row, x in enumerate(torch.tensor(X)):
        A = theirs[:4](x[None])
        scores = theirs[4:](A)[0]
        (dA,) = torch.autograd.grad(scores[classes[row]] if classes else scores.max(), A)
        L = ((dA.mean((2, 3), keepdim=True) if pooled else dA) * A).sum(1).relu()[0].detach()
        assert_allclose(found[row], L / L.max().clamp(min=1e-30), atol=1e-4)
    assert found.max() == 1


def test_frozen_or_not_the_model_is_left_as_it_was():
    manual_seed(0)
    model = network(nn)
    expected = nn.grad_cam(model, X, "2")
    model[0].weight.requires_grad = False
    model[1].eval()
    model[-1].bias.grad = earlier = Tensor(np.ones(3, np.float32))
    before = model.state_dict()
    with no_grad():
        assert_array_equal(nn.grad_cam(model, X, "2"), expected)
        assert not model[-1](Tensor(np.ones((1, 64), np.float32))).requires_grad
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.grad_cam(model, X, "2", classes=3)
    assert [p.grad for p in model.parameters()] == [None] * 9 + [earlier]
    assert [p.requires_grad for p in model.parameters()] == [False] + [True] * 9
    assert (model[1].training, model[5].training) == (False, True)
    np.testing.assert_equal(model.state_dict(), before)


def test_refusals():
    relu = nn.ReLU()
    for model, layer, message in [
        (network(nn), "conv", "'conv' is not among"),
        (network(nn), relu, "this ReLU is not among"),
        (network(nn), "7", r"'7' must give one tensor of the shape \(N, C, h, w\)"),
        (network(nn)[:3], "2", "no class scores"),
        (nn.Sequential(relu, relu, nn.Flatten()), relu, "ran 2 times"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.grad_cam(model, X, layer)
    with pytest.raises(ValueError, match=f"one index, or {len(X)}, not"):
        nn.grad_cam(network(nn), X, "2", classes=[0] * (len(X) + 1))
