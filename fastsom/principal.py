"""Principal axes of a sample of rows."""

import numpy as np
from scipy import linalg

_DIRECT_WIDTH = 128  # up to here a full eigendecomposition is as quick as iterating
_SPARE_AXES = 10


def principal_axes(centred: np.ndarray, n_axes: int, n_rounds: int = 6) -> np.ndarray:
    """Return at most `n_axes` orthonormal leading axes as columns, largest component positive.

    Large samples take `n_rounds` of subspace iteration in their own precision, from a fixed start.
    """
    n_rows, n_features = centred.shape
    centred = centred / max(np.abs(centred).max(), np.finfo(centred.dtype).tiny)
    if n_features <= _DIRECT_WIDTH:
        basis, within = np.eye(n_features), centred
    else:
        basis = centred.T
        if n_rows > max(_DIRECT_WIDTH, n_axes + _SPARE_AXES):
            rng = np.random.default_rng(0)
            basis = rng.standard_normal((n_features, n_axes + _SPARE_AXES), dtype=centred.dtype)
            for _ in range(n_rounds):
                basis = centred.T @ (centred @ _orthonormal(basis))
        basis = _orthonormal(basis.astype(np.float64))
        within = centred @ basis.astype(centred.dtype)
    within = within.astype(np.float64, copy=False)
    axes = basis @ np.linalg.eigh(within.T @ within)[1][:, ::-1][:, :n_axes]
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", check_finite=False)[0]
