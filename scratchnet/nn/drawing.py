"""A picture of the tape: what `backward` will walk through."""

from collections import Counter
from typing import Any

from scratchnet.tensor import Tensor

MOST_NODES = 400


def draw_graph(output: Tensor, **names: Tensor) -> Any:
    """A Matplotlib figure of the ops that led to `output`, left to right. Call it before `backward`.

    Keywords name tensors in it: `draw_graph(loss, w=w, b=b).savefig("graph.png")`.
    """
    from matplotlib.figure import Figure

    if output.node is None:
        raise ValueError("draw_graph: no graph leads to this tensor, since no input requires a gradient")
    depths = _depths(output.node)
    rows: Counter[int] = Counter()
    places = {}
    for node, depth in depths.items():
        stagger = depth % 2 / 2  # so that long arrows pass between boxes
        places[node] = (-depth, -rows[depth] - stagger)
        rows[depth] += 1

    labels = {tensor.node or tensor: name for name, tensor in names.items()}
    figure = Figure(figsize=(1.5 * len(rows), 0.9 * max(rows.values()) + 0.9))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0.5 - len(rows), 0.5), ylim=(-max(rows.values()), 0.5))
    axes.set_axis_off()
    boxes = {}
    for node, place in places.items():
        style = {"boxstyle": "round", "facecolor": "lightblue" if isinstance(node, Tensor) else "white"}
        title = " = ".join(filter(None, [labels.get(node), getattr(node, "name", None)])) or "leaf"
        boxes[node] = axes.text(
            *place, f"{title}\n{node.shape}", ha="center", va="center", size=8, bbox=style
        )
    for node, box in boxes.items():
        for parent in _parents(node):
            ends = {"patchA": boxes[parent].get_bbox_patch(), "patchB": box.get_bbox_patch()}
            bend = 0.25 if depths[parent] - depths[node] > 1 else 0
            arrow = {"arrowstyle": "->", "color": "grey", "connectionstyle": f"arc3,rad={bend}", **ends}
            axes.annotate("", places[node], places[parent], arrowprops=arrow, zorder=4)
    return figure


def _parents(node: Any) -> list[Any]:
    """The tape has a node for each use of a leaf. Here the leaf's tensor stands for them all."""
    return [] if isinstance(node, Tensor) else [p if p.leaf is None else p.leaf for p in node.parents]


def _depths(last: Any) -> dict[Any, int]:
    """Each node's longest distance from the last, so that every arrow points to the right."""
    depths, layer, depth = {}, [last], 0
    while layer:
        depths.update(dict.fromkeys(layer, depth))
        if len(depths) > MOST_NODES:
            raise ValueError(f"draw_graph: over {MOST_NODES} nodes would be unreadable; try nn.summary")
        layer, depth = [*dict.fromkeys(parent for node in layer for parent in _parents(node))], depth + 1
    return depths
