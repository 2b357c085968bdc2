"""Two more words for kernels: a barrier between lanes, and the count of an integer's bits."""

from typing import Any

from scratchnet.kernels.compiler.decorators import jit, on_cuda, primitive
from scratchnet.kernels.loops import cuda


@jit(inline="always")
def wait_for_lanes() -> None:
    """After this, each lane sees the others' writes. On the CPU they are one thread anyway."""


@on_cuda(wait_for_lanes)
def _wait_for_warp() -> None:
    cuda.syncwarp()


def _population_count(_context: Any, bits: Any) -> Any:
    return bits(bits), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@primitive(_population_count)
def count_ones(bits: Any) -> int:
    """How many bits of a non-negative integer are set."""
    return int(bits).bit_count()


@on_cuda(count_ones)
def _count_ones_on_cuda(bits: int) -> int:
    return cuda.popc(bits)
