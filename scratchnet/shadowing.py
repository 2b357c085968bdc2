"""`features` and `optim` are common names, and Python looks beside a script before it looks at packages."""

import importlib.util
import sys
from pathlib import Path

PACKAGES = ("features", "optim")  # which are installed beside `scratchnet`


def shadowed_packages() -> dict[str, str]:
    """For each of our packages that another file hides, a sentence that says so and what to do."""
    complaints = {}
    for name in PACKAGES:
        found, ours = _file_of(name), Path(__file__).parents[1] / name / "__init__.py"
        if found and found.resolve() != ours.resolve():
            culprit = found.parent if found.name == "__init__.py" else found
            complaints[name] = (
                f"{culprit} hides scratchnet's package `{name}`, since Python finds it first: "
                f"rename it, for example to my_{culprit.name}"
            )
    return complaints


def _file_of(name: str) -> Path | None:
    """The file that `import name` would give, without running it."""
    if name in sys.modules:
        file = getattr(sys.modules[name], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(name), "origin", None)
    return Path(file) if file else None
