import numpy as np
import pytest

from marginstream import cluster
from marginstream.pipeline.demo import ROW_COUNT, DemoSource
from marginstream.pipeline.labeller import Labeller
from marginstream.pipeline.observers.base import collect_notes
from marginstream.pipeline.observers.history import MAX_SPANS, History


@pytest.mark.parametrize("restart", [False, True])
def test_the_spans_count_every_row_and_event_at_its_position(restart):
    model, history, ids, times = cluster.PAClusterer(seed=0), History(), [], []
    labeller = Labeller(model, None, is_unbounded=False)
    for batch in DemoSource().read_batches():
        for results in labeller.add_batch(batch):
            history.on_batch(results, model)
            ids += results.assignment.cluster.tolist()
            times += map(str, results.batch.timestamps)
        if restart:
            notes, history = collect_notes([history]), History()
            history.on_start(model, notes)

    saved = collect_notes([history]).history
    starts = range(0, ROW_COUNT, saved.rows_per_span)
    assert MAX_SPANS / 2 < len(starts) <= MAX_SPANS
    assert saved.start_times == tuple(times[start] for start in starts)
    counts = [np.bincount(ids[start : start + starts.step], minlength=max(ids) + 1) for start in starts]
    assert np.array_equal(saved.cluster_counts, counts)
    event_spans = [(event.row - 1) // starts.step for event in model.events]
    assert event_spans
    assert np.array_equal(
        saved.drift_event_counts + saved.cluster_event_counts, np.bincount(event_spans, minlength=len(starts))
    )
