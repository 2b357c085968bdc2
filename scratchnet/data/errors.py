"""The one error that stands for a fault in what the user gave."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file, folder or option cannot be used. The message is one line that names it, and the cause."""


class NoLayoutError(InputError):
    """Scans were found, but neither labels nor masks."""


def several_sequences(owner: object, sequences: Iterable[str]) -> InputError:
    return InputError(
        f"{owner}: has several MRI sequences ({', '.join(sequences)}); choose one with --modality"
    )


class _BlamedError(InputError):
    """Names its file already. That of a slice is not then also blamed on its series."""


@contextmanager
def blaming(path: object, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises into one line that names the file. Each has exceptions of its own."""
    try:
        yield
    except (_BlamedError, MemoryError):
        raise
    except InputError as error:
        raise _BlamedError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        cause = getattr(error, "strerror", None) or f"damaged or truncated {kind} ({detail})"
        raise _BlamedError(f"{path}: {cause}") from error
