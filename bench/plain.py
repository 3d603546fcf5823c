"""A square map as one would write it in NumPy: matrix products in blocks, and no checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter

from bench.workloads import Matrix

_BLOCK_ROWS = 1024


class PlainMap:
    """The calls of `SOM`, for dense rows with or without NaN and for sparse ones."""

    def __init__(self, codebook: np.ndarray, side: int) -> None:
        self.codebook, self.side = codebook, side
        self.cells = np.indices((side, side)).reshape(2, -1).T

    def fit(self, X: Matrix, sigmas: np.ndarray) -> np.ndarray:
        fitted = PlainMap(self.codebook, self.side)
        for sigma in sigmas:
            fitted.codebook = fitted._means(X, sigma)
        return fitted.predict(X)

    def predict(self, X: Matrix) -> np.ndarray:
        return self._by_block(X, lambda squared: squared.argmin(axis=1))

    def score_samples(self, X: Matrix) -> np.ndarray:
        return -np.sqrt(self._by_block(X, lambda squared: squared.min(axis=1)).clip(0))

    def quantization_error(self, X: Matrix) -> float:
        return -self.score_samples(X).mean()

    def hits(self, X: Matrix) -> np.ndarray:
        return np.bincount(self.predict(X), minlength=len(self.codebook))

    def kneighbors(self, X: Matrix, k: int) -> np.ndarray:
        def nearest(squared: np.ndarray) -> np.ndarray:
            nodes = np.argpartition(squared, k)[:, :k]
            return np.take_along_axis(nodes, np.take_along_axis(squared, nodes, 1).argsort(), 1)

        return self._by_block(X, nearest)

    def topographic_error(self, X: Matrix) -> float:
        first, second = self.cells[self.kneighbors(X, 2).T]
        return (abs(first - second).max(axis=1) > 1).mean()

    def transform(self, X: Matrix) -> np.ndarray:
        cells = (self.cells[:, None] + np.indices((3, 3)).reshape(2, -1).T - 1) % self.side
        around = cells @ [self.side, 1]

        def place(squared: np.ndarray) -> np.ndarray:
            winners = squared.argmin(axis=1)
            excess = np.take_along_axis(squared, around[winners], 1)
            excess -= excess[:, 4:5].copy()
            weights = np.exp(-2 * excess / (excess.mean(axis=1, keepdims=True) + 1e-30))
            return np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], cells[winners])

        return self._by_block(X, place)

    def impute(self, X: np.ndarray, softness: float) -> np.ndarray:
        def mean(squared: np.ndarray) -> np.ndarray:
            weights = np.exp(((squared.min(axis=1)[:, None] - squared) / softness).clip(-50))
            return weights @ self.codebook / weights.sum(axis=1)[:, None]

        return np.where(np.isnan(X), self._by_block(X, mean), X)

    def _means(self, X: Matrix, sigma: float) -> np.ndarray:
        n_rows, winners = X.shape[0], self.predict(X)
        entries = np.ones(n_rows, X.dtype), winners, np.arange(n_rows + 1)
        members = sparse.csr_array(entries, (n_rows, len(self.codebook))).T
        if _has_gaps(X):
            sums, masses = members @ np.nan_to_num(X), members @ ~np.isnan(X)
        else:
            sums, masses = members @ X, members.sum(axis=1)[:, None]
        sums = sums.toarray() if sparse.issparse(sums) else sums
        sums, masses = (
            gaussian_filter(
                it.reshape(self.side, self.side, -1), sigma, mode="constant", axes=(0, 1)
            )
            for it in (sums, masses)
        )
        return (sums / np.maximum(masses, 1e-30)).reshape(self.codebook.shape)

    def _by_block(self, X: Matrix, reduce: Callable[[np.ndarray], Any]) -> np.ndarray:
        columns, has_gaps = np.ascontiguousarray(-2 * self.codebook.T), _has_gaps(X)
        squares = self.codebook.T**2
        lengths, parts = squares.sum(axis=0), []
        for first in range(0, X.shape[0], _BLOCK_ROWS):
            block = X[first : first + _BLOCK_ROWS]
            if has_gaps:
                block, lengths = np.nan_to_num(block), ~np.isnan(block) @ squares
            squared = block @ columns
            squared += lengths
            squared += (block * block).sum(axis=1)[:, None]
            parts.append(reduce(squared))
        return np.concatenate(parts)


def _has_gaps(X: Matrix) -> bool:
    return not sparse.issparse(X) and bool(np.isnan(X.min()))
