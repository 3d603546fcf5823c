"""Rows as a metric sees them: the one door to the search, and to sums by winner."""

from functools import partial

import numpy as np

from fastsom.grid.topology import Topology
from fastsom.kernels.distance import measure_pairs, normalize_rows
from fastsom.kernels.jit import frozen
from fastsom.kernels.place import place_rows
from fastsom.parallel import Workers
from fastsom.search.euclidean import EuclideanSearch

METRICS = ("euclidean", "cosine")


def _unit_rows(X: np.ndarray, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
    unit, is_zero = np.empty(X.shape, X.dtype), np.empty(len(X), bool)
    workers.run(partial(normalize_rows, frozen(X), unit, is_zero), len(X), 10 + X.shape[1])
    return unit, is_zero


def prepare_nodes(codebook: np.ndarray, metric: str) -> np.ndarray:
    """Return the nodes as the metric keeps them. For cosine, a zero node takes the first axis."""
    if metric != "cosine":
        return codebook
    unit, is_zero = _unit_rows(codebook, Workers(1))
    unit[is_zero, 0] = 1
    # Nodes that have unit length already keep their bits.
    is_kept = (np.abs(unit - codebook) <= 4 * np.finfo(unit.dtype).eps * np.abs(unit)).all(axis=1)
    return np.where(is_kept[:, None], codebook, unit)


class Rows:
    """Checked rows under a metric.

    Attributes
    ----------
    values : ndarray, shape (n_samples, n_features)
        The rows that nodes are means of: for cosine, scaled to unit length.
    blank : ndarray of int
        The rows that have no winner: for cosine, rows of zeros.
    """

    def __init__(
        self, X: np.ndarray, metric: str, workers: Workers, is_repeated: bool = False
    ) -> None:
        self.metric, self.workers = metric, workers
        self.is_cosine = metric == "cosine"
        self.blank = np.empty(0, np.intp)
        if self.is_cosine:
            X, is_zero = _unit_rows(X, workers)
            self.blank = np.flatnonzero(is_zero)
        self.values = frozen(X)
        self._search = EuclideanSearch(self.values, workers, is_repeated)

    def __len__(self) -> int:
        return len(self.values)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's `k` nearest nodes or -1, in an array that the next search overwrites.

        If `rows` is given, only those rows of the result are filled in.
        """
        if rows is None and len(self.blank):
            rows = np.delete(np.arange(len(self), dtype=np.int32), self.blank)
        return self._search.nearest(codebook, k, rows)

    def winners(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's nearest node, as `nearest` does."""
        return self.nearest(codebook, 1, rows).ravel()

    def distances(self, codebook: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return the distances from each row to its row of `nodes`, with NaN for node -1."""
        out = np.empty(nodes.shape)
        task = partial(measure_pairs, self.values, self._widened(codebook), nodes, out)
        self.workers.run(task, len(self), nodes.shape[1] * (8 + 0.3 * codebook.shape[1]))
        return np.divide(out, 2, out=out) if self.is_cosine else np.sqrt(out, out=out)

    def positions(self, codebook: np.ndarray, topology: Topology) -> np.ndarray:
        """Return each row's continuous position among its winner and the nodes that touch it."""
        winners, out = self.winners(codebook), np.empty((len(self), 2))
        touching = topology.touching.indptr, topology.touching.indices
        layout, nodes = (topology.positions, topology.periods), self._widened(codebook)
        n_around = 1 + np.diff(touching[0]).max()

        def task(start: int, stop: int) -> None:
            scratch = np.empty(n_around)
            place_rows(self.values, nodes, winners, touching, layout, scratch, out, start, stop)

        self.workers.run(task, len(self), n_around * (15 + 0.15 * codebook.shape[1]))
        return topology.fold(out)

    def _widened(self, codebook: np.ndarray) -> np.ndarray:
        return frozen(codebook.astype(np.result_type(self.values, codebook), copy=False))
