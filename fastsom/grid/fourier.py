"""Spreading over a lattice by Fourier transforms, whose cost does not grow with the stencil."""

import numpy as np
from scipy import fft

from fastsom.kernels.lattice import Stencil
from fastsom.parallel import Workers

_TAPS_PER_CELL = 80  # that cost as much as transforming a cell of the canvas there and back
_NOISE = 2.0**-46  # of a column's largest sum
_MOST_RANGE = 1e7  # between large and small cells; with more, noise would show in the small ones
_BAND_VALUES = 2**17


def spread_by_fft(
    stencil: Stencil, is_hex: bool, wraps: tuple[bool, bool], values: np.ndarray, workers: Workers
) -> np.ndarray | None:
    """Spread `values`, (rows, cols, width), or return None if that is slower or less accurate.

    Hexagons take every second cell of a canvas that has a column for each half column.
    """
    (n_rows, n_cols, width), rows = values.shape, np.arange(len(values))[:, None]
    cols = (1 + is_hex) * np.arange(n_cols) + is_hex * (rows % 2)
    steps = stencil.row_steps, stencil.column_steps[: 1 + is_hex].sum(axis=0)
    shape = [
        size if wrap else fft.next_fast_len(size + int(abs(step).max(initial=0)), real=True)
        for size, step, wrap in zip((n_rows, (1 + is_hex) * n_cols), steps, wraps, strict=True)
    ]
    n_cells = shape[0] * shape[1]
    if len(stencil.weights) * n_rows * n_cols < _TAPS_PER_CELL * n_cells or _is_uneven(values):
        return None
    weights, out = np.zeros(shape), np.empty_like(values)
    weights[steps] = stencil.weights
    spectrum = fft.rfft2(weights).real  # the weights are symmetric

    def task(part: slice) -> None:
        canvas = np.zeros((part.stop - part.start, *shape))
        canvas[:, rows, cols] = np.moveaxis(values[:, :, part], 2, 0)
        sums = fft.irfft2(fft.rfft2(canvas) * spectrum, shape)[:, rows, cols]
        sizes = abs(sums)
        sums[sizes <= _NOISE * sizes.max(axis=(1, 2), keepdims=True)] = 0  # out of reach
        out[:, :, part] = np.moveaxis(sums, 0, 2)

    workers.in_blocks(task, width, max(1, _BAND_VALUES // n_cells), 15 * n_cells)
    masses = out[:, :, -1]
    return None if ((masses != 0) & (masses * _MOST_RANGE < masses.max())).any() else out


def _is_uneven(values: np.ndarray) -> bool:
    """Return whether some filled cells are tiny, or a few hold values far beyond the others'."""
    filled = values[values[:, :, -1] != 0]
    if len(filled) == 0:
        return True
    masses, sizes = filled[:, -1], abs(filled).max(axis=1)
    return bool(max(masses.max() / masses.min(), sizes.max() / np.median(sizes)) > _MOST_RANGE)
