"""The parameters for clustering a table, validated once."""

import math
from dataclasses import dataclass
from numbers import Real

from marginstream.metric.validation import check_choice, check_range

KERNELS = ("auto", "linear", "gaussian")
SEARCHES = ("evolve", "paper")
MAX_TABLE_CLUSTERS = 200  # Each needs five landmarks, and a landmark graph has at most 1,024.


@dataclass(frozen=True)
class TableSettings:
    """The parameters of `MaxMarginClustering`, which documents them."""

    n_clusters: int | None = None
    C: float | None = None
    kernel: str = "auto"
    sigma: float | None = None
    n_epochs: int = 10
    n_candidates: int = 10
    search: str = "evolve"

    def __post_init__(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_choice("search", self.search, SEARCHES)
        check_range("n_epochs", self.n_epochs, 1, integer=True)
        check_range("n_candidates", self.n_candidates, 1, integer=True)
        for name, value in (("C", self.C), ("sigma", self.sigma)):  # `check_range` has no open bounds.
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a finite number above 0, got {value!r}")
        if self.n_clusters is not None:
            check_range("n_clusters", self.n_clusters, 1, MAX_TABLE_CLUSTERS, integer=True)
        if self.search == "paper" and self.n_clusters not in (None, 2):
            raise ValueError(f"n_clusters must be 2 when search='paper', got {self.n_clusters}")
        if self.sigma is not None and self.kernel == "linear":
            raise ValueError(f"sigma must be None when kernel='linear', got {self.sigma!r}")

    @property
    def is_gaussian(self) -> bool:
        """Whether `kernel` or `sigma` selects the Gaussian kernel alone."""
        return self.kernel == "gaussian" or self.sigma is not None
