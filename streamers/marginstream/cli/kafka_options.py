"""The options of every command that connects to Kafka."""

import argparse
from collections.abc import Callable
from pathlib import Path

from marginstream.cli.options import parse_list

_SASL_MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


def add_group_options(add: Callable[..., object]) -> None:
    """Add the options that locate a group's model topic, by calling ``add`` as ``add_argument``."""
    add("--group", metavar="NAME", help="the consumer group (default: marginstream-TOPIC)")
    add("--model-topic", metavar="TOPIC", help="the topic of its models (default: TOPIC.model.GROUP)")


def add_connection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("connection").add_argument
    add("--brokers", type=parse_list, metavar="HOST:PORT", help="one or more (default: 127.0.0.1:9092)")
    add("--client", choices=["kafka-python", "confluent"], help="confluent is faster, and an optional extra")
    add("--tls", action="store_true", help="encrypt; implied by --sasl and the other TLS options")
    add("--no-tls", action="store_true", help="log in without encryption")
    add("--tls-ca", type=Path, metavar="PEM", help="the CA certificate to trust (default: the system's)")
    add("--tls-cert", type=Path, metavar="PEM", help="this client's certificate, for mutual TLS")
    add("--tls-key", type=Path, metavar="PEM", help="its private key, if that is in another file")
    add("--sasl", choices=_SASL_MECHANISMS, metavar="MECHANISM", help=", ".join(_SASL_MECHANISMS))
    add("--username", metavar="NAME", help="its password comes from MARGINSTREAM_PASSWORD or --password-file")
    add("--password-file", type=Path, metavar="FILE", help="a file that holds the password")
    add("--token-provider", metavar="MODULE:FUNCTION", help="a Python function that returns an OAuth token")
    add(
        "-X",
        "--client-setting",
        action="append",
        metavar="NAME=VALUE",
        help="any setting of the client; VALUE may be env:VARIABLE or file:PATH; repeatable",
    )
