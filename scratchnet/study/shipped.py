"""The examples that came with this install. Nothing else is ever run by name."""

import functools
import importlib.util
import sys
from pathlib import Path
from typing import Any


def example_scripts() -> dict[str, Path]:
    """A wheel carries them inside the package; a checkout has them beside it."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "examples" if (package / "examples").is_dir() else package.parent / "examples"
    return {script.stem: script for script in sorted(folder.glob("[!_.]*.py"))}


@functools.cache
def shipped_pipeline(name: str) -> Any:
    """The `PIPELINE` class of the example called `name`, or None if there is none."""
    if name not in example_scripts():
        return None
    spec: Any = importlib.util.spec_from_file_location(f"scratchnet.examples.{name}", example_scripts()[name])
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, "PIPELINE", None)
