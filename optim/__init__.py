"""Optimisers. The guide to the gradient ones is docs/training.md."""

from optim.adam import Adam, AdamW
from optim.clipping import clip_grad_norm
from optim.optimizer import Optimizer
from optim.schedules import cosine_decay, exponential_decay, step_decay
from optim.sgd import SGD

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "clip_grad_norm",
    "cosine_decay",
    "exponential_decay",
    "step_decay",
]
