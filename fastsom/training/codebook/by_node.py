"""The codebook in training, node by node."""

from functools import partial

import numpy as np

from fastsom.data import Source
from fastsom.kernels.reduce import blend, catch_up
from fastsom.limits import largest_value
from fastsom.search import Metric
from fastsom.search.searcher import Matches, Totals
from fastsom.search.unit import prepare_nodes
from fastsom.training.codebook.base import Codebook


class ByNode(Codebook):
    """In float64, so that small steps add up far from the origin too. See `Codebook`."""

    def __init__(self, source: Source, metric: Metric, n_nodes: int) -> None:
        self.values, self._previous = np.empty((2, n_nodes, source.n_features))
        self.metric, self.dtype, self._workers = metric, source.dtype, source.workers
        self._drifts_off_centre = metric.is_centred and source.has_gaps

    def settle(self) -> None:
        bound = largest_value(self.dtype)
        self.restore(prepare_nodes(np.clip(self.values, -bound, bound), self.metric))

    def restore(self, values: np.ndarray) -> None:
        self.values[:] = self._previous[:] = values

    def totals(self, source: Source, rows: np.ndarray | None, matches: Matches | None) -> Totals:
        return source.totals(self.values, rows, matches)

    def admit(self, totals: Totals, nodes: np.ndarray) -> tuple[Totals, np.ndarray]:
        return totals, self.values[nodes]

    def blend(
        self, totals: Totals, keeps: np.ndarray, gains: np.ndarray, ends_epoch: bool
    ) -> np.ndarray:
        table, lengths = totals.table, np.ones(len(self.values))
        task = partial(blend, self.values, table, keeps, gains, self.metric.is_unit, lengths)
        self._workers.run(task, len(table), 5 + table.shape[1])
        if self._drifts_off_centre:
            self.values[:] = prepare_nodes(self.values, self.metric)
        return lengths

    def end_epoch(self) -> float:
        return catch_up(self._previous, self.values)

    def export(self, dtype: np.dtype | None = None) -> np.ndarray:
        return self.values.astype(self.dtype if dtype is None else dtype)
