"""Array layout, SIMD intrinsics and compiled primitives. Only this package uses numba's extension API."""
