"""The base of the saved schema: msgspec checks keys and scalar types, and this module checks arrays."""

from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec
import numpy as np


class ArraySpec:
    """An array's dtype and shape. Within a section, dimensions with the same name have the same size."""

    def __init__(self, dtype: str, *dimensions: str | int) -> None:
        self.dtype, self.dimensions = np.dtype(dtype), dimensions


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """An object of the saved model. No field has a default, so a missing key is an error too."""

    def __post_init__(self) -> None:
        check_arrays(self, {})


def check_arrays(section: Section, sizes: dict[str, int]) -> None:
    """Raise ValueError unless each array matches its `ArraySpec`. `sizes` collects the named dimensions."""
    for key, spec in _get_array_specs(type(section)).items():
        array = getattr(section, key)
        if array is None:
            continue
        expected_shape = tuple(
            dimension if isinstance(dimension, int) else sizes.setdefault(dimension, size)
            for dimension, size in zip(spec.dimensions, array.shape, strict=False)
        )
        if array.dtype != spec.dtype or array.ndim != len(spec.dimensions) or array.shape != expected_shape:
            shape = ", ".join(str(sizes.get(str(dimension), dimension)) for dimension in spec.dimensions)
            raise ValueError(
                f"`{key}` must be {spec.dtype} with shape ({shape}), got {array.dtype} {array.shape}"
            )


def convert_to_tree(value: Any) -> Any:
    """Return sections as nested dicts and lists of JSON values and arrays. Arrays are not copied."""
    if isinstance(value, Section):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: convert_to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_tree(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str | np.ndarray):
        return value
    raise TypeError(
        f"feature names and labels must be text, numbers or tuples of them to be saved, got {value!r}"
    )


@cache
def _get_array_specs(section_type: type) -> dict[str, ArraySpec]:
    hints = get_type_hints(section_type, include_extras=True)
    return {key: get_args(hint)[1] for key, hint in hints.items() if get_origin(hint) is Annotated}
