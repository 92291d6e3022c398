"""Estimates the parameters of a `Scaling` from quantiles of a sample."""

import numpy as np

from ..numeric import simd
from ..numeric.arrays import BoolArray, Float32Array, Float64Array, allocate_aligned
from ..numeric.jit import kernel
from .scaling import DONOR_COUNT, LINEAR_SLOPE, Scaling

SAMPLE_ROWS = 512  # Enough for the quantiles; sorting more only costs time.
TRIMMED_FRACTION = 0.002  # The fraction of the values, at each end, that the range excludes.
MAX_RANGE_RATIO = 30.0  # The range's limit, in ranges of the middle 96%, so that outliers cannot set it.
LOG_STRENGTHS = (1.0, 3.0, 10.0, 30.0)  # Candidates for s in log2(1 + s t), with t from 0 to 1.
MIN_SKEWNESS = 1.0  # For a log transform. Two clusters of unequal size already give nearly this much.
MAX_EDGE_FRACTION = 0.16  # A log transform may stretch the 5% at the dense end over this much of the range.
RANK_WEIGHT = 0.5  # Of the softsign term, which spreads the dense middle of a long-tailed feature.
INDEPENDENT_FLAG_WEIGHT = 0.02  # Of a binary feature that correlates with no other feature.
MIN_CORRELATION_Z_SCORE = 4.5  # Chance reaches this once in 150,000 pairs of features.
_SKEWNESS_QUANTILES = 48


def fit_scaling(X: Float64Array, *, linear: bool = False) -> Scaling:
    """Fit a scaling to the rows `X`, in which NaN is a missing value.

    With `linear`, each feature is only divided by its range, as a user's metric requires.
    """
    # The golden ratio sequence samples evenly, and does not alias with a cycle in the data.
    rows = X[np.argsort(np.arange(len(X)) * 0.618034 % 1)[:SAMPLE_ROWS]]
    feature_count, stride = X.shape[1], simd.pad_length(X.shape[1])
    origin, gain = allocate_aligned((2, stride), np.float64)
    log_offset, transformed_median, range_gain, rank_gain, rank_weight, mean = allocate_aligned((6, stride))
    donors = allocate_aligned((feature_count, DONOR_COUNT))
    coefficients = log_offset, transformed_median, range_gain, rank_gain, rank_weight, mean
    scaling = Scaling(origin, gain, *coefficients, donors, active_features=np.arange(0))
    sorted_columns = np.array(rows.T, order="C")
    sorted_columns.sort(axis=1)
    is_active, is_binary = np.zeros((2, feature_count), np.bool_)
    _fit_columns(sorted_columns, linear, scaling, is_active, is_binary)
    scaled = scaling.transform(rows)[:, :feature_count]  # The donors are still 0, so NaN becomes the median.

    active = np.flatnonzero(is_active)
    active = active[np.argsort((scaled * np.sqrt(np.arange(len(rows)))[:, None]).sum(axis=0)[active])]
    if is_binary.any() and not linear:
        independent = active[_mask_independent_flags(scaled[:, active], is_binary[active])]
        range_gain[independent] *= INDEPENDENT_FLAG_WEIGHT
        scaled[:, independent] *= INDEPENDENT_FLAG_WEIGHT
    mean[:feature_count] = scaled.mean(axis=0)
    most_complete_first = np.argsort(np.isnan(rows).sum(axis=1), kind="stable")
    donors[:] = (scaled[np.resize(most_complete_first, DONOR_COUNT)] - mean[:feature_count]).T
    return scaling._replace(active_features=active)


