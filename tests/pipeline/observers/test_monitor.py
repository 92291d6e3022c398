import time
from itertools import islice
from types import SimpleNamespace

from marginstream import cluster
from marginstream.io.state.notes import EMPTY_NOTES
from marginstream.pipeline.demo import DemoSource
from marginstream.pipeline.labeller import Labeller
from marginstream.pipeline.observers import monitor as monitor_module
from marginstream.pipeline.observers.monitor import Monitor
from marginstream.pipeline.settings import Settings
from marginstream.pipeline.worker_status import WorkerStatus
from tests.support.monitoring import http_get


def run_session(monitor, model, batch_count):
    """Start a session, and process `batch_count` batches of 100 rows without committing."""
    monitor.on_start(model, EMPTY_NOTES)
    labeller = Labeller(model, None, is_unbounded=False)
    for batch in islice(DemoSource().read_batches(), batch_count):
        for results in labeller.add_batch(batch):
            monitor.on_batch(results, model)


def test_rows_that_a_rebalance_aborted_are_not_counted():
    monitor, model = Monitor(WorkerStatus("leader")), cluster.PAClusterer(3, seed=0)
    run_session(monitor, model, 6)
    monitor.on_commit()
    run_session(monitor, model, 2)
    assert monitor.get_snapshot().row_count == 600
    run_session(monitor, model, 1)
    monitor.on_commit()
    assert (monitor.get_snapshot().row_count, monitor.get_snapshot().learning_counts.row_count) == (700, 900)


def test_only_the_leader_reports_the_model():
    status, model = WorkerStatus("leader"), cluster.PAClusterer(3, seed=0)
    run_session(monitor := Monitor(status), model, 6)
    assert monitor.get_snapshot().model_stats.rows == 600
    status.role = "joining"
    assert monitor.get_snapshot().model_stats is None
    status.role = "follower"
    run_session(monitor, model, 3)
    assert (monitor.get_snapshot().model_stats, monitor.get_snapshot().learning_counts.row_count) == (
        None,
        600,
    )


def test_an_outage_fails_readiness_and_only_a_missing_heartbeat_fails_liveness(monkeypatch):
    status = WorkerStatus()
    with Monitor(status).serve_stats(Settings(), 0) as url:

        def get_status_codes():
            port = url.removesuffix("/metrics").rpartition(":")[2]
            return http_get(port, "/healthz").status, http_get(port, "/readyz").status

        assert get_status_codes() == (200, 503)
        status.is_ready = True
        assert get_status_codes() == (200, 200)
        later = time.monotonic() + monitor_module.LIVENESS_TIMEOUT_SECONDS
        monkeypatch.setattr(monitor_module, "time", SimpleNamespace(monotonic=lambda: later))
        assert get_status_codes() == (503, 503)
        status.is_ready, status.last_heartbeat = False, later
        assert get_status_codes() == (200, 503)
