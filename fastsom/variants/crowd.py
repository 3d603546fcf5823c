"""How strange a row is: its mean distance to the nearest tenth of the training rows.

Outliers win nodes of their own, so the distance to the BMU finds few of them. But they are far from
any sizeable part of the data, and the nodes' hits and spreads say where that lies.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils import gen_batches

from fastsom.data import MemorySource
from fastsom.data.source import as_dense
from fastsom.kernels.crowd import reach_crowd
from fastsom.limits import MAX_MAGNITUDE
from fastsom.parallel import serial_blas
from fastsom.search import EUCLIDEAN, Searcher, make_searcher
from fastsom.search.lookups import count_hits
from fastsom.search.scatter import Scatter

_CROWD = 0.1  # of the training rows
_RIDGE = 0.1  # of the mean feature's variance around the nodes
_DOUBT = 5  # more ridge for few rows per feature, or new rows would all seem strange
_PART_VALUES = 2**20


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
        whole = cls(codebook, np.empty(0), np.empty(0), whitening)
        for part, seen, nodes in whole._parts(rows):
            squared[part] = seen.squared_distances(nodes, bmus[part, None]).ravel()
        hits = count_hits(bmus, sample.weights, len(codebook))
        weighted = squared if sample.weights is None else squared * sample.weights
        sums, busy = count_hits(bmus, weighted, len(codebook)), hits > 0
        return cls(codebook[busy], hits[busy] / hits.sum(), sums[busy] / hits[busy], whitening)

    def strangeness(self, rows: Searcher) -> np.ndarray:
        """Return each row's mean distance to its crowd, or NaN for a blank row."""
        out = np.concatenate([self._reach(seen, nodes) for _, seen, nodes in self._parts(rows)])
        out[rows.blank] = np.nan
        return out

    def explain(self, rows: Searcher) -> np.ndarray:
        """Return each feature's share of the squared distances from each row to its crowd."""
        out = np.empty((len(rows), rows.n_features))
        for part, seen, nodes in self._parts(rows):
            self._reach(seen, nodes, taken := np.zeros((len(seen), len(nodes))))
            with serial_blas():
                centre = self.shares @ nodes
                means, squares = (taken / _CROWD @ (nodes - centre) ** it for it in (1, 2))
            out[part] = (as_dense(seen.take(slice(None))) - centre - means) ** 2
            out[part] += np.maximum(squares - means**2, 0)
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

    def _reach(
        self, rows: Searcher, nodes: np.ndarray, taken: np.ndarray | None = None
    ) -> np.ndarray:
        out = np.full(len(rows), np.nan)

        def task(part: slice, squared: np.ndarray) -> None:
            reach_crowd(squared, self.shares, self.spreads, _CROWD, found := np.empty(len(squared)))
            out[rows.placeable[part]] = found
            if taken is not None:
                taken[rows.placeable[part]] = np.maximum(-squared[:, : len(nodes)], 0)

        rows.against_all(nodes, task, rows.placeable)
        return out

    def _parts(self, rows: Searcher) -> Iterator[tuple[slice, Searcher, np.ndarray]]:
        """Yield some of the rows, and the nodes, in the space in which they are compared."""
        if self.whitening is None:
            yield slice(None), rows, self.nodes
            return
        centre = self.nodes.mean(axis=0, dtype=np.float64)
        bmus = rows.bmus(self.nodes) if rows.has_gaps else None
        for part in gen_batches(len(rows), max(1, _PART_VALUES // rows.n_features)):
            X = as_dense(rows.take(part))
            if bmus is not None:  # a missing value is as usual as can be
                X = np.where(np.isnan(X), self.nodes[bmus[part]], X)
            with serial_blas():
                white, nodes = ((it - centre) @ self.whitening for it in (X, self.nodes))
            white = np.clip(white, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=white)
            yield part, make_searcher(EUCLIDEAN, white, rows.workers), nodes


def _whitening(scatter: Scatter) -> np.ndarray | None:
    """Return the symmetric whitening, which keeps each feature as close to itself as any can."""
    if (largest := scatter.spreads.max()) <= 1e-150:
        return None
    spreads = scatter.spreads / largest
    with serial_blas():
        variances, axes = np.linalg.eigh(scatter.correlations * spreads * spreads[:, None])
        ridge = (_RIDGE + _DOUBT * len(spreads) / scatter.n_rows) * np.mean(spreads**2)
        return axes / (largest * np.sqrt(variances.clip(0) + ridge)) @ axes.T
