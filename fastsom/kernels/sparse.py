"""Sparse rows against a codebook stored by feature, so that a non-zero is one pass over the nodes.

A `csr` is a matrix's ``indptr``, ``indices`` and ``data``. `columns` is the transposed codebook,
(n_features, n_nodes), with its nodes padded to whole panels.
"""

import numpy as np

from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.vector import LANES, Vector, fma, load, prefetch, splat, store

PANEL = 2 * LANES  # nodes that are summed together, in registers
_LOOK_AHEAD = 8  # features


@inner
def combine(csr: tuple, row: int, matrix: np.ndarray, first: int) -> tuple[Vector, Vector]:
    """Return a sparse row times the panel of `matrix` that starts at column `first`."""
    indptr, indices, data = csr
    low = high = splat(matrix.dtype.type(0))
    for at in range(indptr[row], indptr[row + 1]):
        value = splat(matrix.dtype.type(data[np.uintp(at)]))
        start = indices[np.uintp(at)] * matrix.shape[1] + first
        low, high = (
            fma(value, load(matrix, start), low),
            fma(value, load(matrix, start + LANES), high),
        )
    return low, high


@kernel
def multiply(
    csr: tuple, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write the dot products of `rows` with the panels from `start` to `stop`."""
    for first in range(start * PANEL, stop * PANEL, PANEL):
        for at in range(len(rows)):
            low, high = combine(csr, rows[at], columns, first)
            store(out, at * out.shape[1] + first, low)
            store(out, at * out.shape[1] + first + LANES, high)


@kernel
def mix_into(
    sums_by_feature: tuple, mixing: np.ndarray, keeps: np.ndarray, columns: np.ndarray
) -> None:
    """Set the nodes to `keeps` of themselves plus the sums times `mixing`, (n_panels, ., PANEL)."""
    stride = columns.shape[1]
    for panel in range(len(mixing)):
        weights, first = mixing[panel], panel * PANEL
        for feature in range(len(columns)):
            at = feature * stride + first
            for part in range(0, PANEL, 64 // columns.itemsize):
                prefetch(columns, at + _LOOK_AHEAD * stride + part)
            low, high = combine(sums_by_feature, feature, weights, ZERO)
            store(columns, at, fma(load(keeps, first), load(columns, at), low))
            store(
                columns,
                at + LANES,
                fma(load(keeps, first + LANES), load(columns, at + LANES), high),
            )


@kernel
def scale_columns(columns: np.ndarray, factors: np.ndarray, start: int, stop: int) -> None:
    """Multiply each node by its factor, for the features from `start` to `stop`."""
    for feature in range(start, stop):
        for node in range(len(factors)):
            columns[feature, node] *= factors[node]


@kernel
def measure_columns(
    columns: np.ndarray, previous: np.ndarray | None, out: np.ndarray, start: int, stop: int
) -> None:
    """Add these features' squares to `out`: of the nodes, or of their moves since `previous`.

    `previous` catches up with the nodes.
    """
    for feature in range(start, stop):
        for node in range(len(out)):
            value = np.float64(columns[feature, node])
            if previous is not None:
                value -= previous[feature, node]
                previous[feature, node] = columns[feature, node]
            out[node] += value * value


@kernel
def transpose(source: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Copy rows of `source` to columns of `out`, in strips that stay in the cache."""
    for first in range(start, stop, 32):
        for column in range(min(source.shape[1], len(out))):
            for row in range(first, min(first + 32, stop)):
                out[column, np.uintp(row)] = source[np.uintp(row), column]


@inner
def scatter(csr: tuple, row: int, factor: float, x: np.ndarray) -> None:
    """Write `factor` times a row's non-zeros into the dense `x`. A factor of 0 clears them."""
    indptr, indices, data = csr
    for at in range(indptr[row], indptr[row + 1]):
        x[indices[at]] = factor * data[at]
