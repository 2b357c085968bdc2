"""With NUMBA_DISABLE_JIT=1 every kernel is plain Python, and gives what the compiled one gives."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from tests.common import assert_same
from tests.cuda.cases import all_cases

PROGRAM = """
import pickle, sys
from scratchnet.ops._fast import matrix, reductions
from tests.cuda.cases import all_cases
matrix.SMALL = reductions.SMALL = 0  # so that tiny products and sums reach our own kernels
with open(sys.argv[1], "wb") as file:
    pickle.dump({name: case("cpu", large=False) for name, case in all_cases().items()}, file)
"""


def test_plain_python_equals_compiled(tmp_path):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM, tmp_path / "results"]
    subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
    plain = pickle.loads((tmp_path / "results").read_bytes())
    for name, case in all_cases().items():
        print(name)
        assert_same(plain[name], case("cpu", large=False))
