"""The update rules. A NaN in a row leaves that feature of the nodes alone."""

import numpy as np

from tests.naive.distances import as_seen, winners


def stochastic_epoch(X, C, h, alpha, weights, metric="euclidean"):
    for x, weight in zip(X, weights, strict=True):
        step = min(1, alpha * weight) * h[winners([x], C, metric)[0]]
        C = as_seen(C + step[:, None] * np.nan_to_num(x - C), metric)
    return C


def masses(X, C, h, weights, metric="euclidean"):
    """(K, d) weights that the nodes win, feature by feature."""
    return (weights[:, None] * h[winners(X, C, metric)]).T @ ~np.isnan(X)


def weighted_means(X, C, h, weights, metric):
    """Each node's mean of the rows that pull it, and its own value where none does."""
    sums = (weights[:, None] * h[winners(X, C, metric)]).T @ np.nan_to_num(X)
    mass = masses(X, C, h, weights, metric)
    return np.divide(sums, mass, out=np.array(C, float), where=mass > 0)


def minibatch_step(X, C, h, alpha, weights, metric="euclidean"):
    steps = np.minimum(1, alpha * masses(X, C, h, weights, metric) / weights.sum())
    return C + steps * (weighted_means(X, C, h, weights, metric) - C)


def cmeans_step(X, C, h, alpha, weights, adjust_ratio=0.5, metric="euclidean"):
    """One update; `alpha` is a number or a (K, d) array."""
    is_stuck = masses(X, C, h, weights, metric) == 0
    targets = follow_neighbors(weighted_means(X, C, h, weights, metric), is_stuck, h, adjust_ratio)
    return alpha * targets + (1 - alpha) * C


def follow_neighbors(targets, is_stuck, h, adjust_ratio):
    adjusted = targets.copy()
    for v in range(len(targets)):
        from_others = np.where(np.arange(len(targets)) == v, 0, h[:, v])
        if from_others.any() and is_stuck[v].any():
            mean = np.average(targets, axis=0, weights=from_others)
            moved = (1 - adjust_ratio) * targets[v] + adjust_ratio * mean
            adjusted[v] = np.where(is_stuck[v], moved, targets[v])
    return adjusted


def epoch(algorithm, X, C, h, alpha, weights, batch_size=None, metric="euclidean"):
    """One pass in row order, over the rows that have a weight and a winner."""
    X, C = as_seen(X, metric), as_seen(C, metric)
    counts = (weights > 0) & ~np.isnan(X).all(axis=1)
    X, weights = X[counts], weights[counts]
    if algorithm == "stochastic":
        return stochastic_epoch(X, C, h, alpha, weights, metric)
    step = cmeans_step if algorithm == "cmeans" else minibatch_step
    for first in range(0, len(X), batch_size or len(X)):
        batch = slice(first, first + (batch_size or len(X)))
        C = as_seen(step(X[batch], C, h, alpha, weights[batch], metric=metric), metric)
    return C


def lloyd_step(X, C):
    labels = winners(X, C)
    return np.array([X[labels == v].mean(axis=0) if v in labels else c for v, c in enumerate(C)])


def schedule(name, first, last, n_epochs):
    p = np.arange(n_epochs) / max(n_epochs - 1, 1)
    return {
        "exponential": first * (last / first) ** p,
        "linear": first + (last - first) * p,
        "inverse": first / (1 + p * (first / last - 1)),
    }[name]


def shift(before, after):
    return np.linalg.norm(after - before, axis=1).mean()
