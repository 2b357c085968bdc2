"""Makes each example importable as `scratchnet.examples.NAME`, so that pickle can find its classes.

A module with a `__path__` is a package. A wheel carries the examples inside scratchnet; a checkout has them
beside it.
"""

from pathlib import Path

_package = Path(__file__).resolve().parent
FOLDER = _package / "examples" if (_package / "examples").is_dir() else _package.parent / "examples"
__path__ = [str(FOLDER)]
