"""How every example ends: with an exit status and, if it failed, one line that names the cause."""

import sys
from collections.abc import Callable

from scratchnet.data import InputError
from scratchnet.kernels import CudaUnavailableError
from scratchnet.study import console
from scratchnet.study.interrupts import INTERRUPTED, UNTOUCHED, stopping_promptly
from scratchnet.study.locks import unlock_folders


def run_command(command: Callable[[], object]) -> int:
    """Call `command`, and return the exit status: 0, or 2 for bad input, or 130 after Ctrl-C."""
    console.prepare()
    try:
        with stopping_promptly():
            command()
    except (InputError, OSError, MemoryError, ImportError, FloatingPointError, CudaUnavailableError) as error:
        print("error:", *(str(error) or "out of memory").splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt as error:
        notes = getattr(error, "__notes__", [UNTOUCHED])
        print("Interrupted.", *notes[-1:], file=sys.stderr)
        return INTERRUPTED
    finally:
        unlock_folders()
    return 0
