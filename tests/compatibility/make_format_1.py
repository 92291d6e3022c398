"""Writes the samples in format_1/ from generated data. It must run on commit 95ba897: see README.md."""

import argparse
import contextlib
import gzip
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from marginstream import cluster, io, metric
from tests.compatibility import kafka_topics
from tests.compatibility.snapshot import SAMPLE_DIRECTORY, run_cli, snapshot_inspect, snapshot_model

CLASS_NAMES = np.array(["ant", "bee", "cat", "dog"])
CLASS_CENTERS = np.array([[0, 0], [10, 0], [0, 10], [10, 10]])
START_TIME = datetime(2026, 3, 1)
PROBE_COUNT = 24
# Less than a compressed model, so that the worker saves it as several chunks.
MAX_MESSAGE_BYTES = 20_000


def generate_blobs(row_count, seed, class_count=3):
    """Points of shape (row_count, 2) and their class indices. One decimal keeps the samples small."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(class_count, size=row_count)
    return (CLASS_CENTERS[classes] + rng.normal(size=(row_count, 2))).round(1), classes


def generate_table(row_count, seed):
    points, classes = generate_blobs(row_count, seed)
    return pd.DataFrame({"x": points[:, 0], "y": points[:, 1], "class": CLASS_NAMES[classes]})


def record_model(path):
    """Snapshots of the model at `path`, with probe rows between its centers, one far away and one partial."""
    model, rng = io.load(path), np.random.default_rng(0)
    centers = np.nan_to_num([list(center.values()) for center in model.centers.values()])
    probes = rng.dirichlet([0.3] * len(centers), PROBE_COUNT) @ centers
    probe_rows = (probes + rng.normal(0, 0.3, probes.shape)).round(2).tolist()
    probe_rows[0][0], probe_rows[1][1] = 100.0, None
    return {
        "probe_rows": probe_rows,
        "python": snapshot_model(model, probe_rows),
        "inspect": snapshot_inspect(path),
    }


def interrupt_replay(arguments, is_due, signal_number=signal.SIGKILL):
    """Run a rate-limited replay, and send it the signal once `is_due()` is true."""
    command = [sys.executable, "-m", "marginstream.cli", *arguments, "--rate", "500", "--commit-every", "0.5"]
    with subprocess.Popen([*command, "--quiet"]) as process:
        while not is_due():
            assert process.poll() is None, "the replay ended before the signal"
            time.sleep(0.05)
        time.sleep(0.15)  # The output then has rows that are not committed.
        process.send_signal(signal_number)
    Path("state/state.bin.lock").unlink(missing_ok=True)


def has_committed(row_count):
    return lambda: Path("state/state.bin").exists() and io.load("state").rows >= row_count


def record_replay(arguments, output, row_count, rejected_rows=()):
    """`row_count` and `rejected_rows` describe the whole input, with the files in ``appended/``."""
    Path("state/state.bin.lock").unlink(missing_ok=True)
    about = {"arguments": arguments, "output": output, "row_count": row_count}
    return about | {"rejected_rows": list(rejected_rows)} | record_model("state")


def write_appended(name, text):
    Path("appended").mkdir(exist_ok=True)
    Path("appended", name).write_text(text)


def make_killed_csv():
    """The class dog ends at row 1,200, y jumps at row 4,200, and two features are noise."""
    row_count, rng = 7000, np.random.default_rng(1)
    points, classes = (
        np.concatenate(parts)
        for parts in zip(generate_blobs(1200, 1, 4), generate_blobs(row_count - 1200, 2), strict=True)
    )
    points[4200:, 1] += 3.5
    sites = rng.choice(["north", "south", "east"], row_count, p=[0.9, 0.06, 0.04]).astype(object)
    sites[[2500, 2600, 5000]] = "west"  # A value that the first rows do not have.
    table = pd.DataFrame(
        {
            "at": [(START_TIME + timedelta(seconds=row)).isoformat() for row in range(row_count)],
            "x": points[:, 0],
            "y": points[:, 1].round(1),
            "noise": rng.uniform(0, 3, row_count).round(1),
            "hum": rng.uniform(0, 3, row_count).round(1),
            "site": sites,
            "tag": np.where(rng.random(row_count) < 0.03, CLASS_NAMES[classes], ""),
            "class": CLASS_NAMES[classes],
        }
    )
    lines, rejected_rows = table.to_csv(index=False).splitlines(), range(700, row_count, 700)
    for row in rejected_rows:
        lines[row] += ",too,many"
    Path("in.csv").write_text("\n".join(lines) + "\n")
    arguments = ["replay", "in.csv", "--label", "tag", "--truth", "class", "--keep", "class"]
    arguments += ["--report", "report.html", "--state", "state", "-o", "out.csv"]
    interrupt_replay(arguments, has_committed(5400))
    stats = io.load("state").stats()
    assert stats.events["drift"] and stats.events["retired"] and stats.refreshes["accepted"], stats
    return record_replay(arguments, "out.csv", row_count, rejected_rows)


def make_killed_compressed():
    """A spreadsheet's export: cp1252, a title, semicolons, decimal commas, a unit and a missing code."""
    table = generate_table(1200, 3).rename(columns={"x": "température"})
    table["y"] = [f"{value} kg".replace(".", ",") for value in table["y"]]
    table.loc[50::200, "température"] = -999
    table["day"] = [f"{START_TIME + timedelta(hours=row):%d/%m/%Y}" for row in table.index]
    text = "Relevé\n\n" + table.to_csv(index=False, sep=";", decimal=",")
    Path("in.csv.gz").write_bytes(gzip.compress(text.encode("cp1252"), mtime=0))
    arguments = ["replay", "in.csv.gz", "--encoding", "cp1252", "--delimiter", "semicolon", "--decimal", ","]
    arguments += ["--date-order", "dmy", "--time", "day", "--truth", "class", "--keep", "class"]
    arguments += ["--state", "state", "-o", "out.csv.gz"]
    interrupt_replay(arguments, has_committed(600))
    return record_replay(arguments, "out.csv.gz", len(table))


