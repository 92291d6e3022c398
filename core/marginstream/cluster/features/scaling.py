"""A robust per-feature scaling that removes units, offsets and skew, clips outliers and imputes NaN.

With ``t = (x - origin) * gain + log_offset`` and ``u = log_transform(t) - transformed_median``, a value
becomes ``clip(u * range_gain) + rank_weight * softsign(u * rank_gain) - mean``.
"""

from typing import NamedTuple

import numpy as np

from ..numeric import simd
from ..numeric.arrays import Float32Array, Float64Array, IntArray, allocate_aligned, as_kernel_input
from ..numeric.jit import kernel
from ..numeric.simd import LANE_COUNT, fma, load, maximum, minimum

CLIP_RANGES = 1.5  # No value counts as further from the median than this many ranges.
DONOR_COUNT = 64  # Rows from which a missing value is imputed. Each costs time for every incomplete row.
LINEAR_SLOPE = 4 / 3  # The slope of the log transform below 0, which continues that of `approximate_log2`.


class Scaling(NamedTuple):
    """The parameters of the module's formula. The first eight have an entry per feature, padded."""

    origin: Float64Array
    gain: Float64Array
    log_offset: Float32Array
    transformed_median: Float32Array
    range_gain: Float32Array
    rank_gain: Float32Array
    rank_weight: Float32Array
    mean: Float32Array
    donors: Float32Array
    """Scaled rows for imputation, with shape (features, `DONOR_COUNT`)."""
    active_features: IntArray
    """The columns that vary. Their values decide their order, so the input's column order has no effect."""

    @property
    def feature_count(self) -> int:
        return len(self.donors)

    @property
    def ranges(self) -> Float64Array:
        """Each feature's range in its own unit, or 0 for a constant. Valid only for a linear scaling."""
        ranges = np.zeros(self.feature_count)
        ranges[self.active_features] = 1 / np.abs(self.gain[self.active_features])
        return ranges

    def transform(self, X: Float64Array) -> Float32Array:
        """Return the scaled rows, with their columns padded to whole vectors."""
        scaled = allocate_aligned((len(X), len(self.origin)))
        scale_rows(self, as_kernel_input(X), 0, len(X), scaled, np.empty(len(X), np.float32))
        return scaled

    def select_active(self, scaled: Float32Array) -> Float32Array:
        """Return the active features of scaled rows, or one column of zeros if there are none."""
        if not len(self.active_features):
            return np.zeros((len(scaled), 1), np.float32)
        return scaled.take(self.active_features, axis=1)


@kernel
def scale_rows(
    scaling: Scaling,
    X: Float64Array,
    start: int,
    row_count: int,
    scaled: Float32Array,
    squared_norms: Float32Array,
) -> None:
    """Scale ``X[start : start + row_count]`` into the first rows of `scaled`.

    `squared_norms` gets each row's squared length before clipping, so that an outlier stays novel.
    """
    feature_count, stride = len(scaling.donors), len(scaling.origin)
    for i in range(row_count):
        squares = simd.broadcast(0)
        for j in range(0, stride, LANE_COUNT):
            offset = (start + i) * X.shape[1] + j
            t = simd.load_affine(X, offset, feature_count - j, scaling.origin, scaling.gain, j)
            t = minimum(1e9, maximum(-1e9, t + load(scaling.log_offset, j)))
            u = minimum(0, t) * LINEAR_SLOPE
            if simd.is_any_greater(t, 0):  # Only a log-scaled feature or an outlier is positive here.
                u = u + simd.approximate_log2(maximum(0, t) + 1)
            u = u - load(scaling.transformed_median, j)
            unclipped = u * load(scaling.range_gain, j)
            clipped = minimum(CLIP_RANGES, maximum(-CLIP_RANGES, unclipped))
            rank = u * load(scaling.rank_gain, j)
            rank = rank / (maximum(0 - rank, rank) + 1)
            value = fma(rank, load(scaling.rank_weight, j), clipped) - load(scaling.mean, j)
            simd.store(scaled, i * stride + j, value)
            squares = fma(value, value, fma(unclipped - clipped, unclipped + clipped, squares))
        squared_norms[i] = simd.reduce_sum(squares)
        if np.isnan(squared_norms[i]):
            squared_norms[i] = _impute_row(scaling, scaled, i)


@kernel
def _impute_row(scaling: Scaling, scaled: Float32Array, row: int) -> float:
    """Nearest-neighbor imputation of ``scaled[row]`` from the donors. Returns the row's squared length."""
    nearest = simd.broadcast(np.inf)
    for first in range(0, DONOR_COUNT, LANE_COUNT):
        distances = simd.broadcast(1e-30)
        for feature in scaling.active_features:
            if not np.isnan(scaled[row, feature]):
                difference = load(scaling.donors, feature * DONOR_COUNT + first) - scaled[row, feature]
                distances = fma(difference, difference, distances)
        nearest = minimum(nearest, simd.embed_indices(distances, first))
    donor, squared_norm = simd.extract_index(simd.reduce_min(nearest)), 0.0
    for feature in range(len(scaling.donors)):
        if np.isnan(scaled[row, feature]):
            scaled[row, feature] = scaling.donors[feature, donor]
        squared_norm += scaled[row, feature] ** 2
    return squared_norm
