"""Membership of a group, on a real broker."""

import time
from contextlib import closing

from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.factory import create_client
from tests.support import kafka

pytestmark = kafka.MARKS


def test_a_rejoin_for_new_metadata_completes_even_if_the_poll_that_began_it_timed_out():
    topic = kafka.Topic(2)
    with (
        closing(create_client(ConnectionOptions([topic.address]))) as client,
        closing(client.create_group_member(topic.group, topic.name)) as member,
    ):

        def wait_for_new_assignment(previous):
            deadline = time.monotonic() + 30
            while member.assignment in (None, previous) and time.monotonic() < deadline:
                member.poll(0.2)
            return member.assignment

        first = wait_for_new_assignment(None)
        assert member._consumer._coordinator._assignment_snapshot
        member._consumer._coordinator._assignment_snapshot = {}  # As when the topic's metadata changes.
        member.poll(0)
        time.sleep(0.5)  # The join ends between two polls.
        second = wait_for_new_assignment(first)
        assert second not in (None, first)
        assert second.partitions == {0, 1}
