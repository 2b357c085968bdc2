import contextlib

import pytest

from scratchnet import reference_mode


@pytest.fixture(params=["fast", "definition"])
def both_ways(request):
    """Run the test twice: on the fast paths, and on the definitions."""
    with reference_mode() if request.param == "definition" else contextlib.nullcontext():
        yield
