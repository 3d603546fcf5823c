"""Sparse rows under Manhattan or correlation: searched and added up by their non-zeros."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.rows.base import Measure, Rows
from fastsom.rows.blocks import BlockRows
from fastsom.rows.csr import SparseRows
from fastsom.rows.metric import Metric


class HalfSparseRows(Rows):
    """Only the start and stochastic steps go through the dense `blocks`.

    For correlation, rows are scaled as if centred, but stay sparse. Nodes are centred, so a row's
    mean adds the same offset to its squared distance from each.
    """

    def __init__(self, blocks: BlockRows) -> None:
        X, metric, workers = blocks.values, blocks.metric, blocks.workers
        searched = Metric("cosine") if metric.is_centred else metric
        self._blocks, self._sparse = blocks, SparseRows(X, searched, workers)
        self._offsets = np.zeros(X.shape[0])
        if metric.is_centred:
            unit = self._sparse.values
            shares = unit.astype(np.float64).sum(axis=1) ** 2 / X.shape[1]  # of the squared length
            unit.data /= np.repeat(np.sqrt(1 - shares), np.diff(unit.indptr))
            self._offsets = shares / (1 - shares)
        super().__init__(X, metric, workers, self._sparse.blank)

    @staticmethod
    def takes(X: sparse.csr_array, metric: Metric) -> bool:
        """Return whether this form applies. Fuller rows may have offsets that drown distances."""
        is_thin = metric.is_centred and 2 * np.diff(X.indptr).max() <= X.shape[1]
        return is_thin or metric.name == "manhattan"

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        return self._sparse.nearest(codebook, k, rows)

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""
        with_offsets = self._sparse.measurer(codebook)

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            with_offsets(first, nodes, out)
            np.maximum(out - self._offsets[first : first + len(out), None], 0, out=out)

        return measure

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """See `Rows.totals`."""
        rows = self._sparse
        found, squared = rows.search(codebook.astype(self.dtype, copy=False), 1, batch)
        totals = rows.totals_of(rows.membership(found.ravel(), weights, len(codebook)))
        if self.metric.is_centred:
            totals[:, :-1] -= totals[:, :-1].mean(axis=1, keepdims=True)
        return totals, self.total_error(np.maximum(squared - self._offsets, 0), weights)

    def take(self, rows: np.ndarray | slice) -> Any:
        """See `Rows.take`."""
        return self._blocks.take(rows)

    def in_memory(
        self, rows: np.ndarray, weights: np.ndarray | None
    ) -> Iterator[tuple[Rows, np.ndarray | None, np.ndarray]]:
        """See `Rows.in_memory`."""
        return self._blocks.in_memory(rows, weights)
