"""The errors to which both adapters translate those of their client library."""

from typing import Literal

from marginstream.io.errors import InputError

ResourceType = Literal["Topic", "Group", "TransactionalId"]


class RetriableError(RuntimeError):
    """A failure that may be transient: an outage, a timeout, or a request from a fenced worker."""


class MessageTooLargeError(RetriableError):
    """The brokers refused a record or a record batch for its size."""


class OffsetOutOfRangeError(RetriableError):
    """A consumer's position no longer exists in its partition."""


class TransactionsUnsupportedError(InputError):
    """The cluster does not support transactions."""


class AuthorizationError(InputError):
    """The brokers' authorizer denied a request. ``resource_name`` is None if it is not known."""

    def __init__(self, resource_type: ResourceType, resource_name: str | None = None) -> None:
        super().__init__(f"Kafka denied access to {resource_type} {resource_name or ''}".strip())
        self.resource_type, self.resource_name = resource_type, resource_name
