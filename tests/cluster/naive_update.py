"""The passive-aggressive update for k clusters, written from the formula, for the twins of both loops."""


def compute_naive_step(margin, squared_norm, sum_product, masses, C, balance):
    """Return the multiple of phi that the best cluster gains and its rival loses.

    `squared_norm` is ``phi . phi``, `sum_product` is ``phi . S``, and `masses` has the best cluster's first.
    """
    tau = min(C, max(1 - margin, 0) / squared_norm)
    imbalance = masses[0] - masses[1]
    if abs(imbalance) < (1 - balance) * sum(max(mass, 0) for mass in masses):
        return tau / 2
    return min((tau, -tau), key=lambda step: abs(imbalance + step * sum_product)) / 2
