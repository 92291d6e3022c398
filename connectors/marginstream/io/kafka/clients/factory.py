"""Creates the Kafka client that the connection options select."""

from marginstream.io.errors import InputError
from marginstream.io.kafka.clients.connection import ConnectionOptions
from marginstream.io.kafka.clients.protocols import Client


def create_client(connection: ConnectionOptions) -> Client:
    """Connect to the brokers with ``connection.client``. Raises `InputError` with the cause of a failure."""
    if connection.token_provider:
        try:
            connection.fetch_token()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"--token-provider {connection.token_provider} failed: {error!r}") from error
    if connection.client == "kafka-python":
        from marginstream.io.kafka.clients.kafka_python import KafkaPythonClient

        return KafkaPythonClient(connection)
    try:
        from marginstream.io.kafka.clients.confluent import ConfluentClient
    except ModuleNotFoundError:
        raise InputError("--client confluent needs: pip install confluent-kafka") from None
    return ConfluentClient(connection)
