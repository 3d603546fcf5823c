"""Winners chosen as if each row were not in the nodes.

With thousands of features a row is nearer to any node that holds a share of it than to the nodes
of its like, and the map freezes. So each row's share of each node is taken out again.

An update sets a node to ``(keep * node + gain * sum(w * h * x)) / length``. A row's share is thus
``gain * w * h / length`` from this epoch, plus ``keep / length`` of its share before. With a
learning rate of 1 nothing is kept; below that, earlier epochs are remembered until they have faded.
A weight above 1 stands for several equal rows, of which one is left out.
"""

import numpy as np

from fastsom.kernels.vector import LANES
from fastsom.search.products import ProductSearch
from fastsom.training.nodes import Nodes, Winners
from fastsom.training.plan import Plan
from fastsom.training.pulls import Pulls

_FADED = 1e-3  # of the newest epoch's share
_FLOAT = np.dtype(np.float64)


class LeaveOneOut:
    """The rows' shares of the nodes in one full-batch run."""

    def __init__(self, nodes: Nodes, weights: np.ndarray | None, plan: Plan) -> None:
        self._nodes, self._pulls = nodes, Pulls(plan)
        self._weights = np.ones(len(nodes.rows)) if weights is None else np.minimum(weights, 1)
        self._epochs: list[tuple] = []  # winners, table, shares, and how much is left of them

    def remember(
        self, winners: np.ndarray, sigma: float, rate: float, kept: np.ndarray, gains: np.ndarray
    ) -> None:
        """Note an update that left `kept` of each node and added `gains` of its spread sum."""
        table = next(self._pulls.tables(np.array([sigma]), _FLOAT))
        older = [
            (*epoch, shares * kept, left * (1 - rate)) for *epoch, shares, left in self._epochs
        ]
        self._epochs = [
            (winners.copy(), table, gains, rate),
            *(e for e in older if e[-1] > _FADED * rate),
        ]

    def winners(self) -> Winners:
        """Return each row's winner, and its plain squared distance."""
        rows, pulls = self._nodes.rows, self._pulls
        codebook = self._nodes.values.astype(rows.dtype, copy=False)
        search = ProductSearch(rows.values, False, rows.workers, codebook, self._nodes.columns)
        found, distances = np.full(len(rows), -1, np.int32), np.zeros(len(rows))
        if not self._epochs:
            search.nearest(rows.placeable, found.reshape(-1, 1), distances)
            return found, distances

        past_winners, tables, gains, _ = zip(*self._epochs, strict=True)
        padded = np.append(tables, np.zeros(LANES))  # vectors read past a table's end
        stacked = padded[:-LANES].reshape(len(tables), -1)
        past = self._weights, pulls.node_cells, np.array(past_winners), stacked, np.array(gains)

        def make_past() -> tuple:
            scratch = pulls.blank(len(tables), _FLOAT)
            return past, pulls.window, pulls.topology.walker(), rows.metric.is_unit, scratch

        search.winners_without_self(rows.placeable, make_past, found, distances)
        return found, distances
