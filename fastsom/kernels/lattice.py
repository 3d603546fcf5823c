"""Neighbours on a lattice, by their offsets.

An offset is a row step and two column steps: the first applies from even rows and the second from
odd rows, which a hexagonal lattice shifts.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import inner, kernel

STRIP = 512  # values of a row that are summed at a time, so that they stay in the nearest cache


class Stencil(NamedTuple):
    """Weighted offsets."""

    row_steps: np.ndarray
    column_steps: np.ndarray  # (2, n_offsets)
    weights: np.ndarray


@inner
def _add_scaled(
    out: np.ndarray, source: np.ndarray, first: int, last: int, step: int, weight: float
) -> None:
    for at in range(first, last):
        out[np.uintp(at)] += weight * source[np.uintp(at + step)]


@kernel
def convolve(
    source: np.ndarray,
    occupied: np.ndarray,
    width: int,
    wraps: tuple[bool, bool],
    stencil: Stencil,
    is_first: bool,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add to each cell of `out` (cleared if `is_first`) the weighted cells of `source` at offsets.

    Both are (rows, cols * width). Only the range of columns `occupied` in a source row is read.
    `start` and `stop` count pieces: each row's first strip, then each row's second, and so on.
    """
    row_steps, column_steps, weights = stencil
    n_rows, row_size = source.shape
    for piece in range(start, stop):
        row, strip = piece % n_rows, piece // n_rows * STRIP
        strip_end = min(strip + STRIP, row_size)
        for at in range(strip, strip_end if is_first else 0):
            out[row, np.uintp(at)] = 0
        for offset in range(len(weights)):
            from_row = row + row_steps[offset]
            from_row = from_row % n_rows if wraps[0] else from_row
            if not 0 <= from_row < n_rows:
                continue
            for turn in range(-1 if wraps[1] else 0, 2 if wraps[1] else 1):
                step = column_steps[row & 1, offset] * width + turn * row_size
                first = max(occupied[from_row, 0] * width - step, strip)
                last = min(occupied[from_row, 1] * width - step, strip_end)
                _add_scaled(out[row], source[from_row], first, last, step, weights[offset])
