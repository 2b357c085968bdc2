"""The one error that stands for a fault in what the user gave."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, folder or option cannot be used. The message is one line that names it, and the cause."""


class NoLayoutError(InputError):
    """Scans were found, but neither labels nor masks."""


@contextmanager
def blaming(path: object, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises into one line that names the file. Each has exceptions of its own."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except MemoryError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        cause = getattr(error, "strerror", None) or f"damaged or truncated {kind} ({detail})"
        raise InputError(f"{path}: {cause}") from error
