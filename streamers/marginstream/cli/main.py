"""The ``marginstream`` command.

Each command is the module ``marginstream.cli.commands.<name>``, imported only when it is called. It has
``add_options(parser)``, and ``run_command(args)``, which returns an exit code or None. It imports nothing
heavy outside ``run_command``, so that ``--help`` is fast.
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from marginstream.cli import config, logging_setup

COMMANDS = {
    "demo": "cluster a generated drifting stream; needs no input",
    "replay": "cluster the rows of files or standard input, as a stream",
    "kafka": "cluster the records of a Kafka topic, exactly once",
    "publish": "publish a file's rows to a Kafka topic as JSON records",
    "fit": "cluster a whole table in one batch",
    "metric": "learn a distance metric from labels, compare optimisers, plot fitness landscapes",
    "inspect": "describe a saved model",
}
EXIT_FAILURE, EXIT_USAGE_ERROR, EXIT_INTERRUPTED = 1, 2, 130
# These mean that an argument names an unusable path. Any other OSError is a failure.
_PATH_ERRORS = FileNotFoundError, IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError

log = logging.getLogger("marginstream")


class _Parser(argparse.ArgumentParser):
    """Accepts no abbreviated options, and logs a usage error as one line."""

    def __init__(self, **options: Any) -> None:
        options["allow_abbrev"] = False
        super().__init__(**options)

    def error(self, message: str) -> NoReturn:
        log.error("%s (see %s --help)", message, self.prog)
        raise SystemExit(EXIT_USAGE_ERROR)


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"marginstream {version('marginstream')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code. Without `argv`, also apply the process-wide settings."""
    logging_setup.configure_logging()
    args = argparse.Namespace(debug=False)
    try:
        args = parse_args(list(sys.argv[1:] if argv is None else argv))
        logging_setup.configure_logging(args.log_format, quiet=args.quiet)
        if argv is None:
            from marginstream.cli.startup import prepare_process

            prepare_process()
        exit_code = import_module(f"marginstream.cli.commands.{args.command}").run_command(args)
        sys.stdout.flush()
        return exit_code or 0
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # The reader, such as head, closed standard output.
        logging_setup.redirect_to_devnull(sys.stdout)
        return 0
    except Exception as error:
        message, exit_code = _describe_error(error)
        log.error("%s", message, exc_info=args.debug)
        return exit_code


def parse_args(argv: list[str]) -> argparse.Namespace:
    """Parse `argv`, with defaults from the environment and the config file. Imports only its command."""
    root_parser = _Parser(
        prog="marginstream",
        description="Gives every record of a stream a cluster id that keeps its meaning under drift.",
        epilog="Start with: marginstream demo. Each command has its own --help.",
    )
    root_parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    commands = root_parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        parser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if argv[:1] == [name]:
            _add_options(name, parser)
            config.apply_defaults(parser, name, argv, COMMANDS, _add_options)
    if not argv:
        root_parser.print_help(sys.stderr)
        raise SystemExit(EXIT_USAGE_ERROR)
    return root_parser.parse_args(argv)


def _add_options(command: str, parser: argparse.ArgumentParser) -> None:
    """Add the options of `command`, and those that all commands have."""
    import_module(f"marginstream.cli.commands.{command}").add_options(parser)
    for leaf_parser in config.iter_leaf_parsers(parser):
        group = leaf_parser.add_argument_group("general")
        group.add_argument("--config", metavar="FILE.toml", help="read options from this file")
        group.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
        group.add_argument(
            "--log-format", choices=["text", "json"], default="text", help="the format of log messages"
        )
        group.add_argument("--debug", action="store_true", help="show the traceback of an error")


def _describe_error(error: Exception) -> tuple[str, int]:
    """Return the message and the exit code for `error`."""
    from marginstream.io import InputError

    if isinstance(error, InputError):
        return str(error), EXIT_USAGE_ERROR
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror or error}" if error.filename else str(error)
        return message, EXIT_USAGE_ERROR if isinstance(error, _PATH_ERRORS) else EXIT_FAILURE
    if isinstance(error, RuntimeError):
        return str(error), EXIT_FAILURE
    return f"{type(error).__name__}: {error} (--debug shows the traceback)", EXIT_FAILURE
