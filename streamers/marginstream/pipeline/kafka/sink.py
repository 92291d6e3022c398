"""The run loop's sink in a Kafka session."""

from marginstream.io.kafka.outbox import Outbox, PendingOutput
from marginstream.io.results import Results
from marginstream.pipeline.kafka.model_publisher import ModelPublisher
from marginstream.pipeline.worker_status import WorkerStatus


class TopicSink:
    """Buffers results in ``outbox``, with the model version in ``status``. Only a leader publishes."""

    def __init__(self, outbox: Outbox, status: WorkerStatus, publisher: ModelPublisher | None = None) -> None:
        self._outbox, self._status, self._publisher = outbox, status, publisher

    def write(self, results: Results) -> None:
        if self._publisher:  # First, so that the results carry the version of a model that they require.
            self._publisher.publish_if_required(results)
        self._outbox.add_results(results, self._status.model_version)

    def prepare_commit(self) -> PendingOutput:
        return self._outbox.take_output()
