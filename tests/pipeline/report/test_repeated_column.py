import numpy as np

from marginstream.cluster import Sample
from marginstream.pipeline.report.repeated_column import find_repeated_column

rng = np.random.default_rng(0)
SIZE, DAY, OPEN = rng.normal(size=600), rng.integers(4, size=600), rng.integers(2, size=600)
COLUMNS = ("size", "open", "day=mon", "day=tue", "day=wed", "day=thu")


def find_column_for(cluster_ids):
    return find_repeated_column(
        Sample(COLUMNS, np.column_stack([SIZE, OPEN, np.eye(4)[DAY]]), list(cluster_ids))
    )


def test_a_category_is_found_also_when_clusters_group_its_values():
    assert find_column_for(DAY) == find_column_for(DAY // 2) == "day"


def test_a_boolean_column_is_found():
    assert find_column_for(OPEN) == "open"


def test_a_measurement_a_mixture_and_one_cluster_are_not_repeats():
    assert find_column_for(SIZE > 0) is None
    assert find_column_for(2 * OPEN + (SIZE > 0)) is None
    assert find_column_for(0 * DAY) is None
