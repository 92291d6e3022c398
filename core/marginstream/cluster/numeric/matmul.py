"""A matrix product in which a row's result does not depend on the other rows. In BLAS it does."""

from typing import Any

from .arrays import Float32Array
from .jit import kernel
from .simd import HAS_AVX512, LANE_COUNT, broadcast, fma, load, load_broadcast, store

# Columns in a tile of four rows, whose accumulators must stay in registers.
_TILE_COLUMNS = 2 * LANE_COUNT if HAS_AVX512 else LANE_COUNT


@kernel
def multiply_rows(
    rows: Float32Array, row_count: int, columns: Any, matrix: Float32Array, out: Float32Array
) -> None:
    """Compute ``out[:row_count] = rows[:row_count, columns] @ matrix[:len(columns)]`` with register tiling.

    `columns` is an index array or a range. `matrix` and `out` have the same width, padded to whole vectors.
    """
    stride, width = rows.shape[1], matrix.shape[1]
    for i in range(0, row_count - 3, 4):
        for j in range(0, width, _TILE_COLUMNS):
            k = min(j + LANE_COUNT, width - LANE_COUNT)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = broadcast(0)
            for term, column in enumerate(columns):
                offset = i * stride + column
                x0, x1 = load_broadcast(rows, offset), load_broadcast(rows, offset + stride)
                x2, x3 = load_broadcast(rows, offset + 2 * stride), load_broadcast(rows, offset + 3 * stride)
                a, b = load(matrix, term * width + j), load(matrix, term * width + k)
                a0, a1, a2, a3 = fma(x0, a, a0), fma(x1, a, a1), fma(x2, a, a2), fma(x3, a, a3)
                b0, b1, b2, b3 = fma(x0, b, b0), fma(x1, b, b1), fma(x2, b, b2), fma(x3, b, b3)
            for row, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                store(out, (i + row) * width + j, a)
                if HAS_AVX512:
                    store(out, (i + row) * width + k, b)
    for i in range(row_count - row_count % 4, row_count):
        for j in range(0, width, 2 * LANE_COUNT):
            k = min(j + LANE_COUNT, width - LANE_COUNT)
            a0 = b0 = broadcast(0)
            for term, column in enumerate(columns):
                x, offset = load_broadcast(rows, i * stride + column), term * width
                a0, b0 = fma(x, load(matrix, offset + j), a0), fma(x, load(matrix, offset + k), b0)
            store(out, i * width + j, a0)
            store(out, i * width + k, b0)
