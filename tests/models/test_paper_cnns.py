import numpy as np
import pytest
from numpy.testing import assert_allclose
from scratchnet.examples.cnn_features_svm import WithFeatures, scatter

import scratchnet
from scratchnet import Tensor, check, models, nn
from scratchnet.models.region_cnn import classify, mse

pytest.importorskip("torch")
import torch

from tests.oracles import torch_paper_cnns as peer
from tests.oracles.torch_models import twin_of

rng = np.random.default_rng(0)
LABELS = np.arange(6) % 3


def assert_same_gradients(ours, theirs, our_loss, their_loss, *inputs):
    theirs = twin_of(ours, theirs).double()
    loss = our_loss(ours(*map(Tensor, inputs)), LABELS)
    expected = their_loss(theirs(*(torch.tensor(x).double() for x in inputs)), torch.tensor(LABELS))
    loss.backward()
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    mine = np.concatenate([weight.grad.numpy().ravel() for weight in ours.parameters()])
    other = np.concatenate([theirs.get_parameter(name).grad.ravel() for name, _ in ours.named_parameters()])
    assert check.relative_error(mine, other) < 1e-3


def test_the_tapped_cnn_and_its_loss_agree_with_pytorch():
    def loss(cross_entropy, scatter):
        return lambda outputs, labels: cross_entropy(outputs[0], labels) + scatter(outputs[1], labels)

    scratchnet.manual_seed(0)
    ours = WithFeatures(models.IsolatedCNN(19, 3, 1, size=48, batch_norm=True))
    ours.cnn.head[5].p = 0
    losses = loss(nn.cross_entropy, scatter), loss(torch.nn.functional.cross_entropy, peer.scatter)
    assert_same_gradients(ours, peer.TappedCNN(19, 3, 1, 1), *losses, rng.random((6, 1, 48, 48), np.float32))


def test_the_region_cnn_agrees_with_pytorch():
    scratchnet.manual_seed(0)
    inputs = rng.random((6, 2, 32, 32), np.float32), rng.random((6, 4), np.float32)
    losses = nn.cross_entropy, torch.nn.functional.cross_entropy
    assert_same_gradients(models.RegionCNN(3, dropout=0), peer.RegionCNN(3), *losses, *inputs)


@pytest.mark.parametrize(
    ("feature", "share"), [([0, 0, 5, 5], 0), ([0, 5, 0, 5], 1), ([0, 2, 4, 6], 4 / 20), ([0, 0, 0, 0], 0)]
)
def test_scatter_is_the_share_of_variance_within_classes(feature, share):
    features = Tensor(np.array(feature, np.float32)[:, None], requires_grad=True)
    value = scatter(features, np.array([0, 0, 1, 1]))
    value.backward()
    assert value.item() == pytest.approx(share / 1.01)
    assert np.isfinite(features.grad.numpy()).all()


def test_the_last_layer_as_a_matrix_gives_the_networks_answer_for_either_side():
    cnn, images, moments = models.RegionCNN(3), rng.random((6, 2, 32, 32)), rng.random((6, 4))
    logits = sum(nn.predict(cnn, (x, moments)) for x in (images, images[..., ::-1])) / 2
    for x in (images, images[..., ::-1]):
        found = classify(cnn.last_layer(), cnn.mirrored_features(x, moments))
        assert_allclose(found, torch.tensor(logits).softmax(1), atol=1e-5)


def test_the_mse_of_a_stack_of_last_layers():
    hidden, labels = np.array([[1.0], [-1.0]]), np.array([0, 1])
    unsure, right, wrong = np.zeros((2, 2)), [[900, -900], [0, 0]], [[-900, 900], [0, 0]]
    assert_allclose(mse(classify(np.array([unsure, right, wrong]), hidden), labels), [0.25, 0, 1])
