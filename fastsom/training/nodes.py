"""The codebook in training, stored as the data's kernels read it best."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

from fastsom.kernels.reduce import blend, catch_up
from fastsom.kernels.sparse import measure_columns, mix_into, scale_columns
from fastsom.limits import largest_value
from fastsom.parallel import serial_blas
from fastsom.rows import DenseRows, Rows, SparseRows
from fastsom.rows.unit import prepare_nodes
from fastsom.search.products import (
    FEATURE_CHUNK,
    csr_arrays,
    squared_lengths,
    sum_over_features,
    transposed,
)

Winners = tuple[np.ndarray, np.ndarray]  # each row's node, and its squared distance

_PANEL = 48  # nodes; their mixing weights stay in the cache


class Nodes(ABC):
    """A codebook that the batch rules move through tables of totals.

    A table has a row for each node: `width` sums, then as many masses if the rows have gaps, then
    the node's mass. Each column of sums is spread and blended alone, and linearly.
    """

    values: np.ndarray  # (n_nodes, n_features)
    width: int

    def __init__(self, rows: Rows, values: np.ndarray) -> None:
        self.rows, self.values = rows, values

    def settle(self) -> None:
        """Make a start that was written to `values` fit the metric and the data's precision."""
        bound = largest_value(self.rows.dtype)
        np.clip(self.values, -bound, bound, out=self.values)
        self._normalize()
        self._previous = self.values.copy(order="K")

    def winners(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the rows' winners in the codebook at their own precision."""
        return self.rows.winners(self.values.astype(self.rows.dtype, copy=False), rows)

    def recentre(self) -> None:
        """Centre the nodes again where the metric asks for it: rows with gaps pull them off."""
        if self.rows.has_gaps and self.rows.metric.is_centred:
            self._normalize()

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

    @abstractmethod
    def _normalize(self) -> None: ...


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

    def _normalize(self) -> None:
        self.values[:] = prepare_nodes(self.values, self.rows.metric)


class NodeColumns(Nodes):
    """Feature by feature, for sparse rows.

    Dense sums of so many features would be slow to spread. The tables hold instead *how much* of
    each winner's sparse sum goes into each node, and the codebook is touched once, in `blend`.
    """

    rows: SparseRows

    def __init__(self, rows: SparseRows, n_nodes: int, dtype: np.dtype) -> None:
        self.columns = np.empty((rows.n_features, n_nodes), dtype)
        super().__init__(rows, self.columns.T)

    def totals(
        self, weights: np.ndarray | None, batch: np.ndarray | None, winners: Winners | None
    ) -> tuple[np.ndarray, float]:
        """See `Nodes.totals`."""
        found, distances = winners or self.rows.search(self.values, 1, batch)
        members = self.rows.membership(found.ravel(), weights, len(self.values))
        masses = members.sum(axis=0)
        occupied = np.flatnonzero(masses)
        self._members, self._admitted, self.width = (
            members[:, occupied],
            occupied[:0],
            len(occupied),
        )
        totals = np.zeros((len(masses), len(occupied) + 1))
        totals[occupied, np.arange(len(occupied))], totals[:, -1] = 1, masses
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
        mixing, keeps = totals[:, : self.width] * gains, keeps.ravel().copy()
        among_admitted = (mixing[admitted, n_sums:] + np.diag(keeps[admitted])).T.astype(
            columns.dtype
        )
        keeps[admitted] = 1
        firsts = range(0, len(totals), _PANEL)
        panels = [np.ascontiguousarray(mixing[at : at + _PANEL, :n_sums].T) for at in firsts]
        chunks = rows.feature_chunks

        def task(lengths: np.ndarray, start: int, stop: int) -> None:
            part, sums = (
                columns[start:stop],
                csr_arrays(chunks[start // FEATURE_CHUNK] @ self._members),
            )
            if len(admitted):
                part[:, admitted] = part[:, admitted] @ among_admitted
            for first, panel in zip(firsts, panels, strict=True):
                scratch = np.empty(panel.shape[1])
                mix_into(sums, panel, keeps[first:], part, first, scratch, lengths[first:])

        with serial_blas():
            squared = sum_over_features(task, columns.shape, rows.workers, cost=3)
        return self._to_unit_length(squared)

    def shift(self) -> float:
        """See `Nodes.shift`."""
        task = partial(measure_columns, self.columns, self._previous.T)
        return float(np.sqrt(sum_over_features(task, self.columns.shape, self.rows.workers)).mean())

    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """See `Nodes.codebook`."""
        nodes = transposed(self.columns, self.rows.workers)
        return nodes.astype(dtype, copy=np.may_share_memory(nodes, self.columns))

    def _normalize(self) -> None:
        if self.rows.metric.is_unit:
            self._to_unit_length(squared_lengths(self.values, self.rows.workers))

    def _to_unit_length(self, squared: np.ndarray) -> np.ndarray:
        """Normalise nodes of these `squared` lengths if need be, and return the divisors."""
        if not self.rows.metric.is_unit:
            return np.ones(len(squared))
        self.columns[0, squared == 0] = 1
        is_unit = np.abs(squared - 1) <= 8 * np.finfo(self.columns.dtype).eps
        divisors = np.where(is_unit | (squared == 0), 1, np.sqrt(squared))
        self.rows.workers.run(
            partial(scale_columns, self.columns, 1 / divisors), len(self.columns), len(squared) / 2
        )
        return divisors


def make_nodes(rows: Rows, n_nodes: int, algorithm: str) -> Nodes:
    """Return room for a start."""
    if isinstance(rows, SparseRows) and algorithm == "stochastic":
        return NodeColumns(rows, n_nodes, np.dtype(np.float64))
    if isinstance(rows, SparseRows) and rows.n_features > n_nodes:
        return NodeColumns(rows, n_nodes, rows.dtype)
    return NodeRows(rows, n_nodes)
