"""``marginstream publish``."""

import argparse
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from marginstream.cli import kafka_options, options
from marginstream.cli.logging_setup import log


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="FILE", help="CSV, TSV, JSON or Parquet, in order; - is standard input")
    add("topic", metavar="TOPIC", help="created if it is missing")
    add("--key", metavar="COL", help="the field to use as the record key (default: none, and round-robin)")
    add("--partitions", type=int, metavar="N", help="the partition count of a new topic (default: 1)")
    options.add_rate_option(parser)
    kafka_options.add_connection_options(parser)
    options.add_read_options(parser)


def run_command(args: argparse.Namespace) -> None:
    from marginstream.io.errors import Reject
    from marginstream.io.files.table import read_records
    from marginstream.io.kafka.clients.connection import ConnectionOptions
    from marginstream.io.kafka.clients.factory import create_client
    from marginstream.io.kafka.publish import Publisher
    from marginstream.io.schema.options import ReadOptions

    records = read_records(args.inputs, options.build_from_args(ReadOptions, args))

    def skip_rejects() -> Iterator[dict[str, Any]]:
        for record in records:
            if isinstance(record, Reject):
                log.warning("not published: %s", record)
            else:
                yield record

    with closing(create_client(options.build_from_args(ConnectionOptions, args))) as client:
        publisher = options.build_from_args(Publisher, args, client=client)
        try:
            publisher.publish_records(skip_rejects())
        except KeyboardInterrupt:
            log.warning("stopped after %s records", f"{publisher.sent_count:,}")
            raise
    log.info("Published %s records to %s.", f"{publisher.sent_count:,}", args.topic)
