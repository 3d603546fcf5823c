"""Rows that kernels can read only a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastsom.parallel import Workers
from fastsom.rows.base import Measure, Rows
from fastsom.rows.metric import Metric

_BLOCK_VALUES = 2**24


class BlockRows(Rows):
    """The rows of `X`, of which `load` turns a block into `Rows` of its own."""

    def __init__(
        self, X: Any, metric: Metric, workers: Workers, load: Callable[[Any, Metric], Rows]
    ) -> None:
        super().__init__(X, metric, workers, np.empty(0, np.intp))
        self._load, self._block_size = load, max(1, _BLOCK_VALUES // X.shape[1])
        if metric.is_unit:
            blocks = self._blocks(np.arange(len(self)))
            self.blank = np.concatenate([rows[block.blank] for rows, block in blocks])

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        found = np.full((len(self), k), -1, np.int32)
        for members, block in self._blocks(rows):
            found[members] = block.nearest(codebook, k)
        return found

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            for rows, block in self._blocks(np.arange(first, first + len(nodes))):
                part = slice(rows[0] - first, rows[-1] + 1 - first)
                block.measurer(codebook)(0, nodes[part], out[part])

        return measure

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """See `Rows.totals`."""
        totals, error = np.zeros((len(codebook), self.n_features + 1)), 0.0
        for block, block_weights, _ in self.in_memory(
            self.placeable if batch is None else batch, weights
        ):
            block_totals, block_error = block.totals(codebook, block_weights, None)
            totals += block_totals
            error += block_error
        return totals, error

    def take(self, rows: np.ndarray | slice) -> Any:
        """See `Rows.take`."""
        return (
            self._load(self.values[rows], self.metric).values
            if self.metric.is_unit
            else self.values[rows]
        )

    def in_memory(
        self, rows: np.ndarray, weights: np.ndarray | None
    ) -> Iterator[tuple[Rows, np.ndarray | None, np.ndarray]]:
        """See `Rows.in_memory`."""
        for members, block in self._blocks(rows):
            yield block, None if weights is None else weights[members], block.placeable

    def _blocks(self, rows: np.ndarray | None) -> Iterator[tuple[np.ndarray, Rows]]:
        rows = self.placeable if rows is None else rows
        for first in range(0, len(rows), self._block_size):
            members = rows[first : first + self._block_size]
            yield members, self._load(self.values[members], self.metric)
