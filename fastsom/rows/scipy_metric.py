"""Dense rows under any other metric, through SciPy in blocks."""

import numpy as np
from scipy.spatial.distance import cdist

from fastsom.parallel import Workers
from fastsom.rows.base import Adder, Measure, least_first, weighted
from fastsom.rows.dense import DenseRows
from fastsom.rows.metric import Metric


class ScipyRows(DenseRows):
    """The metric chooses the winners; nodes are still plain means."""

    def __init__(
        self, X: np.ndarray, metric: Metric, workers: Workers, has_gaps: bool = False
    ) -> None:
        if has_gaps:
            raise ValueError(
                f"X contains NaN, and metric={metric.name!r} cannot pass over missing values. Use "
                "euclidean, cosine, correlation, manhattan, chebyshev or tanimoto, or impute first."
            )
        metric.check_width(X.shape[1])
        # A user's function may not be safe to call from several threads, and holds the GIL anyway.
        super().__init__(X, metric, Workers(1) if callable(metric.name) else workers, False, False)

    def between(self, X: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return all distances. An undefined one is 0 between equals and else infinite."""
        if self.metric.is_boolean:
            X, nodes = X >= 0.5, nodes >= 0.5
        with np.errstate(all="ignore"):
            distances = cdist(X, nodes, self.metric.name, **self.metric.params)
        for row in np.flatnonzero(~np.isfinite(distances).all(axis=1)):
            undefined = ~np.isfinite(distances[row])
            is_equal = (nodes[undefined] == X[row]).all(axis=1)
            distances[row, undefined] = np.where(is_equal, 0, np.inf)
        if distances.min() < -1e-9:
            raise ValueError(
                f"metric={self.metric.name!r} gave a negative distance. It must give 0 or more."
            )
        return np.maximum(distances, 0, out=distances)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        chosen, codebook = self.placeable if rows is None else rows, codebook.astype(np.float64)
        found = np.empty((len(self), k), np.int32)

        def task(part: slice) -> None:
            distances = self.between(self.values[chosen[part]], codebook)
            found[chosen[part]] = least_first(distances, k)

        passes = self.n_features if "VI" in self.metric.params else 1  # over each pair
        self.in_chunks(task, passes * len(codebook), len(chosen))
        return found

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            out[:] = np.nan
            order = np.argsort(nodes, axis=None)
            distinct, starts = np.unique(nodes.ravel()[order], return_index=True)
            for node, pairs in zip(distinct, np.split(order, starts[1:]), strict=False):
                if node >= 0:
                    X = self.values[first + pairs // nodes.shape[1]]
                    out.flat[pairs] = self.between(X, codebook[[node]]).ravel() ** 2

        return measure

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Rows.adder`."""

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            squared = self.between(self.values[rows], codebook) ** 2
            out[:, : len(codebook)] += weighted(squared, gains[rows])

        return add

    def totals_by(
        self,
        winners: np.ndarray,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        batch: np.ndarray | None,
    ) -> tuple[np.ndarray, float]:
        """See `DenseRows.totals_by`."""
        rows, part = self.placeable, self
        if batch is not None:
            rows, part = batch, type(self)(self.values[batch], self.metric, self.workers)
        distances = part.distances(codebook, winners[rows, None]).ravel()
        if weights is not None:  # 0 times an infinite distance counts as 0
            distances = np.where(weights[rows] > 0, distances, 0) * weights[rows]
        return super().totals_by(winners, codebook, weights, batch)[0], float(distances.sum())
