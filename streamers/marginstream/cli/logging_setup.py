"""Configures the ``marginstream`` logger, through which every message on standard error passes."""

import json
import logging
import os
import re
import sys
from datetime import UTC, datetime
from typing import TextIO

# Control and bidirectional formatting characters, with which input data could control the terminal.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

log = logging.getLogger("marginstream")


def escape_control_characters(text: object) -> str:
    """Return `text` as one line that is safe to print on a terminal.

    >>> print(escape_control_characters("a\\x1b[2Jb"))
    a\\x1b[2Jb
    """
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def configure_logging(log_format: str = "text", *, quiet: bool = False) -> None:
    """Send messages to standard error, as text or as one JSON object per line. `quiet` drops INFO."""
    handler = _StderrHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    if log_format == "json":
        handler.addFilter(lambda record: bool(record.getMessage()))  # Drops blank lines.
    log.handlers = [handler]
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False


def redirect_to_devnull(stream: TextIO) -> None:
    """Discard further output to `stream`, including what Python would flush into a closed pipe at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def is_interactive() -> bool:
    """Return whether INFO messages go to a terminal as text, so that a live display can be shown."""
    is_text_format = all(isinstance(handler.formatter, _TextFormatter) for handler in log.handlers)
    return sys.stderr.isatty() and is_text_format and log.isEnabledFor(logging.INFO)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            # Looked up each time, because a live display replaces sys.stderr.
            print(self.format(record), file=sys.stderr, flush=True)
        except BrokenPipeError:  # The reader of standard error has exited, but the run must continue.
            redirect_to_devnull(sys.stderr)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        return level + escape_control_characters(record.message)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)
