"""The searchers of dense rows under any metric that is not compiled."""

import numpy as np
from scipy.spatial.distance import cdist

from fastsom.limits import MAX_MAGNITUDE, MAX_SQUARED_MAGNITUDE
from fastsom.parallel import Workers, serial_blas
from fastsom.search.binary import binary_distances
from fastsom.search.dense import DenseSearcher
from fastsom.search.frame import median_row
from fastsom.search.metric import EUCLIDEAN, Metric
from fastsom.search.searcher import Adder, Measure, Searcher, least_first, weighted
from fastsom.search.tiled import Hints

_CLOSE_CALL = 1e-9  # of a whitened row's length plus its distance


def distances_between(X: np.ndarray, nodes: np.ndarray, metric: Metric) -> np.ndarray:
    """Return all distances. An undefined one is 0 between equals and else infinite."""
    params = dict(metric.params)
    if isinstance(metric.name, str) and (threshold := params.pop("threshold", None)) is not None:
        X, nodes = threshold <= X, threshold <= nodes
    with np.errstate(all="ignore"):
        if metric.is_binary:
            distances = binary_distances(X, nodes, metric)
        else:
            distances = cdist(X, nodes, metric.name, **params)
    for row in np.flatnonzero(~np.isfinite(distances).all(axis=1)):
        undefined = ~np.isfinite(distances[row])
        is_equal = (nodes[undefined] == X[row]).all(axis=1)
        distances[row, undefined] = np.where(is_equal, 0, np.inf)
    if distances.min() < -1e-9:
        raise ValueError(
            f"metric={metric.name!r} gave a negative distance. It must give 0 or more."
        )
    return np.maximum(distances, 0, out=distances)


class ScipySearcher(Searcher):
    """Measures every pair through SciPy. The metric chooses the BMUs; nodes are still means."""

    def __init__(
        self, X: np.ndarray, metric: Metric, workers: Workers, has_gaps: bool = False
    ) -> None:
        if has_gaps:
            raise ValueError(
                f"X contains NaN, and metric={metric.name!r} cannot pass over missing values. Use "
                "euclidean, cosine, correlation, manhattan, chebyshev or tanimoto, or impute first."
            )
        metric.check_width(X.shape[1])
        super().__init__(X, metric, workers if metric.is_thread_safe else Workers(1))
        self._summer = DenseSearcher(X, EUCLIDEAN, workers)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        found, codebook = np.empty((len(self._chosen(rows)), k), np.int32), codebook.astype(float)

        def task(part: slice, members: np.ndarray) -> None:
            found[part] = least_first(self._between(members, codebook), k)

        passes = self.n_features if "VI" in self.metric.params else 1  # over each pair
        self.in_chunks(task, passes * len(codebook), rows)
        return found

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""

        def measure(rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
            out[:] = np.nan
            order = np.argsort(nodes, axis=None)
            distinct, firsts = np.unique(nodes.ravel()[order], return_index=True)
            for node, pairs in zip(distinct, np.split(order, firsts[1:]), strict=False):
                if node >= 0:
                    members = rows[pairs // nodes.shape[1]]
                    out.flat[pairs] = self._between(members, codebook[[node]]).ravel() ** 2

        return measure

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Searcher.adder`."""

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            out[:, : len(codebook)] += weighted(self._between(rows, codebook) ** 2, gains[rows])

        return add

    def _between(self, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return distances_between(self.values[rows], nodes, self.metric)


class WhitenedSearcher(ScipySearcher):
    """For a metric that is Euclidean after a linear map, such as Mahalanobis.

    The compiled search runs on a mapped float64 copy of the rows, and leaves close calls to SciPy.
    """

    def __init__(
        self, X: np.ndarray, metric: Metric, workers: Workers, has_gaps: bool, hints: Hints | None
    ) -> None:
        super().__init__(X, metric, workers, has_gaps)
        if metric.name == "sqeuclidean" and float(max(X.max(), -X.min())) > MAX_SQUARED_MAGNITUDE:
            raise ValueError(
                f"X has values past the limit of {MAX_SQUARED_MAGNITUDE:g} for 'sqeuclidean'. "
                "Rescale the data, or use 'euclidean', which has the same winners."
            )
        self._factor, self._centre = factor_of(metric), median_row(X).astype(np.float64)
        if self._factor is not None:
            white = self._whiten(X)
            self._white = DenseSearcher(white, EUCLIDEAN, workers, False, hints)
            self._lengths = np.sqrt(np.einsum("ij,ij->i", white, white))

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        if k == len(codebook) or self._factor is None:
            return super().nearest(codebook, k, rows)
        nodes, chosen = self._whiten(codebook), self._chosen(rows)
        found = self._white.nearest(nodes, k + 1, rows)
        distances = self._white.distances(nodes, found, rows)
        margins = _CLOSE_CALL * (self._lengths[chosen] + distances[:, -1])
        is_close = ~(np.diff(distances).min(axis=1) > margins) | (margins > MAX_MAGNITUDE**0.5)
        nearest = found[:, :k].copy()
        nearest[is_close] = super().nearest(codebook, k, chosen[is_close])
        return nearest

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""
        if self._factor is None:
            return super().measurer(codebook)
        euclidean = self._white.measurer(self._whiten(codebook))

        def measure(rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
            euclidean(rows, nodes, out)
            if self.metric.name == "sqeuclidean":
                out *= out

        return measure

    def _whiten(self, X: np.ndarray) -> np.ndarray:
        assert self._factor is not None
        X = X - self._centre
        with serial_blas(), np.errstate(over="ignore"):
            X = X @ self._factor if self._factor.ndim == 2 else np.multiply(X, self._factor, out=X)
        return np.clip(X, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=X)


def factor_of(metric: Metric) -> np.ndarray | None:
    """Return the matrix or the scales that rows are multiplied by, if there are real ones."""
    params = {name: np.asarray(value, np.float64) for name, value in metric.params.items()}
    with np.errstate(all="ignore"):
        if "VI" not in params:
            factor = np.sqrt(1 / params["V"] if "V" in params else params.get("w", np.ones(1)))
            return factor if (factor < MAX_MAGNITUDE).all() else None
        scales = np.sqrt(np.diag(params["VI"]))  # or small features would be lost in rounding
        scales[scales == 0] = 1
        balanced = (params["VI"] + params["VI"].T) / 2 / np.outer(scales, scales)
    if not (scales < MAX_MAGNITUDE).all() or not np.isfinite(balanced).all():
        return None
    with serial_blas():
        values, axes = np.linalg.eigh(balanced)
    is_real = values[0] >= -1e-12 * values[-1]
    with serial_blas():  # turned back, so that each new feature stays close to an old one
        return scales[:, None] * axes * np.sqrt(values.clip(0)) @ axes.T if is_real else None
