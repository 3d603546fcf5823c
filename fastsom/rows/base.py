"""What every form of data offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fastsom.kernels.every_node import padded
from fastsom.kernels.jit import frozen
from fastsom.parallel import Workers
from fastsom.rows.metric import Metric

Measure = Callable[[int, np.ndarray, np.ndarray], object]
Adder = Callable[[np.ndarray, np.ndarray], object]
Result = TypeVar("Result")

_CHUNK_COST = 5e5  # rough nanoseconds; so few distances stay in the cache
_PAIRS_PER_COST = 4  # measured against all nodes, for the cost of one that is picked out


class Rows(ABC):
    """Checked rows under a metric.

    Attributes
    ----------
    values : ndarray or csr_array, shape (n_samples, n_features)
        The rows, at unit length where the metric asks for it and they are held whole.
    blank : ndarray of int
        The rows that have no winner: those with nothing observed, or with no direction.
    has_gaps : bool
        Whether values may be NaN.
    is_held : bool
        Whether `values` is in this process's memory. If not, nothing may take all rows at once, and
        weights of None stand for those that the rows themselves know: at least, 0 for blank rows.
    """

    is_held = True

    def __init__(
        self,
        values: Any,
        metric: Metric,
        workers: Workers,
        blank: np.ndarray,
        has_gaps: bool = False,
    ) -> None:
        self.values, self.metric, self.workers = values, metric, workers
        self.blank, self.has_gaps = blank, has_gaps
        self.n_features, self.dtype = values.shape[1], values.dtype

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def placeable(self) -> np.ndarray:
        """The rows that have a winner."""
        rows = np.arange(len(self), dtype=np.int32)
        return np.delete(rows, self.blank) if len(self.blank) else rows

    @abstractmethod
    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's `k` nearest nodes or -1, in an array that the next search may reuse.

        If `rows` is given, which must not be blank, only those rows of the result are filled in.
        """

    @abstractmethod
    def measurer(self, codebook: np.ndarray) -> Measure:
        """Return ``measure(first, nodes, out)``, which threads may call at once.

        It writes the squared distances from the rows from `first` on to their rows of `nodes`, and
        NaN for node -1. Between unit rows they are Euclidean.
        """

    @abstractmethod
    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """Find the winners of a `batch` of rows (None: all), and add the rows up by winner.

        Returns a float64 table with a row for each node: the weighted sum of its rows, then if
        `has_gaps` each feature's mass, then its mass. Also the weighted sum of the distances.
        """

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """Return ``add(rows, out)``, which threads may call at once.

        It adds the squared distances from `rows` to all nodes, times each row's gain. The rows of
        `out` are `padded`. A row without gain adds nothing, and may be blank.
        """
        measure, every = self.measurer(codebook), np.arange(len(codebook), dtype=np.int32)

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            squared = np.empty((len(rows), len(codebook)))
            starts = np.flatnonzero(np.diff(rows) != 1) + 1
            for first, run in zip(rows[[0, *starts]], np.split(squared, starts), strict=True):
                measure(int(first), np.tile(every, (len(run), 1)), run)
            out[:, : len(codebook)] += weighted(squared, gains[rows])

        return add

    def against_all(
        self,
        codebook: np.ndarray,
        task: Callable[[np.ndarray, np.ndarray], object],
        rows: np.ndarray,
    ) -> None:
        """Share out ``task(members, squared)`` for a few of `rows` at a time, which are not blank.

        It gets their squared distances to all nodes, `padded` with infinity.
        """
        add = self.adder(codebook, np.ones(len(self)))
        rows = frozen(rows.astype(np.int32, copy=False))

        def run(part: slice) -> None:
            squared = np.zeros((len(rows[part]), padded(len(codebook))))
            add(rows[part], squared)
            squared[:, len(codebook) :] = np.inf
            task(rows[part], squared)

        self.in_chunks(run, len(codebook) // _PAIRS_PER_COST + 1, len(rows))

    def all_distances(self, codebook: np.ndarray) -> np.ndarray:
        """Return the distances from each row to each node, with NaN for a blank row."""
        out = np.full((len(self), len(codebook)), np.nan)

        def task(members: np.ndarray, squared: np.ndarray) -> None:
            out[members] = self.metric.report(squared[:, : len(codebook)])

        self.against_all(codebook, task, self.placeable)
        return out

    def per_row(
        self, task: Callable[["Rows"], Any], shape: tuple[int, ...], dtype: DTypeLike
    ) -> Any:
        """Return ``task(rows)``, which has an entry of this `shape` and `dtype` for each row.

        The task gets rows that kernels can read, and so may be called for each of many blocks.
        """
        return task(self)

    def fold(
        self,
        task: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        weights: np.ndarray | None,
        *columns: np.ndarray,
    ) -> Result:
        """Return ``task(rows, weights, *columns)``, where each column has an entry for each row.

        If there are many blocks, each gets its part of those, and neighbours' results are combined.
        """
        return task(self, weights, *columns)

    def count(self, weights: np.ndarray | None) -> int:
        """Return the number of rows that have weight."""
        return len(self) - len(self.blank) if weights is None else int(np.count_nonzero(weights))

    def total_weight(self, weights: np.ndarray | None) -> float:
        """Return the weight of all rows."""
        return float(self.count(None) if weights is None else weights.sum())

    def n_samples(self, weights: np.ndarray | None) -> float:
        """Return the data's size: weights above 1 are repeats, and those below make it no less."""
        return max(self.total_weight(weights), self.count(weights))

    def at_shares(self, shares: np.ndarray, weights: np.ndarray | None) -> Any:
        """Take the rows at the given shares, from 0 up to 1, of the way through all weight."""
        if weights is not None:
            ends = np.cumsum(weights)
            marks = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
            return self.take(np.searchsorted(ends, marks, side="right"))
        ranks = np.minimum(shares * self.count(None), self.count(None) - 1).astype(np.intp)
        ranks_of_blank = self.blank - np.arange(len(self.blank))
        return self.take(ranks + np.searchsorted(ranks_of_blank, ranks, side="right"))

    def shuffled(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` random orders of ascending `rows`, one below the other."""
        orders = np.tile(rows.astype(np.intp), (count, 1))  # shuffles faster as intp
        return rng.permuted(orders, axis=1, out=orders).astype(np.int32)

    def carry_on(self, winners: np.ndarray, lessons: dict) -> None:  # noqa: B027
        """Offer places in which searches find and leave what speeds them up, and outlasts the rows.

        `winners` has these rows' last ones as int32, or -1. `lessons` may come from other blocks.
        """

    def take(self, rows: np.ndarray | slice) -> Any:
        """Return some rows, as nodes are means of them."""
        return self.values[rows]

    def in_memory(
        self, rows: np.ndarray, weights: np.ndarray | None
    ) -> Iterator[tuple["Rows", np.ndarray | None, np.ndarray]]:
        """Yield `rows` in their order as parts that kernels can read: data, weights and rows."""
        yield self, weights, rows

    def winners(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's nearest node, as `nearest` does."""
        return self.nearest(codebook, 1, rows).ravel()

    def distances(self, codebook: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return the distances from each row to its row of `nodes`, with NaN for node -1."""
        out, measure = np.empty(nodes.shape), self.measurer(codebook)

        def task(part: slice) -> None:
            measure(part.start, nodes[part], out[part])
            self.metric.report(out[part])

        self.in_chunks(task, nodes.shape[1])
        return out

    def in_chunks(
        self, task: Callable[[slice], object], n_pairs: int, n_rows: int | None = None
    ) -> None:
        """Share out a `task` that measures `n_pairs` nodes for each row of a slice of `n_rows`.

        The slices do not depend on the thread count.
        """
        n_rows = len(self) if n_rows is None else n_rows
        row_cost = max(n_pairs, 1) * (10 + 0.15 * self._values_per_row)
        self.workers.in_blocks(task, n_rows, max(1, int(_CHUNK_COST / row_cost)), row_cost)

    @property
    def _values_per_row(self) -> float:
        return self.values.size / len(self)

    def total_error(self, squared: np.ndarray, weights: np.ndarray | None) -> float:
        """Return the weighted sum of all rows' distances, from their squares."""
        distances = self.metric.report(squared.copy())
        return float((distances if weights is None else distances * weights).sum())


def weighted(squared: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale rows of distances in place. Those without gain become 0, whatever they held."""
    squared[gains == 0] = 0
    squared *= gains[:, None]
    return squared


def least_first(squared: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of each row's `k` least values, the lowest first on a tie."""
    return squared.argmin(axis=1)[:, None] if k == 1 else squared.argsort(kind="stable")[:, :k]


def count_hits(codebook: np.ndarray, rows: Rows, weights: np.ndarray | None) -> np.ndarray:
    """Search the rows, and return `count_wins`."""
    return count_wins(rows.winners(codebook), weights, len(codebook))


def count_wins(winners: np.ndarray, weights: np.ndarray | None, n_nodes: int) -> np.ndarray:
    """Return the weight that each node wins."""
    return np.bincount(winners + 1, weights, n_nodes + 1)[1:]
