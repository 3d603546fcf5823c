"""The search by dot products: of sparse rows, and of any rows for leave-one-out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.kernels.jit import frozen
from fastsom.kernels.products import measure_sparse_pairs, rank_by_products, win_without_self
from fastsom.kernels.sparse import measure_columns, multiply, transpose
from fastsom.kernels.unit import measure_lengths
from fastsom.kernels.vector import LANES
from fastsom.parallel import Workers, serial_blas

_BLOCK_VALUES = 2**21  # products that a thread holds at a time
_PANEL = 128  # nodes; their part of the frequent features stays in the cache
FEATURE_CHUNK = 1024  # fixed, so that sums over features do not depend on the thread count


def csr_arrays(X: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a matrix as `fastsom.kernels.sparse` reads it."""
    indptr, indices = X.indptr.astype(np.int64, copy=False), X.indices.astype(np.int32, copy=False)
    return frozen(indptr), frozen(indices), frozen(X.data)


def transposed(matrix: np.ndarray, workers: Workers) -> np.ndarray:
    """Return the C-ordered transpose, which is a view of a matrix in Fortran order."""
    if matrix.flags.f_contiguous:
        return matrix.T
    out = np.empty(matrix.shape[::-1], matrix.dtype)
    workers.run(partial(transpose, frozen(matrix), out), len(matrix), 2 * matrix.shape[1])
    return out


def sum_over_features(
    task: Callable[[np.ndarray, int, int], object],
    shape: tuple[int, int],
    workers: Workers,
    cost: float = 0.5,
) -> np.ndarray:
    """Add up what ``task(out, start, stop)`` adds for each node, over chunks of features."""
    n_features, n_nodes = shape
    parts = np.zeros((-(-n_features // FEATURE_CHUNK), n_nodes))

    def run(start: int, stop: int) -> None:
        for at in range(start, stop):
            task(parts[at], at * FEATURE_CHUNK, min((at + 1) * FEATURE_CHUNK, n_features))

    workers.run(run, len(parts), cost * min(n_features, FEATURE_CHUNK) * n_nodes)
    return parts.sum(axis=0)


def squared_lengths(codebook: np.ndarray, workers: Workers) -> np.ndarray:
    """Return each node's squared length, from a codebook in either order."""
    if not codebook.flags.c_contiguous:
        return sum_over_features(
            partial(measure_columns, codebook.T, None), codebook.T.shape, workers
        )
    out = np.empty(len(codebook))
    workers.run(partial(measure_lengths, frozen(codebook), out), len(out), 0.3 * codebook.shape[1])
    return out


class ProductSearch:
    """The rows `X` against one codebook, in C or Fortran order."""

    def __init__(self, X: Any, is_tanimoto: bool, workers: Workers, codebook: np.ndarray) -> None:
        self._X, self._is_tanimoto, self._workers = X, is_tanimoto, workers
        self._codebook = codebook.astype(np.result_type(X.dtype, codebook), copy=False).view()
        self._codebook.flags.writeable = False
        self._lengths = squared_lengths(self._codebook, workers)
        if sparse.issparse(X):
            self._csr, n_terms = csr_arrays(X), np.diff(X.indptr).max()
        else:
            indptr = np.arange(len(X) + 1) * X.shape[1]
            self._csr = frozen(indptr), frozen(np.empty(0, np.int32)), frozen(X).reshape(-1)
            n_terms = X.shape[1]
        # The products' rounding, and that of the float64 lengths.
        self._slack = (n_terms + 8) * float(np.finfo(self._codebook.dtype).eps) + X.shape[
            1
        ] * 2.0**-50

    def nearest(self, rows: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> None:
        """Write the `nearest` nodes of `rows`, and the winners' squared `distances`."""
        self._in_blocks(
            rank_by_products, rows, lambda: (np.empty((2, nearest.shape[1])), nearest, distances)
        )

    def winners_without_self(
        self,
        rows: np.ndarray,
        make_past: Callable[[], tuple],
        winners: np.ndarray,
        distances: np.ndarray,
    ) -> None:
        """Write the leave-one-out `winners` of `rows`, and their plain squared `distances`."""
        self._in_blocks(win_without_self, rows, lambda: (*make_past(), winners, distances))

    def measure(self, first: int, nodes: np.ndarray, out: np.ndarray) -> None:
        """Write the squared distances of the rows from `first` on to their rows of `nodes`."""
        measure_sparse_pairs(self._csr, first, self._nodes(), nodes, out)

    def _nodes(self) -> tuple:
        return self._codebook, self._lengths, self._is_tanimoto, np.zeros(self._X.shape[1])

    def _in_blocks(
        self, choose: Callable[..., None], rows: np.ndarray, make_rest: Callable[[], tuple]
    ) -> None:
        """Pass the products of each block of `rows` to a kernel, with new further arguments."""
        X, codebook, n_nodes = self._X, self._codebook, len(self._codebook)
        n_values, block_size = len(self._csr[2]), max(1, _BLOCK_VALUES // n_nodes)
        # For a few rows, transposing the codebook costs more than measuring every node.
        is_few = sparse.issparse(X) and codebook.flags.c_contiguous and 4 * n_values < X.shape[1]
        columns = (
            frozen(transposed(codebook, self._workers))
            if sparse.issparse(X) and not is_few
            else None
        )

        def task(start: int, stop: int) -> None:
            shape = min(block_size, stop - start), -(-n_nodes // LANES) * LANES
            products = np.empty(shape, codebook.dtype)
            products[:, n_nodes:] = np.inf
            for first in range(start, stop, block_size):
                block = rows[first : min(first + block_size, stop)]
                if is_few:
                    products[:, :n_nodes] = np.inf  # bounds every distance by 0
                elif columns is not None:
                    multiply(self._csr, block, columns, _PANEL, products)
                else:
                    with np.errstate(all="ignore"):  # the kernels do not trust what overflowed
                        np.matmul(X[block], codebook.T, out=products[: len(block), :n_nodes])
                choose(self._csr, block, self._nodes(), self._slack, products, *make_rest())

        with serial_blas():
            self._workers.run(task, len(rows), n_nodes * (1 + 0.05 * n_values / X.shape[0]))
