"""The searcher of sparse rows, under the metrics that follow from dot products."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.kernels.unit import normalize_sparse_rows
from fastsom.parallel import Workers
from fastsom.search.metric import Metric
from fastsom.search.products import FEATURE_CHUNK, Columns, ProductSearch, csr_arrays
from fastsom.search.searcher import NO_ROWS, Matches, Measure, Searcher, Totals, at_rows


class SparseSearcher(Searcher):
    """The rows of a canonical CSR array."""

    def __init__(self, X: sparse.csr_array, metric: Metric, workers: Workers) -> None:
        blank = NO_ROWS
        if metric.is_unit:
            csr, unit, lengths = csr_arrays(X), np.empty_like(X.data), np.empty(X.shape[0])
            normalize_sparse_rows(csr.indptr, csr.data, unit, lengths)
            X = sparse.csr_array((unit, X.indices, X.indptr), X.shape)
            blank = np.flatnonzero(lengths == 0)
        super().__init__(X, metric, workers, blank)
        self._code: Any = metric.code(has_gaps=True)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        return self._search(codebook, k, rows, None)[0]

    def match(
        self, codebook: np.ndarray, rows: np.ndarray | None = None, columns: Columns | None = None
    ) -> Matches:
        """See `Searcher.match`. `columns` spares transposing a codebook that is a view of them."""
        found, squared = self._search(codebook.astype(self.dtype, copy=False), 1, rows, columns)
        return Matches(found.ravel(), squared)

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""
        return ProductSearch(self.values, self._code, self.workers, codebook).measure

    def totals(
        self,
        codebook: np.ndarray,
        weights: np.ndarray | None,
        rows: np.ndarray | None = None,
        matches: Matches | None = None,
    ) -> Totals:
        """See `Searcher.totals`."""
        matches = matches or self.match(codebook, rows)
        members = self.membership(matches, weights, rows, len(codebook))
        table = np.empty((len(codebook), self.n_features + 1))
        table[:, -1] = members.sum(axis=0)
        for at, chunk in enumerate(self.feature_chunks):
            table[:, at * FEATURE_CHUNK :][:, : chunk.shape[0]] = (chunk @ members).toarray().T
        return Totals(table, self.n_features, self.total_error(matches, weights, rows))

    def membership(
        self, matches: Matches, weights: np.ndarray | None, rows: np.ndarray | None, n_nodes: int
    ) -> sparse.csr_array:
        """Return `membership` of all rows, of which only `rows` have `matches`."""
        winners = np.full(len(self), -1, np.int32)
        winners[slice(None) if rows is None else rows] = matches.nodes
        return membership(winners, weights, n_nodes)

    @cached_property
    def feature_chunks(self) -> list[sparse.csr_array]:
        """The float64 transpose of the rows, in chunks of features."""
        by_feature = self.values.T.tocsr().astype(np.float64, copy=False)
        return [
            by_feature[at : at + FEATURE_CHUNK] for at in range(0, self.n_features, FEATURE_CHUNK)
        ]

    def _search(
        self, codebook: np.ndarray, k: int, rows: np.ndarray | None, columns: Columns | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `nearest` and the BMUs' squared distances."""
        found, squared = np.full((len(self), k), -1, np.int32), np.zeros(len(self))
        search = ProductSearch(self.values, self._code, self.workers, codebook, columns)
        search.nearest(self._chosen(rows), found, squared)
        return at_rows(found, rows), at_rows(squared, rows)


def membership(winners: np.ndarray, weights: np.ndarray | None, n_nodes: int) -> sparse.csr_array:
    """Return the (n_rows, n_nodes) matrix that holds each row's weight at its winner."""
    has_winner = winners >= 0
    indptr = np.append(0, np.cumsum(has_winner)).astype(np.int32)
    entries = np.ones(indptr[-1]) if weights is None else weights[has_winner]
    return sparse.csr_array((entries, winners[has_winner], indptr), (len(winners), n_nodes))
