"""What the command lines of all examples share: parsing values, the exit status, and Ctrl-C."""

import argparse
import contextlib
import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn, TypeVar

from scratchnet.data import InputError
from scratchnet.data.errors import AmbiguousError
from scratchnet.data.manifest import save_draft
from scratchnet.kernels import CudaUnavailableError
from scratchnet.study.report.folder import unlock_folders
from scratchnet.writing import discard_drafts

PATIENCE = 1.0  # seconds that a command gets to stop by itself after Ctrl-C
INTERRUPTED = 130  # the exit status, as in a shell
UNTOUCHED = "Earlier results are untouched."
Value = TypeVar("Value")


class Parser(argparse.ArgumentParser):
    """A parser whose errors are raised, so that `run_command` prints them as one line like any other."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (--help lists the options)")


def checked(
    convert: Callable[[str], Value], allowed: Callable[[Value], bool], expected: str
) -> Callable[[str], Value]:
    """An argparse type whose error says what was expected."""

    def parse(text: str) -> Value:
        with contextlib.suppress(ValueError):
            if allowed(value := convert(text)):
                return value
        raise argparse.ArgumentTypeError(f"expected {expected}, not '{text}'")

    return parse


def whole_from(least: int) -> Callable[[str], int]:
    return checked(int, lambda n: n >= least, f"a whole number from {least}")


a_path = checked(str, bool, "a path")


def run_command(command: Callable[[], object]) -> int:
    """Call `command`, and return the exit status: 0, or 2 for bad input, or 130 after Ctrl-C."""
    _prepare_console()
    try:
        with _stopping_promptly():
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


def _prepare_console() -> None:
    """Let any file name be printed, and silence the decoders' own warnings.

    A faulty file gets one line of ours. Their warnings may also quote a patient's name from a DICOM header.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module=r"(PIL|pydicom)\.")
    for name in ("tifffile", "pydicom", "nibabel.global"):
        logging.getLogger(name).disabled = True


def _message(error: Exception) -> str:
    """Where the data can be read in two ways, it names a draft manifest that the user can correct."""
    if isinstance(error, AmbiguousError) and error.draft:
        with contextlib.suppress(OSError):  # the cause matters more than the draft
            draft = save_draft(error.draft, error.column, Path("runs"))
            return f"{error}. Or correct the draft {draft}, and give that in place of the folder"
    return str(error) or "out of memory"


@contextlib.contextmanager
def _stopping_promptly() -> Iterator[None]:
    """After Ctrl-C the block raises KeyboardInterrupt. If that takes too long, the process is ended.

    Python raises it only when compiled code returns, and a thread pool then still waits for its threads. But
    the signal's number is written at once to a "wakeup" socket, on which a thread of ours listens.
    """
    if not _may_end_process():
        yield
        return
    pressed, stopped = threading.Event(), threading.Event()
    receiver, sender = socket.socketpair()
    sender.setblocking(False)

    def listen() -> None:
        while signal_numbers := receiver.recv(64):
            if signal.SIGINT in signal_numbers:
                pressed.set()
                if not stopped.wait(PATIENCE):
                    _end_process()

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    previous = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    try:
        try:
            yield
        finally:
            stopped.set()
            signal.set_wakeup_fd(previous)
            sender.shutdown(socket.SHUT_WR)
            listener.join()
            sender.close()
            receiver.close()
    except Exception as error:
        if pressed.is_set():  # Numba and LLVM turn a KeyboardInterrupt in their calls into other errors
            raise KeyboardInterrupt from error
        raise


def _may_end_process() -> bool:
    """Not a notebook or an interactive session, and not a program that handles Ctrl-C in its own way."""
    return (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        and not (hasattr(sys, "ps1") or sys.flags.interactive)
    )


def _end_process() -> None:
    try:
        for worker in multiprocessing.active_children():
            worker.terminate()
        discard_drafts()
        print("Interrupted.", UNTOUCHED, file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(INTERRUPTED)
