"""Sparse rows against a codebook stored by feature, so that a non-zero is one pass over the nodes.

A `csr` is a matrix's ``indptr``, ``indices`` and ``data``. `columns` is the transposed codebook,
(n_features, n_nodes).
"""

import numpy as np

from fastsom.kernels.jit import inner, inner_any_order, kernel


@inner_any_order
def combine_rows(csr: tuple, row: int, matrix: np.ndarray, first: int, out: np.ndarray) -> None:
    """Write a sparse row times the columns of `matrix` from `first` on."""
    indptr, indices, data = csr
    for column in range(len(out)):
        out[column] = 0
    at, end, start = indptr[row] + 0, indptr[row + 1] + 0, np.uintp(first)
    while at + 4 <= end:  # four at a time, since each pass also reads and writes `out`
        a, b = matrix[np.uintp(indices[at])], matrix[np.uintp(indices[at + 1])]
        c, d = matrix[np.uintp(indices[at + 2])], matrix[np.uintp(indices[at + 3])]
        p, q, r, s = data[at], data[at + 1], data[at + 2], data[at + 3]
        for column in range(len(out)):
            i = start + np.uintp(column)
            out[column] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
        at += 4
    while at < end:
        a, p = matrix[np.uintp(indices[at])], data[at]
        for column in range(len(out)):
            out[column] += p * a[start + np.uintp(column)]
        at += 1


@kernel
def multiply(
    csr: tuple, rows: np.ndarray, columns: np.ndarray, panel: int, out: np.ndarray
) -> None:
    """Write the dot products of `rows` with all nodes, a `panel` of nodes at a time."""
    for first in range(0, columns.shape[1], panel):
        last = min(first + panel, columns.shape[1])
        for at in range(len(rows)):
            combine_rows(csr, rows[at], columns, first, out[at, first:last])


@kernel
def mix_into(
    sums_by_feature: tuple,
    mixing: np.ndarray,
    keeps: np.ndarray,
    columns: np.ndarray,
    first: int,
    scratch: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Set the nodes from `first` on to `keeps` of themselves plus the sums times `mixing`.

    `lengths` starts as zeros, and gets their squared lengths.
    """
    for feature in range(len(columns)):
        combine_rows(sums_by_feature, feature, mixing, 0, scratch)
        nodes = columns[feature, first:]
        for node in range(len(scratch)):
            nodes[node] = value = keeps[node] * nodes[node] + scratch[node]
            lengths[node] += value * value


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
    for first in range(start, stop, 16):
        for column in range(source.shape[1]):
            for row in range(first, min(first + 16, stop)):
                out[column, np.uintp(row)] = source[np.uintp(row), column]


@inner
def scatter(csr: tuple, row: int, factor: float, x: np.ndarray) -> None:
    """Write `factor` times a row's non-zeros into the dense `x`. A factor of 0 clears them."""
    indptr, indices, data = csr
    for at in range(indptr[row], indptr[row + 1]):
        x[indices[at]] = factor * data[at]
