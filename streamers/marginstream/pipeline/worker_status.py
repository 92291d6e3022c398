"""The status that a Kafka worker shares with the monitor and the command line."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class WorkerStatus:
    """A worker's state, for any thread to read. Values are replaced, never mutated."""

    role: Literal["joining", "leader", "follower", "standby"] = "joining"
    is_ready: bool = False
    """Whether it is in the group, and has reached the brokers since the last failure."""
    lag: dict[int, int] = field(default_factory=dict)
    """The number of offsets without a result, by assigned partition."""
    model_version: int = 0
    """The version of the saved model in use."""
    tombstone_count: int = 0
    late_label_count: int = 0
    """The number of labels learned from the ``--labels`` topic."""
    restart_count: int = 0
    """The number of times that uncommitted work was discarded, after a rebalance or a failure."""
    last_heartbeat: float = 0.0
    """The ``time.monotonic`` value at which the worker last reported that it is alive."""
