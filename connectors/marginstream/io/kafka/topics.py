"""The names of one pipeline's topics, consumer group and transactional ids."""

import re
import zlib
from dataclasses import dataclass

from marginstream.io.errors import InputError

_TOPIC_NAME_PATTERN = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class Topics:
    """Each field holds the command-line option of the same name. An empty one is replaced by its default."""

    topic: str
    group: str = ""
    output: str = ""
    rejected: str = ""
    events: str = ""
    model_topic: str = ""
    labels: str = ""
    transactional_prefix: str = ""
    at_least_once: bool = False

    def __post_init__(self) -> None:
        group = self.group or f"marginstream-{self.topic}"
        for name, default in (
            ("group", group),
            ("output", f"{self.topic}.clusters"),
            ("rejected", f"{self.topic}.rejected"),
            ("events", f"{self.topic}.events"),
            ("model_topic", f"{self.topic}.model.{_sanitize_group(group)}"),
            ("transactional_prefix", f"{group}.{self.topic}."),
        ):
            object.__setattr__(self, name, getattr(self, name) or default)
        names = [*self.inputs, self.output, self.rejected, self.events, self.model_topic]
        for name in names:
            validate_topic_name(name)
            if names.count(name) > 1:
                raise InputError(f"the topic {name} is named for two purposes; each needs its own")

    @property
    def inputs(self) -> list[str]:
        """The input topic, and the labels topic if there is one."""
        return [self.topic, self.labels] if self.labels else [self.topic]


def validate_topic_name(topic: str) -> None:
    if not _TOPIC_NAME_PATTERN.fullmatch(topic):
        raise InputError(
            f"{topic!r} is not a valid topic name: use up to 249 letters, digits, '.', '_' and '-'"
        )


def _sanitize_group(group: str) -> str:
    """Make ``group`` valid within a topic name. A checksum keeps the results of different groups distinct."""
    sanitized = re.sub(r"[^A-Za-z0-9._-]", "-", group)
    return group if sanitized == group else f"{sanitized}-{zlib.crc32(group.encode()):08x}"
