"""The Kafka client protocols, and their adapters for kafka-python and confluent-kafka."""
