"""The ACLs that a worker needs."""

from typing import NamedTuple

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.errors import AuthorizationError, ResourceType
from marginstream.io.kafka.topics import Topics


class Acl(NamedTuple):
    resource_type: ResourceType
    resource_name: str
    operations: tuple[str, ...]
    is_prefixed: bool = False

    def __str__(self) -> str:
        pattern_type = " (prefixed)" if self.is_prefixed else ""
        return f"{', '.join(self.operations)} on {self.resource_type} {self.resource_name}{pattern_type}"


def list_required_acls(topics: Topics) -> list[Acl]:
    """Return the ACLs that suffice once all topics exist."""
    acls = [Acl("Topic", name, ("Read",)) for name in topics.inputs]
    acls += [Acl("Topic", name, ("Write",)) for name in (topics.output, topics.rejected, topics.events)]
    acls += [Acl("Topic", topics.model_topic, ("Read", "Write", "DescribeConfigs"))]
    acls += [Acl("Group", topics.group, ("Read",))]
    if not topics.at_least_once:
        acls += [Acl("TransactionalId", topics.transactional_prefix, ("Write",), is_prefixed=True)]
    return acls


def create_missing_acl_error(topics: Topics, error: AuthorizationError) -> InputError:
    """Return an error that names the ACL to grant, or all of that resource type if the name is unknown."""
    acls = [acl for acl in list_required_acls(topics) if acl.resource_type == error.resource_type]
    acls = [acl for acl in acls if acl.resource_name == error.resource_name] or acls
    alternative = ", or pass --at-least-once" if error.resource_type == "TransactionalId" else ""
    return InputError(
        f"Kafka denied access: grant {'; '.join(map(str, acls))}{alternative} (--dry-run lists all ACLs)"
    )
