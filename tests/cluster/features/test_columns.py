"""The search for infinite values, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.features.columns import has_infinite_value


@given(st.lists(st.sampled_from([0.0, -1e308, 1e308, np.nan]), max_size=70), st.data())
def test_an_infinite_value_is_found_at_any_index_and_nan_is_not_infinite(values, data):
    assert not has_infinite_value(np.array(values, np.float64))
    values.insert(data.draw(st.integers(0, len(values))), data.draw(st.sampled_from([np.inf, -np.inf])))
    assert has_infinite_value(np.array(values))
