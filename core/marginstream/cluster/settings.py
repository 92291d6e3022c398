"""A streaming clusterer's parameters, validated once."""

from dataclasses import dataclass

from marginstream.metric import Mahalanobis
from marginstream.metric.validation import check_choice, check_range

from .limits import MAX_CLUSTERS, MAX_RESERVOIR_ROWS

KERNELS = ("gaussian", "linear")
MIN_RESERVOIR_ROWS = 64
WARM_UP_ROWS = 500  # Before the first re-seed: enough to fit landmarks and choose k, and soon reached.


@dataclass(frozen=True)
class Settings:
    """The parameters of `PAClusterer`, which documents them."""

    n_clusters: int | None
    kernel: str
    C: float
    reservoir_size: int
    balance: float
    half_life: float | None
    metric: Mahalanobis | None
    seed: int

    def __post_init__(self) -> None:
        if self.n_clusters is not None:
            check_range("n_clusters", self.n_clusters, 1, MAX_CLUSTERS, integer=True)
        check_choice("kernel", self.kernel, KERNELS)
        check_range("C", self.C, 0)
        min_rows = max(MIN_RESERVOIR_ROWS, self.n_clusters or 0)
        check_range("reservoir_size", self.reservoir_size, min_rows, MAX_RESERVOIR_ROWS, integer=True)
        check_range("balance", self.balance, 0, 1)
        if self.half_life is not None:
            check_range("half_life", self.half_life, 1, 1e15)
        if not isinstance(self.metric, Mahalanobis | None):
            raise ValueError(
                f"metric must be a Mahalanobis, such as a learner's metric_, got {self.metric!r}"
            )
        check_range("seed", self.seed, 0, integer=True)
