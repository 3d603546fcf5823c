"""Sparse rows, on the metrics that follow from dot products."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.kernels.unit import normalize_sparse_rows
from fastsom.parallel import Workers
from fastsom.rows.base import Measure, Rows
from fastsom.rows.metric import Metric
from fastsom.search.products import FEATURE_CHUNK, Columns, ProductSearch, csr_arrays


class SparseRows(Rows):
    """The rows of a canonical CSR array."""

    def __init__(self, X: sparse.csr_array, metric: Metric, workers: Workers) -> None:
        blank = np.empty(0, np.intp)
        if metric.is_unit:
            indptr, _, data = csr_arrays(X)
            unit, lengths = np.empty_like(X.data), np.empty(X.shape[0])
            normalize_sparse_rows(indptr, data, unit, lengths)
            X = sparse.csr_array((unit, X.indices, X.indptr), X.shape)
            blank = np.flatnonzero(lengths == 0)
        super().__init__(X, metric, workers, blank)
        self._code: Any = metric.code(has_gaps=True)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        return self.search(codebook, k, rows)[0]

    def search(
        self,
        codebook: np.ndarray,
        k: int,
        rows: np.ndarray | None,
        columns: Columns | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `nearest` and the winners' squared distances."""
        found, distances = np.full((len(self), k), -1, np.int32), np.zeros(len(self))
        search = ProductSearch(self.values, self._code, self.workers, codebook, columns)
        search.nearest(self.placeable if rows is None else rows, found, distances)
        return found, distances

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""
        return ProductSearch(self.values, self._code, self.workers, codebook).measure

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """See `Rows.totals`."""
        found, distances = self.search(codebook.astype(self.dtype, copy=False), 1, batch)
        members = self.membership(found.ravel(), weights, len(codebook))
        return self.totals_of(members), self.total_error(distances, weights)

    def totals_of(self, members: sparse.csr_array) -> np.ndarray:
        """Return the table of `totals` for a `membership`."""
        totals = np.empty((members.shape[1], self.n_features + 1))
        totals[:, -1] = members.sum(axis=0)
        for at, chunk in enumerate(self.feature_chunks):
            totals[:, at * FEATURE_CHUNK :][:, : chunk.shape[0]] = (chunk @ members).toarray().T
        return totals

    @staticmethod
    def membership(
        winners: np.ndarray, weights: np.ndarray | None, n_nodes: int
    ) -> sparse.csr_array:
        """Return the (n_samples, n_nodes) matrix that holds each row's weight at its winner."""
        has_winner = winners >= 0
        indptr = np.append(0, np.cumsum(has_winner)).astype(np.int32)
        entries = np.ones(indptr[-1]) if weights is None else weights[has_winner]
        return sparse.csr_array((entries, winners[has_winner], indptr), (len(winners), n_nodes))

    @cached_property
    def feature_chunks(self) -> list[sparse.csr_array]:
        """The float64 transpose of the rows, in chunks of features."""
        by_feature = self.values.T.tocsr().astype(np.float64, copy=False)
        return [
            by_feature[at : at + FEATURE_CHUNK] for at in range(0, self.n_features, FEATURE_CHUNK)
        ]
