import contextlib

import pytest

from scratchnet import reference_mode


@pytest.fixture(params=[contextlib.nullcontext, reference_mode], ids=["fast", "definition"], autouse=True)
def both_ways(request):
    """A test file that imports this runs each test by the fast paths, and again by the definitions."""
    with request.param():
        yield
