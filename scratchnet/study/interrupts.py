"""Ctrl-C ends a command within about a second, whatever it is doing.

Python raises KeyboardInterrupt only when compiled code returns, and a thread pool then still waits for its
threads. But the signal's number is written at once to a "wakeup" socket, on which a thread of ours listens.
"""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator

from scratchnet.writing import discard_drafts

PATIENCE = 1.0  # seconds that a command gets to stop by itself
INTERRUPTED = 130  # the exit status, as in a shell
UNTOUCHED = "Earlier results are untouched."


@contextlib.contextmanager
def stopping_promptly() -> Iterator[None]:
    """After Ctrl-C the block raises KeyboardInterrupt. If that takes too long, the process is ended."""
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
