"""The validated options of the commands. Each field has the name of its command-line option."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from marginstream.io.errors import InputError

# A crash repeats at most this much work, and saving the model this often has little overhead.
COMMIT_INTERVAL_SECONDS = 2.0
_MAX_PORT = 65535


@dataclass(frozen=True)
class Settings:
    """The settings that ``demo``, ``replay`` and ``kafka`` share. None means the option was not given."""

    k: int | None = None
    seed: int | None = None
    half_life: float | None = None
    metric: Path | None = None
    no_refresh: bool = False
    refresh_every: int | None = None
    frozen: bool = False

    label: str | None = None
    truth: str | None = None

    pipeline: str = "default"
    """The value of the Prometheus label ``pipeline``."""
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    report: Path | None = None

    def __post_init__(self) -> None:
        for option, value, minimum in (
            ("-k", self.k, 1),
            ("--seed", self.seed, 0),
            ("--half-life", self.half_life, 1),
            ("--refresh-every", self.refresh_every, 1),
        ):
            if value is not None and not minimum <= value < math.inf:
                raise InputError(f"{option} must be at least {minimum} and finite, got {value}")
        if self.metrics_port is not None and not 0 <= self.metrics_port <= _MAX_PORT:
            raise InputError(f"--metrics-port must be from 0 to {_MAX_PORT}, got {self.metrics_port}")
        if self.no_refresh and self.refresh_every is not None:
            raise InputError("--no-refresh and --refresh-every are mutually exclusive; give only one")


@dataclass(frozen=True)
class ReplaySettings:
    """The inputs and outputs of ``replay`` and ``fit``."""

    inputs: Sequence[str]
    follow: bool = False
    rate: float | None = None
    output: str | None = None
    """A file, ``-`` for standard output, or None to write no results."""
    output_format: str | None = None
    rejects: Path | None = None
    state: Path | None = None
    commit_every: float = COMMIT_INTERVAL_SECONDS

    def __post_init__(self) -> None:
        if not self.commit_every >= 0:
            raise InputError(f"--commit-every must be at least 0, got {self.commit_every}")

    @property
    def output_path(self) -> Path | None:
        """The output file, or None if results go to standard output or nowhere."""
        return None if self.output in (None, "-") else Path(self.output)
