"""Groups of options that several commands share, so that each has the same name in all."""

import argparse
import dataclasses
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def parse_list(text: str) -> tuple[str, ...]:
    """Split a comma-separated option value, dropping empty items.

    >>> parse_list("a, b,")
    ('a', 'b')
    """
    return tuple(name.strip() for name in text.split(",") if name.strip())


def build_from_args[Instance](
    dataclass_type: type[Instance], args: argparse.Namespace, **overrides: Any
) -> Instance:
    """Create a `dataclass_type` from the `args` that match its field names and are not None."""
    field_names = {field.name for field in dataclasses.fields(dataclass_type)}  # type: ignore[arg-type]
    given = {name: value for name, value in vars(args).items() if name in field_names and value is not None}
    return dataclass_type(**given | overrides)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the input files, and the destinations of results and rejects."""
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="CSV, TSV, JSON or Parquet, in order; - is standard input")
    add("-o", "--output", metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; - is standard output")
    add("--output-format", choices=["csv", "tsv", "jsonl", "parquet"], help="overrides the output's suffix")
    add("--rejects", type=Path, metavar="FILE", help="the file for invalid rows (default: beside the output)")


def get_output_target(args: argparse.Namespace) -> str | None:
    """Return the value of ``-o``. It defaults to ``-`` unless standard output is a terminal."""
    return args.output or (None if sys.stdout.isatty() else "-")


def add_cluster_options(parser: argparse._ActionsContainer) -> None:
    """Add ``-k`` and ``--seed``."""
    parser.add_argument("-k", type=int, metavar="N", help="the number of clusters (default: automatic)")
    add_seed_option(parser)


def add_seed_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help="the random seed (default: 0)")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the streaming model's options, including ``-k`` and ``--seed``."""
    group = parser.add_argument_group("model")
    add_cluster_options(group)
    add = group.add_argument
    add("--half-life", type=float, metavar="ROWS", help="the half-life of retained rows (default: adaptive)")
    add("--metric", type=Path, metavar="FILE", help="the initial metric, from 'metric learn'")
    add("--no-refresh", action="store_true", help="never refresh the metric")
    add("--refresh-every", type=int, metavar="ROWS", help="the refresh interval (default: adaptive)")
    add("--frozen", action="store_true", help="only predict, with the saved model")


def add_column_options(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the options that assign roles to fields: those in `names`, or all if it is empty."""
    group = parser.add_argument_group("columns")
    for name, is_list, help_text in (
        ("features", True, "the fields to cluster on (default: inferred, with reasons logged)"),
        ("ignore", True, "fields that are not features"),
        ("label", False, "sparse labels to learn from; an empty cell is unlabelled"),
        ("truth", False, "true classes to score against; never learned from"),
        ("keep", True, "fields to copy to the output, or 'all' (default: ids and times)"),
        ("time", False, "the timestamp field for events and plots (default: detected)"),
    ):
        if name in names or not names:
            parse_value, metavar = (parse_list, "COLS") if is_list else (str, "COL")
            group.add_argument(f"--{name}", type=parse_value, metavar=metavar, help=help_text)


def add_read_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that override the detection of a file's format."""
    add = parser.add_argument_group("input format (detected by default)").add_argument
    add("--format", choices=["csv", "jsonl", "json", "parquet"], help="the input's format")
    add("--delimiter", metavar="CHAR", help="a character, or comma, semicolon, tab, space or pipe")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1252")
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is a header row")
    add("--missing", type=parse_list, metavar="WORDS", help="additional missing-value markers")
    add("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")
    add("--strict", action="store_true", help="stop at the first invalid row")


def add_monitoring_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("monitoring")
    add = group.add_argument
    add("--metrics-port", type=int, metavar="N", help="serve Prometheus stats and health checks on this port")
    add("--metrics-host", metavar="HOST", help="the address to serve them on (default: 127.0.0.1)")
    add(
        "--pipeline",
        metavar="NAME",
        help="the 'pipeline' label of the stats (default: the consumer group, or 'default')",
    )
    add("--report", type=Path, metavar="FILE.html", help="write an HTML report at the end")


def add_rate_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--rate", type=_parse_rate, metavar="N", help="process at most N rows per second")


def _parse_rate(text: str) -> float:
    with suppress(ValueError):
        if 0 < (rate := float(text)) < math.inf:
            return rate
    raise argparse.ArgumentTypeError(f"expected a finite number above 0, got {text!r}")
