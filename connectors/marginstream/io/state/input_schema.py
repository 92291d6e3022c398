"""The saved form of the input's schema and read options. `io.schema` documents each field."""

from typing import Literal

from marginstream.io.state.structs import SavedStruct


class SavedField(SavedStruct, frozen=True):
    name: str
    role: Literal["number", "vector", "category", "empty", "constant", "id", "time", "class", "other"]
    reason: str
    categories: tuple[str, ...]
    missing_codes: tuple[float, ...]
    detect_missing_codes: bool
    unit: str
    size: int
    is_late: bool
    is_row_counter: bool


class SavedTimestampFormat(SavedStruct, frozen=True):
    field_names: tuple[str, ...]
    format: str


class SavedSchema(SavedStruct, frozen=True):
    fields: tuple[SavedField, ...]
    passthrough_names: tuple[str, ...]
    literal_names: tuple[str, ...]
    label_field: str | None
    truth_field: str | None
    timestamp_format: SavedTimestampFormat | None
    features: tuple[str, ...] | None
    ignore: tuple[str, ...]
    missing: tuple[str, ...]
    sampled_field_count: int
    sampled_row_count: int
    warnings: tuple[str, ...]
    late_field_limit_reached: bool


class SavedReadOptions(SavedStruct, frozen=True):
    features: tuple[str, ...] | None
    ignore: tuple[str, ...]
    label: str | None
    truth: str | None
    keep: tuple[str, ...] | None
    time: str | None
    strict: bool
    format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    header: bool | None
    missing: tuple[str, ...] | None
    date_order: str | None
