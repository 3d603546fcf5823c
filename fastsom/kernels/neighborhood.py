"""The neighbourhood function h(winner, node) for one winner at a time, read from a table."""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.graph import Walker, walk
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.vector import LANES, load, splat, store


class Window(NamedTuple):
    """The part of a lattice's table of all offsets that one winner sees. A graph needs none."""

    n_rows: int = 0
    n_cols: int = 0
    odd_rows_start: int = 0  # hexagons have a second table for winners in odd rows


@inner
def window_start(window: Window, cell: int) -> int:
    """Return where a lattice's table has the weight of cell 0 when `cell` wins."""
    n_rows, n_cols, odd_rows_start = window
    row, col = cell // n_cols, cell % n_cols
    return (row & 1) * odd_rows_start + (n_rows - 1 - row) * (2 * n_cols - 1) + n_cols - 1 - col


@inner
def weigh(
    table: np.ndarray, window: Window, walker: Walker | None, cell: int, out: np.ndarray
) -> None:
    """Write each cell's weight when `cell` wins. `table` and `out` end in a vector of padding.

    The table is by offset on a lattice, and by hops on a graph, which has a `walker`.
    """
    n_rows, n_cols, _ = window
    zero = splat(out.dtype.type(0))
    if walker is None:
        at, stride = window_start(window, cell), 2 * n_cols - 1
        for to_row in range(n_rows):
            for to_col in range(0, n_cols, LANES):  # the next row overwrites what runs over
                store(out, to_row * n_cols + to_col, load(table, at + to_row * stride + to_col))
        store(out, n_rows * n_cols, zero)
    else:
        hops = walker.hops
        for at in range(0, len(hops), LANES):
            store(out, at, zero)
        for node in walker.reached[: walk(walker, cell, len(table) - LANES - 1, ZERO)]:
            out[node], hops[node] = table[hops[node]], -1


@kernel
def weigh_cells(
    table: np.ndarray, window: Window, walker: Walker | None, cell: int, out: np.ndarray
) -> None:
    """Call `weigh` from Python."""
    weigh(table, window, walker, cell, out)
