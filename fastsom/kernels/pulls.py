"""The weights h(winner, v) of all cells, from a table by offset or by hop count."""

import numpy as np

from fastsom.kernels.graph import walk
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.vector import LANES, load, splat, store


@inner
def weigh(
    table: np.ndarray, window: tuple, walker: tuple | None, cell: int, out: np.ndarray
) -> None:
    """Write each cell's weight when `cell` wins. `table` and `out` have room for an extra vector.

    On a lattice, `window` is its rows, its columns, and where odd rows' part of the table starts.
    """
    n_rows, n_cols, odd_rows_start = window
    zero = splat(out.dtype.type(0))
    if walker is None:
        row, col, stride = cell // n_cols, cell % n_cols, 2 * n_cols - 1
        at = (row & 1) * odd_rows_start + (n_rows - 1 - row) * stride + n_cols - 1 - col
        for to_row in range(n_rows):
            for to_col in range(0, n_cols, LANES):  # the next row overwrites what runs over
                store(out, to_row * n_cols + to_col, load(table, at + to_row * stride + to_col))
        store(out, n_rows * n_cols, zero)
    else:
        hops, reached = walker[2:4]
        for at in range(0, len(hops), LANES):
            store(out, at, zero)
        for node in reached[: walk(walker, cell, len(table) - LANES - 1, ZERO)]:
            out[node], hops[node] = table[hops[node]], -1


@kernel
def weigh_cells(
    table: np.ndarray, window: tuple, walker: tuple | None, cell: int, out: np.ndarray
) -> None:
    """Call `weigh` from Python."""
    weigh(table, window, walker, cell, out)
