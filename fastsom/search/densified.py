"""The searchers of sparse rows under the metrics that do not follow from dot products."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.kernels.jit import frozen
from fastsom.parallel import Workers
from fastsom.search.csr import SparseSearcher
from fastsom.search.metric import Metric
from fastsom.search.searcher import NO_ROWS, Matches, Measure, Part, Searcher, Totals, at_rows

_BLOCK_VALUES = 2**24


class DensifiedSearcher(Searcher):
    """Makes a few rows dense at a time, and has `make_searcher` search those."""

    def __init__(
        self,
        X: sparse.csr_array,
        metric: Metric,
        workers: Workers,
        make_searcher: Callable[..., Searcher],
    ) -> None:
        blank = NO_ROWS
        if metric.is_centred:
            blank = np.flatnonzero(X.min(axis=1).toarray() == X.max(axis=1).toarray())
        super().__init__(X, metric, workers, blank)
        self._make_searcher = make_searcher

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        found = np.empty((len(chosen := self._chosen(rows)), k), np.int32)
        for part, dense in self._blocks(chosen):
            found[part] = dense.nearest(codebook, k)
        return self._with_blank(found, rows)

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""

        def measure(rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
            for part, dense in self._blocks(rows):
                dense.measurer(codebook)(_all_rows(dense), nodes[part], out[part])

        return measure

    def distances(
        self, codebook: np.ndarray, nodes: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """See `Searcher.distances`. Whole blocks are far quicker to make dense than chunks."""
        out = np.empty(nodes.shape)
        for part, dense in self._blocks(_all_rows(self) if rows is None else rows):
            out[part] = dense.distances(codebook, nodes[part])
        return out

    def totals(
        self,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        rows: np.ndarray | None = None,
        matches: Matches | None = None,
    ) -> Totals:
        """See `Searcher.totals`."""
        assert matches is None, "leave-one-out takes none of these metrics"
        parts = self.parts_for_steps(weights, self._chosen(rows))
        return reduce(operator.add, (it.searcher.totals(codebook, it.weights) for it in parts))

    def take(self, rows: np.ndarray | slice) -> Any:
        """See `Searcher.take`. Centred rows are dense."""
        return self._dense(rows).values if self.metric.is_unit else self.values[rows]

    def parts_for_steps(self, weights: np.ndarray | None, rows: np.ndarray) -> Iterator[Part]:
        """See `Searcher.parts_for_steps`."""
        for part, dense in self._blocks(rows):
            yield Part(dense, None if weights is None else weights[rows[part]], dense.placeable)

    @property
    def _values_per_row(self) -> float:
        return self.n_features

    def _dense(self, rows: np.ndarray | slice) -> Searcher:
        return self._make_searcher(self.metric, self.values[rows].toarray(), self.workers)

    def _blocks(self, rows: np.ndarray) -> Iterator[tuple[slice, Searcher]]:
        size = max(1, _BLOCK_VALUES // self.n_features)
        for first in range(0, len(rows), size):
            yield slice(first, first + size), self._dense(rows[first : first + size])


class NonzeroSearcher(Searcher):
    """Reads only the non-zeros under Manhattan or correlation, except in `take` and for steps.

    For correlation, rows are scaled as if centred, but stay sparse. Nodes are centred, so a row's
    mean adds the same offset to its squared distance from each.
    """

    def __init__(
        self,
        X: sparse.csr_array,
        metric: Metric,
        workers: Workers,
        make_searcher: Callable[..., Searcher],
    ) -> None:
        self._summer = SparseSearcher(X, Metric("cosine") if metric.is_centred else metric, workers)
        self._offsets = np.zeros(X.shape[0])
        if metric.is_centred:
            unit = self._summer.values
            shares = unit.astype(np.float64).sum(axis=1) ** 2 / X.shape[1]  # of the squared length
            unit.data /= np.repeat(np.sqrt(1 - shares), np.diff(unit.indptr))
            self._offsets = shares / (1 - shares)
        super().__init__(X, metric, workers, self._summer.blank)
        self._densified = DensifiedSearcher(X, metric, workers, make_searcher)

    @staticmethod
    def takes(X: sparse.csr_array, metric: Metric) -> bool:
        """Return whether this form applies. Fuller rows may have offsets that drown distances."""
        is_thin = metric.is_centred and 2 * np.diff(X.indptr).max() <= X.shape[1]
        return is_thin or metric.name == "manhattan"

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        return self._summer.nearest(codebook, k, rows)

    def match(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> Matches:
        """See `Searcher.match`."""
        nodes, squared = self._summer.match(codebook, rows)
        return Matches(nodes, np.maximum(squared - at_rows(self._offsets, rows), 0))

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""
        with_offsets = self._summer.measurer(codebook)

        def measure(rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
            with_offsets(rows, nodes, out)
            np.maximum(out - self._offsets[rows, None], 0, out=out)

        return measure

    def totals(self, *args: Any, **kwargs: Any) -> Totals:
        """See `Searcher.totals`. Centring the sums equals summing the centred rows."""
        totals = super().totals(*args, **kwargs)
        if self.metric.is_centred:
            totals.sums[:] -= totals.sums.mean(axis=1, keepdims=True)
        return totals

    def take(self, rows: np.ndarray | slice) -> Any:
        """See `Searcher.take`."""
        return self._densified.take(rows)

    def parts_for_steps(self, weights: np.ndarray | None, rows: np.ndarray) -> Iterator[Part]:
        """See `Searcher.parts_for_steps`."""
        return self._densified.parts_for_steps(weights, rows)


def _all_rows(searcher: Searcher) -> np.ndarray:
    return frozen(np.arange(len(searcher), dtype=np.int32))
