"""The decorators that compile kernels. All cache their machine code on disk."""

from collections.abc import Callable
from typing import Any

from numba import njit

from .numba_internals import NO_ALLOCATION_OPTIONS

_Decorator = Callable[[Callable[..., Any]], Any]

kernel: _Decorator = njit(cache=True, nogil=True, error_model="numpy", **NO_ALLOCATION_OPTIONS)
"""Compile a function that allocates no array. It releases the GIL, and division by zero does not raise."""

kernel_with_gil: _Decorator = njit(cache=True, error_model="numpy", **NO_ALLOCATION_OPTIONS)
"""Like `kernel`, but the function holds the GIL, so threads can share its scratch buffers."""
