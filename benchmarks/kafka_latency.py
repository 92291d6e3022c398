"""The time from sending a record until a ``read_committed`` reader has its result, at 5,000 records/s."""

import json
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from confluent_kafka import Producer
from numpy.typing import NDArray

from benchmarks.kafka import CLUSTER_COUNT, make_blob_bodies, start_broker
from benchmarks.markdown_tables import print_header, print_row
from tests.support.command import wait_until
from tests.support.kafka import CLIENTS, Topic

RECORDS_PER_SECOND, FEATURE_COUNT, PARTITION_COUNT = 5000, 16, 4
WARM_UP_SECONDS, TIMED_SECONDS = 5, 15
# A refresh is requested every two seconds, so that one is running much of the time.
REFRESH_INTERVAL_ROWS = 2 * RECORDS_PER_SECOND


def produce_records(topic: Topic, sent_at: NDArray[np.float64]) -> None:
    bodies, _ = make_blob_bodies(FEATURE_COUNT)
    producer, start = Producer({"bootstrap.servers": topic.address}), time.monotonic()
    for number in range(len(sent_at)):
        if (delay := start + number / RECORDS_PER_SECOND - time.monotonic()) > 0.001:
            time.sleep(delay)
        sent_at[number] = time.monotonic()
        value = b'{"id": %d, %b' % (number, bodies[number % len(bodies)])
        producer.produce(topic.name, value, partition=number % PARTITION_COUNT)
    producer.flush()


def measure_latencies(address: str, client: str, worker_count: int) -> tuple[NDArray[np.float64], int]:
    """Return the latencies in seconds after the warm-up, and the number of refreshes."""
    topic = Topic(PARTITION_COUNT, address=address)
    sent_at, received_at = np.zeros((2, RECORDS_PER_SECOND * (WARM_UP_SECONDS + TIMED_SECONDS)))
    options = ["-k", CLUSTER_COUNT, "--client", client, "--refresh-every", REFRESH_INTERVAL_ROWS]
    with ExitStack() as stack:
        workers = [stack.enter_context(topic.start_worker(*options)) for _ in range(worker_count)]
        wait_until(lambda: all("Reading" in worker.read_stderr() for worker in workers))
        poll = stack.enter_context(topic.follow_messages(".clusters"))
        time.sleep(1)
        producer_thread = threading.Thread(target=produce_records, args=(topic, sent_at))
        producer_thread.start()

        def has_all_results() -> bool:
            messages = poll()
            received_at[[json.loads(message.value())["id"] for message in messages]] = time.monotonic()
            return bool(received_at.all())

        wait_until(has_all_results)
        producer_thread.join()
    refresh_count = sum(topic.read_saved_model().stats().refreshes.values())
    return (received_at - sent_at)[RECORDS_PER_SECOND * WARM_UP_SECONDS :], refresh_count


def main(data: Path | None) -> None:
    title = f"Kafka at {RECORDS_PER_SECOND:,} messages/s, {FEATURE_COUNT} features, {TIMED_SECONDS} s"
    columns = "client", "workers", "median", "99%", "max", "refreshes"
    print_header(f"{title}: ms until a result is visible", *columns)
    with start_broker() as address:
        for client in CLIENTS:
            for worker_count in (1, 2):
                latencies, refreshes = measure_latencies(address, client, worker_count)
                milliseconds = (f"{1000 * value:.0f}" for value in np.percentile(latencies, [50, 99, 100]))
                print_row(client, worker_count, *milliseconds, refreshes)
