"""What the rules need from a codebook in training."""

from abc import ABC, abstractmethod

import numpy as np

from fastsom.rows import Rows
from fastsom.search.products import Columns

Winners = tuple[np.ndarray, np.ndarray]  # each row's node, and its squared distance


class Nodes(ABC):
    """A codebook that the batch rules move through tables of totals.

    A table has a row for each node: `width` sums, then as many masses if the rows have gaps, then
    the node's mass. Each column of sums is spread and blended alone, and linearly.
    """

    values: np.ndarray  # (n_nodes, n_features)
    columns: Columns | None = None  # if `values` is a view of them
    width: int

    def __init__(self, rows: Rows, values: np.ndarray) -> None:
        self.rows, self.values = rows, values

    @abstractmethod
    def settle(self) -> None:
        """Make a start that was written to `values` fit the metric and the data's precision."""

    def restore(self, values: np.ndarray) -> None:
        """Take on the `values` that an epoch ended with, bit for bit, as if they had not moved."""
        self.values[:] = values
        self.shift()

    def winners(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the rows' winners in the codebook at their own precision."""
        return self.rows.winners(self.values.astype(self.rows.dtype, copy=False), rows)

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
    def blend(
        self, totals: np.ndarray, keeps: np.ndarray, gains: np.ndarray, is_last: bool
    ) -> np.ndarray:
        """Set nodes to `keeps` of themselves plus `gains` of their sums, normalised if need be.

        Returns the lengths that they were divided by. `is_last` says that the epoch ends here.
        """

    @abstractmethod
    def shift(self) -> float:
        """Return the mean distance that the nodes have moved since this was last asked."""

    @abstractmethod
    def codebook(self, dtype: np.dtype) -> np.ndarray:
        """Return a C-ordered copy."""
