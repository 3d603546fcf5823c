"""Rows among rows: the neighbour graph and the distances that measures and embeddings share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from fastsom.kernels.every_node import padded
from fastsom.kernels.jit import frozen
from fastsom.kernels.pairs import count_nearer
from fastsom.limits import check_table_size
from fastsom.parallel import Workers, serial_blas
from fastsom.search import EUCLIDEAN, Metric, Searcher, make_searcher, search_rows
from fastsom.search.lookups import nearest_nodes
from fastsom.search.pairs import MeasureAll, SparsePairs, dense_measurer
from fastsom.search.searcher import as_dense, least_first

_BLOCK_VALUES = 2**20
_BLOCK_ROWS = 16, 256  # the least and the most; fixed, so that bits do not depend on the threads
_DENSE_SHARE = 0.15  # of non-zeros; from here on, dense rows are quicker and need no more memory
_ROUNDING = 1e-6  # of a table's largest distance; so far below zero a distance may be

BlockTask = Callable[[slice, np.ndarray], object]


class Neighbors(NamedTuple):
    """The nearest rows of each query, nearest first and the lowest first on a tie.

    Where a given graph has too few, the nearest is repeated at an infinite distance.
    """

    distances: np.ndarray
    rows: np.ndarray

    def as_matrix(self, weights: np.ndarray, n_rows: int) -> sparse.csr_array:
        """Return the (n_queries, n_rows) matrix that has a weight for each neighbour."""
        size, k = self.rows.size, self.rows.shape[1]
        indptr = np.arange(0, size + 1, k, dtype=sparse.get_index_dtype(maxval=size))
        return sparse.csr_array(
            (weights.ravel(), self.rows.flatten(), indptr), (len(self.rows), n_rows)
        )


def prepare(X: Any, has_gaps: bool, metric: Metric, workers: Workers) -> Any:
    """Return checked data as a `Space` holds it, or refuse what has no distances."""
    if metric.is_precomputed:
        if has_gaps:
            raise ValueError(
                "The precomputed X contains NaN, so some distance is unknown. Drop those rows, or "
                "give Isomap or TSNE the known pairs as a sparse matrix."
            )
        if X.min() < -_ROUNDING * X.max():
            raise ValueError("Negative values in data: a precomputed X must hold distances.")
        return X
    if has_gaps:
        raise ValueError("X contains NaN. Fill in missing values first, as SOM.impute does.")
    if sparse.issparse(X) and not takes_sparse(metric):
        raise ValueError(
            f"Sparse X takes the metric 'euclidean' or 'cosine', got {metric.name!r}. "
            "Choose one of them, or pass X.toarray()."
        )
    if not (metric.is_unit or metric.is_layered):
        return X
    searcher = search_rows(metric, X, workers)
    if len(searcher.blank):
        raise ValueError(
            f"Row {searcher.blank[0]} of X has no direction (all zeros for cosine, constant for "
            f"correlation), and so no distances. Drop the {len(searcher.blank)} such rows first."
        )
    return searcher.values


def takes_sparse(metric: Metric) -> bool:
    """Return whether sparse rows can be searched among each other under this metric."""
    return metric.name in ("euclidean", "cosine")


def make_space(X: Any, has_gaps: bool, metric: Metric, workers: Workers) -> "Space":
    """Return the space of checked data."""
    values = prepare(X, has_gaps, metric, workers)
    if metric.is_precomputed:
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed X must be a square table, got shape {X.shape}.")
        if sparse.issparse(X):
            return GraphSpace(X, metric, workers)
        return TableSpace(X, metric, workers, np.arange(len(X)))
    if sparse.issparse(values) and values.nnz < _DENSE_SHARE * math.prod(values.shape):
        return SparseSpace(values, metric, workers)
    values = as_dense(values)
    if metric.missing_param:
        metric = metric.with_scale_of(values, None)
    return DenseSpace(values, metric, workers)


class Space(ABC):
    """Rows to measure and to search among. Queries come from `prepare`, in the same layout."""

    def __init__(self, values: Any, metric: Metric, workers: Workers) -> None:
        self.values, self.metric, self.workers = values, metric, workers
        self._graph = Neighbors(np.empty((0, 0)), np.empty((0, 0), np.int32))

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def n_known(self) -> int:
        """To how many others a typical row has a distance."""
        return len(self) - 1

    def subset(self, rows: np.ndarray) -> Self:
        """Return the space of some of the rows."""
        return type(self)(self.values[rows], self.metric, self.workers)

    def graph(self, k: int) -> Neighbors:
        """Return each row's `k` nearest other rows. The widest graph so far is kept and shared."""
        if k > self._graph.rows.shape[1]:
            check_table_size("neighbour graph", len(self), k, "Use fewer neighbours.")
            self._graph = self._nearest_others(k)
        return Neighbors(*(np.ascontiguousarray(part[:, :k]) for part in self._graph))

    @abstractmethod
    def nearest(self, queries: Any, k: int) -> Neighbors:
        """Return each query's `k` nearest rows."""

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

    @abstractmethod
    def _measurer(self, queries: Any) -> MeasureAll: ...

    def _nearest_others(self, k: int) -> Neighbors:
        found = self.nearest(self.values, k + 1)
        is_self = found.rows == np.arange(len(self))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # it came after k + 1 equal rows
        return Neighbors(*(part[~is_self].reshape(-1, k) for part in found))

    def _in_blocks(
        self, measure: MeasureAll, n_queries: int, task: BlockTask, pair_cost: float = 0
    ) -> None:
        size = int(np.clip(_BLOCK_VALUES // len(self), *_BLOCK_ROWS))

        def run(part: slice) -> None:
            measure(part.start, block := np.empty((part.stop - part.start, len(self))))
            task(part, block)

        workers = self.workers if self.metric.is_thread_safe else Workers(1)
        pair_cost += 5 + (0 if self.metric.is_precomputed else self.values.size / len(self) / 20)
        with serial_blas():
            workers.in_blocks(run, n_queries, size, pair_cost * len(self))


class DenseSpace(Space):
    """The map's own search, with the rows in place of nodes."""

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """See `Space.nearest`."""
        distances, rows = nearest_nodes(self.values, k, self._searcher(queries))
        return Neighbors(distances**2 / 2 if self.metric.is_unit else distances, rows)

    def _searcher(self, queries: np.ndarray) -> Searcher:
        metric = EUCLIDEAN if self.metric.is_unit else self.metric  # they have unit length already
        return make_searcher(metric, queries, self.workers)

    def _measurer(self, queries: Any) -> MeasureAll:
        if self.metric.is_unit or self.metric.name == "euclidean":
            return dense_measurer(queries, self.values)
        add = self._searcher(queries).adder(self.values, np.ones(len(queries)))

        def measure(first: int, out: np.ndarray) -> None:
            squared = np.zeros((len(out), padded(len(self))))
            add(frozen(np.arange(first, first + len(out), dtype=np.int32)), squared)
            out[:] = squared[:, : len(self)]

        return measure


class SparseSpace(Space):
    """Sparse rows, which as a codebook would have to be dense."""

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """See `Space.nearest`."""
        found, squared = np.empty((queries.shape[0], k), np.int32), np.empty((queries.shape[0], k))
        pairs = SparsePairs(queries, self.values)

        def select(part: slice, block: np.ndarray) -> None:
            pairs.select(part.start, block, found[part], squared[part])

        self._in_blocks(pairs.measure_all, len(found), select)
        return Neighbors(self.metric.report(squared), found)

    def _measurer(self, queries: Any) -> MeasureAll:
        return SparsePairs(queries, self.values).measure_all


class TableSpace(Space):
    """A query holds its precomputed distances, and those to these rows are in its `columns`."""

    def __init__(self, values: Any, metric: Metric, workers: Workers, columns: np.ndarray) -> None:
        super().__init__(values, metric, workers)
        self._columns = columns

    def subset(self, rows: np.ndarray) -> Self:
        """See `Space.subset`."""
        return type(self)(self.values[rows], self.metric, self.workers, self._columns[rows])

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """See `Space.nearest`."""
        found, squared = np.empty((len(queries), k), np.int32), np.empty((len(queries), k))

        def select(part: slice, block: np.ndarray) -> None:
            found[part] = least_first(block, k)
            squared[part] = np.take_along_axis(block, found[part], axis=1)

        self.in_blocks(queries, select)
        return Neighbors(np.sqrt(squared), found)

    def _measurer(self, queries: Any) -> MeasureAll:
        def measure(first: int, out: np.ndarray) -> None:
            np.maximum(queries[first : first + len(out), self._columns], 0, out=out)
            np.square(out, out=out)

        return measure


class GraphSpace(Space):
    """A query is a sparse row of the distances to its neighbours. All others are unknown."""

    @property
    def n_known(self) -> int:
        """See `Space.n_known`."""
        own = self.values.tocoo()
        return int(np.median(np.bincount(own.row[own.row != own.col], minlength=len(self))))

    def nearest(self, queries: Any, k: int) -> Neighbors:
        """See `Space.nearest`."""
        return self._least(queries.tocoo(), np.ones(queries.nnz, bool), k)

    def _nearest_others(self, k: int) -> Neighbors:
        edges = self.values.tocoo()
        return self._least(edges, edges.row != edges.col, k)

    def _least(self, edges: sparse.coo_array, is_kept: np.ndarray, k: int) -> Neighbors:
        heads, tails, lengths = edges.row[is_kept], edges.col[is_kept], edges.data[is_kept].clip(0)
        counts = np.bincount(heads, minlength=edges.shape[0])
        if not counts.all():
            raise ValueError(
                f"Row {counts.argmin()} of the precomputed graph has no neighbour. Store the "
                "distances to the nearest few of each row, as kneighbors_graph does."
            )
        order, is_known = np.lexsort((lengths, heads)), np.arange(k) < counts[:, None]
        places = order[(np.cumsum(counts) - counts)[:, None] + np.arange(k) * is_known]
        distances = np.where(is_known, lengths[places].astype(np.float64), np.inf)
        return Neighbors(distances, tails[places].astype(np.int32))

    def _measurer(self, queries: Any) -> MeasureAll:
        raise ValueError(
            "A sparse precomputed X is a neighbour graph, which lacks the distances between most "
            "rows. Isomap, TSNE, neighbors_kept and continuity take it. Otherwise pass the rows "
            "themselves, or the dense table of all their distances."
        )
