"""Range and choice checks for parameters. Each error names the parameter, what is allowed and the value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_range(
    name: str, value: Any, minimum: float, maximum: float = math.inf, *, integer: bool = False
) -> None:
    """Raise `ValueError` unless ``minimum <= value <= maximum``. Booleans and NaN are never valid.

    >>> check_range("budget", 2.5, 1, integer=True)
    Traceback (most recent call last):
    ValueError: budget must be an integer of at least 1, got 2.5
    """
    is_number = isinstance(value, Integral if integer else Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        bounds = f"of at least {minimum:,}" if maximum == math.inf else f"from {minimum:,} to {maximum:,.16g}"
        raise ValueError(f"{name} must be {'an integer' if integer else 'a number'} {bounds}, got {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Raise `ValueError` unless `value` is one of `choices`.

    >>> check_choice("kernel", "cubic", ("gaussian", "linear"))
    Traceback (most recent call last):
    ValueError: kernel must be one of gaussian, linear, got 'cubic'
    """
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
