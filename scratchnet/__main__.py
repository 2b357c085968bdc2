"""The console command: `scratchnet NAME ARGS` runs examples/NAME.py, and `scratchnet` lists the names."""

import ast
import runpy
import sys

from scratchnet import __version__
from scratchnet.examples import example_scripts, require_own_packages


def main() -> None:
    scripts = example_scripts()
    name = sys.argv[1].removesuffix(".py") if sys.argv[1:] else "--help"
    if name in ("-h", "--help"):
        print("usage: scratchnet NAME [ARGS...]    (scratchnet NAME --help lists its options)\n")
        for name, script in scripts.items():
            summary = ast.get_docstring(ast.parse(script.read_bytes())) or ""
            print(f"  {name:<20}", *summary.splitlines()[:1])
    elif name == "--version":
        print(f"scratchnet {__version__}")
    elif name in scripts:
        try:
            require_own_packages(scripts[name])
        except ImportError as error:
            _refuse(str(error))
        del sys.argv[1]
        runpy.run_path(str(scripts[name]), run_name="__main__")
    else:
        _refuse(f"no example is named '{name}'; choose from {', '.join(scripts)}")


def _refuse(cause: str) -> None:
    print(f"error: {cause}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
