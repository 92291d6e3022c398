"""Kafka: adapters for both clients, and the topics and message formats of a worker. See docs/kafka.md."""
