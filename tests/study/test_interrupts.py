import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from scratchnet.study.command import run_command

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")

STUCK = """
import ctypes, signal, sys
from pathlib import Path
from scratchnet.study.command import run_command
from scratchnet.writing import write_files

def never_return(file):
    "Like a kernel, this call of C gives Python no chance to raise KeyboardInterrupt."
    file.write(b"half")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print("stuck", flush=True)
    ctypes.CDLL(None).sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(run_command(lambda: write_files(Path(sys.argv[1]), {"result": never_return})))
"""


def test_a_command_that_is_stuck_in_compiled_code_ends_and_leaves_no_draft(tmp_path):
    (tmp_path / "result").write_text("earlier")
    command, root, pipe = [sys.executable, "-c", STUCK, tmp_path], Path(__file__).parents[2], subprocess.PIPE
    with subprocess.Popen(command, cwd=root, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            assert process.stdout.readline() == "stuck\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(120) == 130
        finally:
            process.kill()
        assert process.stderr.read() == "Interrupted. Earlier results are untouched.\n"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "earlier"}


def test_an_error_that_ctrl_c_caused_is_reported_as_ctrl_c(monkeypatch):
    def command():
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise SystemError("a kernel returned a result with an exception set") from None

    monkeypatch.setattr("scratchnet.study.command.PATIENCE", 600)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run_command(command) == 130
    finally:
        signal.signal(signal.SIGINT, previous)
