"""Creates a model from the settings, and validates a saved model against them."""

from marginstream import cluster, io
from marginstream.io.errors import translate_value_errors
from marginstream.pipeline.settings import Settings


def create_model(settings: Settings) -> cluster.Model:
    """Return an untrained model. Raises `InputError` if a setting or the metric file is invalid."""
    metric = None if settings.metric is None else io.load_metric(settings.metric)
    with translate_value_errors():
        model = cluster.PAClusterer(
            settings.k, half_life=settings.half_life, metric=metric, seed=settings.seed or 0
        )
        if settings.no_refresh:
            return model
        return cluster.MetricRefresher(model, refresh_every=settings.refresh_every)


def validate_saved_model(model: cluster.Model, settings: Settings, origin: str) -> None:
    """Raise `InputError` if a given option conflicts with `model`. `origin` names the model in the message.

    An option that was not given takes its saved value.
    """
    for option, key, given_value in (
        ("-k", "n_clusters", settings.k),
        ("--seed", "seed", settings.seed),
        ("--half-life", "half_life", settings.half_life),
        ("--refresh-every", "refresh_every", settings.refresh_every),
    ):
        saved_value = model.settings.get(key)
        if given_value is not None and given_value != saved_value:
            saved_option = f"without {option}" if saved_value is None else f"with {option} {saved_value:.10g}"
            raise _create_conflict_error(origin, saved_option, f"{option} {given_value:.10g}")
    if settings.no_refresh and not settings.frozen and isinstance(model, cluster.MetricRefresher):
        raise _create_conflict_error(origin, "with metric refresh enabled", "--no-refresh")


def _create_conflict_error(origin: str, saved_option: str, given_option: str) -> io.InputError:
    return io.InputError(
        f"{origin} was created {saved_option}, which conflicts with {given_option}; "
        "omit that option, or start a new model"
    )
