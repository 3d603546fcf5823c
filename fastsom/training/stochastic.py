"""The stochastic rule, which the field calls the online map."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist

from fastsom.kernels.distance import quick_tolerance
from fastsom.kernels.pulls import weigh_cells
from fastsom.kernels.sparse_steps import train_sparse_steps
from fastsom.kernels.stochastic import read_tiles, train_steps
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.products import csr_arrays
from fastsom.training.nodes import NodeColumns, Nodes
from fastsom.training.pulls import Pulls
from fastsom.training.rule import Rule

_VALUES_PER_CALL = 2**28  # Ctrl-C is seen only between calls
_Part = tuple[Any, np.ndarray | None, np.ndarray]  # as `Rows.in_memory` yields them


class Stochastic(Rule):
    """Each row in turn pulls its winner and the winner's neighbours towards itself."""

    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""
        plan, rows, pulls = self.plan, self.rows, Pulls(self.plan)
        dampers = np.ones(len(plan.grid))
        if plan.inertia is not None:  # no step may weigh a row above those that came before
            dampers = 1 / np.maximum(plan.rates.max() * (plan.inertia + plan.row_weight), 1)
        kind: type[_Steps] = _DenseSteps if rows.metric.is_compiled else _ScipySteps
        if isinstance(self.nodes, NodeColumns):
            kind = _SparseSteps
        steps = kind(self.nodes, pulls, dampers, self.memory)
        tables = pulls.tables(plan.sigmas[self.first_epoch :], steps.dtype)
        n_stages = plan.rates.shape[1]
        most_steps = max(1, _VALUES_PER_CALL // (len(plan.grid) * steps.width + 2048))

        epochs = zip(plan.rates.tolist(), self._orders(), strict=False)
        for rates, order in islice(epochs, self.first_epoch, None):
            error = 0.0
            for stage, rate in enumerate(rates):
                table, stop = next(tables), (stage + 1) * len(order) // n_stages
                for first in range(stage * len(order) // n_stages, stop, most_steps):
                    members = order[first : min(first + most_steps, stop)]
                    for part in rows.in_memory(members, self.weights):
                        error += steps.take(part, rate, table)
            steps.write_back()
            yield error


class _Steps(ABC):
    """The nodes in the form that one kind of step works on. `dampers` scale each node's steps."""

    dtype: np.dtype = np.dtype(np.float64)
    width: int  # values that a step reads of each node

    def __init__(self, nodes: Nodes, pulls: Pulls, dampers: np.ndarray, memory: dict) -> None:
        self._nodes, self._pulls, self._dampers, self._memory = nodes, pulls, dampers, memory
        self._walker, self.width = pulls.topology.walker(), nodes.rows.n_features
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def take(self, part: _Part, rate: float, table: np.ndarray) -> float:
        """Take a step for each row, and return the weighted sum of the winners' distances."""

    def write_back(self) -> None:  # noqa: B027
        """Bring the nodes' values up to date."""


class _DenseSteps(_Steps):
    def _prepare(self) -> None:
        """Lay out the nodes and the scratch arrays as `train_steps` reads them."""
        values, pulls = self._nodes.values, self._pulls
        precision = self._memory.setdefault("precision", self._working_precision().char)
        dtype = self.dtype = np.dtype(np.float32 if precision == "f" else np.float64)
        n_tiles, n_features = -(-len(pulls.cell_nodes) // LANES), values.shape[1]
        cell_nodes = np.full(n_tiles * LANES, -1, np.int32)
        cell_nodes[: len(pulls.cell_nodes)] = pulls.cell_nodes

        width = n_features + n_features % 2
        tiles = aligned_empty((n_tiles, width, LANES), dtype)
        tiles[:, n_features:] = 0
        tiles[:, :n_features] = values[cell_nodes].reshape(n_tiles, LANES, -1).swapaxes(1, 2)
        distances, floors, weights, dampers = pulls.blank(4, dtype)
        floors[: len(cell_nodes)] = np.where(cell_nodes < 0, np.inf, 0)
        dampers[pulls.node_cells] = self._dampers
        buffers = np.zeros((2, 2, width), dtype)
        buffers[:, 1, :n_features] = 1
        exact = tiles, cell_nodes, distances, quick_tolerance(width, dtype)
        scratch, metric = (floors, weights, dampers, buffers), self._nodes.rows.metric
        self._state = *exact, *scratch, pulls.window, metric.is_unit, metric.is_centred

    def _working_precision(self) -> np.dtype:
        """Return float32 only where it resolves the steps, which freeze far from the origin."""
        rows = self._nodes.rows
        if rows.dtype != np.float32:
            return np.dtype(np.float64)
        sample = rows.take(slice(0, None, -(-len(rows) // 64)))
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        largest = max(np.abs(self._nodes.values).max(), np.abs(np.nan_to_num(sample)).max())
        sample = np.where(np.isnan(sample), np.nan_to_num(np.fmax.reduce(sample)), sample)
        gaps = np.sort(pdist(sample, "chebyshev"))
        gaps = gaps[gaps > 0]
        grain = gaps[len(gaps) // 50] if len(gaps) else 0.0
        is_resolved = 1e-10 < grain < 1e10 and largest < 1024 * grain
        return np.dtype(np.float32 if is_resolved else np.float64)

    def take(self, part: _Part, rate: float, table: np.ndarray) -> float:
        (data, weights, rows), walker, state = part, self._walker, self._state
        return train_steps(data.values, weights, rows, rate, table, walker, data.code, state)

    def write_back(self) -> None:
        read_tiles(self._state[0], self._state[1], self._nodes.values)


class _SparseSteps(_Steps):
    _nodes: NodeColumns

    def _prepare(self) -> None:
        rows, values, pulls = self._nodes.rows, self._nodes.values, self._pulls
        self._csr, self.width = csr_arrays(rows.values), 20 + 4 * rows.values.nnz // len(rows)
        self._scales, self._lengths = np.ones(len(values)), np.empty(len(values))
        self._reset()
        by_node = np.empty((2, self._nodes.storage.shape[1]))
        scratch = *by_node, *np.zeros((2, rows.n_features))
        nodes = self._nodes.storage, self._scales, self._lengths
        grid = pulls.blank(1, self.dtype)[0], self._dampers, pulls.node_cells, pulls.window
        self._state = *nodes, *scratch, *grid, rows.metric.is_unit, rows.metric.name == "tanimoto"

    def take(self, part: _Part, rate: float, table: np.ndarray) -> float:
        _, weights, rows = part
        return train_sparse_steps(self._csr, weights, rows, rate, table, self._walker, self._state)

    def write_back(self) -> None:
        self._nodes.finish(self._scales, is_last=True)
        self._reset()

    def _reset(self) -> None:
        assert self._nodes.columns is not None
        self._scales[:], self._lengths[:] = 1, self._nodes.columns.lengths


class _ScipySteps(_Steps):
    def _prepare(self) -> None:
        self._weights = self._pulls.blank(1, self.dtype)[0]

    def take(self, part: _Part, rate: float, table: np.ndarray) -> float:
        codebook, pulls, error = self._nodes.values, self._pulls, 0.0
        data, weights, rows = part
        for row in rows:
            x, weight = data.values[row], 1.0 if weights is None else weights[row]
            distances = data.between(x[None], codebook)[0]
            cell = pulls.node_cells[distances.argmin()]
            weigh_cells(table, pulls.window, self._walker, cell, self._weights)
            gains = min(1, rate * weight) * self._dampers * self._weights[pulls.node_cells]
            moving = np.flatnonzero(gains)
            codebook[moving] += gains[moving, None] * (x - codebook[moving])
            error += weight * distances.min()
        return error
