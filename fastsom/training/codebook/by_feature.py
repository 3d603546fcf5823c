"""The codebook in training, feature by feature, for sparse rows.

Dense sums of so many features would be slow to spread. The totals hold instead *how much* of each
BMU's sparse mean goes into each node, and the codebook is touched once, in `blend`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.data import Source
from fastsom.kernels.sparse import PANEL, measure_columns, mix_into
from fastsom.kernels.vector import aligned_empty
from fastsom.limits import largest_value
from fastsom.parallel import serial_blas
from fastsom.search.csr import SparseSearcher
from fastsom.search.products import (
    FEATURE_CHUNK,
    Columns,
    blank_columns,
    copy_transposed,
    csr_arrays,
    sum_over_features,
)
from fastsom.search.searcher import NO_ROWS, Matches, Totals
from fastsom.training.codebook.base import Codebook


@dataclass(frozen=True)
class _Mixture(Totals):
    """Totals with a column for each BMU's mean, and then one for each `admitted` node's value."""

    means: sparse.csr_array  # (n_rows, n_bmus): each row's share of its BMU's mean
    feature_chunks: list[sparse.csr_array]  # of those rows
    admitted: np.ndarray


class ByFeature(Codebook):
    """The transpose of the nodes, for the rows of a searcher or samples of them. See `Codebook`."""

    def __init__(self, searcher: SparseSearcher, n_nodes: int, precision: np.dtype) -> None:
        self.searcher, self.metric, self.dtype = searcher, searcher.metric, searcher.dtype
        self.storage = blank_columns(searcher.n_features, n_nodes, precision)
        self.values = self.storage[:, :n_nodes].T
        self._previous = np.zeros((searcher.n_features, n_nodes), precision)
        self._moves = np.zeros(n_nodes)

    def settle(self) -> None:
        storage, bound = self.storage, largest_value(self.dtype)

        def clip(squares: np.ndarray, start: int, stop: int) -> None:
            np.clip(storage[start:stop], -bound, bound, out=storage[start:stop])
            measure_columns(storage, None, None, squares, start, stop)

        self.rescale(1 / self._divisors(self._sum(clip)[0]), ends_epoch=True)

    def restore(self, values: np.ndarray) -> None:
        self.values[:] = values
        self.rescale(np.ones(len(values)), ends_epoch=True)

    def totals(self, source: Source, rows: np.ndarray | None, matches: Matches | None) -> Totals:
        def add_up(searcher: SparseSearcher, weights: np.ndarray | None) -> Totals:
            found = matches or searcher.match(self.values, rows, self.columns)
            members = searcher.membership(found, weights, rows, len(self.values))
            masses = members.sum(axis=0)
            bmus = np.flatnonzero(masses)
            table = np.zeros((len(masses), len(bmus) + 1))
            table[bmus, np.arange(len(bmus))], table[:, -1] = masses[bmus], masses
            means = members[:, bmus] @ sparse.diags_array(1 / masses[bmus])
            error = searcher.total_error(found, weights, rows)
            return _Mixture(table, len(bmus), error, means, searcher.feature_chunks, NO_ROWS)

        return source.reduce(add_up, operator.add)

    def admit(self, totals: Any, nodes: np.ndarray) -> tuple[Totals, np.ndarray]:
        table = np.hstack([totals.sums, np.zeros((len(self.values), len(nodes))), totals.masses])
        own = np.eye(len(nodes), totals.width + len(nodes), totals.width)
        return replace(totals, table=table, width=own.shape[1], admitted=nodes), own

    def blend(
        self, totals: Any, keeps: np.ndarray, gains: np.ndarray, ends_epoch: bool
    ) -> np.ndarray:
        columns, admitted, n_means = self.storage, totals.admitted, totals.means.shape[1]
        n_nodes, n_padded = len(self.values), columns.shape[1]
        mixing = np.zeros((n_padded, totals.width), columns.dtype)
        kept = np.zeros(n_padded, columns.dtype)
        mixing[:n_nodes], kept[:n_nodes] = totals.sums * gains, keeps.ravel()
        among_admitted = (mixing[admitted, n_means:] + np.diag(kept[admitted])).T
        kept[admitted] = 1
        panels = aligned_empty((n_padded // PANEL, n_means, PANEL), columns.dtype)
        panels[:] = mixing[:, :n_means].reshape(-1, PANEL, n_means).swapaxes(1, 2)
        chunks = totals.feature_chunks

        def task(squared: np.ndarray, start: int, stop: int) -> None:
            part = columns[start:stop]
            if len(admitted):
                part[:, admitted] = part[:, admitted] @ among_admitted
            mix_into(csr_arrays(chunks[start // FEATURE_CHUNK] @ totals.means), panels, kept, part)
            if self.metric.is_unit:
                measure_columns(columns, None, None, squared, start, stop)

        with serial_blas():
            divisors = self._divisors(self._sum(task)[0])
        self.rescale(1 / divisors, ends_epoch)
        return divisors

    def rescale(self, factors: np.ndarray, ends_epoch: bool) -> None:
        """Multiply each node by its factor. The same pass measures its length and its shift."""
        previous = self._previous if ends_epoch else None
        lengths, self._moves = self._sum(partial(measure_columns, self.storage, factors, previous))
        self.columns = Columns(self.storage, lengths)

    def end_epoch(self) -> float:
        return float(np.sqrt(self._moves).mean())

    def export(self, dtype: np.dtype | None = None) -> np.ndarray:
        out = np.empty(self.values.shape, self.dtype if dtype is None else dtype)
        return copy_transposed(self.storage, out, self.searcher.workers)

    def bmu_finder(self) -> Callable[..., np.ndarray]:
        if self.storage.dtype != self.dtype:
            return super().bmu_finder()
        return lambda searcher, rows=None: searcher.match(self.values, rows, self.columns).nodes

    def _sum(self, task: Callable[[np.ndarray, int, int], object]) -> np.ndarray:
        return sum_over_features(task, len(self.storage), len(self.values), self.searcher.workers)

    def _divisors(self, squared: np.ndarray) -> np.ndarray:
        """Return what gives nodes of these `squared` lengths the length that the metric wants."""
        if not self.metric.is_unit:
            return np.ones(len(squared))
        self.values[squared == 0, 0] = 1
        is_unit = np.abs(squared - 1) <= 8 * np.finfo(self.storage.dtype).eps
        return np.where(is_unit | (squared == 0), 1, np.sqrt(squared))
