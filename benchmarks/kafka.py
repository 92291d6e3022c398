"""Messages per CPU second of ``marginstream kafka`` with each client, beside two peers, on one broker.

Each implementation processes the same backlog in its own process. CPU time is that of all its threads and
child processes, from its first results on. Quix Streams pins another confluent-kafka, so it gets its own
environment in the cache directory.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import psutil
from confluent_kafka import Producer, TopicPartition
from numpy.typing import NDArray

from benchmarks.markdown_tables import format_ratio, print_header, print_row
from benchmarks.processes import MARGINSTREAM
from marginstream.pipeline.observers.scores import WINDOW_ROWS, compute_adjusted_rand_index
from tests.support.broker import Broker, get_cache_directory
from tests.support.kafka import CLIENTS, Topic

CLUSTER_COUNT, REPEAT_COUNT = 8, 3
BACKLOG_BYTES = 400 << 20
# Start-up and warm-up end within these results, which are scored and not timed.
WARM_UP_RESULTS = 10_000
TIMED_SECONDS = 4.0
TUTORIAL, QUIX = "tutorial loop: kafka-python, json, river", "Quix Streams with river"
PEERS_SCRIPT = Path(__file__).with_name("kafka_peers.py")


class Measurement(NamedTuple):
    per_cpu_second: float
    per_second: float
    ari: float


@contextmanager
def start_broker() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as directory, Broker(Path(directory)) as broker:
        yield broker.address


def make_blob_bodies(feature_count: int, count: int = 20_000) -> tuple[list[bytes], NDArray[np.int64]]:
    """Return JSON objects without their opening brace, and their true clusters. Values have four decimals."""
    random = np.random.default_rng(0)
    true_labels = random.integers(CLUSTER_COUNT, size=count)
    centers = random.normal(scale=3, size=(CLUSTER_COUNT, feature_count))
    values = centers[true_labels] + random.normal(size=(count, feature_count))
    names = [f"f{i}" for i in range(feature_count)]
    return [
        json.dumps(dict(zip(names, row, strict=True)))[1:].encode() for row in values.round(4).tolist()
    ], true_labels


def produce_backlog(topic: Topic, bodies: list[bytes]) -> int:
    """Return the count of records produced."""
    count = min(BACKLOG_BYTES // len(bodies[0]), 2_000_000)
    producer = Producer({"bootstrap.servers": topic.address, "linger.ms": 50})
    for number in range(count):
        producer.produce(
            topic.name, b'{"id": %d, %b' % (number, bodies[number % len(bodies)]), b"%d" % (number % 1000)
        )
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    return count


def install_quix() -> Path:
    """Return the Python of an environment with Quix Streams, which is created on first use."""
    directory = get_cache_directory() / f"quix-river-{version('river')}"
    if not (directory / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", directory], check=True)
        packages = ["quixstreams>=3.28,<4", f"river=={version('river')}"]
        subprocess.run(
            [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", directory, *packages], check=True
        )
        (directory / "installed").touch()
    return directory / "bin" / "python"


def get_cpu_seconds(process: psutil.Process) -> float:
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def measure_throughput(
    command: Sequence[str | Path], output: Topic, count: int, true_labels: NDArray[np.int64]
) -> Measurement:
    with tempfile.TemporaryDirectory() as directory, closing(output.create_consumer()) as consumer:
        process, key = psutil.Popen(command, cwd=directory), TopicPartition(output.name, 0, 0)

        def wait_for_results(min_count: int) -> tuple[int, float, float]:
            """Return the result count, CPU time and time after a burst that reaches `min_count`."""
            previous_count = -1
            while (
                written := consumer.get_watermark_offsets(key)[1]
            ) < min_count or written != previous_count:
                if process.poll() is not None:
                    raise RuntimeError(f"{command} exited")
                previous_count = written
                time.sleep(0.003)
            return written, get_cpu_seconds(process), time.monotonic()

        try:
            first = last = wait_for_results(WARM_UP_RESULTS)
            while last[2] - first[2] < TIMED_SECONDS and last[0] < 0.9 * count:
                time.sleep(0.1)
                last = wait_for_results(consumer.get_watermark_offsets(key)[1] + 1)
        finally:
            process.kill()
            process.wait()
        consumer.assign([key])
        ids = [json.loads(message.value())["cluster"] for message in consumer.consume(WARM_UP_RESULTS, 30)]
    result_count, cpu, seconds = np.subtract(last, first)
    return Measurement(
        result_count / cpu,
        result_count / seconds,
        compute_adjusted_rand_index(true_labels[WINDOW_ROWS:WARM_UP_RESULTS], ids[WINDOW_ROWS:]),
    )


def build_command(implementation: str, topic: Topic, output: Topic) -> list[str | Path]:
    """`implementation` is `TUTORIAL`, `QUIX` or the name of one of marginstream's clients."""
    k = str(CLUSTER_COUNT)
    if implementation in (TUTORIAL, QUIX):
        python, peer = (install_quix(), "quix") if implementation == QUIX else (sys.executable, "tutorial")
        return [python, "-P", PEERS_SCRIPT, peer, topic.address, topic.name, output.name, k]
    options = ["-q", "-k", k, "--client", implementation, "--group", output.name, "--output", output.name]
    return [*MARGINSTREAM, *topic.build_arguments(*options)]


def compare_implementations(address: str, feature_count: int, repeats: int) -> dict[str, list[Measurement]]:
    topic, (bodies, true_labels) = Topic(address=address), make_blob_bodies(feature_count)
    count, runs = produce_backlog(topic, bodies), {}
    for _ in range(repeats):
        for implementation in (*CLIENTS, TUTORIAL, QUIX):
            output = Topic(address=address)
            command = build_command(implementation, topic, output)
            runs.setdefault(implementation, []).append(
                measure_throughput(command, output, count, true_labels)
            )
    return runs


def format_speedup(measurements: list[Measurement], baselines: list[Measurement]) -> str:
    return format_ratio(*([run.per_cpu_second for run in runs] for runs in (measurements, baselines)))


def main(data: Path | None, feature_counts: Sequence[int] = (16,), repeats: int = REPEAT_COUNT) -> None:
    with start_broker() as address:
        for feature_count in feature_counts:
            runs = compare_implementations(address, feature_count, repeats)
            title = f"Kafka, {feature_count} features, k = {CLUSTER_COUNT}"
            columns = "", "messages per CPU second", "per second", "x tutorial", "x Quix", "ARI"
            print_header(f"{title}: median (min to max) of {repeats} runs", *columns)
            for name, measurements in runs.items():
                label = f"`marginstream kafka --client {name}`" if name in CLIENTS else name
                per_cpu_second, per_second, ari = map(median, zip(*measurements, strict=True))
                speedups = (format_speedup(measurements, runs[peer]) for peer in (TUTORIAL, QUIX))
                print_row(label, f"{per_cpu_second:,.0f}", f"{per_second:,.0f}", *speedups, f"{ari:.2f}")
