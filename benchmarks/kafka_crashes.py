"""Kills workers with SIGKILL at random moments, then checks that each record has exactly one output."""

import random
from pathlib import Path

from benchmarks.kafka import start_broker
from benchmarks.markdown_tables import print_header, print_row
from tests.support.crashes import run_worker_group
from tests.support.kafka import CLIENTS, Topic

KILL_COUNT, WORKER_COUNT, PARTITION_COUNT = 20, 2, 4


def main(data: Path | None, kill_count: int = KILL_COUNT) -> None:
    columns = "client", "kills", "records", "missing", "repeated", "with their class's id"
    print_header("Workers killed with SIGKILL", *columns)
    with start_broker() as address:
        for client in CLIENTS:
            topic, rng = Topic(PARTITION_COUNT, address=address), random.Random(0)
            with run_worker_group(topic, "--client", client) as workers:
                for _ in range(WORKER_COUNT):
                    workers.start_worker()
                for kill_index in range(kill_count):
                    # Every third kill comes during the recovery from the one before.
                    if kill_index % 3 != 2:
                        workers.wait_until_stable()
                    workers.kill_worker(
                        workers.find_leader() if kill_index % 2 else rng.choice(workers.processes), kill_index
                    )
                    workers.start_worker()
                workers.wait_until_stable()
            output_counts, ids = topic.count_outputs(), topic.count_ids_by_true_label().values()
            missing_count = len(topic.produced_records.keys() - output_counts.keys())
            repeated_count = output_counts.total() - len(output_counts)
            consistency = sum(max(counts.values()) for counts in ids) / sum(counts.total() for counts in ids)
            record_count = f"{len(topic.produced_records):,}"
            print_row(client, kill_count, record_count, missing_count, repeated_count, f"{consistency:.2%}")
