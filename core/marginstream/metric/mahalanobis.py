"""A Mahalanobis distance, stored as the linear map under which it is Euclidean."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    """The squared distance ``(x - x')' M (x - x')``, with ``M = diag(scale^2) + components' components``.

    Any such M is positive semi-definite, and a few components need little memory even with many features.
    Instances are immutable and hashable.

    Parameters
    ----------
    scale
        One factor per feature, of shape (n_features,), or None.
    components
        One direction per row, of shape (n_components, n_features), or None. At least one of `scale` and
        `components` is required.
    features
        The feature names, or None if the features are identified by index.

    Examples
    --------
    >>> metric = Mahalanobis(scale=np.array([1.0, 0.0]), components=np.array([[1.0, 1.0]]))
    >>> metric.transform([[2.0, 3.0]])
    array([[2., 0., 5.]])
    >>> metric.matrix
    array([[2., 1.],
           [1., 1.]])

    References
    ----------
    Mahalanobis (1936). On the Generalised Distance in Statistics.
    """

    scale: Floats | None = None
    components: Floats | None = None
    features: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        feature_counts = {}
        for name, ndim in (("scale", 1), ("components", 2)):
            if getattr(self, name) is None:
                continue
            array = np.array(getattr(self, name), dtype=np.float64, order="C")
            if array.ndim != ndim or array.size == 0:
                raise ValueError(f"{name} must be a non-empty {ndim}-D array, got shape {array.shape}")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} must have only finite values, got {array[~np.isfinite(array)][0]}")
            array.flags.writeable = False
            object.__setattr__(self, name, array)
            feature_counts[name] = array.shape[-1]
        if not feature_counts:
            raise ValueError("a metric needs scale, components or both, got None for each")
        if self.features is not None:
            object.__setattr__(self, "features", tuple(self.features))
            feature_counts["features"] = len(self.features)
            if repeated := [name for name, count in Counter(self.features).items() if count > 1]:
                raise ValueError(f"features must not repeat a name, got {repeated[0]!r} more than once")
        if len(set(feature_counts.values())) > 1:
            raise ValueError(
                f"scale, components and features must have the same number of features, got {feature_counts}"
            )

    @property
    def n_features(self) -> int:
        return self._factors[0].shape[-1]

    @property
    def n_outputs(self) -> int:
        """The number of columns that `transform` returns."""
        return sum(len(factor) for factor in self._factors)

    @property
    def matrix(self) -> Floats:
        """M as a dense array of shape (n_features, n_features)."""
        terms = [np.diag(factor**2) if factor.ndim == 1 else factor.T @ factor for factor in self._factors]
        return np.sum(terms, axis=0)

    @property
    def _factors(self) -> list[Floats]:
        return [factor for factor in (self.scale, self.components) if factor is not None]

    def transform(self, X: ArrayLike) -> Floats:
        """Map rows so that their Euclidean distance is this metric: ``[X * scale, X @ components.T]``.

        `X` has the shape (..., n_features). A data frame's columns are matched by name if `features` is set.
        """
        if self.features is not None and hasattr(X, "columns"):
            X = X[list(self.features)]  # type: ignore[index]
        rows = np.asarray(X, dtype=np.float64)
        if rows.shape[-1:] != (self.n_features,):
            raise ValueError(f"X must have {self.n_features} columns, got shape {rows.shape}")
        blocks = [rows * factor if factor.ndim == 1 else rows @ factor.T for factor in self._factors]
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)

    def compute_feature_norms(self, spread: Floats | float = 1.0) -> Floats:
        """``sqrt(diag(M)) * spread``: the length of a displacement of `spread` along each feature."""
        return np.linalg.norm(np.vstack(self._factors) * spread, axis=0)

    def compute_feature_weights(self, spread: Floats | float = 1.0) -> Floats:
        """``diag(M) * spread^2``, normalised to sum to 1: each feature's fraction of the squared distance.

        Pass the features' standard deviations as `spread`, unless the features have a common unit.
        """
        squares = self.compute_feature_norms(spread) ** 2
        return squares / squares.sum() if squares.any() else np.full(len(squares), 1 / len(squares))

    def rescale_features(self, multiplier: Floats | float) -> Mahalanobis:
        """The metric that multiplies the features by `multiplier`, and then applies this one."""
        scale = None if self.scale is None else self.scale * multiplier
        components = None if self.components is None else self.components * multiplier
        return Mahalanobis(scale, components, self.features)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling calls the constructor, which makes the copy's arrays read-only.
        return type(self), (self.scale, self.components, self.features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mahalanobis) and self._comparison_key == other._comparison_key

    def __hash__(self) -> int:
        return hash(self._comparison_key)

    @property
    def _comparison_key(self) -> tuple[Any, ...]:
        return self.features, *((factor.shape, factor.tobytes()) for factor in self._factors)
