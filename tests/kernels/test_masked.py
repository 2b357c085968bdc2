import numpy as np
import pytest

from scratchnet.kernels import kernel, prange, to_device
from scratchnet.kernels.elementwise import add


@kernel
def double(x):
    for i in prange(len(x)):
        x[i] *= 2


@pytest.mark.parametrize("use", [double, lambda x: add(x, 1), lambda x: to_device(x, "cpu")])
def test_a_masked_array_is_refused(use):
    with pytest.raises(ValueError, match="masked values"):
        use(np.ma.masked_equal([1.0, 2.0], 1))
