"""The gated recurrent unit (Cho et al. 2014), over a whole sequence. Each step takes h to h′:

    r = σ(Wᵣ x + Uᵣ h)                    the reset gate
    z = σ(W_z x + U_z h)                  the update gate
    n = tanh(Wₙ x + r ⊙ (Uₙ h + bₙ))      with `reset_after`, as in PyTorch
    n = tanh(Wₙ x + Uₙ (r ⊙ h) + bₙ)      without, as in the paper
    h′ = (1 - z) ⊙ n + z ⊙ h

Every product with W or U also has a bias. Only those with U must wait for the step before, so all the others,
and the gradients of the weights, are single products over the whole sequence.
"""

from scratchnet.kernels import Array, device_of, kernel, lanes, prange, zeros
from scratchnet.kernels.arrays.layout import contiguous, copy
from scratchnet.kernels.elementwise import add
from scratchnet.kernels.scalar import ONE, sigmoid, tanh
from scratchnet.ops._fast.matrix import contract
from scratchnet.ops.checks import alike, refuse
from scratchnet.ops.matrix import linear
from scratchnet.ops.reductions import total
from scratchnet.ops.rows import blank
from scratchnet.tape import once
from scratchnet.tensor import Tensor

SMALL = 1 << 13


def gru(
    x: Tensor,
    h0: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None = None,
    bias_hh: Tensor | None = None,
    reset_after: bool = True,
) -> Tensor:
    """The states (T, N, H) after each step of x (T, N, F), from h0 (N, H).

    The weights are W (3H, F) and U (3H, H) and the biases (3H,), with the gates in PyTorch's order r, z, n.
    """
    for required in h0, weight_ih, weight_hh:
        alike("gru", required)
    alike("gru", x, h0, weight_ih, weight_hh, bias_ih, bias_hh)
    if x.ndim != 3 or h0.ndim != 2 or x.shape[1] != len(h0) or 0 in x.shape + h0.shape:
        refuse("gru", "the input must be (T, N, F) and the first state (N, H), with no size 0", x, h0)
    F, H = x.shape[2], h0.shape[1]
    for given, shape in (
        (weight_ih, (3 * H, F)),
        (weight_hh, (3 * H, H)),
        (bias_ih, (3 * H,)),
        (bias_hh, (3 * H,)),
    ):
        if given is not None and given.shape != shape:
            refuse("gru", f"this input and state need a parameter of shape {shape}", x, h0, given)
    inputs = linear(x, weight_ih, bias_ih)
    bias = zeros((3 * H,), x.dtype, x.device) if bias_hh is None else contiguous(bias_hh.array)
    steps = Steps(inputs.array, h0.array, weight_hh.array, bias, reset_after)
    back = once(steps.backward)
    return Tensor.from_op(
        "gru",
        steps.h[1:],
        (inputs, lambda dy: back(dy)[0]),
        (h0, lambda dy: back(dy)[1]),
        (weight_hh, lambda dy: steps.weight_gradient(back(dy)[2])),
        (bias_hh, lambda dy: total(back(dy)[2], (0, 1))),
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
        h, u, U_T = self.h, self.u, contiguous(U.T)
        copy(h0, out=h[0])
        for t in range(T):
            contract(h[t], U_T[:, :early], bias=bias[:early], out=u[t, :, :early])
            _open_gates(self.gates[t], self.gated[t], a[t], u[t], h[t], reset_after)
            recalled = (
                self.gated[t] if reset_after else contract(self.gated[t], U_T[:, early:], bias=bias[early:])
            )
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
    """h′ was used three times: as an output, and by the next step directly (dh) and through U."""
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
