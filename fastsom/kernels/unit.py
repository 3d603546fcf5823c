"""Rows of unit length, for cosine and correlation."""

import numpy as np

from fastsom.kernels.distance import length_of
from fastsom.kernels.jit import inner, inner_any_order, kernel


@inner_any_order
def _moments(x: np.ndarray, centre: float, boost: float) -> tuple[float, float, float]:
    """Return the count, sum and sum of squares of the observed ``(x - centre) * boost``."""
    count, total, squares = 0.0, 0.0, 0.0
    for feature in range(len(x)):
        value = float(x[feature] - np.float64(centre)) * boost
        count += 0.0 if np.isnan(value) else 1.0
        value = 0.0 if np.isnan(value) else value
        total, squares = total + value, squares + value * value
    return count, total, squares


@inner
def _normalize(x: np.ndarray, is_centred: bool, out: np.ndarray) -> tuple[float, float]:
    """Write `x` at unit length, with NaN as typical values; return its centre and its length."""
    centre, boost = 0.0, 1.0
    if is_centred:
        for value in x:  # summing differences from one value gives a constant row exact zeros
            if not np.isnan(value):
                centre = np.float64(value)
                break
        count, total, _ = _moments(x, centre, boost)
        centre += total / count
    count, _, squares = _moments(x, centre, boost)
    if squares < 1e-290:  # they underflowed
        boost = 1e180
        squares = _moments(x, centre, boost)[2]
    length = np.sqrt(squares * len(x) / count) if squares > 0 else 0.0
    factor = 1 / length if length > 0 else 0.0
    for feature in range(len(x)):
        out[feature] = (np.float64(x[feature]) - centre) * boost * factor
    return centre, length / boost


@kernel
def normalize_rows(
    X: np.ndarray, is_centred: bool, out: np.ndarray, frames: np.ndarray, start: int, stop: int
) -> None:
    """Scale rows to unit length. `frames` gets each row's centre and length, 0 if it has none."""
    for row in range(start, stop):
        frames[row, 0], frames[row, 1] = _normalize(X[row], is_centred, out[row])


@kernel
def normalize_sparse_rows(
    indptr: np.ndarray, data: np.ndarray, out: np.ndarray, lengths: np.ndarray
) -> None:
    """Scale the rows of a CSR matrix to unit length, and write the lengths that they had."""
    for row in range(len(lengths)):
        part = slice(indptr[row], indptr[row + 1])
        lengths[row] = _normalize(data[part], False, out[part])[1]


@kernel
def measure_lengths(
    X: np.ndarray, is_manhattan: bool, out: np.ndarray, start: int, stop: int
) -> None:
    """Write each row's `length_of`."""
    for row in range(start, stop):
        out[row] = length_of(X[row], is_manhattan)


@kernel
def is_bounded(values: np.ndarray, bound: float) -> bool:
    """Return whether no value is NaN or larger in magnitude than `bound`."""
    limit, is_within = values.dtype.type(bound), True
    for at in range(len(values)):
        is_within &= abs(values[at]) <= limit
    return is_within
