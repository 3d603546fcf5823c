"""The search by dot products: of sparse rows, and of any rows for leave-one-out."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsom.kernels.distance import MANHATTAN
from fastsom.kernels.jit import frozen
from fastsom.kernels.leave_one_out import win_by_products
from fastsom.kernels.products import Nodes, measure_sparse_pairs, rank_by_products
from fastsom.kernels.ranking import Ranking
from fastsom.kernels.sparse import PANEL, Csr, multiply, transpose
from fastsom.kernels.unit import measure_lengths
from fastsom.kernels.vector import aligned_empty
from fastsom.parallel import Workers, serial_blas

_BLOCK_VALUES = 2**23  # products that are held at a time, or half a codebook if that is more
_DENSE_ROWS = 256
FEATURE_CHUNK = 1024  # fixed, so that sums over features do not depend on the thread count


def csr_arrays(X: sparse.csr_array) -> Csr:
    """Return a matrix as `fastsom.kernels.sparse` reads it."""
    indptr, indices = X.indptr.astype(np.int64, copy=False), X.indices.astype(np.int32, copy=False)
    return Csr(frozen(indptr), frozen(indices), frozen(X.data))


def blank_columns(n_features: int, n_nodes: int, dtype: np.dtype) -> np.ndarray:
    """Return room for a transposed codebook whose nodes are padded with zeros to whole panels."""
    columns = aligned_empty((n_features, -(-n_nodes // PANEL) * PANEL), dtype)
    columns[:, n_nodes:] = 0
    return columns


def copy_transposed(matrix: np.ndarray, out: np.ndarray, workers: Workers) -> np.ndarray:
    """Write the transpose to `out` and return that. Either may have padding in its rows."""
    workers.run(partial(transpose, frozen(matrix), out), len(matrix), 2 * matrix.shape[1])
    return out


def sum_over_features(
    task: Callable[[np.ndarray, int, int], object], n_features: int, n_nodes: int, workers: Workers
) -> np.ndarray:
    """Add up what ``task(out, start, stop)`` adds to a (2, n_nodes) array, chunk by chunk."""
    parts = np.zeros((-(-n_features // FEATURE_CHUNK), 2, n_nodes))

    def run(part: slice) -> None:
        task(parts[part.start // FEATURE_CHUNK], part.start, part.stop)

    workers.in_blocks(run, n_features, FEATURE_CHUNK, n_nodes)
    return parts.sum(axis=0)


class Columns(NamedTuple):
    """A codebook from `blank_columns`, and its nodes' squared lengths."""

    values: np.ndarray
    lengths: np.ndarray


class ProductSearch:
    """The rows `X` against one codebook, which is a view of `columns` if those are given.

    `metric` is a code of `fastsom.kernels.distance`, other than Chebyshev.
    """

    def __init__(
        self,
        X: Any,
        metric: int,
        workers: Workers,
        codebook: np.ndarray,
        columns: Columns | None = None,
    ) -> None:
        self._X, self._metric, self._workers = X, metric, workers
        self._columns = None if columns is None else columns.values
        n_nodes, dtype = len(codebook), np.result_type(X.dtype, codebook)
        if columns is None:
            self._codebook = frozen(codebook.astype(dtype, copy=False))
            self._lengths = np.empty(n_nodes)
            task = partial(measure_lengths, self._codebook, metric == MANHATTAN, self._lengths)
            workers.run(task, n_nodes, X.shape[1] / 3)
        else:
            self._codebook, self._lengths = codebook, columns.lengths
        self._rounded_lengths = np.full(-(-n_nodes // PANEL) * PANEL, np.inf, dtype)
        self._rounded_lengths[:n_nodes] = np.minimum(self._lengths, 1e38)
        if sparse.issparse(X):
            self._csr = csr_arrays(X)
        else:
            indptr = np.arange(len(X) + 1) * X.shape[1]
            self._csr = Csr(frozen(indptr), frozen(np.empty(0, np.int32)), frozen(X).reshape(-1))

    def nearest(self, rows: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> None:
        """Write the `nearest` nodes of `rows`, and the winners' squared `distances`."""
        self._in_blocks(
            rank_by_products, rows, lambda: (Ranking.empty(nearest.shape[1]), nearest, distances)
        )

    def winners_without_self(
        self,
        rows: np.ndarray,
        make_past: Callable[[], tuple],  # one thread's `past` and `walker`
        winners: np.ndarray,
        distances: np.ndarray,
    ) -> None:
        """Write the leave-one-out `winners` of `rows`, and their plain squared `distances`."""

        def make_rest() -> tuple:
            scratch = np.empty(len(self._lengths)), np.full_like(self._rounded_lengths, np.inf)
            return *make_past(), *scratch, winners, distances

        self._in_blocks(win_by_products, rows, make_rest)

    def measure(self, rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
        """Write the squared distances of `rows` to their rows of `nodes`."""
        measure_sparse_pairs(self._csr, rows, self._nodes(), nodes, out)

    def _nodes(self) -> Nodes:
        scratch = np.zeros(self._X.shape[1])
        return Nodes(self._codebook, self._lengths, self._rounded_lengths, self._metric, scratch)

    def _in_blocks(
        self, choose: Callable[..., None], rows: np.ndarray, make_rest: Callable[[], tuple]
    ) -> None:
        """Pass each block's products to the kernel `choose`, and then what `make_rest` returns."""
        n_columns = len(self._rounded_lengths)
        block_size = max(_BLOCK_VALUES, self._codebook.size // 2) // n_columns + 1
        products = aligned_empty((min(block_size, len(rows)), n_columns), self._codebook.dtype)

        def task(block: np.ndarray, start: int, stop: int) -> None:
            data = self._csr, block[start:stop], self._nodes(), products[start:stop]
            choose(*data, *make_rest())

        for first in range(0, len(rows), block_size):
            block = rows[first : first + block_size]
            self._multiply(block, products)
            self._workers.run(partial(task, block), len(block), 100 + n_columns)

    def _multiply(self, rows: np.ndarray, products: np.ndarray) -> None:
        X, codebook, workers = self._X, self._codebook, self._workers
        n_nodes, row_cost = len(codebook), len(self._csr.data) / X.shape[0]

        def multiply_dense(part: slice) -> None:
            with np.errstate(all="ignore"):  # the kernels do not trust what overflowed
                np.matmul(X[rows[part]], codebook.T, out=products[part, :n_nodes])

        if not sparse.issparse(X):
            with serial_blas():
                workers.in_blocks(multiply_dense, len(rows), _DENSE_ROWS, codebook.size / 40)
        elif self._columns is None and 4 * len(self._csr.data) < X.shape[1]:
            products[:] = np.inf  # for so few rows, measuring every node beats transposing them
        else:
            if self._columns is None:
                blank = blank_columns(X.shape[1], n_nodes, codebook.dtype)
                self._columns = copy_transposed(codebook, blank, workers)
            # A lone panel is contiguous already.
            packs = len(rows) * row_cost > 2 * X.shape[1] and products.shape[1] > PANEL
            columns, n_packed = self._columns, X.shape[1] * packs

            def task(start: int, stop: int) -> None:
                packed = aligned_empty((int(n_packed), PANEL), codebook.dtype)
                is_manhattan = self._metric == MANHATTAN
                multiply(self._csr, rows, columns, is_manhattan, packed, products, start, stop)

            workers.run(task, products.shape[1] // PANEL, len(rows) * (10 + 3 * row_cost))
