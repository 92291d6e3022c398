"""Worker processes on a continuously written topic, for tests and benchmarks that inject failures."""

import random
import signal
import threading
import time
from contextlib import ExitStack, contextmanager

from tests.support.command import TIMEOUT_SECONDS, wait_until
from tests.support.kafka import SHORT_TIMEOUT_OPTIONS, make_blob_records

_RECORDS_PER_SECOND = 1500


class WorkerGroup:
    """The worker processes of one consumer group."""

    def __init__(self, topic, stack, options):
        self.topic, self._stack, self.processes = topic, stack, []
        self._options = ["-k", 4, "--truth", "true_label", *SHORT_TIMEOUT_OPTIONS, *options]

    def start_worker(self):
        worker = self._stack.enter_context(self.topic.start_worker(*self._options))
        self.processes.append(worker)
        return worker

    def wait_for_log(self, worker, text, start_index=0):
        """Wait until the standard error of `worker` contains `text` at or after `start_index`."""

        def has_logged():
            assert worker.poll() is None, "a worker exited"
            return text in worker.read_stderr()[start_index:]

        wait_until(has_logged)

    def wait_until_stable(self):
        """Wait until all workers have an assignment, and every partition gets new results."""
        for worker in self.processes:
            self.wait_for_log(worker, "Reading")
        with self.topic.follow_messages(".clusters") as poll:
            seen = set()
            wait_until(
                lambda: seen.update(m.partition() for m in poll()) or len(seen) == self.topic.partitions
            )

    def find_leader(self):
        roles = {worker: worker.read_stderr().rpartition("Reading")[2] for worker in self.processes}
        return next((worker for worker, role in roles.items() if "as leader" in role), self.processes[0])

    def kill_worker(self, worker, seed):
        """Send SIGKILL after a random delay."""
        time.sleep(random.Random(seed).uniform(0, 0.3))
        self.processes.remove(worker)
        worker.kill()

    def stop_worker(self, worker):
        """Send SIGTERM, and assert a clean exit."""
        self.processes.remove(worker)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(TIMEOUT_SECONDS) == 0


@contextmanager
def run_worker_group(topic, *options):
    """Yield an empty `WorkerGroup`, while each partition receives one cluster and some invalid records.

    At the end, assert that every record has exactly one output, and each true label one cluster id.
    """
    finished = threading.Event()

    def generate_records():
        seed = 0
        while not finished.is_set():
            yield from [*make_blob_records(199, seed := seed + 1), b"invalid"]

    def choose_partition(index, record):
        return record["true_label"] if isinstance(record, dict) else index // 200 % topic.partitions

    producer = threading.Thread(
        target=topic.produce_records,
        args=(generate_records(), choose_partition),
        kwargs={"rate": _RECORDS_PER_SECOND},
    )
    producer.start()
    with ExitStack() as stack:
        stack.callback(producer.join)
        stack.callback(finished.set)
        yield (group := WorkerGroup(topic, stack, options))
        finished.set()
        producer.join()
        topic.wait_for_outputs()
        for worker in list(group.processes):
            group.stop_worker(worker)
        if "--at-least-once" not in options:
            topic.assert_exactly_once()
        topic.assert_one_id_per_true_label()
