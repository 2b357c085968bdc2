"""Draw the manual's pictures, from phantoms: `python docs/draw_pictures.py [NAME...]`."""

import io
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import features
import optim
from scratchnet import Tensor, manual_seed, models, nn, ops
from scratchnet.data import make_phantoms

FOLDER = Path(__file__).with_name("pictures")
SCAN = make_phantoms(patients=1, slices=1).images[0]
BATCH = Tensor(SCAN[None, None] / 255)


def panels(count, height=2.3):
    figure = Figure(figsize=(min(2.3 * count, 11) if count > 2 else 7, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def gallery(images, height=2.3):
    figure, row = panels(len(images), height)
    for axes, (title, image) in zip(row, images.items(), strict=True):
        axes.imshow(np.squeeze(image), cmap="gray")
        axes.set_title(title, size=10)
        axes.set_axis_off()
    return figure


def tape():
    w, b = Tensor(np.ones((3, 1)), requires_grad=True), Tensor(np.zeros(1), requires_grad=True)
    loss = nn.mse_loss(ops.tanh(Tensor(np.ones((4, 3))) @ w + b), np.zeros((4, 1)))
    return nn.draw_graph(loss, w=w, b=b, loss=loss)


def activations():
    figure, row = panels(3)
    for axes, op in zip(row, (ops.relu, ops.sigmoid, ops.tanh), strict=True):
        x = Tensor(np.linspace(-3, 3, 301), requires_grad=True)
        y = op(x)
        y.sum().backward()
        axes.plot(x.numpy(), y.numpy(), label="value")
        axes.plot(x.numpy(), x.grad.numpy(), "--", label="gradient")
        axes.set_title(op.__name__, size=10)
    row[0].legend()
    return figure


def convolution():
    sobel = np.outer([1.0, 2, 1], [-1, 0, 1])
    kernels = {"edges, left to right": sobel, "edges, top to bottom": sobel.T, "7 × 7 mean": np.ones((7, 7))}
    results = {name: ops.conv2d(BATCH, Tensor(k[None, None])).numpy() for name, k in kernels.items()}
    return gallery({"a phantom": SCAN, **results})


def pooling():
    maps = [BATCH]
    for _ in range(3):
        maps.append(ops.max_pool2d(maps[-1], 2))
    return gallery({f"{x.shape[2]} × {x.shape[3]}": x.numpy() for x in maps})


def descent():
    steepness = np.array([1.0, 20.0])
    figure, (axes,) = panels(1, 2.6)
    u, v = np.meshgrid(np.linspace(-4.5, 1.5, 100), np.linspace(-1.2, 1.2, 100))
    axes.contour(u, v, np.sqrt(u**2 + steepness[1] * v**2), 8, colors="lightgrey")
    optimisers = {
        "SGD": lambda weights: optim.SGD(weights, lr=0.04),
        "with momentum": lambda weights: optim.SGD(weights, lr=0.02, momentum=0.7),
        "Adam": lambda weights: optim.Adam(weights, lr=0.25),
    }
    for name, new_optimiser in optimisers.items():
        w = nn.Parameter(np.array([-4.0, 1.0]))
        optimiser, path = new_optimiser([w]), []
        for _ in range(25):
            path.append(w.numpy().copy())
            optimiser.zero_grad()
            (w * w * steepness).sum().backward()
            optimiser.step()
        axes.plot(*np.transpose(path), ".-", label=name)
    axes.legend(loc="lower right")
    return figure


def trained_unet():
    scans = make_phantoms(patients=60, slices=3, size=64, seed=1)
    manual_seed(0)
    unet = models.UNet(widths=(16, 32, 64))

    def loss(logits, masks):
        overlap = nn.dice_loss(ops.sigmoid(logits), masks, pooled=True)
        return nn.binary_cross_entropy_with_logits(logits, masks) + overlap

    examples = nn.Examples(scans.images[:, None] / np.float32(255), scans.masks)
    adam = optim.Adam(unet.parameters(), lr=5e-3)
    nn.fit(unet, adam, loss, examples, epochs=8, batch_size=8, schedule=optim.cosine_decay(), progress=False)
    return unet


def unet():
    network, maps = trained_unet(), {}
    scan = make_phantoms(patients=1, slices=1, size=64).images / np.float32(255)
    with network.watch(lambda name, _, output: maps.update({name: output.numpy()})):
        logits = nn.predict(network, scan[:, None])
    levels = ("down.0", "down.1", "down.2", "merge.0", "merge.1")
    means = {f"{name}: {maps[name].shape[1]} maps": maps[name].mean(axis=1) for name in levels}
    return gallery({"a new phantom": scan, **means, "outline": logits > 0}, height=1.9)


def texture():
    counts = features.glcm_matrix(SCAN, levels=32)[0]
    return gallery({"a phantom": SCAN, "LBP codes": features.lbp_codes(SCAN), "log GLCM": np.log1p(counts)})


def gru():
    figure, (axes,) = panels(1)
    x, start, zeros = Tensor(np.zeros((30, 1, 1))), Tensor([[1.0]]), Tensor(np.zeros((3, 1)))
    for bias in (4.0, 2.0, 0.0):
        states = ops.gru(x, start, zeros, zeros, Tensor([0, bias, 0]), Tensor(np.zeros(3)))
        axes.plot([1, *states.numpy().ravel()], ".-", label=f"z = σ({bias:.0f})")
    axes.set(xlabel="step", ylabel="state h")
    axes.legend()
    return figure


def routing():
    angles = np.random.default_rng(1).normal(0.7, [0.25, 2.0], (8, 2))  # (lower capsules, classes)
    predictions = 0.5 * np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    figure, (*planes, lengths) = panels(3)
    capsules = np.array([ops.dynamic_routing(Tensor(predictions[None]), n).numpy()[0] for n in range(1, 6)])
    arrows = {"angles": "xy", "scale_units": "xy", "scale": 1}
    for j, (axes, title) in enumerate(zip(planes, ("they agree", "they do not"), strict=True)):
        axes.quiver(*np.zeros((2, 8)), *predictions[:, j].T, color="grey", **arrows)
        axes.quiver(0, 0, *capsules[2, j], color=f"C{j}", width=0.025, **arrows)
        axes.set(xlim=(-0.6, 0.9), ylim=(-0.6, 0.9), aspect=1, xticks=[], yticks=[])
        axes.set_title(title, size=10)
    lengths.plot(range(1, 6), np.linalg.norm(capsules, axis=2), ".-")
    lengths.set(xlabel="rounds", ylabel="the capsule's length", ylim=(0, 1), xticks=range(1, 6))
    return figure


def front():
    scan = make_phantoms(patients=2, slices=1, size=192).images[1]
    clean = features.median_filter(scan)
    brain = features.brain_mask(clean)
    found = features.find_tumour(clean, brain)
    steps = {
        "a synthetic phantom": scan,
        "skull stripping, CLAHE": features.equalize_clahe(clean) * brain,
        "LBP": features.lbp_codes(clean),
        "fuzzy c-means": found.labels,
        "the grown region": found.mask,
    }
    return gallery(steps, height=2.55)


if __name__ == "__main__":
    drawings = (front, tape, activations, convolution, pooling, descent, unet, texture, gru, routing)
    for draw in drawings:
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            draw().savefig(file := io.BytesIO(), dpi=100)
            Image.open(file).convert("RGB").quantize(64).save(FOLDER / f"{draw.__name__}.png", optimize=True)
