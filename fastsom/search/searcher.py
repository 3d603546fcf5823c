"""What every searcher offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsom.kernels.every_node import padded
from fastsom.kernels.jit import frozen
from fastsom.parallel import Workers
from fastsom.search.metric import Metric

Measure = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
Adder = Callable[[np.ndarray, np.ndarray], object]

NO_ROWS = np.empty(0, np.intp)
_CHUNK_COST = 5e5  # rough nanoseconds; the distances of so short a task stay in the cache
_PAIRS_PER_COST = 4  # against all nodes, this many pairs cost as much as one that is picked out


class Matches(NamedTuple):
    """Each row's BMU, and its squared distance to that node."""

    nodes: np.ndarray
    squared: np.ndarray


@dataclass(frozen=True)
class Totals:
    """Rows added up by their BMU, and the weighted sum of their distances to it.

    `table` has a row for each node: `width` sums, then a mass for each of them if the rows have
    gaps, and last the node's mass.
    """

    table: np.ndarray
    width: int
    error: float

    @property
    def sums(self) -> np.ndarray:
        """A view of the weighted sums."""
        return self.table[:, : self.width]

    @property
    def masses(self) -> np.ndarray:
        """A view of the weight behind the sums: one column, or one for each sum."""
        has_gaps = self.table.shape[1] > self.width + 1
        return self.table[:, self.width : -1 if has_gaps else None]

    def __add__(self, other: "Totals") -> "Totals":
        narrow, wide = sorted((self.table, other.table), key=np.size)
        if narrow.shape != wide.shape:  # without gaps, each feature has the node's whole mass
            narrow = np.pad(narrow, ((0, 0), (0, self.width)), "edge")
        return Totals(narrow + wide, self.width, self.error + other.error)


class Part(NamedTuple):
    """Some rows of a searcher, in the order in which to take them."""

    searcher: "Searcher"
    weights: np.ndarray | None  # of all the searcher's rows; None if each is 1
    rows: np.ndarray


