import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from hpcluq.models.distributions import Distribution


def integer(low, high):
    return TypeAdapter(Distribution).validate_python({"distribution": "Integer", "low": low, "high": high})


def test_an_integer_takes_each_value_equally_often_and_both_ends():
    law = integer(-1, 3)
    drawn = law.quantile((np.arange(1000) + 0.5) / 1000)
    assert drawn.dtype == np.int64
    assert np.bincount(drawn + 1).tolist() == [200] * 5
    assert law.quantile(np.array([0.0, 1.0])).tolist() == [-1, 3]
    values = np.arange(-1, 4)
    assert law.quantile(law.law.cdf(values)).tolist() == values.tolist()
    assert law.density(values).tolist() == [0.2] * 5


@pytest.mark.parametrize(("low", "high"), [(0.5, 3), (3, 3), (0, 2**53 + 1)])
def test_an_integer_needs_whole_ordered_bounds_that_the_store_can_hold(low, high):
    with pytest.raises(ValidationError):
        integer(low, high)
