"""The single-row kernel, against the general kernel on a copy of the model."""

import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from marginstream import cluster
from marginstream.cluster.numeric.arrays import as_kernel_input
from marginstream.cluster.online.fast_path import SingleRowFastPath
from marginstream.cluster.online.kernel import LEARN, NO_CLASS_IDS, PREDICT, Predictions
from tests.cluster.random_inputs import seeds
from tests.support.streams import make_blobs


@given(seeds, st.integers(1, 4))
def test_any_sequence_of_calls_has_the_results_and_effects_of_the_general_kernel(seed, feature_count):
    X, _ = make_blobs(504, feature_count, min_distance=2, seed=seed)
    model, path, rng = cluster.PAClusterer(3), SingleRowFastPath(), np.random.default_rng(seed)
    model.learn_many(X[:500])
    actual, expected = model._state.fitted, copy.deepcopy(model._state.fitted)
    path.open(actual, model.columns)
    X[-1, -1], X[-2, 0] = rng.choice([np.inf, -np.inf]), np.nan

    # So few rows that one is often learned just after it was predicted, which reuses its code.
    for row, mode in zip(rng.choice(X[500:], 100), rng.choice([PREDICT, LEARN], 100).tolist(), strict=True):
        result = path.process_row(path.pack(*row), mode)
        if np.isinf(row).any():
            assert result == (None, False)
        else:
            predictions = Predictions.allocate_empty(1)
            _, is_stopped = expected.run_kernel(as_kernel_input([row]), NO_CLASS_IDS, 0, mode, predictions)
            assert result == (predictions.cluster[0], is_stopped)
    np.testing.assert_equal(actual.online, expected.online)
