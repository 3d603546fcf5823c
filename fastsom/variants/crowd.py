"""How strange a row is: its mean distance to the nearest tenth of the training rows.

Outliers win nodes of their own, so the distance to the BMU finds few of them. But they are far from
any sizeable part of the data, and the nodes' hits and spreads say where that lies.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastsom.data import MemorySource
from fastsom.kernels.crowd import reach_crowd
from fastsom.limits import MAX_MAGNITUDE
from fastsom.parallel import Workers, serial_blas
from fastsom.search import EUCLIDEAN, Searcher, make_searcher
from fastsom.search.lookups import count_hits
from fastsom.search.scatter import Scatter
from fastsom.search.scipy_metric import factor_of
from fastsom.search.searcher import as_dense

_CROWD = 0.1  # of the training rows
_RIDGE = 0.1  # of the mean feature's variance around the nodes
_DOUBT = 5  # more ridge for few rows per feature, or new rows would all seem strange
_PART_ROWS = 1024


class Crowd(NamedTuple):
    """Where the training rows lie.

    With a `whitening`, distances count in units of the rows' scatter around their nodes, so that
    a row that breaks a correlation is far away.
    """

    nodes: np.ndarray  # those that win rows
    shares: np.ndarray  # of all weight
    spreads: np.ndarray  # the mean squared distance of each node's rows
    whitening: np.ndarray | None

    @classmethod
    def of(cls, sample: MemorySource, codebook: np.ndarray, is_whitened: bool) -> Self:
        """Measure the rows that a map was trained on."""
        rows, whitening = sample.searcher, None
        if is_whitened and Scatter.suits(rows.metric, rows.n_features):
            whitening = _whitening(Scatter.of(codebook, rows, sample.weights))
        bmus, squared = rows.bmus(codebook), np.zeros(len(rows))

        def task(members: np.ndarray, table: np.ndarray) -> None:
            squared[members] = table[np.arange(len(members)), bmus[members]]

        cls(codebook, np.empty(0), np.empty(0), whitening)._against_nodes(rows, task)
        hits = count_hits(bmus, sample.weights, len(codebook))
        weighted = squared if sample.weights is None else squared * sample.weights
        sums, busy = count_hits(bmus, weighted, len(codebook)), hits > 0
        return cls(codebook[busy], hits[busy] / hits.sum(), sums[busy] / hits[busy], whitening)

    def strangeness(self, rows: Searcher) -> np.ndarray:
        """Return each row's mean distance to its crowd, or NaN for a blank row."""
        out = np.full(len(rows), np.nan)

        def task(members: np.ndarray, squared: np.ndarray) -> None:
            out[members] = self._reach(squared)

        self._against_nodes(rows, task)
        return out

    def explain(self, rows: Searcher) -> np.ndarray:
        """Return each feature's share of the squared distances from each row to its crowd."""
        factor = factor_of(rows.metric) if rows.metric.is_linear else None

        def seen(X: np.ndarray) -> np.ndarray:
            X = self._whitened(X)
            return X if factor is None else X @ factor if factor.ndim == 2 else X * factor

        out, nodes = np.zeros((len(rows), rows.n_features)), seen(self.nodes)

        def task(members: np.ndarray, squared: np.ndarray) -> None:
            self._reach(squared)
            taken = np.maximum(-squared[:, : len(nodes)], 0) / _CROWD
            means, points = taken @ nodes, seen(self._filled(rows, members))
            out[members] = (points - means) ** 2 + np.maximum(taken @ nodes**2 - means**2, 0)

        self._against_nodes(rows, task)
        if rows.has_gaps:
            out[np.isnan(rows.values)] = 0
        totals = out.sum(axis=1, keepdims=True)
        out = np.divide(out, totals, out=np.full_like(out, 1 / out.shape[1]), where=totals > 0)
        out[rows.blank] = np.nan
        return out

    def checked(self, n_features: int) -> Self:
        """Return it, or raise ValueError unless the kernels can read it."""
        count, square = np.shape(self.shares), (n_features, n_features)
        whitening = square if self.whitening is None else np.shape(self.whitening)
        shapes = np.shape(self.nodes), np.shape(self.spreads), whitening
        if len(count) != 1 or shapes != ((*count, n_features), count, square):
            raise ValueError("What the detector knows of its training rows does not match its map.")
        if not (self.shares > 0).all() or not np.isfinite(self.nodes).all():
            raise ValueError("The detector's nodes must be finite, and each must have rows.")
        return self

    def _reach(self, squared: np.ndarray) -> np.ndarray:
        reach_crowd(squared, self.shares, self.spreads, _CROWD, out := np.empty(len(squared)))
        return out

    def _against_nodes(self, rows: Searcher, task: Callable[..., None]) -> None:
        """Call ``task(members, squared distances)`` on threads, for a few rows at a time."""
        members = rows.placeable
        with serial_blas():
            if self.whitening is None:
                rows.against_all(self.nodes, lambda at, table: task(members[at], table), members)
                return
            nodes = self._whitened(self.nodes)

            def run(part: slice) -> None:
                points = self._whitened(self._filled(rows, members[part]))
                squared = points @ (-2 * nodes.T)
                squared += np.vecdot(points, points)[:, None]
                squared += np.vecdot(nodes, nodes)
                task(members[part], np.maximum(squared, 0, out=squared))

            cost = 10 * len(nodes) + 0.05 * self.whitening.size
            rows.workers.in_blocks(run, len(members), _PART_ROWS, cost)

    def _filled(self, rows: Searcher, members: np.ndarray) -> np.ndarray:
        """Return dense rows in which a missing value is as usual as can be: that of the BMU."""
        X = as_dense(rows.take(members))
        if not rows.has_gaps or self.whitening is None:
            return X
        bmus = make_searcher(EUCLIDEAN, X, Workers(1), has_gaps=True).bmus(self.nodes)
        return np.where(np.isnan(X), self.nodes[bmus], X)

    def _whitened(self, X: np.ndarray) -> np.ndarray:
        X = X - self.nodes.mean(axis=0, dtype=np.float64)
        X = X if self.whitening is None else X @ self.whitening
        return np.clip(X, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=X)


def _whitening(scatter: Scatter) -> np.ndarray | None:
    """Return the symmetric whitening, which keeps each feature as close to itself as any can."""
    if (largest := scatter.spreads.max()) <= 1e-150:
        return None
    spreads = scatter.spreads / largest
    with serial_blas():
        variances, axes = np.linalg.eigh(scatter.correlations * spreads * spreads[:, None])
        ridge = (_RIDGE + _DOUBT * len(spreads) / scatter.n_rows) * np.mean(spreads**2)
        return axes / (largest * np.sqrt(variances.clip(0) + ridge)) @ axes.T
