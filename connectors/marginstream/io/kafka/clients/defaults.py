"""The timeouts, sizes and settings that both clients use."""

# A request that takes longer is treated as an outage, and the session restarts.
REQUEST_TIMEOUT_SECONDS = 10.0
# Leaves time to start up and still report a wrong address within 15 seconds.
CONNECT_TIMEOUT_SECONDS = 7.0
# Enough records to amortize a batch's fixed costs, and few enough to stay in the processor's cache.
POLL_RECORDS = 4096
# A fetch at the end of a partition blocks this long, and delays a seek or a resume that is queued after it.
FETCH_MAX_WAIT_MS = 50
# Large enough to amortize a produce request, and below the brokers' default message limit of 1 MB.
PRODUCER_BATCH_BYTES = 256 << 10
# The largest max.message.bytes that hosted clusters allow.
MAX_MESSAGE_BYTES = 8 << 20

# Settings that both clients have under these names, kafka-python with underscores.
COMMON_SETTINGS = {
    "client.id": "marginstream",
    # A crashed worker's partitions and open transaction are released after this long.
    "session.timeout.ms": 10_000,
    "transaction.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "reconnect.backoff.max.ms": 1000,
    # New partitions are discovered after this long.
    "metadata.max.age.ms": 30_000,
    # A commit flushes, so lingering adds no latency. It only keeps record batches full.
    "linger.ms": 50,
    "compression.type": "lz4",
}
