"""The scalers that map a table's raw rows to float32 points with no missing value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..features.projection import find_principal_directions
from ..features.scaling import Scaling
from ..features.scaling_fit import fit_scaling
from ..numeric.arrays import Float32Array, Float64Array

BASE_RANK = 64  # Wider rows keep this many principal directions, plus one per cluster. The rest is noise.
MAX_COORDINATE = 1e12  # In kernel widths. Such a row is near no other, and its square still fits a float32.


@dataclass(frozen=True)
class BlendedScaler:
    """A weighted sum of a linear and a nonlinear `Scaling`, projected on its principal directions."""

    terms: tuple[tuple[Scaling, Float32Array], ...]
    """Each scaling with its weighted projection, which has shape (padded features, rank)."""

    @classmethod
    def from_rows(
        cls, rows: Float64Array, cluster_count: int, rng: np.random.Generator, *, nonlinear_weight: float
    ) -> Self:
        """Fit the scaler. `nonlinear_weight`, from 0 to 1, is the weight of the scaling that reduces skew."""
        linear, nonlinear = fit_scaling(rows, linear=True), fit_scaling(rows)
        active, max_rank = nonlinear.active_features, BASE_RANK + cluster_count
        linear_rows, nonlinear_rows = linear.transform(rows)[:, active], nonlinear.transform(rows)[:, active]
        # Only the nonlinear scaling shrinks independent binary features, so its ranges limit the linear term.
        range_ratios = np.ptp(nonlinear_rows, axis=0) / (np.ptp(linear_rows, axis=0) + 1e-30)
        linear_weights = (1 - nonlinear_weight) * np.minimum(range_ratios, 1)
        if len(active) > max_rank:
            blended = linear_weights * linear_rows + nonlinear_weight * nonlinear_rows
            directions = find_principal_directions(blended, max_rank, rng)
        else:
            directions = np.eye(len(active), max(len(active), 1), dtype=np.float32)
        projections = np.zeros((2, len(nonlinear.origin), directions.shape[1]), np.float32)
        projections[:, active] = linear_weights[:, None] * directions, nonlinear_weight * directions
        terms = tuple(zip((linear, nonlinear), projections, strict=True))
        return cls(terms if nonlinear_weight else terms[:1])

    def transform(self, rows: Float64Array) -> Float32Array:
        return np.add.reduce([scaling.transform(rows) @ projection for scaling, projection in self.terms])


@dataclass(frozen=True)
class IsotropicScaler:
    """Divides all features by `sigma`, in the data's own units. A missing value becomes the median."""

    medians: Float64Array
    sigma: float

    @classmethod
    def from_rows(cls, rows: Float64Array, sigma: float) -> Self:
        """Fit the medians. A feature with no value gets 0."""
        return cls(np.nanmedian(np.where(np.isnan(rows).all(axis=0), 0, rows), axis=0), sigma)

    def transform(self, rows: Float64Array) -> Float32Array:
        points = np.nan_to_num((rows - self.medians) / self.sigma)
        return points.clip(-MAX_COORDINATE, MAX_COORDINATE).astype(np.float32)


Scaler = BlendedScaler | IsotropicScaler
