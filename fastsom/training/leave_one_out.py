"""Winners chosen as if each row were not in the nodes.

With thousands of features a row is nearer to any node that holds a share of it than to the nodes
of its like, and the map freezes. So each row's share of each node is taken out again.

An update sets a node to ``(keep * node + gain * sum(w * h * x)) / length``. A row's share is thus
``gain * w * h / length`` from this epoch, plus ``keep / length`` of its share before. With a
learning rate of 1 nothing is kept; below that, earlier epochs are remembered until they have faded.
A weight above 1 stands for several equal rows, of which one is left out.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN
from fastsom.kernels.leave_one_out import PastEpochs, win_among_nearest
from fastsom.kernels.target import LANES
from fastsom.search import Searcher
from fastsom.search.dense import DenseSearcher
from fastsom.search.products import Columns, ProductSearch
from fastsom.search.searcher import Matches
from fastsom.training.batch import Batch, Step
from fastsom.training.neighborhood import NeighborhoodTables
from fastsom.training.run import Run

_FADED = 1e-3  # of the newest epoch's share
_SHORTLISTS = 4, 16  # nearest nodes, each tried for the rows that the last left open
_NODES_FOR_SHORTLISTS = 512
_FLOAT = np.dtype(np.float64)


class _Epoch(NamedTuple):
    """What an earlier epoch put into the nodes."""

    bmus: np.ndarray
    table: np.ndarray  # of the neighbourhood function, without the padding that depends on the CPU
    gains: np.ndarray  # the share of each node that a row still has if its h was 1
    left: float  # how much of the epoch has not yet faded


class LeaveOneOut:
    """The rows' shares of the nodes in one full-batch run, which are kept in the run's memory."""

    def __init__(self, run: Run) -> None:
        self._run, self._tables = run, NeighborhoodTables(run.plan)
        n_nodes, n_weights = len(run.plan.grid), len(self._table(run.plan.sigmas[0, 0]))
        for epoch in self._epochs():  # they may come from a file, and kernels do not check bounds
            shapes = epoch.bmus.shape, epoch.table.shape, epoch.gains.shape
            fits = shapes == ((len(run.all_rows),), (n_weights,), (n_nodes,))
            if not fits or not -1 <= epoch.bmus.min() <= epoch.bmus.max() < n_nodes:
                raise ValueError("The checkpoint does not match these rows. Delete it.")

    def match(self) -> Matches:
        """Return each row's BMU without itself, and its plain squared distance to that node."""
        codebook, epochs = self._run.codebook, self._epochs()
        nodes = codebook.values.astype(codebook.dtype, copy=False)
        tables, gains = [it.table for it in epochs], [it.gains for it in epochs]
        task = partial(_match_block, nodes, codebook.columns, self._tables, tables, gains)
        blocks = self._run.all_rows.reduce(task, operator.add, *(it.bmus for it in epochs))
        return Matches(*map(np.concatenate, zip(*blocks, strict=True)))

    def remember(self, bmus: np.ndarray, batch: Batch, step: Step) -> None:
        """Note an update."""
        older = (
            it._replace(gains=it.gains * step.kept, left=it.left * (1 - batch.rate))
            for it in self._epochs()
        )
        epochs = [_Epoch(bmus, self._table(batch.sigma), step.gains, batch.rate)]
        epochs += [it for it in older if it.left > _FADED * batch.rate]
        self._run.memory["shares"] = list(map(tuple, epochs))  # a file holds plain tuples

    def _epochs(self) -> list[_Epoch]:
        return [_Epoch(*fields) for fields in self._run.memory.get("shares", [])]

    def _table(self, sigma: float) -> np.ndarray:
        return next(self._tables.tables(np.array([sigma]), _FLOAT))[:-LANES]


def _match_block(
    codebook: np.ndarray,
    columns: Columns | None,
    grid: NeighborhoodTables,
    tables: list[np.ndarray],
    gains: list[np.ndarray],
    block: Searcher,
    weights: np.ndarray | None,
    *past_bmus: np.ndarray,
) -> list[Matches]:
    found = Matches(np.full(len(block), -1, np.int32), np.zeros(len(block)))
    products = partial(ProductSearch, block.values, EUCLIDEAN, block.workers, codebook, columns)
    is_tiled = isinstance(block, DenseSearcher)
    if not tables:
        if is_tiled:
            return [block.match(codebook)]
        products().nearest(block.placeable, found.nodes.reshape(-1, 1), found.squared)
        return [found]

    own = np.ones(len(block)) if weights is None else np.minimum(weights, 1)
    padded, rows = np.pad(tables, ((0, 0), (0, LANES))), block.placeable
    past = own, np.array(past_bmus), padded, np.array(gains), grid.node_cells, grid.places

    def make_past() -> tuple:
        scratch = grid.blank(1, _FLOAT)[0]
        return PastEpochs(*past, grid.window, block.metric.is_unit, scratch), grid.topology.walker()

    if is_tiled and len(codebook) >= _NODES_FOR_SHORTLISTS:
        rows = _match_among_nearest(block, codebook, make_past, found)
    if len(rows):
        products().winners_without_self(rows, make_past, *found)
    return [found]


def _match_among_nearest(
    block: Searcher, codebook: np.ndarray, make_past: Callable[[], tuple], found: Matches
) -> np.ndarray:
    """Fill in `found` where a few nearest nodes settle it, and return the other rows."""
    rows, measure = block.placeable, block.measurer(codebook)

    def settle(nearest: np.ndarray, part: slice, members: np.ndarray) -> None:
        distances, shares = np.empty(nearest[part].shape), np.empty(nearest.shape[1])
        measure(members, nearest[part], distances)
        past, walker = make_past()
        win_among_nearest(past, walker, members, nearest[part], distances, shares, *found)

    for k in _SHORTLISTS:
        block.in_chunks(partial(settle, block.nearest(codebook, k, rows)), k, rows)
        if len(rows := rows[found.nodes[rows] < 0]) == 0:
            break
    return rows
