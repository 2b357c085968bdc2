"""How every example ends: with an exit status and, if it failed, one line that names the cause."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path

from scratchnet.data import InputError
from scratchnet.data.errors import AmbiguousError
from scratchnet.data.manifest import save_draft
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
        print("error:", *_message(error).splitlines(), file=sys.stderr)
        return 2
    except KeyboardInterrupt as error:
        notes = getattr(error, "__notes__", [UNTOUCHED])
        print("Interrupted.", *notes[-1:], file=sys.stderr)
        return INTERRUPTED
    finally:
        unlock_folders()
    return 0


def _message(error: Exception) -> str:
    """Where the data can be read in two ways, it names a draft manifest that the user can correct."""
    if isinstance(error, AmbiguousError) and error.draft:
        with contextlib.suppress(OSError):  # the cause matters more than the draft
            draft = save_draft(error.draft, error.column, Path("runs"))
            return f"{error}. Or correct the draft {draft}, and give that in place of the folder"
    return str(error) or "out of memory"
