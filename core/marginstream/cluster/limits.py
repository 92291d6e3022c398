"""Limits on a model's size. Each is set well above real use."""

MAX_FEATURES = 20_000
MAX_CLUSTERS = 500
MAX_LABELS = 1000
"""Distinct label values."""
MAX_RESERVOIR_ROWS = 1_000_000
MAX_STORED_VALUES = 1 << 23
"""Rows times features in one row store, which is 64 MiB of float64."""


def limit_store_capacity(requested_rows: int, feature_count: int) -> int:
    """Reduce `requested_rows` until a store of that many rows has at most `MAX_STORED_VALUES` values."""
    return min(requested_rows, MAX_STORED_VALUES // max(feature_count, 1))
