"""Calls a kernel in about 100 ns, by passing its arrays through one pointer.

numba's own dispatch checks and unboxes each array argument, which takes microseconds per call.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from . import numba_internals
from .arrays import IntArray
from .jit import kernel

_BUFFER_BYTES = 4096  # Holds a tuple of about 60 arrays, whose descriptors take 56 to 72 bytes each.


class _BytesPointer(types.CPointer):
    """A `bytes` object that a kernel reads in place."""


class _TuplePointer(types.CPointer):
    """The address of a tuple in numba's memory layout, passed from Python as an integer."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"tuple_pointer({dtype})"


register_model(_BytesPointer)(models.PointerModel)
register_model(_TuplePointer)(models.PointerModel)

PACKED_FLOAT64 = _BytesPointer(types.float64)
"""The argument type for float64 values that `struct.pack` has written to a `bytes` object."""
INTEGER = types.intp


@unbox(_BytesPointer)
@unbox(_TuplePointer)
def _unbox_pointer(pointer_type: Any, value: Any, unboxer: Any) -> Any:
    is_bytes = isinstance(pointer_type, _BytesPointer)
    return NativeValue(numba_internals.unbox_pointer(unboxer, pointer_type, value, is_bytes=is_bytes))


@intrinsic
def _store_intrinsic(typing_context: Any, buffer_type: Any, value_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if (byte_count := numba_internals.get_value_size(context, value_type)) > _BUFFER_BYTES:
            raise ValueError(f"bound arguments must take at most {_BUFFER_BYTES} bytes, got {byte_count}")
        address = numba_internals.get_array_pointer(context, builder, buffer_type, values[0])
        numba_internals.store_value(context, builder, value_type, values[1], address)
        return context.get_dummy_value()

    return types.void(buffer_type, value_type), generate_code


@kernel
def _store_tuple(buffer: IntArray, value: tuple[Any, ...]) -> None:
    _store_intrinsic(buffer, value)  # type: ignore[call-arg]


def bind_arguments(function: Any, bound: tuple[Any, ...], *argument_types: Any) -> Callable[..., Any]:
    """Return the kernel `function` with its first argument fixed to a pointer to `bound`.

    Parameters
    ----------
    function
        A kernel that reads the tuple as ``pointer[0]``.
    bound
        Arrays, numbers and named tuples of them. It must hold no bool, whose layout differs in memory.
    argument_types
        The numba types of the remaining arguments. A call does not check them.
    """
    buffer = np.zeros(_BUFFER_BYTES // 8, np.int64)
    _store_tuple(buffer, bound)
    signature = _TuplePointer(typeof(bound)), *argument_types
    call = partial(numba_internals.compile_entry_point(function, signature), buffer.ctypes.data)
    call.referenced_memory = buffer, bound  # type: ignore[attr-defined]
    return call
