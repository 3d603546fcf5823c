"""Spreading over a small lattice by two matrix products, one along each axis."""

from contextlib import nullcontext

import numpy as np

from fastsom.parallel import Workers, serial_blas

_BAND = 64  # columns of a table
_THREADED_PRODUCT = 2**18  # multiply-adds, from which BLAS would wake threads of its own


def spread_by_products(
    along: np.ndarray, across: np.ndarray, with_self: bool, values: np.ndarray, workers: Workers
) -> np.ndarray:
    """Spread `values`, (rows, cols, width), with weights that are a product of two tables.

    `across` is by row and row. `along` is by column and column: for rows of like parity, and on
    hexagons also from an even row to an odd one.
    """
    (n_rows, n_cols, width), period = values.shape, len(along)
    out = np.empty_like(values)
    others = across if with_self else across - np.eye(n_rows)

    def task(part: slice) -> None:
        band = values[:, :, part]
        level = np.empty(band.shape)
        for parity in range(period):
            own = slice(parity, None, period)
            np.matmul(along[0], band[own], out=level[own])
            if period == 2:
                shifted = slice(1 - parity, None, 2)
                np.matmul(along[1] if parity else along[1].T, band[shifted], out=level[shifted])
            sums = others[own] @ level.reshape(n_rows, -1)
            out[own, :, part] = sums.reshape(-1, *band.shape[1:])
        if not with_self:
            out[:, :, part] += (along[0] - np.eye(n_cols)) @ band

    is_large = (
        max(n_rows * n_rows * n_cols, n_cols * n_cols) * min(width, _BAND) > _THREADED_PRODUCT
    )
    with serial_blas() if is_large else nullcontext():
        workers.in_blocks(task, width, _BAND, n_rows * n_cols * (2 + 0.03 * (n_rows + n_cols)))
    return out
