"""Each private name of numba that is in use. A failure means that a numba release has moved or changed it."""

import struct
from types import BuiltinFunctionType

import numpy as np
import pytest
from llvmlite import binding, ir
from numba import TypingError, njit, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from marginstream.cluster.numeric import numba_internals
from marginstream.cluster.numeric.numba_internals import NO_ALLOCATION_OPTIONS


class BytesPointer(types.CPointer):
    pass


class AddressPointer(types.CPointer):
    pass


register_model(BytesPointer)(models.PointerModel)
register_model(AddressPointer)(models.PointerModel)


@unbox(BytesPointer)
@unbox(AddressPointer)
def unbox_test_pointer(pointer_type, value, unboxer):
    is_bytes = isinstance(pointer_type, BytesPointer)
    return NativeValue(numba_internals.unbox_pointer(unboxer, pointer_type, value, is_bytes=is_bytes))


@intrinsic
def subtract_members(typing_context, pair_type):
    def generate_code(context, builder, signature, values):
        return builder.sub(*numba_internals.unpack_tuple(builder, values[0]))

    return types.int64(pair_type), generate_code


@intrinsic
def compute_fourth_root(typing_context, value_type):
    def generate_code(context, builder, signature, values):
        function_type, value = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()]), values[0]
        for _ in range(2):  # The second declaration must reuse the first.
            value = builder.call(
                numba_internals.declare_function(builder, function_type, "llvm.sqrt.f64"), [value]
            )
        return value

    return types.float64(types.float64), generate_code


@intrinsic
def get_address(typing_context, array_type):
    def generate_code(context, builder, signature, values):
        pointer = numba_internals.get_array_pointer(context, builder, array_type, values[0])
        return builder.ptrtoint(pointer, ir.IntType(64))

    return types.uint64(array_type), generate_code


@intrinsic
def write_value(typing_context, buffer_type, value_type):
    """Store a value at the start of a buffer, and return its size in bytes."""

    def generate_code(context, builder, signature, values):
        address = numba_internals.get_array_pointer(context, builder, buffer_type, values[0])
        numba_internals.store_value(context, builder, value_type, values[1], address)
        return ir.IntType(64)(numba_internals.get_value_size(context, value_type))

    return types.int64(buffer_type, value_type), generate_code


def test_the_options_disable_allocation():
    def allocate_zeros():
        return np.zeros(3)

    assert njit(allocate_zeros)().tolist() == [0, 0, 0]
    with pytest.raises(TypingError, match="zeros"):
        njit(**NO_ALLOCATION_OPTIONS)(allocate_zeros)()


@pytest.mark.parametrize("symbol", ["@NRT_decref", "@cfunc."])
def test_the_options_omit_reference_counting_and_the_c_wrapper(symbol):
    def compile_to_llvm(**options):
        function = njit(**options)(lambda values: values[1:][0])
        assert function(np.arange(3)) == 1
        return function.inspect_llvm(function.signatures[0])

    assert symbol in compile_to_llvm()
    assert symbol not in compile_to_llvm(**NO_ALLOCATION_OPTIONS)


def test_cpu_features_are_llvm_flags_of_this_processor():
    enabled = {flag for flag in numba_internals.get_cpu_features() if not flag.startswith("-")}
    assert enabled
    assert enabled <= set(binding.get_host_cpu_features().flatten().split(","))


def test_an_entry_point_converts_arguments_to_its_signature_without_dispatch():
    dispatcher = njit(lambda value: 2 * value)
    entry_point = numba_internals.compile_entry_point(dispatcher, [types.float64])
    assert isinstance(entry_point, BuiltinFunctionType)
    assert repr(entry_point(3)) == "6.0"
    assert dispatcher.signatures == [(types.float64,)]


def test_a_tuple_is_unpacked_in_order():
    assert njit(lambda pair: subtract_members(pair))((7, 2)) == 5


def test_an_llvm_function_can_be_declared_twice_and_called():
    assert njit(lambda value: compute_fourth_root(value))(81.0) == 3


def test_an_array_pointer_is_the_address_of_the_first_element_of_a_view():
    view = np.arange(10.0)[3:]
    assert njit(lambda array: get_address(array))(view) == view.ctypes.data


def test_a_stored_tuple_has_the_layout_and_size_of_a_c_struct():
    buffer = np.full(64, 0xFF, np.uint8)
    byte_count = njit(lambda buffer, value: write_value(buffer, value))(buffer, (np.int32(7), 2.5, -3))
    assert byte_count == struct.calcsize("idq")
    assert struct.unpack_from("idq", buffer) == (7, 2.5, -3)
    assert (buffer[byte_count:] == 0xFF).all()


def test_bytes_and_addresses_are_unboxed_to_pointers_to_their_data():
    values, dispatcher = np.array([1.5, 4.0]), njit(lambda first, second: first[0] + second[1])
    pointer_types = BytesPointer(types.float64), AddressPointer(types.float64)
    entry_point = numba_internals.compile_entry_point(dispatcher, pointer_types)
    assert entry_point(struct.pack("d", 0.25), values.ctypes.data) == 4.25
