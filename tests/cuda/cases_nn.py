"""Optimisers, layers and training, on the device."""

from unittest import mock

import numpy as np

import optim
import scratchnet
from scratchnet import Tensor, models, nn, ops
from scratchnet.kernels import gpu


def case_optimisers(device, large):
    """The state is made on the CPU, and has to follow the model."""
    results = []
    for make in (
        lambda parameters: optim.SGD(parameters, 0.1),
        lambda parameters: optim.SGD(parameters, 0.1, 0.9, weight_decay=0.1, nesterov=True),
        lambda parameters: optim.Adam(parameters, 0.1, weight_decay=0.1),
        lambda parameters: optim.AdamW(parameters, 0.1, max_grad_norm=0.5),
    ):
        scratchnet.manual_seed(0)
        model = nn.Conv2d(*((67, 130) if large else (2, 3)), 3)
        optimizer = make(model.parameters())
        for place in ("cpu", device, device):
            for parameter in model.to(place).parameters():
                parameter.grad = Tensor(nn.init.normal(parameter.shape, 1)).to(place)
            optimizer.step()
        results += [*model.state_dict().values(), *optimizer.state_dict().values()]
    return results


def case_unet_training(device, large):
    scratchnet.manual_seed(0)
    model = models.UNet(widths=(16, 32, 64) if large else (2, 3)).to(device)
    images = np.random.default_rng(0).random((8, 1, 61, 70) if large else (2, 1, 4, 3), np.float32)
    examples = nn.Examples(images, images > 0.5)

    def loss(logits, masks):
        return nn.binary_cross_entropy_with_logits(logits, masks) + nn.dice_loss(ops.sigmoid(logits), masks)

    optimizer = optim.SGD(model.parameters(), 0.05, momentum=0.9, max_grad_norm=1)
    untrained = [nn.predict(model, images)] if large else []  # later, rounding flips some ReLUs and pools
    losses = nn.fit(model, optimizer, loss, examples, epochs=2, progress=False).loss
    backend = gpu.backend() if device == "cuda" else mock.Mock()
    with mock.patch.object(backend, "download", wraps=backend.download) as download:
        losses.append(nn.train_step(model.train(), optimizer, loss, examples))
    assert [call.args[0].size for call in download.mock_calls] in ([], [1]), "only the loss may come back"
    return [np.float32(losses), *untrained]


def case_layers(device, large):
    scratchnet.manual_seed(0)
    width, side = (32, 24) if large else (2, 2)
    x = Tensor(nn.init.normal((2, width, side, side), 1), requires_grad=True)
    gate, gru = nn.SCSE(width).to(device), nn.GRU(side, width, bidirectional=True).to(device)
    states, last = gru(gate(x.to(device)).mean(axis=1))
    (states.sum() + (last * last).sum()).backward()
    return [states.numpy(), x.grad.numpy(), *[parameter.grad.numpy() for parameter in gru.parameters()]]