def make_killed_several_files():
    """Killed in the second of three files. The third has no header."""
    table = generate_table(1600, 4)
    table[:550].to_csv("a.csv", index=False)
    table[550:1400].to_csv("b.csv", index=False)
    table[1400:].to_csv("c.csv", index=False, header=False)
    arguments = ["replay", "a.csv", "b.csv", "c.csv", "--features", "x,y", "--keep", "class", "--no-refresh"]
    arguments += ["--missing", "none,-77", "--format", "csv", "--state", "state", "-o", "out.tsv"]
    interrupt_replay(arguments, has_committed(700))
    return record_replay(arguments, "out.tsv", len(table))


def make_stopped_parquet():
    """A run that writes Parquet saves only at its end or on a signal, so this one gets SIGTERM."""
    table = generate_table(1500, 5)
    table.to_parquet("in.parquet", row_group_size=400, compression=None)
    arguments = ["replay", "in.parquet", "--ignore", "class", "--keep", "class", "-k", "3"]
    arguments += ["--state", "state", "-o", "out.parquet"]
    interrupt_replay(arguments, lambda: any(Path().glob("*out.parquet*")), signal.SIGTERM)
    assert io.load("state").rows < len(table)
    return record_replay(arguments, "out.parquet", len(table))


def make_finished_jsonl():
    """Nested fields, a vector, an id, epoch times, a constant, an empty field and a field that comes late."""
    points, classes = generate_blobs(1500, 6)
    lines = [
        json.dumps(
            {"id": row, "time": 1772323200 + row, "engine": {"x": x}, "position": [y, round(x + y, 1)]}
            | {"class": name, "version": "v1", "comment": None}
            | ({"late": round(x / 2)} if row >= 1100 else {})
        )
        + "\n"
        for row, ((x, y), name) in enumerate(zip(points.tolist(), CLASS_NAMES[classes].tolist(), strict=True))
    ]
    lines[299] = lines[1399] = '{"id": broken\n'
    Path("in.jsonl").write_text("".join(lines[:1200]))
    write_appended("in.jsonl", "".join(lines[1200:]))
    arguments = ["replay", "in.jsonl", "-k", "3", "--seed", "7", "--half-life", "5000"]
    arguments += ["--refresh-every", "900", "--truth", "class", "--keep", "id,class"]
    arguments += ["--rejects", "rejects.jsonl", "--state", "state", "-o", "out.jsonl"]
    run_cli(*arguments)
    return record_replay(arguments, "out.jsonl", len(lines), [300, 1400])


