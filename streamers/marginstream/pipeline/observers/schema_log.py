"""Logs the role of each input field, and the reason for it."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from marginstream.pipeline.observers.base import Observer

if TYPE_CHECKING:
    from marginstream.cluster import Model
    from marginstream.io import Results, Schema

_MAX_LISTED_NAMES = 20  # About three lines of a terminal.

log = logging.getLogger("marginstream")


class SchemaLog(Observer):
    """Logs the schema once it is inferred, and then each change to it."""

    def __init__(self) -> None:
        self._logged_schema: Schema | None = None

    def on_batch(self, results: Results, model: Model) -> None:
        schema = results.batch.schema
        if schema is not None and schema is not self._logged_schema:
            log_schema(schema, self._logged_schema)
            self._logged_schema = schema


def log_schema(schema: Schema, previous_schema: Schema | None = None) -> None:
    for line in format_schema_lines(schema, previous_schema):
        log.info("%s", line)


def format_schema_lines(schema: Schema, previous_schema: Schema | None = None) -> Iterator[str]:
    """Yield one line per role and per warning, omitting what `previous_schema` already had."""
    previous_fields = {} if previous_schema is None else _get_fields_by_role(previous_schema)
    title_suffix = "" if previous_schema is None else " from here on"
    for title, fields in _get_fields_by_role(schema).items():
        unchanged_fields = set(previous_fields.get(title, ()))
        names_by_reason: defaultdict[str, list[str]] = defaultdict(list)
        for name, reason in fields:
            if (name, reason) not in unchanged_fields:
                names_by_reason[reason].append(name)
        if groups := [f"{format_names(names)} ({reason})" for reason, names in names_by_reason.items()]:
            yield f"{title}{title_suffix}: {'; '.join(groups)}"
    for warning in schema.warnings:
        if previous_schema is None or warning not in previous_schema.warnings:
            yield f"Note: {warning}"


def format_names(names: Sequence[object]) -> str:
    """Join the first `_MAX_LISTED_NAMES` names with commas, followed by the count of the rest."""
    text = ", ".join(map(str, names[:_MAX_LISTED_NAMES]))
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def _get_fields_by_role(schema: Schema) -> dict[str, list[tuple[str, str]]]:
    """Return (name, reason) pairs under the title of each role."""
    return {
        "Features": schema.feature_fields,
        "Copied to the output": schema.passthrough_fields,
        "Left out": schema.ignored_fields,
    }
