import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginstream.cluster import Assignment
from marginstream.pipeline.observers.assignment_counts import SCORE_BIN_EDGES, AssignmentCounts

SCORES = st.integers(0, 64).map(lambda step: step / 64)


@given(st.lists(st.lists(st.tuples(st.integers(0, 40), SCORES, SCORES), min_size=1), min_size=1))
def test_the_counts_match_a_naive_implementation(batches):
    counts = AssignmentCounts()
    for batch in batches:
        ids, margins, novelty = zip(*batch, strict=True)
        counts.add_rows(Assignment(np.array(ids), np.float32(margins), np.float32(novelty)))
    ids, *scores = np.concatenate(batches).T
    assert counts.cluster_counts.tolist() == np.bincount(ids.astype(int)).tolist()
    expected = [[(values <= edge).sum() for edge in SCORE_BIN_EDGES] for values in scores]
    assert counts.score_bins.cumsum(axis=1).tolist() == expected
    assert counts.score_sums == pytest.approx([values.sum() for values in scores])