class Searcher(ABC):
    """A block of checked rows under a metric.

    Where a method takes `rows`, they are int32 and not blank, and the result has an entry for each
    of them. None stands for all rows, the blank ones included.

    Attributes
    ----------
    values : ndarray or csr_array, shape (n_rows, n_features)
    blank : ndarray of int
        The rows that have no BMU: those with nothing observed, or with no direction.
    has_gaps : bool
        Whether values may be NaN.
    """

    _summer: "Searcher"  # the same rows under a compiled metric, for the default `totals`

    def __init__(
        self,
        values: Any,
        metric: Metric,
        workers: Workers,
        blank: np.ndarray = NO_ROWS,
        has_gaps: bool = False,
    ) -> None:
        self.values, self.metric, self.workers = values, metric, workers
        self.blank, self.has_gaps = blank, has_gaps
        self.n_features, self.dtype = values.shape[1], values.dtype

    def __len__(self) -> int:
        return self.values.shape[0]

    @cached_property
    def placeable(self) -> np.ndarray:
        """The rows that have a BMU."""
        rows = np.arange(len(self), dtype=np.int32)
        return np.delete(rows, self.blank) if len(self.blank) else rows

    @abstractmethod
    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's `k` nearest nodes, or -1 for a blank row."""

    @abstractmethod
    def measurer(self, codebook: np.ndarray) -> Measure:
        """Return ``measure(rows, nodes, out)``, which threads may call at once.

        It writes the squared distances from each of `rows` to its row of `nodes`, and NaN for node
        -1. Between unit rows they are Euclidean.
        """

    def bmus(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return each row's nearest node."""
        return self.nearest(codebook, 1, rows).ravel()

    def match(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> Matches:
        """Return the BMUs for training, which rounds the codebook to the rows' precision."""
        nodes = self.nearest(codebook.astype(self.dtype, copy=False), 1, rows)
        return Matches(nodes.ravel(), self._measure(codebook, nodes, rows, np.asarray).ravel())

    def totals(
        self,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        rows: np.ndarray | None = None,
        matches: Matches | None = None,
    ) -> Totals:
        """Add up the rows by their BMUs, which are searched for unless `matches` gives them."""
        matches = matches or self.match(codebook, rows)
        totals = self._summer.totals(codebook, weights, rows, matches)
        return replace(totals, error=self.total_error(matches, weights, rows))

    def total_error(
        self, matches: Matches, weights: np.ndarray | None, rows: np.ndarray | None
    ) -> float:
        """Return the weighted sum of the distances."""
        distances = self.metric.report(matches.squared.copy())
        return weighted_sum(distances, None if weights is None else at_rows(weights, rows))

    def distances(
        self, codebook: np.ndarray, nodes: np.ndarray, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the distances from each row to its row of `nodes`, with NaN for node -1."""
        return self._measure(codebook, nodes, rows, self.metric.report)

    def squared_distances(self, codebook: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Like `distances`, as `measurer` gives them, but finite, and 0 for node -1."""
        squared = self._measure(codebook, nodes, None, np.asarray)
        return np.nan_to_num(squared, copy=False, posinf=1e300)

    def take(self, rows: np.ndarray | slice) -> Any:
        """Return these rows in the codebook's space: at unit length under cosine."""
        return self.values[rows]

    def parts_for_steps(self, weights: np.ndarray | None, rows: np.ndarray) -> Iterator[Part]:
        """Yield `rows` in their order, in a form that the stochastic rule can read."""
        yield Part(self, weights, rows)

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """Return ``add(rows, out)``, which threads may call at once.

        It adds the squared distances from `rows` to all nodes, times each row's gain. The rows of
        `out` are `padded`. A row without gain adds nothing, and may be blank.
        """
        measure, every = self.measurer(codebook), np.arange(len(codebook), dtype=np.int32)

        def add(rows: np.ndarray, out: np.ndarray) -> None:
            squared = np.empty((len(rows), len(codebook)))
            measure(rows, np.tile(every, (len(rows), 1)), squared)
            out[:, : len(codebook)] += weighted(squared, gains[rows])

        return add

    def against_all(
        self, codebook: np.ndarray, task: Callable[[slice, np.ndarray], object], rows: np.ndarray
    ) -> None:
        """Call ``task(part, squared)`` on threads, for a slice of `rows` at a time.

        It gets their squared distances to all nodes, `padded` with infinity.
        """
        add = self.adder(codebook, np.ones(len(self)))

        def run(part: slice, members: np.ndarray) -> None:
            squared = np.zeros((len(members), padded(len(codebook))))
            add(members, squared)
            squared[:, len(codebook) :] = np.inf
            task(part, squared)

        self.in_chunks(run, len(codebook) // _PAIRS_PER_COST + 1, rows)

    def all_distances(self, codebook: np.ndarray) -> np.ndarray:
        """Return the distances from each row to each node, with NaN for a blank row."""
        out = np.full((len(self), len(codebook)), np.nan)

        def task(part: slice, squared: np.ndarray) -> None:
            out[self.placeable[part]] = self.metric.report(squared[:, : len(codebook)])

        self.against_all(codebook, task, self.placeable)
        return out

    def in_chunks(
        self,
        task: Callable[[slice, np.ndarray], object],
        n_pairs: int,
        rows: np.ndarray | None = None,
    ) -> None:
        """Call ``task(part, rows[part])`` on threads. It measures `n_pairs` nodes for each row.

        The slices do not depend on the thread count.
        """

        def run(part: slice) -> None:
            own = np.arange(part.start, part.stop, dtype=np.int32) if rows is None else rows[part]
            task(part, frozen(own))

        row_cost = max(n_pairs, 1) * (10 + 0.15 * self._values_per_row)
        size = max(1, int(_CHUNK_COST / row_cost))
        self.workers.in_blocks(run, len(self if rows is None else rows), size, row_cost)

    @property
    def _values_per_row(self) -> float:
        return self.values.size / len(self)

    def _measure(
        self, codebook: np.ndarray, nodes: np.ndarray, rows: np.ndarray | None, finish: Callable
    ) -> np.ndarray:
        out, measure = np.empty(nodes.shape), self.measurer(codebook)

        def task(part: slice, members: np.ndarray) -> None:
            measure(members, nodes[part], out[part])
            finish(out[part])

        self.in_chunks(task, nodes.shape[1], rows)
        return out

    def _chosen(self, rows: np.ndarray | None) -> np.ndarray:
        """Return the rows to search."""
        return self.placeable if rows is None else rows

    def _with_blank(self, found: np.ndarray, rows: np.ndarray | None, fill: int = -1) -> np.ndarray:
        """Turn a result for the `_chosen` rows into that for `rows`."""
        if rows is not None or len(self.blank) == 0:
            return found
        return np.insert(found, self.blank - np.arange(len(self.blank)), fill, axis=0)


def as_dense(values: Any) -> np.ndarray:
    """Return an array, or a sparse one made dense."""
    return values.toarray() if sparse.issparse(values) else values


def at_rows(values: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
    """Return the entries of `rows`, or all for None."""
    return values if rows is None else values.take(rows, axis=0)


def weighted(squared: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale rows of distances in place. Those without gain become 0, whatever they held."""
    squared[gains == 0] = 0
    squared *= gains[:, None]
    return squared


def weighted_sum(values: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the weighted sum, in which a value without weight may be NaN or infinite."""
    return float((values if weights is None else np.where(weights > 0, values, 0) * weights).sum())


def least_first(squared: np.ndarray, k: int) -> np.ndarray:
    """Return the columns of each row's `k` least values, the lowest first on a tie."""
    return squared.argmin(axis=1)[:, None] if k == 1 else squared.argsort(kind="stable")[:, :k]
