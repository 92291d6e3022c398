"""The tiled matrix product, against NumPy."""

import numpy as np
import pytest

from marginstream.cluster.numeric.matmul import multiply_rows
from tests.cluster.random_inputs import draw_float32


@pytest.mark.parametrize("width", [16, 32, 48, 128])
def test_the_product_matches_numpy_and_a_row_does_not_depend_on_the_others(width):
    rng = np.random.default_rng(width)
    rows, columns = draw_float32(rng, 7, 20), rng.permutation(20)[:13]
    matrix = draw_float32(rng, 13, width)
    batched, row_by_row = np.zeros((2, 7, width), np.float32)
    multiply_rows(rows, 7, columns, matrix, batched)
    for i in range(7):
        multiply_rows(rows[i:], 1, columns, matrix, row_by_row[i:])
    assert batched == pytest.approx(rows[:, columns] @ matrix, abs=1e-5)
    assert (batched == row_by_row).all()
