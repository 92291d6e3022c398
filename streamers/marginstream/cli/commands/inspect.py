"""``marginstream inspect``."""

from __future__ import annotations

import argparse
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from marginstream.cli import kafka_options, options
from marginstream.cli.display.table import format_titled_table
from marginstream.cli.logging_setup import escape_control_characters, log

if TYPE_CHECKING:
    from marginstream.io import Checkpoint
    from marginstream.pipeline.report.model_report import ModelReport


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("state_path", nargs="?", type=Path, metavar="STATE", help="a --state directory or a saved model file")
    add("--json", action="store_true", help="print all details as one JSON object")
    add("--report", type=Path, metavar="FILE.html", help="also write an HTML report")
    add = parser.add_argument_group("a consumer group's model in Kafka, instead of STATE").add_argument
    add("--topic", metavar="TOPIC", help="the group's input topic")
    kafka_options.add_group_options(add)
    add("--model", type=int, metavar="N", help="the version of a retained model (default: the newest)")
    kafka_options.add_connection_options(parser)


def run_command(args: argparse.Namespace) -> None:
    from marginstream import io
    from marginstream.pipeline.report.model_report import build_model_report

    _validate_args(args)
    if args.state_path:
        checkpoint, kafka_fields = io.load_checkpoint(args.state_path), dict[str, Any]()
    else:
        checkpoint, kafka_fields = _load_from_kafka(args)
    report = build_model_report(checkpoint.model, checkpoint.notes.event_times or {})
    if args.report:
        from marginstream.pipeline.report.page import write_report

        write_report(args.report, checkpoint.model, checkpoint.notes)
        log.info("The report is in %s.", args.report)
    print(_format_json(report, kafka_fields) if args.json else _format_text(report, kafka_fields))


def _validate_args(args: argparse.Namespace) -> None:
    from marginstream import io
    from marginstream.io.state.store import get_state_file

    if (args.state_path is None) == (args.topic is None):
        raise io.InputError("give either STATE or --topic, and not both")
    if args.state_path and args.model is not None:
        raise io.InputError("--model selects a version from a Kafka model topic, so it needs --topic")
    if args.report:
        io.validate_output_path(args.report, [get_state_file(args.state_path)] if args.state_path else [])


def _load_from_kafka(args: argparse.Namespace) -> tuple[Checkpoint, dict[str, Any]]:
    """Return the requested model, and the keys ``model`` and ``kept`` that ``--json`` adds for Kafka."""
    from marginstream.io.kafka.clients.connection import ConnectionOptions
    from marginstream.io.kafka.model_topic import read_model
    from marginstream.io.kafka.topics import Topics

    checkpoint, manifest = read_model(
        options.build_from_args(ConnectionOptions, args), options.build_from_args(Topics, args), args.model
    )
    retained_models = [
        {
            "number": entry.version,
            "rows": entry.row_count,
            "time": f"{datetime.fromtimestamp(entry.saved_at, UTC):%FT%TZ}",
        }
        for entry in manifest.retained_models
    ]
    version = manifest.version if args.model is None else args.model
    return checkpoint, {"model": version, "kept": retained_models}


def _format_json(report: ModelReport, kafka_fields: dict[str, Any]) -> str:
    """Encode twice: msgspec writes NaN as null, and json escapes everything that a terminal interprets."""
    import msgspec

    document = msgspec.to_builtins(report, enc_hook=str) | kafka_fields
    return json.dumps(json.loads(msgspec.json.encode(document)), indent=2)


def _format_text(report: ModelReport, kafka_fields: dict[str, Any]) -> str:
    from marginstream.cli.display.model_report import format_report_lines

    lines = list(format_report_lines(report))
    if kafka_fields:
        rows = [[str(entry["number"]), f"{entry['rows']:,}", entry["time"]] for entry in kafka_fields["kept"]]
        title = f"This is model {kafka_fields['model']}. Retained models"
        lines += format_titled_table(title, [["model", "rows", "saved"], *rows])
    return "\n".join(map(escape_control_characters, lines))
