"""What the rules need from a codebook in training."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from fastsom.data import Source
from fastsom.search import Metric, lookups
from fastsom.search.products import Columns
from fastsom.search.searcher import Matches, Totals


class Codebook(ABC):
    """Nodes that the batch rules move by `Totals`, of which each column is spread linearly."""

    values: np.ndarray  # (n_nodes, n_features)
    metric: Metric
    dtype: np.dtype  # of the rows, and so of the fitted map
    columns: Columns | None = None  # if `values` is a view of them

    @abstractmethod
    def settle(self) -> None:
        """Make nodes that were written to `values` fit the metric and the rows' precision."""

    @abstractmethod
    def restore(self, values: np.ndarray) -> None:
        """Take on the `values` that an epoch ended with, bit for bit."""

    @abstractmethod
    def totals(self, source: Source, rows: np.ndarray | None, matches: Matches | None) -> Totals:
        """Return `Source.totals`, in the form that `blend` takes."""

    @abstractmethod
    def admit(self, totals: Totals, nodes: np.ndarray) -> tuple[Totals, np.ndarray]:
        """Return `totals` in a form that can hold the present values of `nodes`, and those."""

    @abstractmethod
    def blend(
        self, totals: Totals, keeps: np.ndarray, gains: np.ndarray, ends_epoch: bool
    ) -> np.ndarray:
        """Set nodes to `keeps` of themselves plus `gains` of their sums, normalised if need be.

        Returns the lengths that they were divided by.
        """

    @abstractmethod
    def end_epoch(self) -> float:
        """Return the mean distance that the nodes have moved in this epoch."""

    @abstractmethod
    def export(self, dtype: np.dtype | None = None) -> np.ndarray:
        """Return a C-ordered copy, by default in the rows' precision."""

    def bmu_finder(self) -> Callable[..., np.ndarray]:
        """Return ``find(searcher, rows=None)``, which gives BMUs among the exported nodes."""
        return partial(lookups.bmus, self.export())
