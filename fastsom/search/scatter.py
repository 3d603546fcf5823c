"""How rows scatter around their nodes, pooled over all nodes."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastsom.parallel import serial_blas
from fastsom.search.metric import Metric
from fastsom.search.searcher import Searcher, as_dense

SAMPLE_ROWS = 1920  # too few for the search to spend time on a sketch
_MOST_FEATURES = 256  # past this, the table is large and a sample says little about it


class Scatter(NamedTuple):
    """The spreads and correlations of the rows less their nodes, and the range of the rows."""

    spreads: np.ndarray
    correlations: np.ndarray  # from pairs of observed values, so it may not be positive definite
    lows: np.ndarray
    highs: np.ndarray
    n_rows: float

    @staticmethod
    def suits(metric: Metric, n_features: int) -> bool:
        """Return whether such a map keeps its scatter."""
        return metric.name == "euclidean" and n_features <= _MOST_FEATURES

    @classmethod
    def of(
        cls, codebook: np.ndarray, sample: Searcher, weights: np.ndarray | None, rank: int = 1
    ) -> Self:
        """Measure a few rows, none of them blank, from their `rank`-th nearest nodes."""
        X = as_dense(sample.values)
        weights = np.ones(len(X)) if weights is None else weights
        roots = np.sqrt(weights / weights.sum())[:, None]
        nodes = sample.nearest(codebook, rank)[:, -1]
        residuals = np.subtract(X, codebook[nodes], dtype=np.float64)
        residuals *= roots
        with serial_blas():
            shares = np.ones(1)
            if sample.has_gaps:
                is_seen = ~np.isnan(X) * roots
                shares, residuals = is_seen.T @ is_seen, np.nan_to_num(residuals)
            covariance = residuals.T @ residuals / np.where(shares > 0, shares, 1)
        spreads = np.sqrt(covariance.diagonal()).clip(1e-150)
        lows = np.fmin(np.fmin.reduce(X), codebook.min(axis=0))
        highs = np.fmax(np.fmax.reduce(X), codebook.max(axis=0))
        correlations = (covariance / spreads / spreads[:, None]).clip(-1, 1)
        n_rows = float(np.maximum(weights.sum(), (weights > 0).sum()))
        return cls(spreads, correlations, lows, highs, n_rows)

    def checked(self, n_features: int) -> Self:
        """Return it, or raise ValueError if it is not that of so many features."""
        row = (n_features,)
        if [np.shape(part) for part in list[Any](self)] != [row, 2 * row, row, row, ()]:
            raise ValueError(f"The map's scatter is not that of its {n_features} features.")
        return self
