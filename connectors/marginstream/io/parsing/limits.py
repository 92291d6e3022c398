"""The size of the inference sample, and limits on the input, which are well above realistic use."""

INFERENCE_SAMPLE_ROWS = 1000
"""Rows from which the schema is inferred: enough to distinguish an id from a measurement."""
INFERENCE_SAMPLE_BYTES = 16 << 20
"""Ends the inference sample early if rows are very wide."""
MAX_RECORD_BYTES = 8 << 20
MAX_JSON_DEPTH = 32
"""Nesting levels of objects and arrays in a JSON record."""
MAX_JSON_VALUES = 100_000
"""Values in a JSON record. Decoded values take far more memory than their text."""
MAX_FEATURES = 20_000
"""Also the maximum number of fields in a record."""
MAX_CATEGORY_VALUES = 32
"""One-hot features per categorical field. More would be too sparse to cluster on."""
MAX_REQUESTED_CATEGORY_VALUES = 1000
"""Replaces `MAX_CATEGORY_VALUES` for a field named in ``--features``."""
MAX_LATE_FIELDS = 200
"""Fields that first appear after the inference sample. More indicate dynamic keys, such as ids as keys."""
MAX_RARE_KEYS = 500
"""JSON keys that occur in at most 1% of the inference sample. More also indicate dynamic keys."""
MAX_CELLS = 1 << 21
"""Cells (rows times columns) that are processed at once, which bounds memory for any row width."""
