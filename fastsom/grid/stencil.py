"""Spreading per-cell values over a lattice."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastsom.kernels.lattice import STRIP, Stencil, convolve
from fastsom.parallel import Workers

_MANY_VALUES = 2**20
_BAND = 32  # columns of a table


def column_steps(halves: np.ndarray) -> np.ndarray:
    """Turn offsets in half columns into steps from an even row and from an odd row."""
    return np.array([halves // 2, (halves + 1) // 2])


def apply_chains(
    chains: list[list[Stencil]], wraps: tuple[bool, bool], values: np.ndarray, workers: Workers
) -> np.ndarray:
    """Pass `values`, (rows, cols, width), through each chain of stencils and add the results.

    A large table goes in bands of columns. Those stay in the cache, and may have few filled cells.
    """
    if values.size < _MANY_VALUES or values.shape[2] < 4 * _BAND:
        return _apply(chains, values, wraps, workers, lambda cells: cells[:, :, -1] != 0)
    out = np.empty_like(values)

    def task(part: slice) -> None:
        band = np.ascontiguousarray(values[:, :, part])
        out[:, :, part] = _apply(chains, band, wraps, Workers(1), _whole_rows)

    n_taps = sum(len(stencil.weights) for chain in chains for stencil in chain)
    workers.in_blocks(task, values.shape[2], _BAND, values[:, :, 0].size * (4 + 0.1 * n_taps))
    return out


def _whole_rows(cells: np.ndarray) -> np.ndarray:
    """Count all cells of a row as filled if any is."""
    return np.broadcast_to(cells.any(axis=(1, 2), keepdims=True), cells.shape)[:, :, 0]


def _apply(
    chains: list[list[Stencil]],
    values: np.ndarray,
    wraps: tuple[bool, bool],
    workers: Workers,
    find_filled: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    n_rows, _, width = values.shape
    values = values.reshape(n_rows, -1)
    out, n_strips = np.empty_like(values), -(-values.shape[1] // STRIP)
    strip_cost = 10 + 0.1 * values.shape[1] / n_strips
    for chain in chains:
        source = values
        for stencil in chain:
            target = out if stencil is chain[-1] else np.empty_like(values)
            is_first = target is not out or chain is chains[0]
            occupied = _extents(find_filled(source.reshape(n_rows, -1, width)))
            how = width, wraps, stencil, is_first
            task = partial(convolve, source, occupied, *how, target)
            workers.run(task, n_rows * n_strips, len(stencil.weights) * strip_cost)
            source = target
    return out.reshape(n_rows, -1, width)


def _extents(is_filled: np.ndarray) -> np.ndarray:
    """Return the range of columns that holds all of each row's filled cells."""
    stop = (is_filled.shape[1] - is_filled[:, ::-1].argmax(axis=1)) * is_filled.any(axis=1)
    return np.column_stack([is_filled.argmax(axis=1), stop])
