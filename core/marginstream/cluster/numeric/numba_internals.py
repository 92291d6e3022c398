"""Every use of numba outside its documented API.

pyproject.toml bounds numba's version for this module's sake, and its tests fail if a name here moves.
"""

from collections.abc import Callable, Sequence
from typing import Any

from numba.core import cgutils, config
from numba.core.registry import cpu_target

NO_ALLOCATION_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
"""`njit` options that omit reference counting, and a C wrapper that only costs compile time."""


def reload_environment_variables() -> None:
    """Apply ``NUMBA_*`` variables that were set after numba was imported."""
    config.reload_config()


def get_cpu_features() -> list[str]:
    """Return the LLVM feature flags that kernels are compiled for, such as ``+avx2``."""
    return cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def compile_entry_point(dispatcher: Any, argument_types: Sequence[Any]) -> Callable[..., Any]:
    """Compile an `njit` function, and return a callable that skips the dispatch on argument types."""
    return dispatcher.compile(tuple(argument_types))


def unpack_tuple(builder: Any, value: Any) -> list[Any]:
    """Emit code that extracts each member of a tuple."""
    return cgutils.unpack_tuple(builder, value)


def declare_function(builder: Any, function_type: Any, name: str) -> Any:
    """Declare the LLVM function `name` in the module that `builder` writes to."""
    return cgutils.get_or_insert_function(builder.module, function_type, name)


def get_array_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """Emit code that reads the address of an array's first element."""
    return context.make_array(array_type)(context, builder, array).data


def get_value_size(context: Any, value_type: Any) -> int:
    """Return the number of bytes that `store_value` writes for a value of `value_type`."""
    return context.get_abi_sizeof(context.get_data_type(value_type))


def store_value(context: Any, builder: Any, value_type: Any, value: Any, address: Any) -> None:
    """Emit code that writes `value` to `address` in numba's own memory layout."""
    pointer = builder.bitcast(address, context.get_data_type(value_type).as_pointer())
    context.pack_value(builder, value_type, value, pointer)


def unbox_pointer(unboxer: Any, pointer_type: Any, value: Any, *, is_bytes: bool) -> Any:
    """Emit code that converts a Python `bytes` object, or else an integer address, to a pointer."""
    api = unboxer.pyapi
    address = api.bytes_as_string(value) if is_bytes else api.long_as_voidptr(value)
    return unboxer.builder.bitcast(address, unboxer.context.get_value_type(pointer_type))
