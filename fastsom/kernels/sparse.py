"""Sparse rows against a codebook stored by feature, so that a non-zero is one pass over the nodes.

`columns` is the transposed codebook, (n_features, n_nodes), with its nodes padded to whole panels.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.vector import (
    CACHE_LINE,
    LANES,
    Vector,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)

PANEL = 2 * LANES  # nodes that are summed together, in registers
_LOOK_AHEAD = 16  # rows


class Csr(NamedTuple):
    """The arrays of a CSR matrix."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray


@inner
def span_of(csr: Csr, row: int) -> slice:
    """Return where a row's entries are."""
    return slice(csr.indptr[row], csr.indptr[row + 1])


@inner
def combine(csr: Csr, row: int, matrix: np.ndarray, first: int) -> tuple[Vector, Vector]:
    """Return a sparse row times the panel of `matrix` that starts at column `first`."""
    indptr, indices, data = csr
    low = high = splat(matrix.dtype.type(0))
    for at in range(indptr[row], indptr[row + 1]):
        value = splat(matrix.dtype.type(data[np.uintp(at)]))
        start = indices[np.uintp(at)] * matrix.shape[1] + first
        low = fma(value, load(matrix, start), low)
        high = fma(value, load(matrix, start + LANES), high)
    return low, high


@inner
def _overlap(csr: Csr, row: int, matrix: np.ndarray, first: int) -> tuple[Vector, Vector]:
    """Like `combine`, but add up the length that two values share on one side of zero."""
    indptr, indices, data = csr
    low = high = zero = splat(matrix.dtype.type(0))
    for at in range(indptr[row], indptr[row + 1]):
        value = matrix.dtype.type(data[np.uintp(at)])
        size, sign = splat(abs(value)), splat(matrix.dtype.type(1 if value > 0 else -1))
        start = indices[np.uintp(at)] * matrix.shape[1] + first
        low = low + minimum(maximum(sign * load(matrix, start), zero), size)
        high = high + minimum(maximum(sign * load(matrix, start + LANES), zero), size)
    return low, high


@inner
def _prefetch_panel(columns: np.ndarray, at: int) -> None:
    for part in range(0, PANEL, CACHE_LINE // columns.itemsize):
        prefetch(columns, at + _LOOK_AHEAD * columns.shape[1] + part)


@kernel
def multiply(
    csr: Csr,
    rows: np.ndarray,
    columns: np.ndarray,
    is_manhattan: bool,
    packed: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write the dot products, or for Manhattan the overlaps, of `rows` with a range of panels.

    Unless `packed` is empty, each panel is copied to it first, so that it is read from the cache.
    """
    for first in range(start * PANEL, stop * PANEL, PANEL):
        for feature in range(len(packed)):
            at = feature * columns.shape[1] + first
            _prefetch_panel(columns, at)
            store(packed, feature * PANEL, load(columns, at))
            store(packed, feature * PANEL + LANES, load(columns, at + LANES))
        source, offset = (packed, 0) if len(packed) else (columns, first)
        for at in range(len(rows)):
            _prefetch_panel(out, at * out.shape[1] + first)
            if is_manhattan:
                low, high = _overlap(csr, rows[at], source, offset)
            else:
                low, high = combine(csr, rows[at], source, offset)
            store(out, at * out.shape[1] + first, low)
            store(out, at * out.shape[1] + first + LANES, high)


@kernel
def mix_into(
    sums_by_feature: Csr, mixing: np.ndarray, keeps: np.ndarray, columns: np.ndarray
) -> None:
    """Set the nodes to `keeps` of themselves plus the sums times `mixing`, (n_panels, ., PANEL)."""
    stride = columns.shape[1]
    for panel in range(len(mixing)):
        weights, first = mixing[panel], panel * PANEL
        for feature in range(len(columns)):
            at = feature * stride + first
            _prefetch_panel(columns, at)
            low, high = combine(sums_by_feature, feature, weights, ZERO)
            high = fma(load(keeps, first + LANES), load(columns, at + LANES), high)
            store(columns, at, fma(load(keeps, first), load(columns, at), low))
            store(columns, at + LANES, high)


@kernel
def measure_columns(
    columns: np.ndarray,
    factors: np.ndarray | None,
    previous: np.ndarray | None,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Go over the features from `start` to `stop` once, which takes longer than the arithmetic.

    Multiplies each node by its one of `factors`, and adds its squares to ``out[0]``. Adds the
    squares of its moves since `previous` to ``out[1]``, and lets `previous` catch up.
    """
    lengths, moves = out[0], out[1]
    for feature in range(start, stop):
        values = columns[feature]
        for node in range(len(lengths)):
            if factors is not None:
                values[node] *= factors[node]
            lengths[node] += np.float64(values[node]) * values[node]
        if previous is not None:
            before = previous[feature]
            for node in range(len(moves)):
                move = np.float64(values[node] - before[node])
                moves[node], before[node] = moves[node] + move * move, values[node]


@kernel
def transpose(source: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Copy rows of `source` to columns of `out`, in strips that stay in the cache."""
    for first in range(start, stop, 32):
        for column in range(min(source.shape[1], len(out))):
            for row in range(first, min(first + 32, stop)):
                out[column, np.uintp(row)] = source[np.uintp(row), column]


@inner
def scatter(csr: Csr, row: int, factor: float, x: np.ndarray) -> None:
    """Write `factor` times a row's non-zeros into the dense `x`. A factor of 0 clears them."""
    indptr, indices, data = csr
    for at in range(indptr[row], indptr[row + 1]):
        x[indices[at]] = factor * data[at]
