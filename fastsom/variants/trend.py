"""Predictions between the nodes: a blend of the nearest ones' targets, and one shared slope."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator, lsmr

from fastsom.cuts.sharing import soft_memberships
from fastsom.data import MemorySource
from fastsom.parallel import serial_blas
from fastsom.search import EUCLIDEAN, Searcher, make_searcher

_N_NEAREST, _SOFTNESS = 8, 0.5
_RIDGE = 0.03  # of the mean feature's sum of squares
_MOST_ROWS = 2**15


class Trend(NamedTuple):
    """How the targets change as a row departs from its nodes, and their range in training."""

    slopes: np.ndarray  # (n_features, n_outputs)
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def of(cls, rows: MemorySource, Y: np.ndarray, nodes: np.ndarray, targets: np.ndarray) -> Self:
        """Fit a ridge regression of what the blend misses of `Y`, which is NaN where unknown."""
        picked = rows.active[:: -(-rows.n_active // _MOST_ROWS)]
        known = Y[rows.active]
        weights = np.ones(len(picked)) if rows.weights is None else rows.weights[picked]
        sample = rows.opener(rows.values[picked], rows.workers, rows.has_gaps, None)
        shares = soft_memberships(sample, nodes, _N_NEAREST, _SOFTNESS)
        misses, slopes = Y[picked] - shares @ targets, np.zeros((rows.n_features, Y.shape[1]))
        plain = make_searcher(EUCLIDEAN, sample.take(slice(None)), rows.workers, rows.has_gaps)
        squares = plain.squared_distances(nodes, sample.nearest(nodes, 1)).ravel()
        with serial_blas():
            departures = _departures(sample, shares, nodes)
            for slope, miss in zip(slopes.T, misses.T, strict=True):
                own = weights * ~np.isnan(miss)
                if (total := own @ squares) > 0:
                    n_rows = max(own.sum(), np.count_nonzero(own))
                    ridge = total * (_RIDGE / rows.n_features + 1 / n_rows)
                    balanced = aslinearoperator(sparse.diags_array(np.sqrt(own))) @ departures
                    goal = np.sqrt(own) * np.nan_to_num(miss)
                    slope[:] = lsmr(balanced, goal, np.sqrt(ridge), 1e-12, 1e-12, maxiter=200)[0]
        return cls(slopes, np.nanmin(known, axis=0), np.nanmax(known, axis=0))

    def predict(self, nodes: np.ndarray, table: np.ndarray, rows: Searcher) -> np.ndarray:
        """Return the rows' targets. `table` has each node's, and then those for a blank row."""
        shares = soft_memberships(rows, nodes, _N_NEAREST, _SOFTNESS)
        targets = table.reshape(len(table), -1)
        with serial_blas():
            out = shares @ targets[:-1] + _departures(rows, shares, nodes) @ self.slopes
        out[rows.blank] = targets[-1]
        return out.clip(self.lows, self.highs).reshape(-1, *table.shape[1:])


def _departures(rows: Searcher, shares: sparse.csr_array, nodes: np.ndarray) -> Any:
    """Return the rows less their blends of nodes, as an operator. A missing value departs by 0."""
    X = rows.take(slice(None))
    if sparse.issparse(X):
        return aslinearoperator(X) - aslinearoperator(shares) @ aslinearoperator(nodes)
    return aslinearoperator(np.nan_to_num(X - shares @ nodes, copy=False))
