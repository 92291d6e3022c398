"""The array types that kernels accept. numba compiles a kernel once per type, so there are few."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Float64Array = NDArray[np.float64]
Float32Array = NDArray[np.float32]
FloatArray = NDArray[Any]
"""Either precision."""
IntArray = NDArray[Any]
"""Signed or unsigned integers of any width."""
BoolArray = NDArray[np.bool_]

_CACHE_LINE_BYTES = 64


def allocate_aligned(shape: int | tuple[int, ...], dtype: Any = np.float32) -> NDArray[Any]:
    """Return zeros that start on a cache line. A SIMD load across two lines takes twice as long."""
    byte_count = (shape if isinstance(shape, int) else math.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE_BYTES)


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of `array` that starts on a cache line."""
    copy = allocate_aligned(array.shape, array.dtype)
    copy[...] = array
    return copy


def as_kernel_input(X: Float64Array) -> Float64Array:
    """Return `X` as a read-only, C-contiguous float64 array, without a copy where possible."""
    view = np.ascontiguousarray(X, np.float64).view()
    view.flags.writeable = False
    return view


def compute_squared_norms(rows: FloatArray) -> FloatArray:
    """Return the squared Euclidean length of each row of a matrix."""
    return np.einsum("ij,ij->i", rows, rows)
