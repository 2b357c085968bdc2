"""Run the `run()` of each named module in this folder, or of all that need no GPU."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

# Some machines set these, which holds the peers' BLAS to AVX2. They must go before NumPy loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)


def main() -> None:
    from benchmarks import _timing

    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    names = [name for name in found if not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows whose label holds TEXT")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark is named {', '.join(unknown)}; choose from {', '.join(names)}")
    _timing.only = options.only
    print(_timing.describe_machine())
    for name in options.names or [name for name in names if name != "cuda"]:
        print(f"\n{name}")
        importlib.import_module(f"benchmarks.{name}").run()


if __name__ == "__main__":
    main()
