"""Plan how one loop walks several arrays of different strides together.

Axes that follow each other in every array are merged. If one axis is left, a flat loop will do. Otherwise
two axes become the rows and columns of small tiles, and a table says where each tile starts in each array.
A plan depends on shapes and strides alone, so a training step makes each one once.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from scratchnet.kernels.arrays.device_array import Array
from scratchnet.kernels.arrays.plans import as_table, remembered
from scratchnet.kernels.arrays.strides import Shape, broadcast_strides, inverse, offsets, order_of, reach_back

Layout: TypeAlias = tuple[Shape, Shape, int]  # shape, strides, bytes an element
TILE_SIZE = {"cpu": 4096, "cuda": 512}  # elements: a GPU needs many more tiles to keep busy
ANY_STEP = -1


class Axis(NamedTuple):
    size: int
    steps: Shape  # in elements: one for each operand, then one for the result


class Walk(NamedTuple):
    stored_shape: Shape  # a new result is made with this shape...
    axes: Shape | None  # ...and transposed by these axes
    tiles: Array = None  # a row for each tile: its start in each array, then its rows and columns
    row_steps: Shape = ()
    column_steps: Shape = ()
    kinds: Shape = ()  # each column step as 0, 1 or ANY_STEP; a loop vectorises if it is compiled for them


@remembered
def plan_walk(out: Layout | None, device: str, *operands: Layout | None) -> Walk:
    """`None` stands for a number among the operands, and for a result that is yet to be made."""
    arrays = [layout for layout in (out, *operands) if layout]
    shape = np.broadcast_shapes(*[layout[0] for layout in arrays])
    if out and out[0] != shape:
        raise ValueError(f"a result of shape {shape} does not fit into shape {out[0]}")
    steps = [_steps(layout, shape) for layout in operands]
    fullest = max(steps, key=lambda own: math.prod(n for n, step in zip(shape, own, strict=True) if step))
    order = order_of(_steps(out, shape) if out else fullest)
    stored = tuple(shape[axis] for axis in order)
    dense = tuple(math.prod(stored[place + 1 :]) for place in inverse(order))
    steps.append(_steps(out, shape) if out else dense)
    walk = Walk(stored, None if order == tuple(sorted(order)) else inverse(order))
    axes = _merge(
        [Axis(shape[axis], tuple(own[axis] for own in steps)) for axis in order if shape[axis] != 1]
    )
    all_in_step = (*[1 if layout else 0 for layout in operands], 1)
    if 0 in shape or [axis.steps for axis in axes] in ([], [all_in_step]):
        return walk
    return _tile(walk, axes, [reach_back(shape, own) for own in steps], device)


def _steps(layout: Layout | None, shape: Shape) -> Shape:
    own_shape, strides, itemsize = layout or ((), (), 1)
    return tuple(stride // itemsize for stride in broadcast_strides(own_shape, strides, len(shape)))


def _merge(axes: list[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].steps == tuple(step * axis.size for step in axis.steps):
            axis = Axis(merged.pop().size * axis.size, axis.steps)
        merged.append(axis)
    return merged


def _tile(walk: Walk, axes: list[Axis], firsts: list[int], device: str) -> Walk:
    *outer, columns = axes
    kinds = tuple(step if step in (0, 1) else ANY_STEP for step in columns.steps)
    # If an array runs across the columns, as in a transpose, the rows follow it and use up its cache lines.
    across = [axis for axis in outer if (1, ANY_STEP) in zip(axis.steps, kinds, strict=True)]
    rows = (across or outer or [Axis(1, columns.steps)])[-1]
    outer = [axis for axis in outer if axis is not rows]
    width = min(columns.size, 32 if across else TILE_SIZE[device])
    height = min(rows.size, TILE_SIZE[device] // width)
    heights = np.minimum(height, rows.size - np.arange(0, rows.size, height))
    widths = np.minimum(width, columns.size - np.arange(0, columns.size, width))
    grid = [*[axis.size for axis in outer], len(heights), len(widths)]
    starts = [
        first
        + offsets(
            grid, [*[axis.steps[k] for axis in outer], height * rows.steps[k], width * columns.steps[k]]
        )
        for k, first in enumerate(firsts)
    ]
    sizes = [np.broadcast_to(heights[:, None], grid).ravel(), np.broadcast_to(widths, grid).ravel()]
    tiles = as_table(np.column_stack(starts + sizes), device)
    return walk._replace(tiles=tiles, row_steps=rows.steps, column_steps=columns.steps, kinds=kinds)
