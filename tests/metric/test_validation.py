import math

import numpy as np
import pytest

from marginstream.metric.validation import check_choice, check_range


@pytest.mark.parametrize(
    ("minimum", "maximum", "integer", "valid_values", "invalid_values"),
    [
        (1, 5, True, [1, 5, np.int64(3)], [0, 6, 2.0, True, "3", None]),
        (0, 1, False, [0, 1, 0.5, np.float32(0.5)], [-1e-9, 1.1, math.nan, False, "0.5"]),
        (0, math.inf, False, [0, 1e300], [-1, math.nan]),
    ],
)
def test_a_range_includes_its_bounds_and_only_numbers(
    minimum, maximum, integer, valid_values, invalid_values
):
    for value in valid_values:
        check_range("size", value, minimum, maximum, integer=integer)
    for value in invalid_values:
        with pytest.raises(ValueError, match="size must be"):
            check_range("size", value, minimum, maximum, integer=integer)


@pytest.mark.parametrize(
    ("maximum", "text"), [(0.5, "0.5"), (2000, "2,000"), (1e15, "1,000,000,000,000,000")]
)
def test_a_range_error_names_the_parameter_the_bounds_and_the_value(maximum, text):
    with pytest.raises(ValueError, match=f"^size must be a number from 0 to {text}, got -1$"):
        check_range("size", -1, 0, maximum)


@pytest.mark.parametrize("value", ["c", None, ["a"]])
def test_a_choice_error_lists_the_choices_for_a_value_of_any_type(value):
    choices = {"a": 1, "b": 2}
    check_choice("mode", "a", choices)
    with pytest.raises(ValueError, match="mode must be one of a, b, got"):
        check_choice("mode", value, choices)
