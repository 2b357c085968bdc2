"""Compile a kernel to PTX, the GPU's assembly language, and on to machine code. This needs no GPU."""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numba_cuda
import numpy as np
from cuda.bindings import nvrtc
from cuda.core import Program, ProgramOptions
from numba import cuda

from scratchnet.kernels.compiler.cache import Entry, fingerprint
from scratchnet.kernels.gpu.compatibility import CudaUnavailableError
from scratchnet.kernels.gpu.translate import LOOP_WORDS, Translation, numba_type

# numba-cuda's compiler looks up this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))


class Ptx(NamedTuple):
    text: str
    machine_code: bytes
    uses_lanes: bool


@functools.cache
def toolkit() -> tuple[int, list[tuple[int, int]]]:
    """The major version of the installed CUDA toolkit, and the compute capabilities that it compiles for."""
    try:
        (_, major, _), (_, targets) = nvrtc.nvrtcVersion(), nvrtc.nvrtcGetSupportedArchs()
    except RuntimeError:  # its library could not be loaded
        raise CudaUnavailableError(
            "numba-cuda finds no CUDA toolkit: run `pip install '.[cuda]'` in the checkout, or '.[cuda12]'"
        ) from None
    return major, [divmod(target, 10) for target in targets]


def compile_ptx(
    function: Callable[..., None], arguments: tuple[Any, ...], capability: tuple[int, int]
) -> Ptx:
    """The kernel's code for arguments of these types, from disk if it was compiled before."""
    signature = tuple(map(numba_type, arguments))
    words = [
        fingerprint(word) for word in (*LOOP_WORDS.values(), Translation._rebuild, Translation._translate)
    ]
    entry = Entry(function, str(signature), capability, numba_cuda.__version__, toolkit(), Ptx._fields, words)
    if saved := entry.load():
        return Ptx(*saved)
    translation = Translation(function, {"cuda": cuda}, cuda.jit(device=True))
    # Device functions ask the driver what to compile for, whatever their kernel was told.
    target = types.SimpleNamespace(compute_capability=capability)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=target):
        bounds = vars(function).get("launch_bounds")
        text, _ = cuda.compile_ptx(translation.kernel, signature, cc=capability, launch_bounds=bounds)
    # Assembled here, since the driver's own assembler refuses PTX from a newer toolkit.
    machine_code = (
        Program(text, "ptx", ProgramOptions(arch="sm_{}{}".format(*capability))).compile("cubin").code
    )
    entry.save(saved := (text, bytes(machine_code), translation.uses_lanes))
    return Ptx(*saved)
