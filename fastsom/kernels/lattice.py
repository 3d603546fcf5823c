"""Neighbours on a lattice, by their offsets.

An offset is a row step and two column steps: the first applies from even rows and the second from
odd rows, which a hexagonal lattice shifts.
"""

import numpy as np

from fastsom.kernels.jit import inner, kernel


@kernel
def link_cells(
    cells: np.ndarray,
    wraps: tuple[bool, bool],
    row_steps: np.ndarray,
    column_steps: np.ndarray,
    columns: np.ndarray,
    forward: np.ndarray,
    inverse: np.ndarray,
) -> None:
    """Fill in the given `columns` of the neighbour table and its inverse, which start as -1."""
    n_rows, n_cols = cells.shape
    for row in range(n_rows):
        for col in range(n_cols):
            for offset in columns:
                to_row, to_col = row + row_steps[offset], col + column_steps[row & 1, offset]
                to_row = to_row % n_rows if wraps[0] else to_row
                to_col = to_col % n_cols if wraps[1] else to_col
                if 0 <= to_row < n_rows and 0 <= to_col < n_cols:
                    node, neighbor = cells[row, col], cells[to_row, to_col]
                    if node >= 0 and neighbor >= 0:
                        forward[node, offset], inverse[neighbor, offset] = neighbor, node


@inner
def _add_scaled(target: np.ndarray, source: np.ndarray, weight: float) -> None:
    for at in range(len(target)):
        target[at] += weight * source[at]


@kernel
def convolve(
    source: np.ndarray,
    occupied: np.ndarray,
    width: int,
    wraps: tuple[bool, bool],
    row_steps: np.ndarray,
    column_steps: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to each cell of `out` the weighted cells of `source` at the given offsets.

    Both are (rows, cols * width). Only the range of columns `occupied` in a source row is read.
    """
    n_rows, n_cols = len(source), source.shape[1] // width
    for row in range(start, stop):
        for offset in range(len(weights)):
            from_row = (row + row_steps[offset]) % n_rows if wraps[0] else row + row_steps[offset]
            if not 0 <= from_row < n_rows:
                continue
            for turn in range(-1 if wraps[1] else 0, 2 if wraps[1] else 1):
                step = column_steps[row & 1, offset] + turn * n_cols
                first = max(occupied[from_row, 0], step)
                last = min(occupied[from_row, 1], n_cols + step)
                if first < last:
                    target = out[row, (first - step) * width : (last - step) * width]
                    _add_scaled(target, source[from_row, first * width :], weights[offset])
