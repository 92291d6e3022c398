"""Selects and restores the model that a session or a dry run starts from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from marginstream import io
from marginstream.io.kafka.decoding import TopicDecoder
from marginstream.io.kafka.model_topic import ModelTopicReader, PublishedModel
from marginstream.pipeline.kafka.job import Job
from marginstream.pipeline.model_factory import create_model, validate_saved_model

if TYPE_CHECKING:
    from marginstream.cluster import Model


@dataclass
class ActiveModel:
    """The model in use and the decoder of its features. The parts of a session share one instance."""

    model: Model
    decoder: TopicDecoder


def can_resume_from(job: Job, published: PublishedModel | None) -> bool:
    """Whether ``published`` exists, and the job has no ``--from-model`` that it has yet to apply."""
    return published is not None and job.initial_model_id in ("", published.manifest.initial_model_id)


def load_initial_model(
    job: Job, model_reader: ModelTopicReader | None, newest: PublishedModel | None
) -> ActiveModel:
    """Return the group's ``newest`` model if it can be resumed, else ``--from-model``, else a new model.

    ``model_reader`` is None if the model topic does not exist.
    """
    topic = job.topics.model_topic
    if newest and can_resume_from(job, newest):
        return restore_model(job, newest.load_checkpoint(), f"the model on {topic}")
    if job.from_model is None:
        if job.settings.frozen:
            raise io.InputError(f"--frozen needs a model, and {topic} has none; pass --from-model")
        decoder = TopicDecoder(job.topics.topic, job.read_options, job.deserializer)
        return ActiveModel(create_model(job.settings), decoder)
    if not job.from_model.isdecimal():
        return restore_model(job, io.load_checkpoint(job.from_model), f"the model in {job.from_model}")
    if model_reader is None:
        raise io.InputError(f"there is no topic {topic} to read model {job.from_model} from")
    requested = model_reader.find_version(int(job.from_model), newest)
    return restore_model(job, requested.load_checkpoint(), f"model {job.from_model}")


def restore_model(job: Job, checkpoint: io.Checkpoint, origin: str) -> ActiveModel:
    """Raises an `InputError` that names ``origin`` if the job's settings contradict the saved model's."""
    model, topic, options = checkpoint.model, job.topics.topic, job.read_options
    validate_saved_model(model, job.settings, origin)
    if checkpoint.source and checkpoint.source.schema:
        return ActiveModel(model, TopicDecoder(topic, options, job.deserializer, checkpoint.source))
    # A model that was saved from Python has feature names, but no schema.
    features = options.features or tuple(map(str, model.describe().features)) or None
    return ActiveModel(model, TopicDecoder(topic, replace(options, features=features), job.deserializer))
