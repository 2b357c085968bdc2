"""Backpropagation: reverse-mode automatic differentiation.

If y = f(a, b) and a loss L depends on y, the chain rule gives

    ∂L/∂a += (∂y/∂a)ᵀ ∂L/∂y        and likewise for b

Throughout the library, `dy` means ∂L/∂y, and `da` means ∂L/∂a. The Jacobian ∂y/∂a is never built. The
forward pass records a node for each op, which holds that vector-Jacobian product as a function from dy to da.
The nodes are the computational graph, or "tape". The backward pass starts from ∂L/∂L = 1 and calls those
functions from the last op to the first, so one pass gives the gradient of every weight.

Source: Rumelhart, Hinton and Williams (1986), Learning representations by back-propagating errors; and
Goodfellow, Bengio and Courville, Deep Learning (2016), section 6.5.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from scratchnet.guard import Guard, State
from scratchnet.kernels import Array
from scratchnet.kernels.arrays.layout import copy, empty_like, may_overlap
from scratchnet.kernels.elementwise import add

Gradient: TypeAlias = Callable[[Array], Array]  # from dy to one input's share of its gradient
_clock = itertools.count()


class Node:
    """One step of the forward pass: an op, or a leaf, which is a tensor that no recorded op made."""

    __slots__ = ("gradients", "leaf", "name", "parents", "shape", "states", "time")

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        parents: Sequence["Node"],
        gradients: Sequence[Gradient],
        leaf: Any = None,
    ) -> None:
        self.name, self.shape = name, shape
        self.parents = parents  # the nodes of the inputs that need a gradient
        self.gradients: Sequence[Gradient] | None = gradients  # one for each parent; None once freed
        self.leaf = leaf  # of a leaf's node: the tensor whose `.grad` collects what arrives here
        self.states: Sequence[tuple[Guard, State]] = ()  # of the op's arrays when it ran; see guard.py
        self.time = next(_clock)  # its place in the order of the forward pass


def backward(root: Node, upstream: Array, retain_graph: bool) -> Iterator[tuple[Any, Array]]:
    """Backpropagate `upstream` = ∂L/∂root. Yield each leaf tensor with a gradient to add to its `.grad`.

    A node's dy is complete only when every op that used its result has passed its share back. Those ops ran
    later than it did, so taking the youngest node first is a reverse topological order. A leaf is
    yielded once for each use. `add` and `copy` are NumPy's operations, for arrays on either device.
    """
    if root.leaf is not None:  # there is no op to go back through
        yield root.leaf, copy(upstream)
    # `[...]` makes a new view, so that `once`, below, cannot take this dy for that of an earlier call.
    arrived = {root: upstream[...]}  # each node's dy so far
    waiting = [(-root.time, root)]  # a heap pops its smallest, so the minus puts the youngest first
    while waiting:
        _, node = heapq.heappop(waiting)
        dy = arrived.pop(node)
        if node.gradients is None:
            raise RuntimeError(
                f"backward has already freed the graph at {node.name}: "
                "compute the result again, or pass retain_graph=True the first time"
            )
        for parent, gradient in zip(node.parents, node.gradients, strict=True):
            dx = gradient(dy)  # (∂y/∂x)ᵀ ∂L/∂y
            if parent.leaf is not None:
                yield parent.leaf, _in_own_memory(dx, dy, parent.leaf.array)
            elif parent in arrived:  # x was used more than once, so its shares add up
                arrived[parent] = add(arrived[parent], dx)
            else:
                arrived[parent] = dx
                heapq.heappush(waiting, (-parent.time, parent))
        if node.parents and not retain_graph:  # the arrays that the gradient functions kept can go now
            node.gradients, node.parents, node.states = None, (), ()


def _in_own_memory(dx: Array, dy: Array, x: Array) -> Array:
    """Some ops pass dy on as it is, but a `.grad` must not share its memory with another array."""
    return copy(dx, out=empty_like(x)) if may_overlap(dx, dy) else dx


def require_unchanged(root: Node) -> None:
    """Raise if an array behind `root` has changed since an op used it, which would make a gradient wrong."""
    waiting, seen = [root], {root}
    while waiting:
        node = waiting.pop()
        for guard, state in node.states:
            if guard.state() != state:
                raise RuntimeError(
                    f"backward: an input or the result of {node.name} has changed since the forward pass. "
                    "Call backward before you step, load or overwrite it, or give the op a copy."
                )
        for parent in node.parents:
            if parent.leaf is None and parent not in seen:
                seen.add(parent)
                waiting.append(parent)


def once(work: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Cache `work(dy)` for the last dy, so that the gradient functions of one op can share its result."""
    kept: list[Any] = [None, None]

    def remembered(dy: Array) -> Any:
        if kept[0] is not dy:
            kept[:] = dy, work(dy)
        return kept[1]

    return remembered
