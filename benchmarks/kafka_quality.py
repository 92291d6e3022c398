"""Stream ARI on partitions that are split by class, beside ``replay`` on the unsplit file."""

import csv
import gzip
import json
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.kafka import start_broker
from benchmarks.markdown_tables import print_header, print_row
from marginstream.pipeline.observers.scores import WINDOW_ROWS, compute_adjusted_rand_index
from tests.support.command import run_cli, wait_until
from tests.support.kafka import Topic, make_rotating_records

ROW_COUNT, RECORDS_PER_SECOND, PARTITION_COUNT = 20_000, 4000, 4
STREAMS = ("pendigits", "keystroke", "synth_4cr")

Records = list[dict[str, Any]]


def load_records(path: Path) -> Records:
    with gzip.open(path, "rt") as file:
        rows = list(islice(csv.DictReader(file), ROW_COUNT))
    class_indices = {label: index for index, label in enumerate(dict.fromkeys(row["label"] for row in rows))}
    return [
        {name: float(cell) for name, cell in row.items() if name != "label"}
        | {"true_label": class_indices[row["label"]], "number": number}
        for number, row in enumerate(rows)
    ]


def cluster_with_replay(records: Records, options: list[object]) -> list[int]:
    with tempfile.TemporaryDirectory() as directory:
        file, output = Path(directory, "in.jsonl"), Path(directory, "out.jsonl")
        file.write_text("".join(json.dumps(record) + "\n" for record in records))
        run_cli("replay", file, "-o", output, *options)
        return [json.loads(line)["cluster"] for line in output.read_text().splitlines()]


def cluster_with_kafka(
    address: str, records: Records, options: list[object], worker_count: int, is_live: bool
) -> list[int]:
    topic = Topic(PARTITION_COUNT, address=address)
    with ExitStack() as stack:
        workers = [stack.enter_context(topic.start_worker(*options)) for _ in range(worker_count)]
        wait_until(lambda: all("Reading" in worker.read_stderr() for worker in workers))
        time.sleep(0.5)
        # A transaction makes the whole backlog appear at once, when all the workers are there.
        producer_options = {"rate": RECORDS_PER_SECOND} if is_live else {"transactional_id": topic.name}
        topic.produce_records(
            records, lambda _, record: record["true_label"] % PARTITION_COUNT, **producer_options
        )
        topic.wait_for_outputs()
    return topic.read_ids_in_input_order()


def main(data: Path | None, streams: Sequence[str] = STREAMS) -> None:
    inputs = {"generated, rotating": make_rotating_records(ROW_COUNT)}
    if data:
        inputs |= {name: load_records(data / "streams" / f"{name}.csv.gz") for name in streams}
    title = f"Stream ARI on {PARTITION_COUNT} partitions split by class"
    columns = "stream", "replay", "backlog, 1 worker", "backlog, 2", "live, 1", "live, 2"
    print_header(f"{title}; live is {RECORDS_PER_SECOND:,} messages/s", *columns)
    with start_broker() as address:
        for name, records in inputs.items():
            true_labels = [record["true_label"] for record in records]
            options: list[object] = ["-k", len(set(true_labels)), "--ignore", "true_label,number"]
            runs = [cluster_with_replay(records, options)]
            runs += [
                cluster_with_kafka(address, records, options, worker_count, is_live)
                for is_live in (False, True)
                for worker_count in (1, 2)
            ]
            scores = (
                compute_adjusted_rand_index(true_labels[WINDOW_ROWS:], ids[WINDOW_ROWS:]) for ids in runs
            )
            print_row(name, *scores)
