"""The gradient steps."""

import numpy as np

from optim import SGD, Adam, AdamW
from scratchnet import Tensor


def steps(kind, dtype, **settings):
    def case(rng):
        """The weights and the state after five steps. The larger parameter is shared among threads."""
        weights = [
            Tensor(rng.normal(size=size).astype(dtype), requires_grad=True) for size in ((3, 4), 70_000)
        ]
        optimizer = kind(weights, lr=0.1, **settings)
        for _ in range(5):
            for w in weights:
                w.grad = Tensor(rng.normal(size=w.shape).astype(dtype))
            optimizer.step()
        return [w.numpy() for w in weights] + list(optimizer.state_dict().values())

    return case


CASES = {
    "sgd": steps(SGD, np.float32, weight_decay=0.1),
    "momentum": steps(SGD, np.float64, momentum=0.9),
    "nesterov": steps(SGD, np.float32, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adam": steps(Adam, np.float32),
    "adam_with_penalty": steps(Adam, np.float64, betas=(0.8, 0.9), eps=0.1, weight_decay=0.1),
    "adamw": steps(AdamW, np.float64, weight_decay=0.1),
}
