"""The Kafka worker. See docs/kafka.md.

`worker` runs one session per partition assignment, `assembly` builds the run loop of a session from the other
modules, and `commit` has the order of a commit.
"""
