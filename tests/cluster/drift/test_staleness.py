"""The search for stale rows, against a naive version on the dense code matrix."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster.drift.staleness import (
    MAX_WINDOW_GROWTH,
    MIN_SIMILARITY,
    MIN_WINDOW_ROWS,
    mask_current_rows,
)
from tests.cluster.random_inputs import build_graph, densify_code, seeds


def compute_naive_similarity(first, second):
    """Return the cosine between two windows' code sums, with each row's product with itself left out."""
    squared_norms = [(gram := window @ window.T).sum() - np.trace(gram) for window in (first, second)]
    return (first @ second.T).sum() / np.sqrt(np.prod(squared_norms))


def count_stale_rows_naively(Z):
    """Return how many of one group's rows, oldest first, precede the oldest window like the newest."""
    if len(Z) < 2 * MIN_WINDOW_ROWS:
        return 0
    lag = MIN_WINDOW_ROWS // 2
    consecutive, distant = (Z[lag:] * Z[lag - 1 : -1]).sum(), (Z[lag:] * Z[:-lag]).sum()
    window_rows = int(MIN_WINDOW_ROWS * (1 + MAX_WINDOW_GROWTH * max(1 - 1.2 * distant / consecutive, 0)))
    if len(Z) < 2 * window_rows:
        return 0
    # The oldest window absorbs a remainder of less than half a window.
    starts = [0, *sorted(range(len(Z) - window_rows, window_rows // 2 - 1, -window_rows))]
    windows = np.split(Z, starts[1:])
    similarities = [compute_naive_similarity(window, windows[-1]) for window in windows]
    return min(
        start for start, similarity in zip(starts, similarities, strict=True) if similarity >= MIN_SIMILARITY
    )


@given(seeds, st.sampled_from([0, 3, 8]), st.sampled_from([0, 0.25, 0.9]))
def test_rows_are_current_from_the_oldest_window_that_resembles_the_newest(seed, travel, repeat_rate):
    rng, row_count = np.random.default_rng(seed), 1500
    groups = rng.choice(3, row_count, p=[0.3, 0.05, 0.65])
    source_rows = np.arange(row_count)
    for row in np.flatnonzero(rng.random(row_count - 1) < repeat_rate):
        source_rows[row + 1] = source_rows[row]
    points = rng.normal(size=(row_count, 2))[source_rows]
    points += np.column_stack([np.linspace(0, travel, row_count), 6 * groups])
    points[: rng.integers(60), 0] -= 8  # A jump within the oldest window makes its boundary matter.
    graph = build_graph(points, 60, rng)
    Z, is_current = densify_code(graph), mask_current_rows(graph, groups)
    for is_member in (groups == group for group in range(3)):
        expected = np.arange(is_member.sum()) >= count_stale_rows_naively(Z[is_member])
        np.testing.assert_array_equal(is_current[is_member], expected)
