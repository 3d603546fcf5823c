"""The codebook in training, stored as the data's kernels read it best."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.kernels.reduce import blend, catch_up
from fastsom.kernels.sparse import PANEL, measure_columns, mix_into, scale_columns
from fastsom.kernels.vector import aligned_empty
from fastsom.limits import largest_value
from fastsom.parallel import serial_blas
from fastsom.rows import DenseRows, Rows, SparseRows
from fastsom.rows.unit import prepare_nodes
from fastsom.search.products import (
    FEATURE_CHUNK,
    blank_columns,
    copy_transposed,
    csr_arrays,
    squared_column_lengths,
    sum_over_features,
)

Winners = tuple[np.ndarray, np.ndarray]  # each row's node, and its squared distance


class Nodes(ABC):
    """A codebook that the batch rules move through tables of totals.

    A table has a row for each node: `width` sums, then as many masses if the rows have gaps, then
    the node's mass. Each column of sums is spread and blended alone, and linearly.
    """

    values: np.ndarray  # (n_nodes, n_features)
    columns: Any = None  # the padded transpose, if `values` is a view of one
    width: int

    def __init__(self, rows: Rows, values: np.ndarray) -> None:
        self.rows, self.values = rows, values

    @abstractmethod
    def settle(self) -> None:
        """Make a start that was written to `values` fit the metric and the data's precision."""

    def winners(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the rows' winners in the codebook at their own precision."""
        return self.rows.winners(self.values.astype(self.rows.dtype, copy=False), rows)

    def recentre(self) -> None:
        """Centre the nodes again where the metric asks for it: rows with gaps pull them off."""
        if self.rows.has_gaps and self.rows.metric.is_centred:
            self.values[:] = prepare_nodes(self.values, self.rows.metric)

    def split(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the sums, and of their masses: one column, or one for each sum."""
        return totals[:, : self.width], totals[:, self.width : -1 if self.rows.has_gaps else None]

    @abstractmethod
    def totals(
        self, weights: np.ndarray | None, batch: np.ndarray | None, winners: Winners | None
    ) -> tuple[np.ndarray, float]:
        """Return `Rows.totals`, for the given `winners` of all rows if there are any."""

    @abstractmethod
    def admit(self, totals: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `totals` in a form that can hold the present values of `nodes`, and those."""

    @abstractmethod
    def blend(self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """Set nodes to `keeps` of themselves plus `gains` of their sums, normalised if need be.

        Returns the lengths that they were divided by.
        """

    @abstractmethod
    def shift(self) -> float:
        """Return the mean distance that the nodes have moved since this was last asked."""

    @abstractmethod
    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """Return a C-ordered copy."""


class NodeRows(Nodes):
    """Node by node, in float64 so that small steps add up far from the origin too."""

    def __init__(self, rows: Rows, n_nodes: int) -> None:
        super().__init__(rows, np.empty((n_nodes, rows.n_features)))
        self.width = rows.n_features

    def totals(
        self, weights: np.ndarray | None, batch: np.ndarray | None, winners: Winners | None
    ) -> tuple[np.ndarray, float]:
        """See `Nodes.totals`."""
        rows = self.rows
        if winners is not None and isinstance(rows, SparseRows):
            members = rows.membership(winners[0], weights, len(self.values))
            return rows.totals_of(members), rows.total_error(winners[1], weights)
        if winners is not None and isinstance(rows, DenseRows):
            return rows.totals_by(winners[0], self.values, weights, batch)
        return rows.totals(self.values, weights, batch)

    def admit(self, totals: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Nodes.admit`."""
        return totals, self.values[nodes]

    def blend(self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """See `Nodes.blend`."""
        rows, lengths = self.rows, np.ones(len(totals))
        task = partial(blend, self.values, totals, keeps, gains, rows.metric.is_unit, lengths)
        rows.workers.run(task, len(totals), 5 + totals.shape[1])
        self.recentre()
        return lengths

    def shift(self) -> float:
        """See `Nodes.shift`."""
        return catch_up(self._previous, self.values)

    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """See `Nodes.codebook`."""
        return self.values.astype(dtype)

    def settle(self) -> None:
        """See `Nodes.settle`."""
        bound = largest_value(self.rows.dtype)
        self.values[:] = prepare_nodes(np.clip(self.values, -bound, bound), self.rows.metric)
        self._previous = self.values.copy()


class NodeColumns(Nodes):
    """Feature by feature, for sparse rows.

    Dense sums of so many features would be slow to spread. The tables hold instead *how much* of
    each winner's sparse mean goes into each node, and the codebook is touched once, in `blend`.
    """

    rows: SparseRows

    def __init__(self, rows: SparseRows, n_nodes: int, dtype: np.dtype) -> None:
        self.columns = blank_columns(rows.n_features, n_nodes, dtype)
        super().__init__(rows, self.columns[:, :n_nodes].T)

    def settle(self) -> None:
        """See `Nodes.settle`."""
        columns, bound = self.columns, largest_value(self.rows.dtype)
        self._previous = np.empty_like(columns)

        def clip(start: int, stop: int) -> None:
            np.clip(columns[start:stop], -bound, bound, out=columns[start:stop])

        self.rows.workers.run(clip, len(columns), columns.shape[1])
        if self.rows.metric.is_unit:
            self._to_unit_length(squared_column_lengths(columns, self.rows.workers))
        self.rows.workers.run(
            lambda start, stop: np.copyto(self._previous[start:stop], columns[start:stop]),
            len(columns),
            columns.shape[1],
        )

    def winners(self, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Nodes.winners`."""
        if self.columns.dtype != self.rows.dtype:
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
        self._members, self._admitted, self.width = (
            members[:, occupied] @ sparse.diags_array(1 / masses[occupied]),
            occupied[:0],
            len(occupied),
        )
        totals = np.zeros((len(masses), len(occupied) + 1))
        totals[occupied, np.arange(len(occupied))], totals[:, -1] = masses[occupied], masses
        return totals, self.rows.total_error(distances, weights)

    def admit(self, totals: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each of `nodes` a column for its present value."""
        totals = np.hstack([totals[:, :-1], np.zeros((len(totals), len(nodes))), totals[:, -1:]])
        own = np.eye(len(nodes), self.width + len(nodes), self.width)
        self._admitted, self.width = nodes, self.width + len(nodes)
        return totals, own

    def blend(self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """See `Nodes.blend`."""
        rows, columns, admitted, n_sums = (
            self.rows,
            self.columns,
            self._admitted,
            self._members.shape[1],
        )
        (n_nodes, _), n_padded = totals.shape, columns.shape[1]
        mixing, kept = (
            np.zeros((n_padded, self.width), columns.dtype),
            np.zeros(n_padded, columns.dtype),
        )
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
                measure_columns(columns, None, squared, start, stop)

        with serial_blas():
            squared = sum_over_features(task, columns.shape, rows.workers, cost=3)
        return self._to_unit_length(squared) if is_unit else np.ones(n_nodes)

    def shift(self) -> float:
        """See `Nodes.shift`."""
        task = partial(measure_columns, self.columns, self._previous)
        squared = sum_over_features(task, self.columns.shape, self.rows.workers)
        return float(np.sqrt(squared[: len(self.values)]).mean())

    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """See `Nodes.codebook`."""
        return copy_transposed(self.columns, np.empty(self.values.shape, dtype), self.rows.workers)

    def _to_unit_length(self, squared: np.ndarray) -> np.ndarray:
        """Normalise nodes of these `squared` lengths, and return the divisors."""
        squared = squared[: len(self.values)]
        self.values[squared == 0, 0] = 1
        is_unit = np.abs(squared - 1) <= 8 * np.finfo(self.columns.dtype).eps
        divisors = np.where(is_unit | (squared == 0), 1, np.sqrt(squared))
        self.scale(1 / divisors)
        return divisors

    def scale(self, factors: np.ndarray) -> None:
        """Multiply each node by its factor."""
        task = partial(scale_columns, self.columns, factors)
        self.rows.workers.run(task, len(self.columns), len(factors) / 2)


def make_nodes(rows: Rows, n_nodes: int, algorithm: str) -> Nodes:
    """Return room for a start."""
    if isinstance(rows, SparseRows) and algorithm == "stochastic":
        return NodeColumns(rows, n_nodes, np.dtype(np.float64))
    if isinstance(rows, SparseRows) and rows.n_features > n_nodes:
        return NodeColumns(rows, n_nodes, rows.dtype)
    return NodeRows(rows, n_nodes)
