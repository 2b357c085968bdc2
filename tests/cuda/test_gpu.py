"""Every case on a real GPU, tiny and at real sizes: `pytest -m gpu`."""

import pytest

from tests.cuda.cases import all_cases, assert_same

CASES = all_cases()


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_gpu_equals_cpu(name):
    for large in (False, True):
        assert_same(CASES[name]("cuda", large), CASES[name]("cpu", large))
