"""Reverse-mode differentiation: the record of ops, and the walk back through it.

If y = f(a, b) and a loss L depends on y, the chain rule gives

    ∂L/∂a += (∂y/∂a)ᵀ ∂L/∂y

An op records that product for each input, as a function from dy = ∂L/∂y to its share of da. A node keeps no
tensor alive, only the arrays that those functions mention, and `backward` drops each node's as it passes.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from scratchnet.guard import Guard, State
from scratchnet.kernels import Array
from scratchnet.kernels.arrays.layout import copy, empty_like, may_overlap
from scratchnet.kernels.elementwise import add

Gradient: TypeAlias = Callable[[Array], Array]
_clock = itertools.count()


class Node:
    """One op's result. `leaf` is the tensor, if any, whose `.grad` collects what arrives here."""

    __slots__ = ("gradients", "leaf", "name", "parents", "shape", "states", "time")

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        parents: list["Node"],
        gradients: list[Gradient],
        leaf: Any = None,
    ) -> None:
        self.name, self.shape, self.parents, self.leaf = name, shape, parents, leaf
        self.gradients: list[Gradient] | None = gradients  # one for each parent; None once freed
        self.states: list[tuple[Guard, State]] = []  # of the op's arrays, when it ran
        self.time = next(_clock)


def require_unchanged(root: Node) -> None:
    """Raise if an array behind `root` has changed since an op used it. No gradient has been added yet."""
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
            if parent not in seen:
                seen.add(parent)
                waiting.append(parent)


def backward(root: Node, upstream: Array, retain_graph: bool) -> Iterator[tuple[Any, Array]]:
    """Yield each leaf with a gradient to add to it.

    An op is always younger than its inputs. So if the youngest node goes first, every node has heard from
    all its users before its turn, and no sorting or recursion is needed.
    """
    # A new view each time, since `once` knows dy by identity and the caller may refill its array.
    arrived = {root: upstream[...] if root.leaf is None else copy(upstream)}
    waiting = [(-root.time, root)]
    while waiting:
        _, node = heapq.heappop(waiting)
        dy = arrived.pop(node)
        if node.gradients is None:
            raise RuntimeError(
                f"backward has already freed the graph at {node.name}: "
                "compute the result again, or pass retain_graph=True the first time"
            )
        if node.leaf is not None:
            yield node.leaf, dy
        for parent, gradient in zip(node.parents, node.gradients, strict=True):
            dx = gradient(dy)
            if parent in arrived:
                dx = add(arrived[parent], dx)
            else:
                heapq.heappush(waiting, (-parent.time, parent))
                # Some ops pass dy on as it is, and a `.grad` must not share its memory with another array.
                if parent.leaf is not None and may_overlap(dx, dy):
                    dx = copy(dx, out=empty_like(parent.leaf.array))
            arrived[parent] = dx
        if node.parents and not retain_graph:
            node.gradients, node.parents, node.states = None, [], []


def once(work: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """For work on dy that the gradients of several inputs share: it is done for the first and kept."""
    kept: list[Any] = [None, None]

    def remembered(dy: Array) -> Any:
        if kept[0] is not dy:
            kept[:] = dy, work(dy)
        return kept[1]

    return remembered
