"""How every example ends: with an exit status and, if it failed, one line that names the cause."""

import sys
from collections.abc import Callable

from scratchnet.data import InputError
from scratchnet.kernels import CudaUnavailableError
from scratchnet.study import console


def run_command(command: Callable[[], object]) -> int:
    """Call `command`, and return the exit status: 0, or 2 for bad input, or 130 after Ctrl-C."""
    console.prepare()
    try:
        command()
    except (InputError, OSError, MemoryError, ImportError, FloatingPointError, CudaUnavailableError) as error:
        print("error:", *(str(error) or "out of memory").splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt as error:
        notes = getattr(error, "__notes__", ["Earlier results are untouched."])
        print("Interrupted.", *notes[-1:], file=sys.stderr)
        return 130
    return 0
