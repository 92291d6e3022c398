"""The streaming clusterer."""

from marginstream.metric import Mahalanobis

from .model import Model
from .online.fast_path import SingleRowFastPath
from .settings import Settings
from .state import ClustererState


class PAClusterer(Model):
    """Clusters a stream by passive-aggressive updates with a balance test (after Yamamoto and Masuyama).

    Each row is scaled, encoded on landmarks from a bounded reservoir, and assigned to the cluster with the
    highest score. A row within the margin moves the boundary. A re-seed partitions the reservoir again and
    keeps the ids. It runs after drift, and at growing intervals on a stationary stream.

    Parameters
    ----------
    n_clusters
        Ids are 0 to ``n_clusters - 1``. With None, the model chooses the number, and never reuses an id.
    kernel
        "gaussian" fits clusters of any shape. "linear" gives linear boundaries.
    C
        The largest step size of an update. With 0, only re-seeds learn.
    reservoir_size
        The maximum number of retained rows.
    balance
        From 0 to 1. Rows within the margin go to the smaller of two clusters once it has less than
        ``balance / 2`` of their rows. 1 is the paper's rule, which forces equal sizes.
    half_life
        The number of rows after which a retained row is forgotten with probability 0.5. With None, each
        cluster keeps its rows until it moves away from them.
    metric
        A learned distance, in the data's own units, in place of the model's own scaling.
    seed
        The seed of all random choices. The same seed gives the same ids for any batch size.

    Examples
    --------
    >>> model = PAClusterer(n_clusters=2)
    >>> for i in range(100):
    ...     model.learn_one({"load": 20.0 + 60 * (i % 2) + i % 7, "heat": 0.3 + 0.4 * (i % 2) + i % 5 / 100})
    >>> model.predict_one({"load": 22.0, "heat": 0.31}), model.predict_one({"load": 85.0, "heat": 0.7})
    (0, 1)
    >>> round(model.centers[1]["load"])
    83

    References
    ----------
    Yamamoto and Masuyama. Clustering via Online Passive-Aggressive Algorithm.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        kernel: str = "gaussian",
        C: float = 0.05,
        reservoir_size: int = 2000,
        balance: float = 0.05,
        half_life: float | None = None,
        metric: Mahalanobis | None = None,
        seed: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.C = C
        self.reservoir_size = reservoir_size
        self.balance = balance
        self.half_life = half_life
        self.metric = metric
        self.seed = seed
        settings = Settings(n_clusters, kernel, C, reservoir_size, balance, half_life, metric, seed)
        self._state, self._fast_path = ClustererState(settings), SingleRowFastPath()
