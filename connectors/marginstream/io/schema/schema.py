"""The schema of the input: the role of each field, and the features that result."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from marginstream.io.parsing.names import NameResolver
from marginstream.io.parsing.numbers import parse_number
from marginstream.io.parsing.timestamps import TimestampFormat
from marginstream.io.parsing.typed_json import TypedJsonDecoder
from marginstream.io.state.input_schema import SavedSchema
from marginstream.io.state.structs import convert_fields

FieldRole = Literal["number", "vector", "category", "empty", "constant", "id", "time", "class", "other"]
"""The first three roles produce features. Later rows may give an empty or constant field one of them."""


@dataclass(frozen=True)
class Field:
    """The role of one input field, and the parameters of its encoding."""

    name: str
    role: FieldRole
    reason: str
    """Why the field has this role, for the summary."""
    categories: tuple[str, ...] = ()
    """The values so far of a categorical or constant field. If a constant field became numeric, its former
    value, which now means missing."""
    missing_codes: tuple[float, ...] = ()
    """Numbers that mean a missing value."""
    detect_missing_codes: bool = False
    """Whether the sampled values are so far from `UNAMBIGUOUS_CODES` that a later one means missing."""
    unit: str = ""
    """The unit or currency symbol that is removed from each number."""
    size: int = 0
    """The length of a vector, or the maximum number of `categories`."""
    is_late: bool = False
    """Whether the field was absent, empty or constant in the inference sample."""
    is_row_counter: bool = False
    """Whether it is an id only because it counts the rows. It becomes a feature if there is no other."""

    @property
    def feature_count(self) -> int:
        return {"number": 1, "vector": self.size, "category": len(self.categories)}.get(self.role, 0)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        if self.role == "category":
            return tuple(f"{self.name}={value}" for value in self.categories)
        if self.role == "vector":
            return tuple(f"{self.name}[{index}]" for index in range(self.size))
        return (self.name,) if self.role == "number" else ()

    @property
    def description(self) -> str:
        """How the field is encoded, for the summary."""
        if self.role == "category":
            return f"a category of {len(self.categories)} values"
        return self.reason + "".join(f"; {code:g} means missing" for code in self.missing_codes)


@dataclass(frozen=True)
class Schema:
    """Which fields are features, which are copied to the output (passthrough), and which are ignored."""

    fields: tuple[Field, ...]
    passthrough_names: tuple[str, ...] = ()
    literal_names: tuple[str, ...] = ()
    """The passthrough fields that hold numbers, booleans or arrays, and so are not quoted in JSON output."""
    label_field: str | None = None
    truth_field: str | None = None
    timestamp_format: TimestampFormat | None = None
    features: tuple[str, ...] | None = None
    """This and the next two are the `ReadOptions` of the same name. They also apply to late fields."""
    ignore: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    sampled_field_count: int = 0
    """How many of `fields` were in the inference sample. The late fields follow them."""
    sampled_row_count: int = 0
    """The number of rows from which the schema was inferred."""
    warnings: tuple[str, ...] = ()
    late_field_limit_reached: bool = False
    """More than ``MAX_LATE_FIELDS`` fields appeared after the inference sample, and the rest are ignored."""

    @cached_property
    def fields_by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The feature names of all fields. A duplicate gets apostrophes appended until it is unique."""
        names: dict[str, None] = {}
        for field in self.fields:
            for name in field.feature_names:
                while name in names:
                    name += "'"
                names[name] = None
        return tuple(names)

    @cached_property
    def verbatim_names(self) -> frozenset[str]:
        """The fields that a parser must keep as written: passthrough, label, truth and timestamp fields."""
        timestamp_names = self.timestamp_format.field_names if self.timestamp_format else ()
        names = (*self.passthrough_names, self.label_field, self.truth_field, *timestamp_names)
        return frozenset(name for name in names if name is not None)

    @cached_property
    def name_resolver(self) -> NameResolver:
        """Resolves names to the sampled fields. Including late fields would depend on block boundaries."""
        return NameResolver(field.name for field in self.fields[: self.sampled_field_count])

    @cached_property
    def typed_decoder(self) -> TypedJsonDecoder | None:
        """The fast decoder for JSON records without new fields, or None if a name rules it out."""
        numeric_names = {field.name for field in self.fields if field.role == "number"} - self.verbatim_names
        try:
            return TypedJsonDecoder(
                [name for name in self.fields_by_name if name in numeric_names],
                [name for name in self.fields_by_name if name not in numeric_names],
            )
        except ValueError:  # msgspec does not support a name that JSON must escape.
            return None

    @property
    def missing_codes(self) -> tuple[float, ...]:
        """The entries of `missing` that are numbers."""
        return tuple(code for code in map(parse_number, self.missing) if math.isfinite(code))

    @property
    def feature_fields(self) -> list[tuple[str, str]]:
        """The name and description of each field that produces features."""
        return [(field.name, field.description) for field in self.fields if field.feature_names]

    @property
    def passthrough_fields(self) -> list[tuple[str, str]]:
        """The name and reason of each field that is copied to the output and produces no feature."""
        return [(name, reason) for name, reason in self._non_feature_fields if name in self.passthrough_names]

    @property
    def ignored_fields(self) -> list[tuple[str, str]]:
        """The name and reason of each field that is neither a feature nor copied to the output."""
        return [
            (name, reason) for name, reason in self._non_feature_fields if name not in self.passthrough_names
        ]

    @property
    def _non_feature_fields(self) -> list[tuple[str, str]]:
        return [(field.name, field.reason) for field in self.fields if not field.feature_names]

    @cached_property
    def saved(self) -> SavedSchema:
        """The saved form, cached because every batch's position holds it."""
        return convert_fields(self, SavedSchema)

    @classmethod
    def from_saved(cls, saved: SavedSchema) -> Schema:
        return convert_fields(saved, cls)