def make_finished_without_output():
    """No output file, and a last input that is still empty, for which the state has no layout."""
    table = generate_table(800, 7)
    table[:600].to_csv("a.csv", index=False)
    Path("b.csv").touch()
    write_appended("b.csv", table[600:].to_csv(index=False, header=False))
    arguments = ["replay", "a.csv", "b.csv", "--truth", "class", "--state", "state"]
    command = [sys.executable, "-m", "marginstream.cli", *arguments, "--quiet"]
    _, terminal = os.openpty()  # Results go to standard output unless it is a terminal.
    subprocess.run(command, stdout=terminal, check=True)
    return record_replay(arguments, None, len(table))


def make_pipe():
    table = generate_table(900, 8)
    write_appended("stdin.csv", table[600:].to_csv(index=False))
    arguments = ["replay", "-", "--truth", "class", "--keep", "class", "--state", "state", "-o", "out.csv"]
    command = [sys.executable, "-m", "marginstream.cli", *arguments, "--quiet"]
    subprocess.run(command, input=table[:600].to_csv(index=False), text=True, check=True)
    return record_replay(arguments, "out.csv", len(table))


def save_model(model, next_rows):
    """`next_rows` continue the model's stream."""
    io.save(model, "model.bin")
    np.save("next_rows.npy", next_rows)
    return record_model("model.bin")


def make_refresher():
    """Over 1,000 labels, two classes that merge, a skewed feature, missing values and an unseen feature."""
    points, classes = generate_blobs(4000, 9, 4)
    rng = np.random.default_rng(9)
    is_merged = (classes == 3) & (np.arange(len(points)) >= 700)
    points[is_merged, 0] -= np.minimum((np.flatnonzero(is_merged) - 700) / 100, 10).round(1)
    X = np.column_stack([points, rng.uniform(0, 3, len(points)), rng.lognormal(0, 2, len(points))]).round(1)
    X[::37, 2] = np.nan
    X = np.column_stack([X, np.full(len(X), np.nan)])
    labels = np.where((classes < 2) & (rng.random(len(X)) < 0.65), CLASS_NAMES[classes], None)
    search = metric.Search(
        optimizer="pso", matrix="diagonal", index="purity", budget=30, population=6, seed=5
    )
    model = cluster.MetricRefresher(
        cluster.PAClusterer(reservoir_size=400, seed=3), search, refresh_every=800
    )
    columns = ["x", "y", "noise", "skewed", "unseen"]
    model.learn_many(X[:3400], labels[:3400], columns=columns)
    model.learn_label({"x": 10.0, "y": 0.0}, "bee")
    return save_model(model, X[3400:])


def make_warm_up():
    points, classes = generate_blobs(1000, 10)
    labels = [None if row % 10 else str(name) for row, name in enumerate(CLASS_NAMES[classes[:300]])]
    model = cluster.MetricRefresher(cluster.PAClusterer(n_clusters=3))
    model.learn_many(points[:200], labels[:200], columns=["x", "y"])
    model.learn_many(points[200:300], labels[200:], columns=["x", "y"])
    np.save("learned_rows.npy", points[:300])
    return {"labels": labels} | save_model(model, points[300:])


def make_linear():
    points, _ = generate_blobs(1500, 11)
    distance = metric.Mahalanobis(np.array([1.0, 0.5]), np.array([[0.25, 0.75]]), ("x", "y"))
    model = cluster.PAClusterer(
        3, kernel="linear", C=0.1, balance=0.2, reservoir_size=300, half_life=800, metric=distance, seed=11
    )
    model.learn_many(points[:900], columns=["x", "y"])
    return save_model(model, points[900:])


def make_moving():
    """Four clusters on a rotating circle, with integers and tuples as feature names and labels."""
    rng, row_count = np.random.default_rng(12), 4000
    classes = rng.integers(4, size=row_count)
    centers = 10 * np.exp(2j * np.pi * (classes / 4 + np.linspace(0, 0.15, row_count)))
    X = (np.column_stack([centers.real, centers.imag]) + rng.normal(size=(row_count, 2))).round(1)
    names = [7, ("pump", 2), 2.5, ("pump", ("valve", 1))]
    labels = [None if row % 25 else names[index] for row, index in enumerate(classes)]
    model = cluster.PAClusterer(n_clusters=4, reservoir_size=500)
    model.learn_many(X[:3400], labels[:3400], columns=[0, ("axis", 1)])
    assert model.stats().events["drift"]
    return save_model(model, X[3400:])


