"""The inputs of losses, optimisers and classifiers. `d` draws arrays, and `a` holds the options."""

import copy
from typing import Any

import numpy as np

from scratchnet.arguments import whole_number
from scratchnet.check.conventions import training as known
from scratchnet.check.draws import Draw
from scratchnet.check.recipe import Arguments, Convention, Recipe
from scratchnet.check.running import Arrays
from scratchnet.tensor import Tensor


def _against_target(name: str, draw: Any, conventions: list[Convention]) -> Recipe:
    """Half the targets are 0 or 1, and the others lie between."""

    def inputs(d: Draw, a: Arguments) -> Arrays:
        return {name: draw(d, *d.shape()), "target": d.uniform(*d.shape(), low=-0.5, high=1.5).clip(0, 1)}

    return Recipe(inputs, lambda a: a[name].size, conventions)


def _against_labels(name: str, draw: Any, conventions: list[Convention]) -> Recipe:
    def inputs(d: Draw, a: Arguments) -> Arrays:
        shape = d.shape(d.w, d.c + 1 if a.get("weight") is None else len(a["weight"]))
        return {name: draw(d, *shape), "labels": d.rng.integers(shape[1], size=(shape[0], *shape[2:]))}

    return Recipe(inputs, lambda a: a[name].size, conventions)


def _masks(d: Draw, a: Arguments) -> Arrays:
    """The "zeros" are two empty masks."""
    present = d.kind != "zeros"
    p, t = d.probabilities(*d.shape()), d.rng.integers(2, size=d.shape()) / 1
    return {"probabilities": p * present, "target": t * present}


LOSSES = {
    "mse_loss": _against_target("prediction", Draw.numbers, known.SQUARED_ERROR),
    "binary_cross_entropy": _against_target("probabilities", Draw.probabilities, known.BINARY_ENTROPY),
    "binary_cross_entropy_with_logits": _against_target("logits", Draw.numbers, known.REDUCTIONS),
    "cross_entropy": _against_labels("logits", Draw.numbers, known.CROSS_ENTROPY),
    "margin_loss": _against_labels("lengths", Draw.probabilities, [known.SUMMED]),
    "dice_loss": Recipe(_masks, lambda a: a["target"].size, known.DICE),
}


def _descent(d: Draw, a: Arguments) -> Arrays:
    """Beside weights of ordinary size a wrong step would vanish, so the smaller cases have small ones."""
    weights = d.normal(*d.shape(d.h, d.w)) * (1 if d.w > 8 else a["lr"])
    return {
        "weights": weights,
        "gradients": d.numbers(whole_number("steps", a["steps"], least=1), *weights.shape),
    }


def _descend(Optimizer: Any, a: Arguments) -> np.ndarray:
    """The weights after one step for each gradient."""
    w, gradients = Tensor(a.pop("weights")), a.pop("gradients")
    optimizer = Optimizer([w], **a)
    for gradient in gradients:
        w.grad = Tensor(gradient)
        optimizer.step()
    return w.numpy()


def _clip(clip_grad_norm: Any, a: Arguments) -> np.ndarray:
    w = Tensor(a["gradient"])
    w.grad = Tensor(a["gradient"])
    clip_grad_norm([w], a["max_norm"])
    return w.grad.numpy()


STEP = Recipe(
    _descent, lambda a: 4 * len(a["gradients"]), call=_descend, settings={"steps": 5}, differentiable=False
)
STEPS = {
    "SGD": STEP.but(conventions=known.SGD),
    "Adam": STEP.but(conventions=known.adam(decoupled=False)),
    "AdamW": STEP.but(conventions=known.adam(decoupled=True)),
    "clip_grad_norm": Recipe(
        lambda d, a: {"gradient": d.numbers(*d.shape(d.h, d.w)) * a["max_norm"]},
        lambda a: a["gradient"].size,
        call=_clip,
        differentiable=False,
    ),
}


def _samples(d: Draw, a: Arguments) -> Arrays:
    """Three classes that overlap. The first is the largest, so that priors matter."""
    count, features = d.shape(15 * (d.h + 1), d.c + 1)
    labels, centres = np.arange(count) % 4 % 3, d.normal(3, features)
    queries = d.normal(d.w, features)
    return {"rows": centres[labels] + d.normal(count, features), "labels": labels, "queries": queries}


def _fit_and_apply(estimator: Any, a: Arguments) -> np.ndarray:
    fitted = copy.deepcopy(estimator).fit(a["rows"], a["labels"])
    return (fitted.predict_proba if hasattr(fitted, "predict_proba") else fitted.transform)(a["queries"])


ESTIMATOR = Recipe(
    _samples,
    lambda a: a["rows"].size,
    edges=["column-major"],
    call=_fit_and_apply,
    dtype="float64",
    differentiable=False,
    keeps_dtype=False,
)
