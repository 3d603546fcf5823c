"""Rows against rows: all Euclidean distances a block at a time, and the search of sparse rows."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from fastsom.kernels.jit import frozen
from fastsom.kernels.pairs import (
    CANCELLED,
    finish_dense,
    measure_listed,
    measure_sparse,
    select_sparse,
)
from fastsom.kernels.sparse import Csr
from fastsom.parallel import Workers
from fastsom.search.frame import median_row
from fastsom.search.products import csr_arrays

# Writes the squared distances from the queries from `first` on to all rows. Threads may share it.
MeasureAll = Callable[[int, np.ndarray], object]


def dense_measurer(queries: np.ndarray, X: np.ndarray) -> MeasureAll:
    """Return the measure of dense rows, by BLAS."""
    centre = median_row(X).astype(np.float64)
    centred, X = X - centre, frozen(X)
    lengths = np.einsum("ij,ij->i", centred, centred)

    def measure(first: int, out: np.ndarray) -> None:
        block = frozen(queries[first : first + len(out)])
        moved = block - centre
        np.matmul(moved, centred.T, out=out)
        finish_dense(block, X, np.einsum("ij,ij->i", moved, moved), lengths, out)

    return measure


class SparsePairs:
    """Canonical CSR `queries` against the rows of `X`, which meet only in shared features."""

    def __init__(self, queries: sparse.csr_array, X: sparse.csr_array) -> None:
        wide = X.astype(np.float64, copy=False)
        self._others, self._by_feature = csr_arrays(wide), csr_arrays(wide.T.tocsr())
        self._csr = csr_arrays(wide if queries is X else queries.astype(np.float64, copy=False))
        self._lengths = wide.power(2).sum(axis=1)
        n_terms = np.diff(X.indptr).max() + np.diff(queries.indptr).max() + 4
        self._slack = 2 * n_terms * float(np.finfo(np.float64).eps) / CANCELLED

    def measure_all(self, first: int, out: np.ndarray) -> None:
        """See `MeasureAll`."""
        measure_sparse(self._csr, first, self._others, self._by_feature, self._lengths, out)

    def to_rows(self, queries: np.ndarray, rows: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the exact squared distances from `queries` to `rows`, which are broadcast."""
        return self._listed(self._csr, queries, rows, workers)

    def among_rows(self, first: np.ndarray, second: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the exact squared distances between pairs of rows."""
        return self._listed(self._others, first, second, workers)

    def select(self, first: int, block: np.ndarray, nearest: np.ndarray, out: np.ndarray) -> None:
        """Write the exact `nearest` rows and their squared distances, from a measured `block`."""
        errors = np.empty(out.shape[1])
        select_sparse(self._csr, first, self._others, self._slack, block, errors, nearest, out)

    def _listed(self, csr: Csr, own: np.ndarray, rows: np.ndarray, workers: Workers) -> np.ndarray:
        pairs = np.array(np.broadcast_arrays(own, rows), np.intp, order="C")
        out = np.empty(rows.shape)
        task = partial(measure_listed, csr, self._others, pairs.reshape(2, -1), out.reshape(-1))
        workers.run(task, out.size, 10 * len(csr.data) / len(csr.indptr))
        return out
