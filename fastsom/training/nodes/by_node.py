"""The codebook in training, node by node."""

from functools import partial
from typing import Any

import numpy as np

from fastsom.kernels.reduce import blend, catch_up
from fastsom.limits import largest_value
from fastsom.rows import DenseRows, Rows, SparseRows
from fastsom.rows.blocks import add_totals
from fastsom.rows.unit import prepare_nodes
from fastsom.training.nodes.base import Nodes, Winners


class NodeRows(Nodes):
    """Node by node, in float64 so that small steps add up far from the origin too."""

    def __init__(self, rows: Rows, n_nodes: int) -> None:
        super().__init__(rows, np.empty((n_nodes, rows.n_features)))
        self.width = rows.n_features

    def totals(
        self, weights: np.ndarray | None, batch: np.ndarray | None, winners: Winners | None
    ) -> tuple[np.ndarray, float]:
        """See `Nodes.totals`."""
        if winners is None:
            return self.rows.totals(self.values, weights, batch)
        return self.rows.fold(partial(_totals_by, self.values), add_totals, weights, *winners)

    def admit(self, totals: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Nodes.admit`."""
        return totals, self.values[nodes]

    def blend(
        self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray, is_last: bool
    ) -> np.ndarray:
        """See `Nodes.blend`."""
        rows, lengths = self.rows, np.ones(len(totals))
        task = partial(blend, self.values, totals, keeps, gains, rows.metric.is_unit, lengths)
        rows.workers.run(task, len(totals), 5 + totals.shape[1])
        if rows.has_gaps and rows.metric.is_centred:  # such rows pull the nodes off centre
            self.values[:] = prepare_nodes(self.values, rows.metric)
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


def _totals_by(
    codebook: np.ndarray, rows: Rows, weights: Any, winners: np.ndarray, distances: np.ndarray
) -> tuple[np.ndarray, float]:
    if isinstance(rows, DenseRows):
        return rows.totals_by(winners, codebook, weights, None)
    assert isinstance(rows, SparseRows)
    members = rows.membership(winners, weights, len(codebook))
    return rows.totals_of(members), rows.total_error(distances, weights)
