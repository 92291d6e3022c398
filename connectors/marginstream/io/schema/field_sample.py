"""The inference sample, field by field."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from marginstream.io.errors import InputError
from marginstream.io.parsing import arrow, limits
from marginstream.io.parsing.columns import Column, ParsedRecords, normalize_category

MIN_MATCH_FRACTION = 0.9  # The cells that must satisfy a rule; the rest may be gaps and typing errors.
MIN_PATTERN_VALUES = 10  # Fewer values than this may be increasing or unique by chance.


@dataclass(frozen=True)
class FieldSample:
    """One field's cells in the inference sample, which may span several files."""

    name: str
    parts: Sequence[tuple[Column, arrow.Mask]]
    """Each column, and which of its rows are in the sample."""
    missing_tokens: tuple[str, ...] = ()

    @cached_property
    def strings(self) -> pa.Array:
        """All sampled cells as text."""
        return pa.concat_arrays(
            [column.to_strings().filter(arrow.from_numpy(mask)) for column, mask in self.parts]
        )

    @cached_property
    def value_counts(self) -> Counter[str]:
        """The count of each normalized value that is not missing, in order of first appearance."""
        texts = (text for text in self.strings.to_pylist() if text is not None)
        values = (normalize_category(text, self.missing_tokens) for text in texts)
        return Counter(value for value in values if value is not None)

    def parse_numbers(self, unit: str = "") -> arrow.Floats:
        """Return the cells that are not missing as floats, with infinity for a cell that is not a number."""
        values = np.concatenate(
            [column.to_numbers(unit, self.missing_tokens)[mask] for column, mask in self.parts]
        )
        return values[~np.isnan(values)]

    def mostly_matches(self, pattern: str) -> bool:
        """Return whether at least `MIN_MATCH_FRACTION` of the non-missing cells contain a regex match."""
        match_count = arrow.match_regex(self.strings, pattern).sum()
        return bool(match_count / max(1, self.value_counts.total()) >= MIN_MATCH_FRACTION)


def collect_field_samples(
    parts: Sequence[ParsedRecords], row_masks: Sequence[arrow.Mask], missing_tokens: tuple[str, ...]
) -> dict[str, FieldSample]:
    """Return the sample of every field in ``parts``, restricted to the rows in ``row_masks``."""
    names = dict.fromkeys(name for part in parts for name in part.columns)
    if len(names) > limits.MAX_FEATURES:
        raise InputError(
            f"the first records have {len(names):,} fields; the limit is {limits.MAX_FEATURES:,}"
        )
    masked_parts = list(zip(parts, row_masks, strict=True))
    return {
        name: FieldSample(
            name, [(part.get_column(name), mask) for part, mask in masked_parts], missing_tokens
        )
        for name in names
    }
