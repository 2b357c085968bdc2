import contextlib

import pytest

from scratchnet import reference_mode


@pytest.fixture(params=[contextlib.nullcontext, reference_mode], ids=["fast", "definition"])
def both_ways(request):
    """Runs a test with the fast paths, and again with the definitions."""
    with request.param():
        yield
