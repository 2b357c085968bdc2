"""The one error that stands for a fault in what the user gave."""


class InputError(ValueError):
    """A file, folder or option cannot be used. The message is one line that names it, and the cause."""
