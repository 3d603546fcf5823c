"""The codebook in training, feature by feature."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from fastsom.kernels.sparse import PANEL, measure_columns, mix_into
from fastsom.kernels.vector import aligned_empty
from fastsom.limits import largest_value
from fastsom.parallel import serial_blas
from fastsom.rows import SparseRows
from fastsom.search.products import (
    FEATURE_CHUNK,
    Columns,
    blank_columns,
    copy_transposed,
    csr_arrays,
    sum_over_features,
)
from fastsom.training.nodes.base import Nodes, Winners


class NodeColumns(Nodes):
    """Feature by feature, for sparse rows.

    Dense sums of so many features would be slow to spread. The tables hold instead *how much* of
    each winner's sparse mean goes into each node, and the codebook is touched once, in `blend`.
    """

    rows: SparseRows

    def __init__(self, rows: SparseRows, n_nodes: int, dtype: np.dtype) -> None:
        self.storage = blank_columns(rows.n_features, n_nodes, dtype)
        self._previous, self._moves = np.zeros((rows.n_features, n_nodes), dtype), np.zeros(n_nodes)
        super().__init__(rows, self.storage[:, :n_nodes].T)

    def settle(self) -> None:
        """See `Nodes.settle`."""
        storage, bound = self.storage, largest_value(self.rows.dtype)

        def clip(squares: np.ndarray, start: int, stop: int) -> None:
            np.clip(storage[start:stop], -bound, bound, out=storage[start:stop])
            measure_columns(storage, None, None, squares, start, stop)

        self.finish(1 / self._divisors(self._sum(clip)[0]), is_last=True)

    def restore(self, values: np.ndarray) -> None:
        """See `Nodes.restore`."""
        self.values[:] = values
        self.finish(np.ones(len(values)), is_last=True)

    def winners(self, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Nodes.winners`."""
        if self.storage.dtype != self.rows.dtype:
            return self.rows.winners(self.codebook(self.rows.dtype), rows)
        return self.rows.search(self.values, 1, rows, self.columns)[0].ravel()

    def totals(
        self, weights: np.ndarray | None, batch: np.ndarray | None, winners: Winners | None
    ) -> tuple[np.ndarray, float]:
        """See `Nodes.totals`."""
        found, distances = winners or self.rows.search(self.values, 1, batch, self.columns)
        members = self.rows.membership(found.ravel(), weights, len(self.values))
        masses = members.sum(axis=0)
        occupied = np.flatnonzero(masses)
        self._members = members[:, occupied] @ sparse.diags_array(1 / masses[occupied])
        self._admitted, self.width = occupied[:0], len(occupied)
        totals = np.zeros((len(masses), len(occupied) + 1))
        totals[occupied, np.arange(len(occupied))], totals[:, -1] = masses[occupied], masses
        return totals, self.rows.total_error(distances, weights)

    def admit(self, totals: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each of `nodes` a column for its present value."""
        totals = np.hstack([totals[:, :-1], np.zeros((len(totals), len(nodes))), totals[:, -1:]])
        own = np.eye(len(nodes), self.width + len(nodes), self.width)
        self._admitted, self.width = nodes, self.width + len(nodes)
        return totals, own

    def blend(
        self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray, is_last: bool
    ) -> np.ndarray:
        """See `Nodes.blend`."""
        rows, columns, admitted = self.rows, self.storage, self._admitted
        n_nodes, n_padded, n_sums = len(totals), columns.shape[1], self._members.shape[1]
        mixing = np.zeros((n_padded, self.width), columns.dtype)
        kept = np.zeros(n_padded, columns.dtype)
        mixing[:n_nodes], kept[:n_nodes] = totals[:, : self.width] * gains, keeps.ravel()
        among_admitted = (mixing[admitted, n_sums:] + np.diag(kept[admitted])).T
        kept[admitted] = 1
        panels = aligned_empty((n_padded // PANEL, n_sums, PANEL), columns.dtype)
        panels[:] = mixing[:, :n_sums].reshape(-1, PANEL, n_sums).swapaxes(1, 2)
        chunks, is_unit = rows.feature_chunks, rows.metric.is_unit

        def task(squared: np.ndarray, start: int, stop: int) -> None:
            part = columns[start:stop]
            if len(admitted):
                part[:, admitted] = part[:, admitted] @ among_admitted
            mix_into(csr_arrays(chunks[start // FEATURE_CHUNK] @ self._members), panels, kept, part)
            if is_unit:
                measure_columns(columns, None, None, squared, start, stop)

        with serial_blas():
            divisors = self._divisors(self._sum(task)[0])
        self.finish(1 / divisors, is_last)
        return divisors

    def finish(self, factors: np.ndarray, is_last: bool) -> None:
        """Multiply each node by its factor and measure it: also its shift, if the epoch is over."""
        previous = self._previous if is_last else None
        lengths, self._moves = self._sum(partial(measure_columns, self.storage, factors, previous))
        self.columns = Columns(self.storage, lengths)

    def shift(self) -> float:
        """See `Nodes.shift`."""
        return float(np.sqrt(self._moves).mean())

    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """See `Nodes.codebook`."""
        return copy_transposed(self.storage, np.empty(self.values.shape, dtype), self.rows.workers)

    def _sum(self, task: Callable[[np.ndarray, int, int], object]) -> np.ndarray:
        return sum_over_features(task, len(self.storage), len(self.values), self.rows.workers)

    def _divisors(self, squared: np.ndarray) -> np.ndarray:
        """Return what gives nodes of these `squared` lengths the length that the metric wants."""
        if not self.rows.metric.is_unit:
            return np.ones(len(squared))
        self.values[squared == 0, 0] = 1
        is_unit = np.abs(squared - 1) <= 8 * np.finfo(self.storage.dtype).eps
        return np.where(is_unit | (squared == 0), 1, np.sqrt(squared))
