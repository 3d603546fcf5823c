"""What is read from a trained map."""

import numpy as np

from tests.naive.distances import distance_matrix, nearest, squared_distances


def transform(X, C, geometry):
    """Positions, not yet folded back where the grid wraps."""
    positions = []
    for squared in squared_distances(X, C):
        winner = squared.argmin()
        nodes = [winner, *np.flatnonzero(geometry.touching[winner])]
        excess = squared[nodes] - squared[winner]
        weights = np.exp(-excess / (0.5 * excess.mean())) if excess.any() else None
        offset = np.average(geometry.displacements[winner, nodes], axis=0, weights=weights)
        positions.append(geometry.positions[winner] + offset)
    return np.array(positions)


def quantization_error(X, C, metric="euclidean", weights=None):
    return np.average(nearest(X, C, 1, metric)[0][:, 0], weights=weights)


def topographic_error(X, C, geometry, metric="euclidean"):
    first, second = nearest(X, C, 2, metric)[1].T
    return np.mean(~geometry.touching[first, second])


def u_matrix(C, geometry, metric="euclidean"):
    """NaN for a node without neighbours."""
    distances = distance_matrix(C, C, metric)
    pairs = zip(distances, geometry.rings == 1, strict=True)
    return np.array([row[ring].mean() if ring.any() else np.nan for row, ring in pairs])


def impute(X, C, softness, metric="euclidean", training=None):
    """Gaps filled with a soft mean of the nodes; `softness` is a typical winner's distance.

    With `training` rows, the mean is shifted as their departures from near nodes go together.
    """
    squared = distance_matrix(X, C, metric) ** 2
    excess = squared - squared.min(axis=1, keepdims=True)
    weights = np.exp(
        -excess * np.sqrt(X.shape[1]) / ((3.5 if training is None else 6) * softness**2)
    )
    means = weights @ C / weights.sum(axis=1, keepdims=True)
    if training is not None:
        residuals = (
            training - C[distance_matrix(training, C, metric).argsort()[:, min(len(C) // 20, 3)]]
        )
        covariance = np.nanmean(residuals[:, :, None] * residuals[:, None], axis=0, dtype=float)
        spreads = np.sqrt(np.diag(covariance))
        values, axes = np.linalg.eigh((covariance / np.outer(spreads, spreads)).clip(-1, 1))
        S = axes * (values.clip(0) + 0.05 + X.shape[1] / len(training)) @ axes.T
        for x, mean, gap in zip(X, means, np.isnan(X), strict=True):
            seen = ((x - mean) / spreads)[~gap].clip(-5, 5)
            mean[gap] += spreads[gap] * (S[gap][:, ~gap] @ np.linalg.solve(S[~gap][:, ~gap], seen))
        known = np.vstack([training, C])
        means = means.clip(np.nanmin(known, axis=0), np.nanmax(known, axis=0))
    return np.where(np.isnan(X), means, X)
