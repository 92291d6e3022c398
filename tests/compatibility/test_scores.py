"""A format 1 model gives the margins, novelty and weights that it gave when it was saved.

Unlike the other tests here, these hold only while a loaded model runs the algorithm that saved it.
"""

import pytest

from marginstream import io
from tests.compatibility.snapshot import (
    MODEL_PATHS,
    assert_matches,
    snapshot_inspect,
    snapshot_model,
    unpack_sample,
)


@pytest.mark.parametrize("name", MODEL_PATHS)
def test_a_loaded_model_gives_the_recorded_margins_novelty_traits_and_stats(name):
    recorded = unpack_sample(name)
    snapshot = snapshot_model(io.load(MODEL_PATHS[name]), recorded["probe_rows"])
    assert_matches(snapshot["scores"], recorded["python"]["scores"])


@pytest.mark.parametrize("name", MODEL_PATHS)
def test_inspect_shows_the_recorded_separation_drift_score_and_weights(name):
    recorded = unpack_sample(name)
    assert_matches(snapshot_inspect(MODEL_PATHS[name])["scores"], recorded["inspect"]["scores"])
