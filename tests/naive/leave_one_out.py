"""Full-batch cmeans in which each row chooses among nodes that were made without it."""

import numpy as np

from tests.naive.distances import as_seen, winners
from tests.naive.updates import follow_neighbors


def leave_one_out_fit(X, C, all_pulls, alpha, weights, metric="euclidean", adjust_ratio=0.5):
    """Return the nodes after one epoch for each h of `all_pulls`.

    Each node is kept as a recipe: how much it holds of each row, and a rest that stems from the
    start or from its neighbours. With `alpha` = 1 the recipe is the last epoch's weighted mean.
    """
    X, C = as_seen(X, metric), as_seen(C, metric)
    shares, rest, rest_share = np.zeros((len(C), len(X))), C, np.ones(len(C))
    for epoch, h in enumerate(all_pulls):
        if 0 < epoch < len(all_pulls) - 2:
            recipe = shares, rest, rest_share
            labels = [_winner_without(row, X, weights, *recipe, metric) for row in range(len(X))]
        else:
            labels = winners(X, C, metric)

        pull = h[labels].T * weights
        mass = pull.sum(axis=1, keepdims=True)
        new_shares = pull / np.where(mass > 0, mass, 1)
        means = np.where(mass > 0, new_shares @ X, C)
        targets = follow_neighbors(means, mass == 0, h, adjust_ratio)
        shares = alpha * new_shares + (1 - alpha) * shares
        rest = alpha * np.where(mass > 0, 0, targets) + (1 - alpha) * rest
        rest_share = alpha * (mass[:, 0] == 0) + (1 - alpha) * rest_share
        if metric == "cosine":
            lengths = np.linalg.norm(shares @ X + rest, axis=1, keepdims=True)
            shares, rest = shares / lengths, rest / lengths
        C = shares @ X + rest
    return C


def _winner_without(row, X, weights, shares, rest, rest_share, metric):
    """A weight above 1 stands for equal rows, of which one is left out."""
    shares = shares.copy()
    shares[:, row] *= 1 - min(weights[row], 1) / weights[row]
    totals = shares.sum(axis=1) + rest_share
    candidates = np.flatnonzero(totals > 0)
    nodes = (shares @ X + rest)[candidates] / totals[candidates, None]
    return candidates[winners(X[[row]], as_seen(nodes, metric), metric)[0]]
