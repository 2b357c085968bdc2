"""SGD's step as one compiled loop, in place. This path is always chosen, on the CPU and on CUDA.

NumPy makes a new array and a pass over memory for each operation. The loop reads and writes each weight once,
and `prange` shares its iterations among threads.
"""

from optim.sgd import SGD
from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, kernel, prange


@accelerates(SGD.update)
def update(self: SGD, w: Array, g: Array, state: list[Array], lr: float, t: int) -> None:
    real = w.dtype.type
    velocity = state[0] if state else None
    _descend(w, g, velocity, real(lr), real(self.momentum), real(self.weight_decay), bool(self.nesterov))


@kernel(serial_below=1 << 14, fuse=True)
def _descend(w: Array, g: Array, v: Array, lr: float, mu: float, decay: float, nesterov: bool) -> None:
    for i in prange(len(w)):
        direction = g[i] + decay * w[i]  # g <- g + λ w
        if v is not None:
            v[i] = mu * v[i] + direction  # v <- μ v + g
            direction = direction + mu * v[i] if nesterov else v[i]
        w[i] -= lr * direction
