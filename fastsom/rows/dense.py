"""Dense rows, complete or not, on the compiled metrics."""

from typing import Any

import numpy as np

from fastsom.kernels.distance import measure_pairs, quick_tolerance
from fastsom.kernels.every_node import GROUP, add_distances, list_observed, padded
from fastsom.kernels.jit import frozen
from fastsom.kernels.reduce import sum_by_winner
from fastsom.kernels.vector import aligned_empty
from fastsom.parallel import Workers
from fastsom.rows.base import Adder, Measure, Rows
from fastsom.rows.metric import Metric
from fastsom.rows.unit import unit_rows
from fastsom.search.tiled import TiledSearch

_MANY_NEIGHBORS = 32
_NODES_PER_NEIGHBOR = 64  # with fewer, sorting all nodes beats ranking a shortlist
_MOST_PARTS = 64
_PART_ROWS = 8192
_PART_ROWS_PER_NODE = 64  # keeps all parts' sums far smaller than the rows


class DenseRows(Rows):
    """The rows of an array."""

    def __init__(
        self, X: np.ndarray, metric: Metric, workers: Workers, has_gaps: bool, is_repeated: bool
    ) -> None:
        blank = np.empty(0, np.intp)
        if metric.is_unit:
            X, frames = unit_rows(X, metric, workers)
            blank = np.flatnonzero(frames[:, 1] == 0)
        elif has_gaps:
            blank = np.flatnonzero(np.isnan(X[:, 0]))
            for column in X.T[1:]:
                blank = blank[np.isnan(column[blank])]
        super().__init__(frozen(X), metric, workers, blank, has_gaps)
        self.code = metric.code(has_gaps)
        self._search = TiledSearch(self.values, self.code, workers, is_repeated)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        rows = self.placeable if rows is None else rows
        if k < max(_MANY_NEIGHBORS, len(codebook) // _NODES_PER_NEIGHBOR):
            return self._search.nearest(self._widened(codebook), k, rows)
        found, close = self._by_sorting(codebook, k, rows)
        if len(close):
            found[close] = self._search.nearest(self._widened(codebook), k, close)[close]
        return found

    def _by_sorting(
        self, codebook: np.ndarray, k: int, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `nearest` from all distances, and the rows whose order rounding may have upset."""
        found, is_close = np.full((len(self), k), -1, np.int32), np.zeros(len(self), bool)
        tolerance = quick_tolerance(self.n_features, np.dtype(np.float64)) ** 2

        def task(members: np.ndarray, squared: np.ndarray) -> None:
            least = np.argpartition(squared, min(k, squared.shape[1] - 1))[:, : k + 1]
            distances = np.take_along_axis(squared, least, axis=1)
            found[members] = np.take_along_axis(least, distances.argsort()[:, :k], axis=1)
            distances.sort()
            is_close[members] = (distances[:, 1:] <= distances[:, :-1] * tolerance + 1e-290).any(1)

        self.against_all(codebook, task, rows)
        return found, np.flatnonzero(is_close).astype(np.int32)

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""
        X, codebook = self.values, self._widened(codebook)
        return lambda first, nodes, out: measure_pairs(
            X[first : first + len(nodes)], codebook, self.code, nodes, out
        )

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Rows.adder`."""
        members = np.arange(padded(len(codebook))).reshape(-1, GROUP)
        groups = aligned_empty((len(members), self.n_features, GROUP), np.float64)
        groups[:] = codebook.take(members, axis=0, mode="clip").swapaxes(1, 2)
        code: Any = self.metric.code(has_gaps=True)

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            shape = len(rows), self.n_features
            observed = np.empty(shape), np.empty(shape, np.uint32), np.empty(len(rows), np.intp)
            list_observed(self.values, rows, observed)
            add_distances(observed, groups, code, gains[rows], out)

        return add

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """See `Rows.totals`."""
        winners = self.winners(codebook.astype(self.dtype, copy=False), batch)
        return self.totals_by(winners, codebook, weights, batch)

    def totals_by(
        self,
        winners: np.ndarray,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        batch: np.ndarray | None,
    ) -> tuple[np.ndarray, float]:
        """Return `totals` for given winners.

        The parts that are summed apart follow from the sizes alone, so the bits do not depend on
        the thread count. Where parts are fewer than threads, each takes a range of a part's nodes.
        """
        n_nodes, width = codebook.shape
        n_rows = len(self) if batch is None else len(batch)
        n_parts = n_rows // max(_PART_ROWS, _PART_ROWS_PER_NODE * n_nodes)
        n_parts = 1 << min(max(n_parts, 1), _MOST_PARTS).bit_length() - 1
        cost = n_rows * (6 + 0.4 * width)
        n_ranges = -(-self.workers.count // n_parts) if cost > 5e5 else 1
        totals = np.empty((n_parts, n_nodes, width * (1 + self.has_gaps) + 1))
        errors = np.zeros((n_parts, n_nodes))
        X, form = self.values, (self.code, self.metric.is_unit)

        def task(start: int, stop: int) -> None:
            for part, share in (divmod(item, n_ranges) for item in range(start, stop)):
                span = part * n_rows // n_parts, (part + 1) * n_rows // n_parts
                first, last = share * n_nodes // n_ranges, (share + 1) * n_nodes // n_ranges
                out = totals[part], errors[part]
                sum_by_winner(X, weights, batch, span, winners, codebook, *form, *out, first, last)

        self.workers.run(task, n_parts * n_ranges, cost / (n_parts * n_ranges))
        return totals[0] if n_parts == 1 else totals.sum(axis=0), float(errors.sum())

    def carry_on(self, winners: np.ndarray, lessons: dict) -> None:
        """See `Rows.carry_on`."""
        self._search.carry_on(winners, lessons)

    def _widened(self, codebook: np.ndarray) -> np.ndarray:
        return frozen(codebook.astype(np.result_type(self.dtype, codebook), copy=False))
