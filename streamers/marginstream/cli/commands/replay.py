"""``marginstream replay``."""

import argparse
import sys
from pathlib import Path

from marginstream.cli import logging_setup, options

_SIGNAL_EXIT_CODE_BASE = 128  # Shells add the signal's number to this.


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_file_options(parser)
    add = parser.add_argument
    add("--state", type=Path, metavar="DIR", help="save the model and position there, and resume from them")
    add("--commit-every", type=float, metavar="SECONDS", help="how often to save them (default: 2)")
    add("--follow", action="store_true", help="keep reading the last file as it grows")
    options.add_rate_option(parser)
    options.add_model_options(parser)
    options.add_column_options(parser)
    options.add_read_options(parser)
    options.add_monitoring_options(parser)


def run_command(args: argparse.Namespace) -> int:
    from marginstream.cli.run_context import open_run_context
    from marginstream.io import ReadOptions
    from marginstream.pipeline.files.replay import Replay
    from marginstream.pipeline.settings import ReplaySettings, Settings

    settings = options.build_from_args(Settings, args)
    files = options.build_from_args(ReplaySettings, args, output=options.get_output_target(args))
    is_output_on_terminal = files.output == "-" and sys.stdout.isatty()
    with (
        Replay(settings, files, options.build_from_args(ReadOptions, args)) as replay,
        open_run_context(
            settings,
            is_unbounded=replay.source.is_unbounded,
            get_progress=replay.source.get_progress,
            show_progress=not is_output_on_terminal,
        ) as context,
    ):
        try:
            replay.run(context.observers, context.stop_event)
        finally:
            if context.summary.reject_count:
                logging_setup.log.warning("the rejected rows are saved in %s", replay.rejects.path)
    if files.output is None:
        logging_setup.log.info("Add -o FILE to keep each row's cluster.")
    if context.stop_signal and not replay.source.is_unbounded:
        hint = "; run the same command to resume" if files.state and not settings.frozen else ""
        logging_setup.log.warning("stopped before the end of the input%s", hint)
        return _SIGNAL_EXIT_CODE_BASE + context.stop_signal
    return 0
