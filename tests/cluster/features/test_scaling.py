"""Scaling, its fit and its imputation, against naive versions written from the formulas."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

from marginstream.cluster.features import scaling_fit
from marginstream.cluster.features.scaling import CLIP_RANGES, DONOR_COUNT, Scaling, scale_rows
from marginstream.cluster.features.scaling_fit import fit_scaling
from marginstream.cluster.numeric.arrays import as_kernel_input
from marginstream.cluster.numeric.simd import pad_length
from tests.cluster.random_inputs import draw_float32, seeds


def apply_naive_log(t):
    """Return a piecewise quadratic log2(1 + t) above 0, and its tangent below."""
    half_mantissa, exponent = np.frexp(1 + np.maximum(t, 0))
    mantissa = 2 * half_mantissa
    return np.where(t > 0, exponent - 1 + (mantissa - 1) * (5 - mantissa) / 3, 4 / 3 * t)


def apply_softsign(u):
    return u / (1 + abs(u))


def draw_scaling(rng, feature_count):
    """Return random parameters, with zeros in the padding, and a random subset of active features."""
    parameters = np.pad(
        rng.normal(size=(8, feature_count)), ((0, 0), (0, pad_length(feature_count) - feature_count))
    )
    active_features = rng.permutation(feature_count)[: max(feature_count - 2, 1)]
    donors = draw_float32(rng, feature_count, DONOR_COUNT)
    return Scaling(*parameters[:2], *parameters[2:].astype(np.float32), donors, active_features)


def scale_naively(scaling, X):
    """Return the scaled rows, and their squared lengths with the part that clipping removed."""
    origin, gain, log_offset, median, range_gain, rank_gain, rank_weight, mean = (
        parameter[: X.shape[1]] for parameter in scaling[:8]
    )
    u = apply_naive_log((X - origin) * gain + log_offset) - median
    clipped = np.clip(u * range_gain, -CLIP_RANGES, CLIP_RANGES)
    scaled = clipped + rank_weight * apply_softsign(u * rank_gain) - mean
    return scaled, (scaled**2 + (u * range_gain) ** 2 - clipped**2).sum(axis=1)


def run_scale_rows(scaling, X, start=0):
    scaled = np.empty((len(X) - start, len(scaling.origin)), np.float32)
    squared_norms = np.empty(len(scaled), np.float32)
    scale_rows(scaling, as_kernel_input(X), start, len(scaled), scaled, squared_norms)
    return scaled[:, : X.shape[1]], squared_norms


def choose_naive_curve(values, low, high):
    """Return the increasing function on the sorted `values` that best removes their skew."""
    quantiles = values[(2 * np.arange(48) + 1) * len(values) // 96].clip(low, high)
    skewness, tail_count = skew(quantiles), len(values) // 20
    sign, dense_end, edge = (
        (1, low, values[tail_count]) if skewness > 0 else (-1, high, values[-1 - tail_count])
    )

    def build_curve(strength):
        return lambda x: sign * apply_naive_log(sign * strength * (x - dense_end) / (high - low))

    best_curve = None
    for curve in map(
        build_curve, scaling_fit.LOG_STRENGTHS if abs(skewness) > scaling_fit.MIN_SKEWNESS else ()
    ):
        if abs(curve(edge)) > scaling_fit.MAX_EDGE_FRACTION * (curve(high) - curve(low)):
            break
        if abs(skew(curve(quantiles))) < abs(skewness) - 0.1:
            best_curve, skewness = curve, skew(curve(quantiles))
    return best_curve


def fit_naive_column(column, linear):
    """Return the function that scales a feature that varies, before its mean is subtracted."""
    values = np.sort(column[~np.isnan(column)])
    count, median = len(values), values[len(values) // 2]
    trimmed_count = math.floor(scaling_fit.TRIMMED_FRACTION * count + 0.9) if count > 20 else 0
    max_distance = scaling_fit.MAX_RANGE_RATIO * (values[-1 - count // 50] - values[count // 50]) or np.inf
    low, high = values[[trimmed_count, -1 - trimmed_count]].clip(median - max_distance, median + max_distance)
    is_linear = linear or (~np.isin(values, [low, high])).sum() <= trimmed_count
    log_curve = None if is_linear else choose_naive_curve(values, low, high)

    # Without a log transform, the curve is linear up to two ranges above `high`.
    curve = log_curve or (lambda x: apply_naive_log((x - low) / (high - low) - 3))
    span, interquartile_range = curve(high) - curve(low), np.ptp(curve(values[[count // 4, -1 - count // 4]]))

    def scale_values(x):
        u = curve(x) - curve(median)
        has_rank_term = not is_linear and interquartile_range > 0
        rank_term = scaling_fit.RANK_WEIGHT * apply_softsign(u / interquartile_range) if has_rank_term else 0
        return np.clip(u / span, -CLIP_RANGES, CLIP_RANGES) + rank_term

    return scale_values


@given(seeds, st.integers(1, 40), st.integers(0, 5))
def test_scaled_rows_and_their_squared_lengths_follow_the_formula(seed, feature_count, start):
    rng = np.random.default_rng(seed)
    scaling, X = draw_scaling(rng, feature_count), rng.normal(scale=3, size=(20, feature_count))
    for actual, expected in zip(
        run_scale_rows(scaling, X, start), scale_naively(scaling, X[start:]), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@given(seeds, st.integers(1, 40))
def test_a_missing_value_is_copied_from_the_donor_that_is_nearest_in_the_active_features(seed, feature_count):
    rng = np.random.default_rng(seed)
    scaling, X = draw_scaling(rng, feature_count), rng.normal(size=(10, feature_count))
    X[rng.random(X.shape) < 0.3] = np.nan
    X[:, rng.integers(feature_count)] = np.nan
    scaled, squared_norms = run_scale_rows(scaling, X)
    for actual, incomplete in zip(scaled, scale_naively(scaling, X)[0], strict=True):
        distances = np.nansum((scaling.donors.T - incomplete)[:, scaling.active_features] ** 2, axis=1)
        nearest_donors = scaling.donors.T[
            distances <= 1.001 * distances.min()
        ]  # Keys have 13 bits of precision.
        candidates = np.where(np.isnan(incomplete), nearest_donors, incomplete)
        assert np.isclose(candidates, actual, atol=1e-4).all(axis=1).any()
    np.testing.assert_allclose(squared_norms, (scaled**2).sum(axis=1), rtol=1e-5)


@given(seeds, st.sampled_from([15, 60, 500]), st.booleans())
def test_the_fit_matches_a_naive_one_on_skewed_binary_and_long_tailed_features(seed, row_count, linear):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=row_count)
    columns = (
        normal,
        normal > np.median(normal),  # Correlated with another feature, so that it keeps its weight.
        np.where(np.arange(row_count) < 3, 500, rng.normal(size=row_count)),
        rng.lognormal(sigma=1.5, size=row_count),
        -rng.exponential(size=row_count),
        np.where(np.arange(row_count) % 10, rng.lognormal(size=row_count), np.nan),
        np.where(np.arange(row_count) % 5, 0, rng.normal(size=row_count)),
    )
    X = np.column_stack(columns)
    scaling, complete = fit_scaling(X, linear=linear), np.nan_to_num(X)
    expected = [fit_naive_column(column, linear)(np.nan_to_num(column)) for column in X.T]
    actual = (scaling.transform(complete) + scaling.mean)[:, : len(columns)]
    np.testing.assert_allclose(actual, np.transpose(expected), atol=2e-3)


def test_constant_and_empty_features_are_inactive_and_a_change_in_a_constant_is_an_outlier():
    X = np.column_stack([np.full(50, 7.0), np.arange(50), np.full(50, np.nan)])
    scaling = fit_scaling(X)
    assert scaling.active_features.tolist() == [1]
    assert scaling.transform(np.array([[7, 0, 0], [7.001, 0, 5]]))[:, [0, 2]].tolist() == [
        [0, 0],
        [CLIP_RANGES, 0],
    ]


@given(seeds, st.sampled_from([1e-250, 1.0, 1e250]), st.sampled_from([0.0, 1e9]), st.booleans())
def test_scaling_preserves_each_features_order_and_ignores_its_unit(seed, unit, offset, linear):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=300), rng.lognormal(size=300), -rng.exponential(size=300)])
    original, converted = (
        fit_scaling(Y, linear=linear).transform(Y)[:, :3] for Y in (X, (X + offset) * unit)
    )
    np.testing.assert_allclose(converted, original, atol=1e-3)
    assert (np.diff(np.take_along_axis(original, X.argsort(axis=0), axis=0), axis=0) > -1e-5).all()
