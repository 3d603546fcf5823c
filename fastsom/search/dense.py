"""The searcher of dense rows, complete or not, under the compiled metrics."""

from functools import cached_property
from typing import Any

import numpy as np

from fastsom.kernels.distance import measure_pairs, quick_tolerance
from fastsom.kernels.every_node import GROUP, Observed, add_distances, list_observed, padded
from fastsom.kernels.jit import frozen
from fastsom.kernels.reduce import sum_by_winner
from fastsom.kernels.vector import aligned_empty
from fastsom.parallel import Workers
from fastsom.search.metric import Metric
from fastsom.search.searcher import NO_ROWS, Adder, Matches, Measure, Searcher, Totals
from fastsom.search.tiled import Hints, TiledSearch
from fastsom.search.unit import unit_rows

_MANY_NEIGHBORS = 32
_NODES_PER_NEIGHBOR = 64  # with fewer, sorting all nodes beats ranking a shortlist
_MOST_PARTS = 64
_PART_ROWS = 8192
_PART_ROWS_PER_NODE = 64  # keeps all parts' sums far smaller than the rows


class DenseSearcher(Searcher):
    """The rows of an array. They are at unit length if the metric asks for that."""

    def __init__(
        self,
        X: np.ndarray,
        metric: Metric,
        workers: Workers,
        has_gaps: bool = False,
        hints: Hints | None = None,
    ) -> None:
        blank = NO_ROWS
        if metric.is_unit:
            X, frames = unit_rows(X, metric, workers)
            blank = np.flatnonzero(frames[:, 1] == 0)
        elif has_gaps:
            blank = np.flatnonzero(np.isnan(X[:, 0]))
            for column in X.T[1:]:
                blank = blank[np.isnan(column[blank])]
        super().__init__(X, metric, workers, blank, has_gaps)
        self._code, self._hints = metric.code(has_gaps), hints

    @cached_property
    def _X(self) -> np.ndarray:
        """The rows as kernels read them. A view of some columns is copied only once searched."""
        return frozen(self.values)

    @cached_property
    def _search(self) -> TiledSearch:
        return TiledSearch(self._X, self.placeable, self._code, self.workers, self._hints)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        if k < max(_MANY_NEIGHBORS, len(codebook) // _NODES_PER_NEIGHBOR):
            return self._search.nearest(self._widened(codebook), k, rows)
        found, is_close = self._by_sorting(codebook, k, chosen := self._chosen(rows))
        if is_close.any():
            found[is_close] = self._search.nearest(self._widened(codebook), k, chosen[is_close])
        return self._with_blank(found, rows)

    def _by_sorting(
        self, codebook: np.ndarray, k: int, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `nearest` from all distances, and where rounding may have upset the order."""
        found, is_close = np.empty((len(rows), k), np.int32), np.empty(len(rows), bool)
        tolerance = quick_tolerance(self.n_features, np.dtype(np.float64)) ** 2

        def task(part: slice, squared: np.ndarray) -> None:
            least = np.argpartition(squared, min(k, squared.shape[1] - 1))[:, : k + 1]
            distances = np.take_along_axis(squared, least, axis=1)
            found[part] = np.take_along_axis(least, distances.argsort()[:, :k], axis=1)
            distances.sort()
            is_close[part] = (distances[:, 1:] <= distances[:, :-1] * tolerance + 1e-290).any(1)

        self.against_all(codebook, task, rows)
        return found, is_close

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""
        X, codebook = self._X, self._widened(codebook)
        return lambda rows, nodes, out: measure_pairs(X, rows, codebook, self._code, nodes, out)

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Searcher.adder`."""
        members = np.arange(padded(len(codebook))).reshape(-1, GROUP)
        groups = aligned_empty((len(members), self.n_features, GROUP), np.float64)
        groups[:] = codebook.take(members, axis=0, mode="clip").swapaxes(1, 2)
        X = self._X
        code: Any = self.metric.code(has_gaps=True)

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            shape = len(rows), self.n_features
            seen = Observed(np.empty(shape), np.empty(shape, np.uint32), np.empty(len(rows), int))
            list_observed(X, rows, seen)
            add_distances(seen, groups, code, gains[rows], out)

        return add

    def totals(
        self,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        rows: np.ndarray | None = None,
        matches: Matches | None = None,
    ) -> Totals:
        """See `Searcher.totals`. The distances are measured while the rows are added.

        The parts that are summed apart follow from the sizes alone, so the bits do not depend on
        the thread count. Where parts are fewer than threads, each takes a range of a part's nodes.
        """
        if matches:
            winners = matches.nodes
        else:
            rounded = frozen(codebook.astype(self.dtype, copy=False))
            winners = self._search.nearest(rounded, 1, rows).ravel()
        (n_nodes, width), n_rows = codebook.shape, len(winners)
        n_parts = n_rows // max(_PART_ROWS, _PART_ROWS_PER_NODE * n_nodes)
        n_parts = 1 << min(max(n_parts, 1), _MOST_PARTS).bit_length() - 1
        cost = n_rows * (6 + 0.4 * width)
        n_ranges = -(-self.workers.count // n_parts) if cost > 5e5 else 1
        tables = np.empty((n_parts, n_nodes, width * (1 + self.has_gaps) + 1))
        errors = np.zeros((n_parts, n_nodes))
        X, codebook, form = self._X, frozen(codebook), (self._code, self.metric.is_unit)

        def task(start: int, stop: int) -> None:
            for part, share in (divmod(item, n_ranges) for item in range(start, stop)):
                span = part * n_rows // n_parts, (part + 1) * n_rows // n_parts
                first, last = share * n_nodes // n_ranges, (share + 1) * n_nodes // n_ranges
                out = tables[part], errors[part]
                sum_by_winner(X, weights, rows, span, winners, codebook, *form, *out, first, last)

        self.workers.run(task, n_parts * n_ranges, cost / (n_parts * n_ranges))
        return Totals(tables[0] if n_parts == 1 else tables.sum(axis=0), width, float(errors.sum()))

    def _widened(self, codebook: np.ndarray) -> np.ndarray:
        return frozen(codebook.astype(np.result_type(self.dtype, codebook), copy=False))
