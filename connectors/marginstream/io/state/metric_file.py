"""Saves and loads a learned metric as a JSON file. docs/metric.md describes the format."""

from pathlib import Path
from typing import Literal

import msgspec

from marginstream.io.atomic_write import replace_atomically
from marginstream.io.errors import InputError
from marginstream.metric import Mahalanobis

MAX_FILE_BYTES = 128 << 20  # Enough for a full matrix over 2,000 features.


class _MetricFile(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal["marginstream-metric"]
    version: Literal[1]
    features: list[str] | None = None
    scale: list[float] | None = None
    components: list[list[float]] | None = None


def save_metric(metric: Mahalanobis, path: str | Path) -> None:
    """Write `metric` to `path` atomically. `load_metric` returns exactly the same numbers."""
    content = _MetricFile(
        format="marginstream-metric",
        version=1,
        features=None if metric.features is None else [str(name) for name in metric.features],
        scale=None if metric.scale is None else metric.scale.tolist(),
        components=None if metric.components is None else metric.components.tolist(),
    )
    with replace_atomically(Path(path)) as temporary_path:
        temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def load_metric(path: str | Path) -> Mahalanobis:
    """Read a metric file. Raises `InputError` if it is unreadable or invalid."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"the file is larger than {MAX_FILE_BYTES >> 20} MB")
        content = msgspec.json.decode(data.decode("utf-8-sig"), type=_MetricFile)
        if len({len(row) for row in content.components or ()}) > 1:
            raise ValueError("the rows of components differ in length")
        metric = Mahalanobis(content.scale, content.components, content.features)  # type: ignore[arg-type]
        if not metric.compute_feature_norms().any():
            raise ValueError("every feature has a weight of 0")
    except OSError as error:
        raise InputError(f"{path}: cannot read the metric: {error.strerror}") from error
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: not a metric file from 'marginstream metric learn': {error}") from error
    return metric
