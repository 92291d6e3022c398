"""The validated options of ``marginstream kafka``."""

import hashlib
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from marginstream.io.errors import InputError
from marginstream.io.kafka.avro import AvroDeserializer
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.protocols import EARLIEST, LATEST
from marginstream.io.kafka.topics import Topics
from marginstream.io.schema.options import ReadOptions
from marginstream.io.state.store import get_state_file
from marginstream.pipeline.settings import Settings


@dataclass(frozen=True)
class Job:
    """The fields after ``read_options`` hold the command-line options of the same names."""

    connection: ConnectionOptions
    topics: Topics
    settings: Settings = field(default_factory=Settings)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    start: str | None = None
    """``--from``."""
    skip_lost: bool = False
    from_model: str | None = None
    until_idle: float | None = None
    schema_registry: str | None = None

    def __post_init__(self) -> None:
        if self.until_idle is not None and not 0 < self.until_idle < math.inf:
            raise InputError(f"--until-idle must be a number of seconds above 0, not {self.until_idle}")
        if self.settings.frozen and self.topics.labels:
            raise InputError("--frozen disables learning, so --labels cannot apply")
        self.parse_start_timestamp()

    def parse_start_timestamp(self) -> int:
        """Return ``--from`` as a ListOffsets timestamp: `EARLIEST`, `LATEST` or ms since the Unix epoch."""
        if self.start in (None, "earliest", "latest"):
            return LATEST if self.start == "latest" else EARLIEST
        try:
            start_time = datetime.fromisoformat(self.start or "")
        except ValueError:
            raise InputError(
                f"--from takes earliest, latest or a time such as 2026-05-01T08:00, not {self.start!r}"
            ) from None
        return max(0, int(start_time.replace(tzinfo=start_time.tzinfo or UTC).timestamp() * 1000))

    def validate_resources(self) -> None:
        """Raise `InputError` if the state of ``--from-model`` or the schema registry is unavailable."""
        _ = self.initial_model_id, self.deserializer

    @cached_property
    def deserializer(self) -> AvroDeserializer | None:
        """Converts record values that are not JSON. None without ``--schema-registry``."""
        if self.schema_registry is None:
            return None
        return AvroDeserializer(self.schema_registry, self.connection.tls_ca)

    @cached_property
    def initial_model_id(self) -> str:
        """Identifies ``--from-model``: a version, a file's SHA-256, or empty without the option.

        The manifest records it, so that a group applies the option once and not at every restart.
        """
        if self.from_model is None or self.from_model.isdecimal():
            return self.from_model or ""
        file = get_state_file(Path(self.from_model))
        if not file.exists():
            raise InputError(
                f"--from-model takes a model version or a saved state; {self.from_model} is neither"
            )
        return hashlib.sha256(file.read_bytes()).hexdigest()

    @property
    def include_names(self) -> bool:
        """Whether results have the field ``name`` from the start."""
        return bool(self.read_options.label or self.topics.labels)