def make_metric_file():
    table = generate_table(600, 13)
    table["noise"] = np.random.default_rng(13).uniform(0, 30, len(table)).round(1)
    table.to_csv("in.csv", index=False)
    rows, recorded = [[1.0, 2.0, 3.0], [-4.0, 0.5, 20.0]], {}
    for matrix in ("lowrank", "diagonal"):
        path = f"{matrix}.json"
        run_cli(
            "metric", "learn", "in.csv", "--label", "class", "--matrix", matrix, "--budget", 60, "-o", path
        )
        distance = io.load_metric(path)
        recorded[path] = {
            "features": distance.features,
            "scale": None if distance.scale is None else distance.scale.tolist(),
            "components": None if distance.components is None else distance.components.tolist(),
            "transformed_rows": distance.transform(rows).tolist(),
        }
    return {"rows": rows, "files": recorded}


def make_kafka(brokers):
    """Four runs of one group. The third takes ``--from-model``, and no label names the class cat."""
    table, topic = generate_table(1500, 14), kafka_topics.create_input_topic(brokers)
    model_topic = kafka_topics.create_model_topic(brokers, topic, MAX_MESSAGE_BYTES)
    table["site"] = np.random.default_rng(14).choice(
        ["north", "south", "east"], len(table), p=[0.98, 0.01, 0.01]
    )
    records = table.to_dict("records")
    labels = [
        {"label": record["class"], "record": record} for record in records[:45] if record["class"] != "cat"
    ]
    arguments = ["--ignore", "class", "--keep", "class", "-k", "3", "--until-idle", "1"]
    connection = ["--brokers", brokers]
    for run, (start, stop) in enumerate([(0, 600), (600, 700), (700, 800), (800, 900)]):
        kafka_topics.produce_records(brokers, topic, records[start:stop])
        if run == 1:
            kafka_topics.produce_records(brokers, f"{topic}.labels", labels)
        if run == 2:
            newest = snapshot_inspect("--topic", topic, *connection)["restored"]["model"]
            arguments += ["--from-model", str(newest)]
        run_cli("kafka", topic, *connection, "--labels", f"{topic}.labels", *arguments)
    Path("messages").mkdir()
    for index, message in enumerate(kafka_topics.read_messages(brokers, model_topic)):
        suffix = "tombstone" if message.value() is None else "bin"
        name = f"{index:03}.{message.key().decode().replace('/', '.')}.{suffix}"
        Path("messages", name).write_bytes(message.value() or b"")
    table.to_csv("records.csv", index=False)
    inspect_arguments = ["--topic", topic, *connection]
    kept = snapshot_inspect(*inspect_arguments)["restored"]["kept"]
    return {
        "arguments": arguments,
        "label_count": len(labels),
        "inspect": snapshot_inspect(*inspect_arguments),
        "inspect_oldest": snapshot_inspect(*inspect_arguments, "--model", kept[0]["number"]),
    }


def write_sample(name, make):
    """Call `make` in an empty directory. Archive the files that it leaves, and write its result as JSON."""

    def clear_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tempfile.TemporaryDirectory(prefix="sample-") as directory, contextlib.chdir(directory):
        recorded = make()
        with tarfile.open(SAMPLE_DIRECTORY / f"{name}.tar.xz", "w:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=clear_owner)
    (SAMPLE_DIRECTORY / f"{name}.json").write_text(format_json(recorded) + "\n")


def format_json(value, depth=0):
    """JSON with one line for each field of a snapshot."""
    if not isinstance(value, dict) or depth == 3:
        return json.dumps(value)
    lines = [f"{' ' * (depth + 1)}{json.dumps(k)}: {format_json(v, depth + 1)}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the samples to write (default: all)")
    parser.add_argument("--brokers", default="127.0.0.1:9092", help="the address of `make broker`")
    args = parser.parse_args()
    makers = {
        "killed_csv": make_killed_csv,
        "killed_compressed": make_killed_compressed,
        "killed_several_files": make_killed_several_files,
        "stopped_parquet": make_stopped_parquet,
        "finished_jsonl": make_finished_jsonl,
        "finished_without_output": make_finished_without_output,
        "pipe": make_pipe,
        "refresher": make_refresher,
        "warm_up": make_warm_up,
        "linear": make_linear,
        "moving": make_moving,
        "metric_file": make_metric_file,
        "kafka": lambda: make_kafka(args.brokers),
    }
    if io.to_bytes(io.Checkpoint(cluster.PAClusterer()))[8] != 1:
        parser.error("this marginstream does not write format 1; run the script on commit 95ba897")
    for name in args.names or makers:
        write_sample(name, makers[name])


if __name__ == "__main__":
    main()
