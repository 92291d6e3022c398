"""Infers the schema from the inference sample, which is the first records of the input, and the options."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from marginstream.io.errors import InputError, format_list
from marginstream.io.parsing import arrow, limits
from marginstream.io.parsing.columns import ParsedRecords
from marginstream.io.schema import time_fields
from marginstream.io.schema.encoding import encode_rows
from marginstream.io.schema.field_roles import infer_field_role
from marginstream.io.schema.field_sample import FieldSample, collect_field_samples
from marginstream.io.schema.missing_codes import assign_missing_codes
from marginstream.io.schema.option_resolver import OptionResolver
from marginstream.io.schema.options import ReadOptions
from marginstream.io.schema.passthrough import has_only_json_literals
from marginstream.io.schema.schema import Field, Schema

# Records of another type, such as heartbeats, are assumed to be less than this fraction of a stream.
_MAX_FOREIGN_RECORD_FRACTION = 0.2


def infer_schema(
    sample: Sequence[ParsedRecords],
    options: ReadOptions,
    *,
    has_all_fields: bool = True,
    saved_schema: Schema | None = None,
) -> Schema:
    """Infer the schema from the first `INFERENCE_SAMPLE_ROWS` valid rows, or raise `InputError`.

    ``has_all_fields`` means that no further field can appear. Fields of ``saved_schema`` keep their roles.
    """
    if not any(map(len, sample)):
        errors = [error for part in sample for error in part.errors]
        raise InputError(f"no record is usable: {errors[0].reason}" if errors else "there are no records")
    _validate_rare_key_count(sample)
    first_rows = _limit_row_count([np.ones(len(part), bool) for part in sample])
    schema = _infer_from_rows(sample, first_rows, options, has_all_fields, saved_schema)
    if foreign_names := _find_foreign_fields(sample, schema):
        sample = [_drop_columns(part, foreign_names) for part in sample]
        schema = _infer_from_rows(sample, first_rows, options, has_all_fields, saved_schema)

    # Infer again without the rows that this schema rejects, so that they have no influence.
    valid_rows = _limit_row_count(
        [np.isin(part.record_indices, encode_rows(part, schema).record_indices) for part in sample]
    )
    if not any(map(np.any, valid_rows)) or all(map(np.array_equal, valid_rows, first_rows, strict=True)):
        return schema
    refined = _infer_from_rows(sample, valid_rows, options, has_all_fields, saved_schema)
    # If a numeric field got a role that accepts any text, the rejected rows would be valid again.
    numeric_names = {field.name for field in schema.fields if field.role == "number"}
    new_roles = {field.role for field in refined.fields if field.name in numeric_names}
    return refined if new_roles <= {"number", "id", "time"} else schema


def _validate_rare_key_count(sample: Sequence[ParsedRecords]) -> None:
    """Raise `InputError` if the JSON records appear to have dynamic keys, such as ids as keys."""
    non_null_counts: Counter[str] = Counter()
    for part in sample:
        for name, column in part.columns.items():
            null_count = column.cells.count(None) if isinstance(column.cells, list) else 0
            non_null_counts[name] += len(column) - null_count
    one_percent = sum(map(len, sample)) // 100
    rare_keys = [name for name, count in non_null_counts.items() if 0 < count <= one_percent]
    if len(rare_keys) > limits.MAX_RARE_KEYS:
        raise InputError(
            f"{len(rare_keys):,} keys each occur in at most 1% of the first records, "
            f"such as {format_list(map(repr, rare_keys), max_item_count=3)}; "
            f"the limit is {limits.MAX_RARE_KEYS}. Give every record the same keys, or use an array"
        )


def _find_foreign_fields(sample: Sequence[ParsedRecords], schema: Schema) -> set[str]:
    """Return the feature fields that occur only in JSON records of another type, such as heartbeats.

    Such a record has none of the common features, or has an object in place of a common feature.
    """
    # Only JSON values in a list can be absent from some records.
    list_backed_names = {
        name for part in sample for name, column in part.columns.items() if isinstance(column.cells, list)
    }
    names = {field.name for field in schema.fields if field.feature_count} - schema.verbatim_names
    if schema.features is not None or list_backed_names.isdisjoint(names):
        return set()
    is_present = {
        name: np.concatenate([part.get_column(name).get_non_null_mask() for part in sample]) for name in names
    }
    common_names = {name for name in names if is_present[name].mean() > 1 - _MAX_FOREIGN_RECORD_FRACTION}
    if not common_names:
        return set()
    has_common_feature = np.any([is_present[name] for name in common_names], axis=0)
    foreign_names = set()
    for name in (names & list_backed_names) - common_names:
        root_name = name.partition(".")[0]
        is_regular_record = is_present[root_name] if root_name in common_names else has_common_feature
        if is_present[name].any() and not (is_present[name] & is_regular_record).any():
            foreign_names.add(name)
    return foreign_names


def _drop_columns(part: ParsedRecords, names: Collection[str]) -> ParsedRecords:
    return replace(part, columns={name: column for name, column in part.columns.items() if name not in names})


def _limit_row_count(row_masks: Sequence[arrow.Mask]) -> list[arrow.Mask]:
    """Return the masks with only their first `INFERENCE_SAMPLE_ROWS` rows in total still set."""
    mask = np.concatenate(row_masks)
    mask &= np.cumsum(mask) <= limits.INFERENCE_SAMPLE_ROWS
    return np.split(mask, np.cumsum([len(part_mask) for part_mask in row_masks[:-1]], dtype=int))


def _infer_from_rows(
    sample: Sequence[ParsedRecords],
    row_masks: list[arrow.Mask],
    options: ReadOptions,
    has_all_fields: bool,
    saved_schema: Schema | None,
) -> Schema:
    """Run one pass of inference on the rows of ``sample`` that ``row_masks`` select."""
    empty_schema = _create_empty_schema(options, saved_schema)
    samples = collect_field_samples(sample, row_masks, empty_schema.missing)

    resolver = OptionResolver(samples, has_all_fields=has_all_fields)
    label_field = resolver.resolve_field("--label", options.label)
    truth_field = resolver.resolve_field("--truth", options.truth)
    time_field = resolver.resolve_field("--time", options.time, is_required=True)
    is_saved = saved_schema is not None
    requested_names = None
    if empty_schema.features is not None:
        requested_names = resolver.resolve_fields(
            "--features", empty_schema.features, is_required=True, allow_absent=is_saved
        )
    ignored_names = resolver.resolve_fields("--ignore", empty_schema.ignore, allow_absent=is_saved)
    if conflicts := {label_field, truth_field}.intersection(requested_names or ()):
        raise InputError(f"{conflicts.pop()!r} is in --features, but labels and truth are never features")

    fields = _infer_fields(samples, saved_schema, requested_names, ignored_names)
    if truth_field is not None:
        fields[truth_field] = Field(truth_field, "other", "the truth to score against")
    if label_field is not None:
        fields[label_field] = Field(label_field, "other", "the labels to learn from")
    if time_field is not None and time_field not in (requested_names or ()):
        fields[time_field] = Field(time_field, "time", "named in --time")
    if saved_schema is not None:
        _validate_saved_features(saved_schema, samples)
    fields = _ensure_feature_exists(fields)
    if saved_schema is None:
        explicit_codes = None if options.missing is None else empty_schema.missing_codes
        fields |= assign_missing_codes(fields.values(), samples, explicit_codes)

    passthrough_names = _select_passthrough_names(options.keep, fields, resolver)
    timestamp_format, timestamp_warnings = time_fields.infer_timestamp_format(
        fields.values(), samples, time_field, options.date_order
    )
    if (feature_count := sum(field.feature_count for field in fields.values())) > limits.MAX_FEATURES:
        raise InputError(
            f"the input has {feature_count:,} features; the limit is {limits.MAX_FEATURES:,}. "
            "Name fewer with --features"
        )
    saved_row_count = saved_schema.sampled_row_count if saved_schema else 0
    return replace(
        empty_schema,
        fields=tuple(fields.values()),
        passthrough_names=passthrough_names,
        literal_names=tuple(
            name for name in passthrough_names if name in samples and has_only_json_literals(samples[name])
        ),
        label_field=label_field,
        truth_field=truth_field,
        timestamp_format=timestamp_format,
        sampled_field_count=len(fields),
        sampled_row_count=saved_row_count + int(sum(mask.sum() for mask in row_masks)),
        warnings=(*resolver.warnings, *timestamp_warnings),
    )


def _create_empty_schema(options: ReadOptions, saved_schema: Schema | None) -> Schema:
    """Return a schema with only ``features``, ``ignore`` and ``missing``, which a saved schema fixes."""
    if saved_schema is None:
        return Schema((), features=options.features, ignore=options.ignore, missing=options.missing or ())
    for option in ("features", "ignore", "missing"):
        value, saved_value = getattr(options, option), getattr(saved_schema, option)
        if value and set(value) != set(saved_value or ()):
            saved_option = f"--{option} {','.join(saved_value)}" if saved_value else f"no --{option}"
            raise InputError(
                f"the saved model was made with {saved_option}; leave --{option} out, or start a new one"
            )
    return Schema(
        (), features=saved_schema.features, ignore=saved_schema.ignore, missing=saved_schema.missing
    )


def _infer_fields(
    samples: dict[str, FieldSample],
    saved_schema: Schema | None,
    requested_names: Collection[str] | None,
    ignored_names: Collection[str],
) -> dict[str, Field]:
    """Return the saved fields unchanged, then the others with ``--features`` and ``--ignore`` applied."""
    fields = dict(saved_schema.fields_by_name) if saved_schema else {}
    has_hour = time_fields.has_hour_field(samples)
    for name, sample in samples.items():
        if name in fields:
            continue
        is_requested = requested_names is not None and name in requested_names
        field = infer_field_role(sample, is_requested=is_requested, has_hour=has_hour)
        if is_requested and field.role == "other":
            raise InputError(f"--features names {name!r}, which cannot be a feature: it is {field.reason}")
        if name in ignored_names:
            field = Field(name, "other", "named in --ignore")
        elif requested_names is not None and not is_requested and field.role not in ("id", "time"):
            field = Field(name, "other", "not named in --features")
        fields[name] = field
    return fields


def _validate_saved_features(saved_schema: Schema, samples: dict[str, FieldSample]) -> None:
    names = [name for name, _ in saved_schema.feature_fields]
    if samples.keys().isdisjoint(names):
        raise InputError(f"the input has none of the saved model's features: {format_list(map(repr, names))}")


def _ensure_feature_exists(fields: dict[str, Field]) -> dict[str, Field]:
    """Return ``fields``, with row counters as features if there is no other. Raise if there is still none."""
    if any(field.feature_count for field in fields.values()):
        return fields
    counters = {
        name: Field(name, "number", "a number") for name, field in fields.items() if field.is_row_counter
    }
    if counters:
        return fields | counters
    reasons = format_list(f"{field.name!r} ({field.reason})" for field in fields.values())
    raise InputError(
        f"no field can be a feature: {reasons or 'the records are empty'}. "
        "Name some with --features, or give --delimiter if the columns were not split"
    )


def _select_passthrough_names(
    keep: tuple[str, ...] | None, fields: dict[str, Field], resolver: OptionResolver
) -> tuple[str, ...]:
    """Return the fields that ``--keep`` selects: by default, those with the role id, time or class."""
    if keep is None:
        return tuple(name for name, field in fields.items() if field.role in ("id", "time", "class"))
    if keep == ("all",):
        return tuple(fields)
    if keep == ("none",):
        return ()
    return tuple(resolver.resolve_fields("--keep", keep))
