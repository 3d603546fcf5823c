"""Winners chosen as if each row were not in the nodes.

With thousands of features a row is nearer to any node that holds a share of it than to the nodes
of its like, and the map freezes. So each row's share of each node is taken out again.

An update sets a node to ``(keep * node + gain * sum(w * h * x)) / length``. A row's share is thus
``gain * w * h / length`` from this epoch, plus ``keep / length`` of its share before. With a
learning rate of 1 nothing is kept; below that, earlier epochs are remembered until they have faded.
A weight above 1 stands for several equal rows, of which one is left out.
"""

import operator
from functools import partial

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN
from fastsom.kernels.target import LANES
from fastsom.rows import Rows
from fastsom.search.products import Columns, ProductSearch
from fastsom.training.nodes import Nodes, Winners
from fastsom.training.plan import Plan
from fastsom.training.pulls import Pulls

_FADED = 1e-3  # of the newest epoch's share
_FLOAT = np.dtype(np.float64)


class LeaveOneOut:
    """The rows' shares of the nodes in one full-batch run, which are kept in `past`."""

    def __init__(self, nodes: Nodes, weights: np.ndarray | None, plan: Plan, past: list) -> None:
        self._nodes, self._weights, self._pulls = nodes, weights, Pulls(plan)
        self._epochs: list[tuple] = past  # winners, table, shares, and how much is left of them
        for winners, table, shares, _ in past:  # from a file, and kernels do not check bounds
            sizes = len(nodes.rows), len(self._table(plan.sigmas[0, 0]))
            fits = (len(winners), len(table), len(shares)) == (*sizes, len(plan.grid))
            if not fits or not -1 <= winners.min() <= winners.max() < len(plan.grid):
                raise ValueError("The checkpoint does not match these rows. Delete it.")

    def remember(
        self, winners: np.ndarray, sigma: float, rate: float, kept: np.ndarray, gains: np.ndarray
    ) -> None:
        """Note an update that left `kept` of each node and added `gains` of its spread sum."""
        older = [
            (*epoch, shares * kept, left * (1 - rate)) for *epoch, shares, left in self._epochs
        ]
        self._epochs[:] = [
            (winners.copy(), self._table(sigma), gains, rate),
            *(e for e in older if e[-1] > _FADED * rate),
        ]

    def winners(self) -> Winners:
        """Return each row's winner, and its plain squared distance."""
        nodes = self._nodes
        codebook = nodes.values.astype(nodes.rows.dtype, copy=False)
        past_winners, tables, gains = ([epoch[at] for epoch in self._epochs] for at in range(3))
        task = partial(_winners, codebook, nodes.columns, self._pulls, tables, gains)
        parts = nodes.rows.fold(task, operator.add, self._weights, *past_winners)
        found, distances = map(np.concatenate, zip(*parts, strict=True))
        return found, distances

    def _table(self, sigma: float) -> np.ndarray:
        """Return the weights without their padding, which depends on the CPU."""
        return next(self._pulls.tables(np.array([sigma]), _FLOAT))[:-LANES]


def _winners(
    codebook: np.ndarray,
    columns: Columns | None,
    pulls: Pulls,
    tables: list[np.ndarray],
    gains: list[np.ndarray],
    rows: Rows,
    weights: np.ndarray | None,
    *past_winners: np.ndarray,
) -> list[Winners]:
    """Return the winners of one block."""
    search = ProductSearch(rows.values, EUCLIDEAN, rows.workers, codebook, columns)
    found, distances = np.full(len(rows), -1, np.int32), np.zeros(len(rows))
    if not tables:
        search.nearest(rows.placeable, found.reshape(-1, 1), distances)
        return [(found, distances)]

    own = np.ones(len(rows)) if weights is None else np.minimum(weights, 1)
    stacked = np.pad(tables, ((0, 0), (0, LANES)))
    past = own, pulls.node_cells, np.array(past_winners), stacked, np.array(gains)

    def make_past() -> tuple:
        scratch = pulls.blank(len(tables), _FLOAT)
        return past, pulls.window, pulls.topology.walker(), rows.metric.is_unit, scratch

    search.winners_without_self(rows.placeable, make_past, found, distances)
    return [(found, distances)]
