"""A naive version of Yamamoto and Masuyama's algorithm, written from the paper's formulas."""

import numpy as np


def apply_paper_update(w, phi, all_phi, C):
    """Return `w` after the PA update on `phi`, with the sign that best balances the rows `all_phi`."""
    loss = max(0.0, 1 - abs(w @ phi))
    if loss == 0 or not phi.any():
        return w
    tau = min(C, loss / (phi @ phi))
    positive_sum, negative_sum = (all_phi @ (w + tau * phi)).sum(), (all_phi @ (w - tau * phi)).sum()
    y = 1 if abs(positive_sum) < abs(negative_sum) else -1
    return w + y * tau * phi


def fit_paper_weights(all_phi, C, n_epochs, n_candidates, rng):
    """Return the w of the candidate with the lowest objective."""
    candidates = []
    for _ in range(n_candidates):
        w = np.zeros(all_phi.shape[1])
        for _ in range(n_epochs):
            for i in rng.permutation(len(all_phi)):
                w = apply_paper_update(w, all_phi[i], all_phi, C)
        candidates.append(w)
    return min(candidates, key=lambda w: w @ w / 2 + C * np.maximum(0, 1 - abs(all_phi @ w)).mean())
