"""Conventions of losses, optimisers and classifiers. `a` holds the arguments, and `op(a)` is our result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from scratchnet.check.conventions.windows import IMAGE_LAYOUTS
from scratchnet.check.precision import rounded
from scratchnet.check.recipe import Arguments, Convention, Op, switch, with_options
from scratchnet.tensor import Tensor


def _scaled(name: str, meaning: str, factor: Callable[[Any], float]) -> Convention:
    """The loss times `factor(truth)`."""
    return Convention(name, meaning, lambda op, a: op(a) * factor(a.get("target", a.get("labels"))))


def _weighted(per_example: bool) -> Callable[[Op, Arguments], Tensor]:
    """Cross-entropy divides by the sum of its examples' weights."""

    def rewrite(op: Op, a: Arguments) -> Tensor:
        labels = a["labels"]
        weights = np.ones(labels.shape) if a["weight"] is None else np.asarray(a["weight"])[labels]
        return op(a) * float(weights.mean() if per_example else weights.sum())

    return rewrite


SUMMED = _scaled("reduction: sum", "The terms are added up.", lambda t: math.prod(t.shape))
REDUCTIONS = [
    SUMMED,
    _scaled(
        "reduction: per example",
        "A sum within each example, and a mean over them.",
        lambda t: math.prod(t.shape[1:]),
    ),
]
SQUARED_ERROR = [*REDUCTIONS, _scaled("halved", "Each term is ½ (x − t)².", lambda t: 0.5)]
BINARY_ENTROPY = [
    *REDUCTIONS,
    Convention(
        "log floor",
        "A probability within 0.000001 of 0 or 1 has its own finite or infinite cost.",
        leaves_open=lambda a: (abs(a["probabilities"].astype(float) - 0.5) > 0.5 - 1e-6).any(),
    ),
]
CROSS_ENTROPY = [
    Convention(SUMMED.name, SUMMED.meaning, _weighted(False)),
    Convention(
        "reduction: by count", "A weighted sum is divided by the number of examples.", _weighted(True)
    ),
    *IMAGE_LAYOUTS,
]
DICE = [
    *switch(
        "pooled",
        ("sums: pooled", "Dice's sums run over the whole batch."),
        ("sums: per image", "Dice is the mean of each image's."),
    ),
    Convention("score, not loss", "The result is Dice itself, not 1 − Dice.", lambda op, a: 1 - op(a)),
]


def _each_step(name: str, meaning: str, change: Callable[[Any, int], Arguments]) -> Convention:
    """`change(optimizer, t)` gives the attributes that step t has instead."""
    return Convention(name, meaning, lambda op, a: op(a | {"changes": (*a.get("changes", ()), change)}))


def _late_eps(adam: Any, t: int) -> Arguments:
    return {"eps": adam.eps / math.sqrt(1 - adam.betas[1] ** t)}


def _uncorrected(adam: Any, t: int) -> Arguments:
    beta1, beta2 = adam.betas
    return _late_eps(adam, t) | {"lr": adam.lr * (1 - beta1**t) / math.sqrt(1 - beta2**t)}


def _rounded_correction(op: Op, a: Arguments) -> Any:
    """1 - β^t has few digits in half precision, and in bfloat16 0.999 is 1."""

    def change(adam: Any, t: int) -> Arguments:
        betas = np.array(adam.betas)
        first, second = (1 - rounded(rounded(betas, a["dtype"]) ** t, a["dtype"])) / (1 - betas**t)
        return {"lr": adam.lr * math.sqrt(second) / first, "eps": adam.eps * math.sqrt(second)}

    return op(a | {"changes": (*a.get("changes", ()), change)})


def _underflow(op: Op, a: Arguments) -> Any:
    """float16 has few digits below 6e-5, and none below 3e-8. The first v is the smallest."""
    g = a["gradients"][0]
    least = np.minimum(abs(g), abs(g + (a["weight_decay"] or 0) * a["weights"]))
    return np.ma.masked_array(op(a), (a["dtype"] == "float16") & ((1 - a["betas"][1]) * least**2 < 2e-5))


SGD = [
    *switch(
        "nesterov",
        ("momentum: Nesterov's", "The step looks ahead along the velocity."),
        ("momentum: plain", "The step is the velocity."),
    ),
    Convention(
        "velocity averaged",
        "v ← μ v + (1 − μ) g.",
        lambda op, a: op(a | {"lr": a["lr"] * (1 - a["momentum"])}),
    ),
]
ADAM = [
    _each_step(
        "decay: decoupled", "Weight decay bypasses m and v, as in AdamW.", lambda *_: {"decoupled": True}
    ),
    _each_step("decay: in the gradient", "Weight decay is an L2 penalty.", lambda *_: {"decoupled": False}),
    with_options("eps: 1e-07", "Adam's eps is 0.0000001.", eps=1e-7),
    _each_step("correction: after eps", "eps is added to √v, not to √v̂.", _late_eps),
    _each_step("correction: none", "m and v are not corrected for their start at 0.", _uncorrected),
    Convention("correction: rounded", "1 − βᵗ is computed in the weights' dtype.", _rounded_correction),
    Convention(
        "v underflows", "v is kept in float16, which cannot hold a small gradient's square.", _underflow
    ),
]


def _softer(op: Op, a: Arguments) -> np.ndarray:
    """A larger covariance scales the log-likelihoods."""
    n, prior = len(a["labels"]), np.unique_counts(a["labels"]).counts
    p = prior * (op(a) / prior) ** ((n - len(prior)) / n)
    return p / p.sum(axis=1, keepdims=True)


ESTIMATORS = {
    "LDA": [Convention("covariance: unbiased", "It divides by n minus the classes, not by n.", _softer)],
    "Standardizer": [
        Convention(
            "deviation: unbiased",
            "The variance divides by n − 1.",
            lambda op, a: op(a) * math.sqrt(1 - 1 / len(a["rows"])),
        )
    ],
}
