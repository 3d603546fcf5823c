"""Principal axes of a sample of rows."""

import numpy as np
from scipy import linalg

from fastsom.parallel import Workers

_DIRECT_WIDTH = 128  # up to here a full eigendecomposition is as quick as iterating
_SPARE_AXES = 10
_N_CHUNKS = 8  # fixed, so that the bits do not depend on the thread count


def principal_axes(
    centred: np.ndarray, n_axes: int, workers: Workers, n_rounds: int = 6
) -> np.ndarray:
    """Return at most `n_axes` orthonormal leading axes as columns, largest component positive.

    Large samples take `n_rounds` of subspace iteration in their own precision, from a fixed start.
    Products of the values must neither overflow nor underflow.
    """
    n_rows, n_features = centred.shape
    if n_features <= _DIRECT_WIDTH:
        basis, covariance = np.eye(n_features), centred.T @ centred
    else:
        basis = centred.T
        if n_rows > max(_DIRECT_WIDTH, n_axes + _SPARE_AXES):
            basis = np.random.default_rng(0).standard_normal((n_features, n_axes + _SPARE_AXES))
            for _ in range(n_rounds):
                basis = _times_covariance(centred, _orthonormal(basis), workers)
        basis = _orthonormal(basis.astype(np.float64))
        covariance = basis.T @ _times_covariance(centred, basis, workers)
    axes = basis @ np.linalg.eigh(covariance.astype(np.float64))[1][:, ::-1][:, :n_axes]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _times_covariance(centred: np.ndarray, basis: np.ndarray, workers: Workers) -> np.ndarray:
    basis, chunks = basis.astype(centred.dtype), np.array_split(centred, _N_CHUNKS)
    products = np.empty((_N_CHUNKS, *basis.shape), basis.dtype)

    def task(start: int, stop: int) -> None:
        for at in range(start, stop):
            products[at] = chunks[at].T @ (chunks[at] @ basis)

    workers.run(task, _N_CHUNKS, 0.06 * chunks[0].size * basis.shape[1])
    return products.sum(axis=0)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]
