import numpy as np
import pytest

from scratchnet.arguments import refuse_masked

HIDING = np.ma.masked_equal([1.0, 2.0], 2.0)


@pytest.mark.parametrize("value", [HIDING, [HIDING], ([np.ones(2), HIDING],), [1.0, np.ma.masked]])
def test_masked_values_are_refused_by_name(value):
    with pytest.raises(ValueError, match=r"^image has masked values"):
        refuse_masked("image", value)


@pytest.mark.parametrize("value", [np.ma.array([1, 2]), np.ma.masked_invalid([1.0]), [[1, 2]], "a", None])
def test_a_value_with_nothing_masked_passes(value):
    assert refuse_masked("image", value) is None
