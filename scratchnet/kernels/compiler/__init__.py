"""From a Python function to machine code: the decorators, and the cache on disk."""