@kernel
def _fit_columns(
    sorted_columns: Float64Array, linear: bool, scaling: Scaling, is_active: BoolArray, is_binary: BoolArray
) -> None:
    """Fill `scaling`, `is_active` and `is_binary` from each feature's sorted values, which have NaN last."""
    for feature in range(len(sorted_columns)):
        values, count = sorted_columns[feature], sorted_columns.shape[1]
        while count and np.isnan(values[count - 1]):
            count -= 1
        if count == 0:
            continue
        last, trimmed = count - 1, int(TRIMMED_FRACTION * count + 0.9) if count > 20 else 0
        median, low, high = values[count // 2], values[trimmed], values[last - trimmed]
        max_distance = MAX_RANGE_RATIO * (values[last - count // 50] - values[count // 50])
        if max_distance > 0:
            low, high = max(low, median - max_distance), min(high, median + max_distance)
        half_range = high / 2 - low / 2  # The whole range could overflow.
        scaling.origin[feature] = median
        if half_range < 1e-307 or half_range < 1e-15 * abs(median):
            # A constant feature is left out of the distance, but a row in which it differs is novel.
            scaling.gain[feature] = 1 / max(1e-9 * abs(median), 1e-300)
            scaling.range_gain[feature] = 1
            continue
        is_active[feature] = True
        interior_count = 0
        for i in range(count):
            interior_count += values[i] != low and values[i] != high
        is_binary[feature] = interior_count <= trimmed
        is_linear = linear or is_binary[feature]

        # t maps the range to [-3, -2], where the transform is linear, or to [0, strength] from the dense end.
        strength, sign, offset = 1.0, 1.0, (median / 2 - low / 2) / half_range - 3
        if not is_linear:
            skewness = _compute_skewness(values, count, low, half_range, 0.0)
            dense_end, direction = (low, 1.0) if skewness > 0 else (high, -1.0)
            edge_value = values[count // 20 if skewness > 0 else last - count // 20]
            edge = abs(edge_value / 2 - dense_end / 2) / half_range
            is_skewed = abs(skewness) > MIN_SKEWNESS
            for candidate in LOG_STRENGTHS:
                if _apply_log(edge * candidate) > MAX_EDGE_FRACTION * _apply_log(candidate) or not is_skewed:
                    break
                remaining = _compute_skewness(values, count, dense_end, direction * half_range, candidate)
                if abs(remaining) < abs(skewness) - 0.1:
                    skewness, strength, sign = remaining, candidate, direction
                    offset = candidate * (median / 2 - dense_end / 2) / (direction * half_range)
        gain = sign * strength * 0.5 / half_range
        span = abs(_apply_log((high - median) * gain + offset) - _apply_log((low - median) * gain + offset))
        upper, lower = values[last - count // 4] - median, values[count // 4] - median
        interquartile_range = abs(_apply_log(upper * gain + offset) - _apply_log(lower * gain + offset))
        scaling.gain[feature], scaling.log_offset[feature] = gain, offset
        scaling.transformed_median[feature], scaling.range_gain[feature] = _apply_log(offset), sign / span
        if interquartile_range > 1e-6 * span and not is_linear:
            scaling.rank_gain[feature] = sign / interquartile_range
            scaling.rank_weight[feature] = RANK_WEIGHT


@kernel
def _apply_log(t: float) -> float:
    """The log transform of `scale_rows`: about log2(1 + t) above 0, and linear below."""
    return simd.reduce_min(simd.approximate_log2(simd.broadcast(1 + t))) if t > 0 else t * LINEAR_SLOPE


@kernel
def _compute_skewness(
    sorted_values: Float64Array, count: int, start: float, half_range: float, log_strength: float
) -> float:
    """Moment skewness of evenly spaced quantiles of ``sorted_values[:count]``.

    Each is first mapped to [0, 1] from `start` over twice the signed `half_range`, and then log-transformed
    unless `log_strength` is 0.
    """
    n, first, second, third = _SKEWNESS_QUANTILES, 0.0, 0.0, 0.0
    for i in range(n):
        t = min(max((sorted_values[(2 * i + 1) * count // (2 * n)] / 2 - start / 2) / half_range, 0.0), 1.0)
        t = _apply_log(t * log_strength) if log_strength else t
        first, second, third = first + t / n, second + t * t / n, third + t * t * t / n
    variance = max(second - first * first, 0.0) + 1e-12
    return (third - 3 * first * variance - first * first * first) / (variance * np.sqrt(variance))


def _mask_independent_flags(scaled: Float32Array, is_binary: BoolArray) -> BoolArray:
    """Mark the binary columns that correlate with no other column. They would form meaningless clusters."""
    centered = scaled - scaled.mean(axis=0)
    centered /= np.linalg.norm(centered, axis=0) + 1e-30
    correlations = np.abs(centered[:, is_binary].T @ centered)
    # The one-hot columns of one category exclude each other, which is no evidence of dependence.
    is_set = (scaled[:, is_binary] > scaled[:, is_binary].min(axis=0)).astype(np.float32)
    correlations[:, is_binary] *= is_set.T @ is_set > 2
    correlations[np.arange(len(correlations)), np.flatnonzero(is_binary)] = 0
    threshold = min(MIN_CORRELATION_Z_SCORE / np.sqrt(len(scaled)), 0.5)
    is_independent = np.zeros(len(is_binary), np.bool_)
    is_independent[is_binary] = correlations.max(axis=1) < threshold
    return is_independent & ~is_independent.all()
