"""Distances and winners. NaN means missing."""

import numpy as np
from scipy.spatial.distance import cdist

ANGULAR = ("cosine", "correlation")


def _fold(X, C, term, combine=np.add):
    """(n, K) totals of ``term(x, c)`` over the observed features, in float64 in feature order."""
    X, C = np.asarray(X, dtype=float), np.asarray(C, dtype=float)
    total = np.zeros((len(X), len(C)))
    for first in range(0, len(X), 128):  # a part that fits the cache is several times quicker
        part = slice(first, first + 128)
        for x, c in zip(X[part].T, C.T.copy(), strict=True):
            terms = term(x[:, None], c[None, :])
            terms[np.isnan(x)] = 0
            combine(total[part], terms, out=total[part])
    return total


def squared_distances(X, C):
    return _fold(X, C, lambda x, c: (x - c) ** 2)


def scale_up(X):
    """(n, 1) ratios of all features to the observed ones; NaN if there are none."""
    n_observed = np.sum(~np.isnan(X), axis=1, keepdims=True)
    return np.shape(X)[1] / np.where(n_observed, n_observed, np.nan)


def unit(X):
    """Rows whose length, scaled up to all features, is 1. A row of zeros becomes NaN."""
    X = np.asarray(X, dtype=float)
    lengths = np.sqrt(np.nansum(X**2, axis=1, keepdims=True) * scale_up(X))
    return X / np.where(lengths > 0, lengths, np.nan)


def as_seen(X, metric):
    """Rows or nodes in the form that the metric compares."""
    X = np.asarray(X, dtype=float)
    if metric == "correlation":
        X = X - np.fmin.reduce(X, axis=1, keepdims=True)  # so that a constant row is exactly zero
        X = X - np.nansum(X, axis=1, keepdims=True) * scale_up(X) / X.shape[1]
    return unit(X) if metric in ANGULAR else X


def scores(X, C, metric):
    """(n, K) values that rank the nodes, for rows and nodes as the metric sees them."""
    if metric in ("euclidean", *ANGULAR):
        return squared_distances(X, C)
    if metric in ("manhattan", "chebyshev"):
        return _fold(X, C, lambda x, c: abs(x - c), np.add if metric == "manhattan" else np.maximum)
    if metric == "tanimoto":
        # 1 - x.c / (|x|^2 + |c|^2 - x.c), in a form that does not cancel.
        apart, lengths = squared_distances(X, C), _fold(X, C, lambda x, c: x * x + c * c)
        return np.divide(2 * apart, apart + lengths, out=np.zeros_like(apart), where=apart > 0)
    return cdist(X, C, metric)


def _distances(values, X, metric):
    """The distances that `scores` stand for; NaN for a row without a winner."""
    scaled = values * scale_up(X)
    if metric == "euclidean":
        return np.sqrt(scaled)
    if metric in ANGULAR:
        return scaled / 2
    return scaled if metric == "manhattan" else np.where(np.isnan(scaled), np.nan, values)


def distance_matrix(X, C, metric="euclidean"):
    X, C = as_seen(X, metric), as_seen(C, metric)
    return _distances(scores(X, C, metric), X, metric)


def nearest(X, C, k, metric="euclidean"):
    """Distances to the k nearest nodes and those nodes, the lowest index first on a tie."""
    X, C = as_seen(X, metric), as_seen(C, metric)
    values = scores(X, C, metric)
    nodes = np.argsort(values, axis=1, kind="stable")[:, :k]
    distances = _distances(np.take_along_axis(values, nodes, axis=1), X, metric)
    return distances, np.where(np.isnan(distances), -1, nodes)


def winners(X, C, metric="euclidean"):
    """For rows that have a winner, in the form that the metric compares."""
    return scores(X, C, metric).argmin(axis=1)
