"""Unsupervised feature weights."""

import numpy as np

from marginstream.cluster.refresh.feature_relevance import estimate_relevance
from tests.support.streams import make_blobs


def test_many_weakly_informative_features_keep_their_weight_and_noise_does_not():
    X, _ = make_blobs(6000, feature_count=128, cluster_count=8, min_distance=6)
    noise = np.random.default_rng(0).normal(size=(len(X), 32))
    weights = estimate_relevance(np.hstack([X, noise]).astype(np.float32)[:2000])
    assert (weights[:128] == 1).mean() > 0.9
    assert (weights[128:] < 0.5).mean() > 0.9
