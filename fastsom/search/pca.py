"""Principal axes of a sample of rows."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from fastsom.parallel import Workers

_DIRECT_WIDTH = 128  # up to here a full eigendecomposition is as quick as iterating
_SPARE_AXES = 10
_N_ROUNDS = 6
_N_CHUNKS = 8  # fixed, so that the bits do not depend on the thread count


def principal_axes(centred: Any, n_axes: int, workers: Workers) -> np.ndarray:
    """Return at most `n_axes` orthonormal leading axes as columns, largest component positive.

    `centred` is an array or a linear operator.
    Large samples take subspace iteration in their own precision, from a fixed start.
    Products of the values must neither overflow nor underflow.
    """
    n_rows, n_features = centred.shape
    is_direct = n_features <= _DIRECT_WIDTH or n_rows <= max(_DIRECT_WIDTH, n_axes + _SPARE_AXES)
    if is_direct and isinstance(centred, LinearOperator):
        is_tall = n_rows > n_features
        centred = centred @ np.eye(n_features) if is_tall else (centred.T @ np.eye(n_rows)).T
    if n_features <= _DIRECT_WIDTH:
        basis, covariance = np.eye(n_features), centred.T @ centred
    else:
        basis = centred.T
        if not is_direct:
            basis = np.random.default_rng(0).standard_normal((n_features, n_axes + _SPARE_AXES))
            for _ in range(_N_ROUNDS):
                basis = _times_covariance(centred, _orthonormal(basis), workers)
        basis = _orthonormal(basis.astype(np.float64))
        covariance = basis.T @ _times_covariance(centred, basis, workers)
    axes = basis @ np.linalg.eigh(covariance.astype(np.float64))[1][:, ::-1][:, :n_axes]
    return fix_signs(axes)


def fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Return columns, each with its largest component positive."""
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.where(largest < 0, -1, 1)


def less_mean(rows: sparse.csr_array, mean: np.ndarray) -> LinearOperator:
    """Return sparse rows less their `mean`, without making them dense."""
    means = aslinearoperator(np.ones((rows.shape[0], 1))) @ aslinearoperator(mean[None])
    return aslinearoperator(rows.astype(np.float64, copy=False)) - means


def _times_covariance(centred: Any, basis: np.ndarray, workers: Workers) -> np.ndarray:
    if isinstance(centred, LinearOperator):
        return centred.T @ (centred @ basis)
    basis, chunks = basis.astype(centred.dtype), np.array_split(centred, _N_CHUNKS)
    products = np.empty((_N_CHUNKS, *basis.shape), basis.dtype)

    def task(start: int, stop: int) -> None:
        for at in range(start, stop):
            products[at] = chunks[at].T @ (chunks[at] @ basis)

    workers.run(task, _N_CHUNKS, 0.06 * chunks[0].size * basis.shape[1])
    return products.sum(axis=0)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]
