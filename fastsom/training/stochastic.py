"""The stochastic rule, which the field calls the online or sequential map."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.spatial.distance import pdist

from fastsom.kernels.distance import TANIMOTO, quick_tolerance
from fastsom.kernels.jit import frozen
from fastsom.kernels.neighborhood import weigh_cells
from fastsom.kernels.sparse_steps import ScaledNodes, train_sparse_steps
from fastsom.kernels.stochastic import TiledNodes, read_tiles, train_steps
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.products import csr_arrays
from fastsom.search.scipy_metric import distances_between
from fastsom.search.searcher import Part, as_dense
from fastsom.training.codebook import ByFeature
from fastsom.training.neighborhood import NeighborhoodTables
from fastsom.training.run import Run

_VALUES_PER_CALL = 2**28  # Ctrl-C is seen only between calls


def stochastic(run: Run) -> Iterator[float]:
    """Let each row in turn pull its BMU and the BMU's neighbours towards itself."""
    plan, grid = run.plan, NeighborhoodTables(run.plan)
    source, dampers = run.source.in_any_order(plan.algorithm), np.ones(len(plan.grid))
    if plan.inertia is not None:  # no step may weigh a row above those that came before
        dampers = 1 / np.maximum(plan.rates.max() * (plan.inertia + plan.row_weight), 1)
    kind: type[_Steps] = _DenseSteps if run.codebook.metric.is_compiled else _ScipySteps
    steps = (_SparseSteps if isinstance(run.codebook, ByFeature) else kind)(run, grid, dampers)
    tables = grid.tables(plan.sigmas[run.n_epochs :], steps.dtype)
    n_stages = plan.rates.shape[1]
    most_steps = max(1, _VALUES_PER_CALL // (len(plan.grid) * steps.width + 2048))

    epochs = zip(plan.rates.tolist(), run.orders(), strict=False)
    for rates, order in islice(epochs, run.n_epochs, None):
        error = 0.0
        for stage, rate in enumerate(rates):
            table, stop = next(tables), (stage + 1) * len(order) // n_stages
            for first in range(stage * len(order) // n_stages, stop, most_steps):
                for block in source.parts(order[first : min(first + most_steps, stop)]):
                    for part in block.searcher.parts_for_steps(block.weights, block.rows):
                        error += steps.take(part, rate, table)
        steps.write_back()
        yield error


class _Steps(ABC):
    """The nodes in the form that one kind of step works on. `dampers` scale each node's steps."""

    dtype: np.dtype = np.dtype(np.float64)

    def __init__(self, run: Run, grid: NeighborhoodTables, dampers: np.ndarray) -> None:
        self._codebook, self._grid, self._dampers = run.codebook, grid, dampers
        self._walker = grid.topology.walker()
        self.width = run.source.n_features  # the values that a step reads of each node

    @abstractmethod
    def take(self, part: Part, rate: float, table: np.ndarray) -> float:
        """Take a step for each row, and return the weighted sum of the BMUs' distances."""

    def write_back(self) -> None:  # noqa: B027
        """Bring the codebook up to date."""


class _DenseSteps(_Steps):
    def __init__(self, run: Run, grid: NeighborhoodTables, dampers: np.ndarray) -> None:
        super().__init__(run, grid, dampers)
        values, metric = run.codebook.values, run.codebook.metric
        precision = run.memory.setdefault("precision", _working_precision(run).char)
        dtype = self.dtype = np.dtype(np.float32 if precision == "f" else np.float64)
        n_tiles, n_features = -(-len(grid.cell_nodes) // LANES), values.shape[1]
        cell_nodes = np.full(n_tiles * LANES, -1, np.int32)
        cell_nodes[: len(grid.cell_nodes)] = grid.cell_nodes

        width = n_features + n_features % 2
        tiles = aligned_empty((n_tiles, width, LANES), dtype)
        tiles[:, n_features:] = 0
        tiles[:, :n_features] = values[cell_nodes].reshape(n_tiles, LANES, -1).swapaxes(1, 2)
        distances, floors, h, by_cell = grid.blank(4, dtype)
        floors[: len(cell_nodes)] = np.where(cell_nodes < 0, np.inf, 0)
        by_cell[grid.node_cells] = dampers
        buffers = np.zeros((2, 2, width), dtype)
        buffers[:, 1, :n_features] = 1
        self._nodes = TiledNodes(
            tiles=tiles,
            cell_nodes=cell_nodes,
            floors=floors,
            dampers=by_cell,
            window=grid.window,
            tolerance=quick_tolerance(width, dtype),
            is_unit=metric.is_unit,
            is_centred=metric.is_centred,
            distances=distances,
            h=h,
            buffers=buffers,
        )

    def take(self, part: Part, rate: float, table: np.ndarray) -> float:
        searcher, weights, rows = part
        X, code = frozen(searcher.values), searcher.metric.code(searcher.has_gaps)
        return train_steps(X, weights, rows, rate, table, self._walker, code, self._nodes)

    def write_back(self) -> None:
        read_tiles(self._nodes.tiles, self._nodes.cell_nodes, self._codebook.values)


def _working_precision(run: Run) -> np.dtype:
    """Return float32 only where it resolves the steps, which freeze far from the origin."""
    source = run.source
    if source.dtype != np.float32:
        return np.dtype(np.float64)
    sample = source.take(np.arange(0, len(source), -(-len(source) // 64)))
    sample = as_dense(sample)
    largest = max(np.abs(run.codebook.values).max(), np.abs(np.nan_to_num(sample)).max())
    sample = np.where(np.isnan(sample), np.nan_to_num(np.fmax.reduce(sample)), sample)
    gaps = np.sort(pdist(sample, "chebyshev"))
    gaps = gaps[gaps > 0]
    grain = gaps[len(gaps) // 50] if len(gaps) else 0.0
    is_resolved = 1e-10 < grain < 1e10 and largest < 1024 * grain
    return np.dtype(np.float32 if is_resolved else np.float64)


class _SparseSteps(_Steps):
    _codebook: ByFeature

    def __init__(self, run: Run, grid: NeighborhoodTables, dampers: np.ndarray) -> None:
        super().__init__(run, grid, dampers)
        X, storage = self._codebook.searcher.values, self._codebook.storage
        metric, n_nodes = self._codebook.metric, len(dampers)
        self._csr, self.width = csr_arrays(X), 20 + 4 * X.nnz // X.shape[0]
        self._nodes = ScaledNodes(
            columns=storage,
            scales=np.ones(n_nodes),
            lengths=self._lengths().copy(),
            dampers=dampers,
            node_cells=grid.node_cells,
            window=grid.window,
            is_unit=metric.is_unit,
            is_tanimoto=metric.code(has_gaps=False) == TANIMOTO,
            dots=np.empty(storage.shape[1]),
            per_node=np.empty(n_nodes),
            h=grid.blank(1, self.dtype)[0],
            dense_row=np.zeros(X.shape[1]),
            dense_node=np.empty(X.shape[1]),
        )

    def take(self, part: Part, rate: float, table: np.ndarray) -> float:
        csr, (_, weights, rows) = self._csr, part
        return train_sparse_steps(csr, weights, rows, rate, table, self._walker, self._nodes)

    def write_back(self) -> None:
        self._codebook.rescale(self._nodes.scales, ends_epoch=True)
        self._nodes.scales[:], self._nodes.lengths[:] = 1, self._lengths()

    def _lengths(self) -> np.ndarray:
        assert self._codebook.columns is not None
        return self._codebook.columns.lengths


class _ScipySteps(_Steps):
    def take(self, part: Part, rate: float, table: np.ndarray) -> float:
        codebook, metric, grid = self._codebook.values, self._codebook.metric, self._grid
        h, error = grid.blank(1, self.dtype)[0], 0.0
        for row in part.rows:
            x = part.searcher.values[row]
            weight = 1.0 if part.weights is None else part.weights[row]
            distances = distances_between(x[None], codebook, metric)[0]
            weigh_cells(table, grid.window, self._walker, grid.node_cells[distances.argmin()], h)
            gains = min(1, rate * weight) * self._dampers * h[grid.node_cells]
            moving = np.flatnonzero(gains)
            codebook[moving] += gains[moving, None] * (x - codebook[moving])
            error += weight * distances.min()
        return error
