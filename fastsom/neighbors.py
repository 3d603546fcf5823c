"""Rows among rows: the neighbour graph and the distances that measures and embeddings share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from fastsom.kernels.every_node import padded
from fastsom.kernels.jit import frozen
from fastsom.kernels.pairs import count_nearer
from fastsom.parallel import Workers, serial_blas
from fastsom.rows import Metric, Rows, make_rows
from fastsom.search.pairs import MeasureAll, SparsePairs, dense_measurer

PRECOMPUTED = Metric("precomputed")
_EUCLIDEAN = Metric("euclidean")
_BLOCK_VALUES = 2**20
_BLOCK_ROWS = 16, 256  # the least and the most; fixed, so that bits do not depend on the threads
_DENSE_SHARE = 0.15  # of non-zeros; from here on, dense rows are quicker and need no more memory

BlockTask = Callable[[slice, np.ndarray], object]


class Neighbors(NamedTuple):
    """The nearest rows of each query, nearest first and the lowest first on a tie."""

    distances: np.ndarray
    rows: np.ndarray

    def as_matrix(self, weights: np.ndarray, n_rows: int) -> sparse.csr_array:
        """Return the (n_queries, n_rows) matrix that has a weight for each neighbour."""
        size, k = self.rows.size, self.rows.shape[1]
        indptr = np.arange(0, size + 1, k, dtype=sparse.get_index_dtype(maxval=size))
        return sparse.csr_array(
            (weights.ravel(), self.rows.flatten(), indptr), (len(self.rows), n_rows)
        )


def check_metric(name: str | Callable[..., float], params: dict[str, Any] | None) -> Metric:
    """Return the metric that a user names, which may be "precomputed"."""
    return PRECOMPUTED if name == PRECOMPUTED.name else Metric.checked(name, params)


def prepare(X: Any, has_gaps: bool, metric: Metric, workers: Workers) -> Any:
    """Return checked data as a `Space` holds it, or refuse what has no distances."""
    if has_gaps:
        raise ValueError("X contains NaN. Fill in missing values first, as SOM.impute does.")
    if sparse.issparse(X) and metric.name not in ("euclidean", "cosine"):
        raise ValueError(
            f"Sparse X takes the metric 'euclidean' or 'cosine', got {metric.name!r}. "
            "Choose one of them, or pass X.toarray()."
        )
    if metric == PRECOMPUTED and X.min() < 0:
        raise ValueError("Negative values in data: a precomputed X must hold distances.")
    if not metric.is_unit:
        return X
    rows = make_rows(X, metric, workers)
    if len(rows.blank):
        raise ValueError(
            f"Row {rows.blank[0]} of X has no direction (all zeros for cosine, constant for "
            f"correlation), and so no distances. Drop the {len(rows.blank)} such rows first."
        )
    return rows.values


def make_space(X: Any, has_gaps: bool, metric: Metric, workers: Workers) -> "Space":
    """Return the space of checked data."""
    values = prepare(X, has_gaps, metric, workers)
    if sparse.issparse(values) and values.nnz >= _DENSE_SHARE * math.prod(values.shape):
        values = values.toarray()
    if metric == PRECOMPUTED:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed X must be a square table, got shape {X.shape}.")
        return Space(values, metric, workers, np.arange(len(X)))
    if metric.missing_param:
        metric = metric.with_scale_of(values, None)
    return Space(values, metric, workers)


class Space:
    """Rows to measure and to search among. Queries come from `prepare`, in the same layout.

    With a precomputed metric, a query holds its distances, and those to these rows are in its
    `columns`.
    """

    def __init__(
        self, values: Any, metric: Metric, workers: Workers, columns: np.ndarray | None = None
    ) -> None:
        self.values, self.metric, self.workers, self.columns = values, metric, workers, columns
        self._graph = Neighbors(np.empty((0, 0)), np.empty((0, 0), np.int32))

    def __len__(self) -> int:
        return self.values.shape[0]

    def subset(self, rows: np.ndarray) -> Self:
        """Return the space of some of the rows."""
        columns = None if self.columns is None else self.columns[rows]
        return type(self)(self.values[rows], self.metric, self.workers, columns)

    def graph(self, k: int) -> Neighbors:
        """Return each row's `k` nearest other rows. The widest graph so far is kept and shared."""
        if k > self._graph.rows.shape[1]:
            found = self.nearest(self.values, k + 1)
            is_self = found.rows == np.arange(len(self))[:, None]
            is_self[:, -1] |= ~is_self.any(axis=1)  # it came after k + 1 equal rows
            self._graph = Neighbors(*(part[~is_self].reshape(-1, k) for part in found))
        return Neighbors(*(np.ascontiguousarray(part[:, :k]) for part in self._graph))

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """Return each query's `k` nearest rows."""
        if self.columns is None and not sparse.issparse(queries):
            rows = self._as_rows(queries)
            found = rows.nearest(self.values, k)
            distances = rows.distances(self.values, found)
            return Neighbors(distances**2 / 2 if self.metric.is_unit else distances, found)
        found, squared = np.empty((queries.shape[0], k), np.int32), np.empty((queries.shape[0], k))
        pairs = SparsePairs(queries, self.values) if self.columns is None else None

        def select(part: slice, block: np.ndarray) -> None:
            if pairs:
                pairs.select(part.start, block, found[part], squared[part])
            else:
                found[part] = block.argsort(kind="stable")[:, :k]
                squared[part] = np.take_along_axis(block, found[part], axis=1)

        self._in_blocks(pairs.measure_all if pairs else self._measurer(queries), len(found), select)
        return Neighbors(self.metric.report(squared), found)

    def in_blocks(self, queries: Any, task: BlockTask, pair_cost: float = 0) -> None:
        """Call `task` on threads, with slices of the queries and their squared distances.

        `pair_cost` is the rough nanoseconds that it spends on a distance.
        """
        self._in_blocks(self._measurer(queries), queries.shape[0], task, pair_cost)

    def ranks(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return the places of each of `rows`' `targets` among its neighbours, from 1."""
        out = np.empty(targets.shape, np.int64)

        def task(part: slice, block: np.ndarray) -> None:
            block[np.arange(len(block)), rows[part]] = -1
            count_nearer(block, frozen(targets[part]), out[part])

        queries = self.values if len(rows) == len(self) else self.values[rows]
        self.in_blocks(queries, task, targets.shape[1] / 8)
        return out

    def _as_rows(self, queries: np.ndarray) -> Rows:
        return make_rows(queries, _EUCLIDEAN if self.metric.is_unit else self.metric, self.workers)

    def _measurer(self, queries: Any) -> MeasureAll:
        if self.columns is not None:
            return lambda first, out: np.square(
                queries[first : first + len(out), self.columns], out=out, dtype=np.float64
            )
        if sparse.issparse(queries):
            return SparsePairs(queries, self.values).measure_all
        if self.metric.is_unit or self.metric == _EUCLIDEAN:
            return dense_measurer(queries, self.values)
        add = self._as_rows(queries).adder(self.values, np.ones(len(queries)))

        def measure(first: int, out: np.ndarray) -> None:
            squared = np.zeros((len(out), padded(len(self))))
            add(frozen(np.arange(first, first + len(out), dtype=np.int32)), squared)
            out[:] = squared[:, : len(self)]

        return measure

    def _in_blocks(
        self, measure: MeasureAll, n_queries: int, task: BlockTask, pair_cost: float = 0
    ) -> None:
        size = int(np.clip(_BLOCK_VALUES // len(self), *_BLOCK_ROWS))

        def run(part: slice) -> None:
            measure(part.start, block := np.empty((part.stop - part.start, len(self))))
            task(part, block)

        # A user's function may not be safe to call from several threads.
        workers = Workers(1) if callable(self.metric.name) else self.workers
        pair_cost += 5 + self.values.size / len(self) / 20 * (self.columns is None)
        with serial_blas():
            workers.in_blocks(run, n_queries, size, pair_cost * len(self))
