"""Builds the `Description` of a table's clusters."""

import numpy as np

from ..features.columns import FeatureNames
from ..features.profile import FeatureProfile
from ..numeric.arrays import Float64Array, IntArray
from ..partition.density_merge import MIN_STRUCTURE_SEPARATION
from ..results import ClusterSummary, Description, Sample
from .density import estimate_separation

SAMPLE_ROWS = 10_000  # The means of this many rows are accurate to two digits.


def describe_table(
    names: FeatureNames, rows: Float64Array, cluster_ids: IntArray
) -> tuple[Description, Sample]:
    """Return the description, without typical rows and weights, and the sample that its centers are from."""
    sampled = np.sort(np.random.default_rng(0).permutation(len(rows))[:SAMPLE_ROWS])
    profile, clusters = FeatureProfile(names, rows[sampled]), []
    for id, size in enumerate(np.bincount(cluster_ids).tolist()):
        center = profile.compute_center(cluster_ids[sampled] == id)
        summary = ClusterSummary(
            id=id,
            name=None,
            active=True,
            rows=size,
            share=size / len(rows),
            center=profile.to_dict(center),
            typical=[],
            traits=profile.find_traits(center),
        )
        clusters.append(summary)
    separation = estimate_separation(rows, cluster_ids)
    has_structure = separation > MIN_STRUCTURE_SEPARATION
    description = Description(len(rows), names, clusters, separation, has_structure, weights={})
    return description, Sample(names, rows[sampled], cluster_ids[sampled].tolist())
