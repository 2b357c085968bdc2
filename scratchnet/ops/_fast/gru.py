"""The GRU with fused gates, and backpropagation through time written out by hand.

Only the products with U must wait for the step before. So W x for all steps is one large matrix product, and
so are the gradients of W and U. Each step is left with one product and two kernels, where the definition
records about twenty small ops. It is chosen for every input.
"""

from scratchnet.dispatch import accelerates
from scratchnet.kernels import Array, device_of, kernel, lanes, prange, zeros
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.elementwise import add
from scratchnet.kernels.scalar import ONE, sigmoid, tanh
from scratchnet.ops._fast.matrix import contract
from scratchnet.ops._fast.rows import blank
from scratchnet.ops.gru import recurrence
from scratchnet.ops.matrix import linear
from scratchnet.ops.reductions import total
from scratchnet.tape import once
from scratchnet.tensor import Tensor

SMALL = 1 << 13


@accelerates(recurrence, fused=True)
def fused_gates(
    xs: Tensor, h: Tensor, W: Tensor, U: Tensor, b: Tensor, c: Tensor, reset_after: bool
) -> Tensor:
    inputs = linear(xs, W, b)
    steps = Steps(inputs.array, h.array, U.array, contiguous(c.array), reset_after)
    back = once(steps.backward)
    return Tensor.from_op(
        "gru",
        steps.h[1:],
        (inputs, lambda dy: back(dy)[0]),
        (h, lambda dy: back(dy)[1]),
        (U, lambda dy: steps.weight_gradient(back(dy)[2])),
        (c, lambda dy: total(back(dy)[2], (0, 1))),
    )


class Steps:
    """The forward pass, and what it keeps for the backward pass. `a` is Wx for every step, (T, N, 3H).

    `u` holds the three products with U. The reset gate multiplies q: the last of them, or without
    `reset_after` the state itself, and `gated` is r ⊙ q.
    """

    def __init__(self, a: Array, h0: Array, U: Array, bias: Array, reset_after: bool) -> None:
        (T, N, _), H = a.shape, h0.shape[1]
        self.U, self.reset_after = U, reset_after
        self.early = early = 3 * H if reset_after else 2 * H  # the rows of U that multiply h itself
        self.h, self.u, self.gates, self.gated = blank(a, T + 1, N, H), blank(a), blank(a), blank(a, T, N, H)
        h, u, gated, U_T = self.h, self.u, self.gated, contiguous(U.T)
        copy(h0, out=h[0])
        for t in range(T):
            contract(h[t], U_T[:, :early], bias=bias[:early], out=u[t, :, :early])
            _open_gates(self.gates[t], gated[t], a[t], u[t], h[t], reset_after)
            recalled = gated[t] if reset_after else contract(gated[t], U_T[:, early:], bias=bias[early:])
            _update(h[t + 1], self.gates[t], a[t], recalled, h[t])

    def backward(self, dy: Array) -> tuple[Array, Array, Array]:
        """The gradients of a, h0 and u. The chain rule runs back through the steps, carrying dh."""
        h, U, early = self.h, self.U, self.early
        dy, da, du = contiguous(dy), blank(self.u), blank(self.u)
        dh, through_U, dn = (zeros(h.shape[1:], h.dtype, device_of(h)) for _ in range(3))
        for t in reversed(range(len(dy))):
            _update_gradient(da[t], dn, dh, dy[t], through_U, self.gates[t], h[t])
            dgated = dn if self.reset_after else contract(dn, U[early:])
            _reset_gradient(da[t], du[t], dh, dgated, self.gates[t], self.u[t], h[t], self.reset_after)
            contract(du[t, :, :early], U[:early], out=through_U)
        return da, add(dh, through_U), du

    def weight_gradient(self, du: Array) -> Array:
        dU, du, early = blank(self.U), du.transpose(2, 0, 1), self.early
        contract(du[:early], self.h[:-1], depth=2, out=dU[:early])
        if not self.reset_after:
            contract(du[early:], self.gated, depth=2, out=dU[early:])
        return dU


@kernel(fuse=True, serial_below=SMALL)
def _open_gates(gates: Array, gated: Array, a: Array, u: Array, h: Array, reset_after: bool) -> None:
    N, H = h.shape
    for i in prange(N):
        r, z, q = gates[i, :H], gates[i, H:], u[i, 2 * H :] if reset_after else h[i]
        a_z, u_z = a[i, H:], u[i, H:]
        for j in lanes(H):
            r[j] = sigmoid(a[i, j] + u[i, j])
            gated[i, j] = r[j] * q[j]
        for j in lanes(H):
            z[j] = sigmoid(a_z[j] + u_z[j])


@kernel(fuse=True, serial_below=SMALL // 3)
def _update(h_next: Array, gates: Array, a: Array, recalled: Array, h: Array) -> None:
    N, H = h.shape
    for i in prange(N):
        z, n, a_n = gates[i, H:], gates[i, 2 * H :], a[i, 2 * H :]
        for j in lanes(H):
            n[j] = tanh(a_n[j] + recalled[i, j])
        for j in lanes(H):
            h_next[i, j] = (ONE - z[j]) * n[j] + z[j] * h[i, j]


@kernel(fuse=True, serial_below=SMALL)
def _update_gradient(
    da: Array, dn: Array, dh: Array, dy: Array, through_U: Array, gates: Array, h: Array
) -> None:
    """The new state was used three times: as an output, and by the next step directly (dh) and through U."""
    N, H = h.shape
    for i in prange(N):
        z, n = gates[i, H:], gates[i, 2 * H :]
        da_z, da_n = da[i, H:], da[i, 2 * H :]
        for j in lanes(H):
            dh[i, j] += dy[i, j] + through_U[i, j]
        for j in lanes(H):
            da_z[j] = dh[i, j] * (h[i, j] - n[j]) * z[j] * (ONE - z[j])
        for j in lanes(H):
            da_n[j] = dn[i, j] = dh[i, j] * (ONE - z[j]) * (ONE - n[j] * n[j])
            dh[i, j] *= z[j]


@kernel(fuse=True, serial_below=SMALL)
def _reset_gradient(
    da: Array, du: Array, dh: Array, dgated: Array, gates: Array, u: Array, h: Array, reset_after: bool
) -> None:
    N, H = h.shape
    for i in prange(N):
        r, q = gates[i, :H], u[i, 2 * H :] if reset_after else h[i]
        da_z, da_n = da[i, H:], da[i, 2 * H :]
        du_z, du_n = du[i, H:], du[i, 2 * H :]
        for j in lanes(H):
            da[i, j] = du[i, j] = dgated[i, j] * q[j] * r[j] * (ONE - r[j])
        for j in lanes(H):
            du_z[j] = da_z[j]
        if reset_after:
            for j in lanes(H):
                du_n[j] = dgated[i, j] * r[j]
        else:
            for j in lanes(H):
                du_n[j] = da_n[j]
                dh[i, j] += dgated[i, j] * r[j]
