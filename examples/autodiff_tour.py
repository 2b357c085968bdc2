"""A tour of autodiff: from the gradient of one number to a UNet that segments tumours in phantoms.

Every stop uses the same few hundred lines, in scratchnet/tensor.py, tape.py and ops/. Read them alongside.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

import optim
import scratchnet
from scratchnet import Tensor, gradcheck, models, nn, ops
from scratchnet.data import Augment, make_phantoms
from scratchnet.kernels import announce_compiling, require_device
from scratchnet.study.command import run_command
from scratchnet.study.report.folder import claim_folder
from scratchnet.writing import write_files


def one_gradient() -> None:
    print("\n1. One number")
    x = Tensor(np.array(3, np.float32), requires_grad=True)
    y = x * x + x * 2  # each op notes on a tape how to pass a gradient back to its inputs
    y.backward()  # backpropagation: the tape is played backwards, by the chain rule
    print(f"   y = x*x + 2x at x = 3 is {y.item():g}, and dy/dx = 2x + 2 is {x.grad.item():g}", flush=True)


def one_neuron(out: Path) -> None:
    print("\n2. One neuron, and its graph")
    x = Tensor(np.array([[1, 2], [-1, 0], [0, 1]], np.float32))
    w = Tensor(np.array([[0.5], [-0.25]], np.float32), requires_grad=True)
    b = Tensor(np.array([0.5], np.float32), requires_grad=True)
    error = ops.relu(x @ w + b) - 1
    loss = (error * error).sum()
    save_figure(nn.draw_graph(loss, w=w, b=b, error=error, loss=loss), out / "graph.png")
    loss.backward()
    print(f"   loss = {loss.item():g}, dloss/dw = {w.grad.numpy().ravel()}, dloss/db = {b.grad.numpy()}")
    print("   b was added to three rows, so its gradient is the sum of three. See graph.png")


def an_op_of_your_own() -> None:
    print("\n3. An op of your own")

    def sine(x: Tensor) -> Tensor:
        return Tensor.from_op("sine", np.sin(x.data), (x, lambda upstream: upstream * np.cos(x.data)))

    def wrong_sine(x: Tensor) -> Tensor:
        return Tensor.from_op("sine", np.sin(x.data), (x, lambda upstream: upstream * -np.cos(x.data)))

    print(f"   with cos as its gradient, gradcheck says {gradcheck(sine, np.linspace(0, 1, 5))}")
    try:
        gradcheck(wrong_sine, np.linspace(0, 1, 5))
    except AssertionError as error:
        print(f"   with -cos, {error}")


def learn_a_filter(device: str) -> None:
    print("\n4. Gradient descent, by hand: which filter made these edges?")
    sobel = np.array([[[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]]], np.float32)
    images = Tensor(nn.init.normal((4, 1, 32, 32), 1)).to(device)
    edges = ops.conv2d(images, Tensor(sobel).to(device))
    guess = Tensor(np.zeros_like(sobel)).to(device)
    for step in range(21):
        guess = Tensor(guess.data, requires_grad=True)
        loss = nn.mse_loss(ops.conv2d(images, guess), edges)
        loss.backward()
        if step % 10 == 0:
            rounded = guess.numpy()[0, 0].astype(float).round(2) + 0  # adding 0 turns -0.0 into 0.0
            print(f"   step {step:2}: loss {loss.item():9.6f}, filter {rounded.tolist()}")
        guess = guess.detach() - guess.grad * 0.2  # a small step against the gradient


def segment_phantoms(out: Path, device: str, size: int, epochs: int, seed: int) -> None:
    print("\n5. A UNet: the same steps, with more weights")
    phantoms = make_phantoms(patients=80, slices=4, size=size, seed=seed)
    images = phantoms.images[:, None] / np.float32(255)
    slices = nn.Examples(images, phantoms.masks[:, None], groups=phantoms.patients)
    patient = np.arange(len(slices)) // 4  # splitting a patient's slices would be data leakage
    train, test = slices[patient < 56], slices[patient >= 68]
    validation = slices[(patient >= 56) & (patient < 68)]

    model = models.UNet(widths=(16, 32, 64)).to(device)
    print(f"   {sum(w.data.size for w in model.parameters()):,} weights; layers.txt lists the layers")
    print("   The very first run now spends about a minute compiling the fast convolution.", flush=True)
    write_files(out, {"layers.txt": nn.summary(model, (1, 1, size, size)) + "\n"})
    history = nn.fit(
        model,
        optim.Adam(model.parameters(), lr=5e-3),
        segmentation_loss,
        train,
        validation,
        epochs=epochs,
        batch_size=8,
        augment=Augment(),
        schedule=optim.cosine_decay(warmup=0.05),
        score=dice,
    )
    logits = nn.predict(model, test.inputs)
    print(f"   Dice on 12 synthetic patients that it has never seen: {dice(logits, *test.targets):.2f}")
    save_figure(history.plot(), out / "curves.png")
    draw_masks(test, logits, out / "outlines.png")


def segmentation_loss(logits: Tensor, masks: np.ndarray) -> Tensor:
    """Cross-entropy alone would be content to find no tumour, as few pixels show one. Dice is not."""
    overlap_loss = nn.dice_loss(ops.sigmoid(logits), masks, pooled=True)
    return nn.binary_cross_entropy_with_logits(logits, masks) + overlap_loss


def dice(logits: np.ndarray, masks: np.ndarray) -> float:
    """Over all pixels of all slices: 1 if the masks coincide, 0 if they never overlap."""
    found = logits > 0
    return 2 * (found & masks).sum() / max(found.sum() + masks.sum(), 1)


def draw_masks(test: nn.Examples, logits: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4.4), layout="constrained")
    figure.suptitle("One slice of each test phantom: the true tumour in green, the UNet's in red")
    for axes, row in zip(figure.subplots(2, 6).flat, range(1, len(test), 4), strict=True):
        axes.imshow(test.inputs[0][row, 0], cmap="gray")
        for mask, colour in ((test.targets[0][row, 0], "lime"), (logits[row, 0] > 0, "red")):
            if mask.any():
                axes.contour(mask, [0.5], colors=colour, linewidths=1)
        axes.set_axis_off()
    save_figure(figure, path, dpi=100)


def save_figure(figure: Any, path: Path, dpi: int = 150) -> None:
    write_files(path.parent, {path.name: lambda file: figure.savefig(file, format="png", dpi=dpi)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="for stops 4 and 5")
    parser.add_argument("--epochs", type=int, default=8, help="of the UNet (default: %(default)s)")
    parser.add_argument("--size", type=int, default=64, help="of the phantoms (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a new or empty folder (default: a new one in runs/)")
    options = parser.parse_args()
    if options.epochs < 1 or not 16 <= options.size <= 1024 or options.seed < 0:
        parser.error("--epochs must be at least 1, --size from 16 to 1024, and --seed at least 0")
    require_device(options.device)
    out = claim_folder(options.out, {"pipeline": "autodiff_tour", **vars(options), "out": None})
    announce_compiling()
    scratchnet.manual_seed(options.seed)
    one_gradient()
    one_neuron(out)
    an_op_of_your_own()
    learn_a_filter(options.device)
    segment_phantoms(out, options.device, options.size, options.epochs, options.seed)
    print(f"\nThe figures are in {out}. Phantoms are not patients: this is for study, not diagnosis.")


if __name__ == "__main__":
    sys.exit(run_command(main))
