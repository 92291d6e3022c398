"""``marginstream demo``."""

import argparse
from contextlib import ExitStack, closing

from marginstream.cli import logging_setup, options

# The stream then lasts eight seconds, which leaves a first run time to compile.
_TERMINAL_ROWS_PER_SECOND = 1500


def add_options(parser: argparse.ArgumentParser) -> None:
    options.add_cluster_options(parser)
    options.add_rate_option(parser)
    options.add_monitoring_options(parser)


def run_command(args: argparse.Namespace) -> None:
    from marginstream.cli.display.demo_view import DemoView
    from marginstream.cli.run_context import open_run_context
    from marginstream.pipeline.demo import DemoSource
    from marginstream.pipeline.loop import Loop
    from marginstream.pipeline.model_factory import create_model
    from marginstream.pipeline.observers.rate_limit import RateLimitObserver
    from marginstream.pipeline.settings import Settings

    settings = options.build_from_args(Settings, args, truth="the pump's true modes")
    rate = args.rate or (_TERMINAL_ROWS_PER_SECOND if logging_setup.is_interactive() else None)
    logging_setup.log.info(
        "A pump wears, and then a fault appears. Each reading is drawn as its cluster's id."
    )
    with open_run_context(settings, is_unbounded=False, show_progress=False) as context, ExitStack() as stack:
        observers = [*context.observers, stack.enter_context(closing(DemoView(context.summary)))]
        if rate:
            observers.append(RateLimitObserver(rate, context.stop_event))
        source = DemoSource(settings.seed or 0)
        Loop(create_model(settings), source, observers=observers, stop_event=context.stop_event).run()
    logging_setup.log.info("Now try your own data: marginstream replay FILE.csv -o clusters.csv")
