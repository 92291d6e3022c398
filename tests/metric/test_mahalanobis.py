import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from marginstream.metric import Mahalanobis

rng = np.random.default_rng(0)
SCALE, COMPONENTS = rng.random(4), rng.normal(size=(2, 4))
METRICS = [
    Mahalanobis(SCALE),
    Mahalanobis(components=COMPONENTS),
    Mahalanobis(SCALE, COMPONENTS, tuple("abcd")),
]


@pytest.mark.parametrize("metric", METRICS)
def test_transform_matrix_and_weights_describe_one_distance(metric):
    a, b, spread = np.random.default_rng(1).random((3, 4))
    difference = metric.transform(a) - metric.transform(b)
    assert len(difference) == metric.n_outputs
    assert difference @ difference == pytest.approx((a - b) @ metric.matrix @ (a - b))
    contributions = metric.matrix.diagonal() * spread**2
    assert metric.compute_feature_weights(spread) == pytest.approx(contributions / contributions.sum())
    assert metric.rescale_features(spread).transform(a) == pytest.approx(metric.transform(a * spread))


@pytest.mark.parametrize("metric", METRICS)
def test_copies_are_equal_and_read_only(metric):
    for copy in (deepcopy(metric), pickle.loads(pickle.dumps(metric))):
        assert {copy} == {metric}
        assert copy != metric.rescale_features(2.0)
        with pytest.raises(ValueError, match="read-only"):
            (copy.components if copy.scale is None else copy.scale)[0] = 1


def test_data_frame_columns_are_matched_by_name():
    frame = pd.DataFrame([[4.0, 3.0, 2.0, 1.0, 9.0]], columns=list("dcbaz"))
    assert METRICS[2].transform(frame) == pytest.approx(METRICS[2].transform([[1, 2, 3, 4]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "scale, components or both"),
        ({"scale": [[1.0]]}, "1-D"),
        ({"scale": [np.nan]}, "finite"),
        ({"scale": [1.0], "components": [[1.0, 2.0]]}, "same number"),
        ({"scale": [1.0, 1.0], "features": ("a", "a")}, "repeat"),
    ],
)
def test_invalid_arguments_are_rejected_with_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        Mahalanobis(**arguments)
