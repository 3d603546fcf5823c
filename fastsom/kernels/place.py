"""Continuous positions on the map."""

import numpy as np

from fastsom.kernels.distance import quick_distance
from fastsom.kernels.jit import inner, kernel


@inner
def place_row(
    distances: np.ndarray, winner: int, others: np.ndarray, layout: tuple, out: np.ndarray
) -> None:
    """Write the soft mean position of `winner` and `others`, from their squared `distances`.

    The winner's distance comes last. `layout` is the nodes' positions and each axis's period, or
    0 where it does not wrap.
    """
    positions, periods = layout
    lowest, total_excess = distances[len(others)], 0.0
    for at in range(len(others)):
        total_excess += max(distances[at] - lowest, 0.0)
    softness = 0.5 * total_excess / (len(others) + 1)
    out[0], out[1], total = 0.0, 0.0, 1.0
    for at in range(len(others)):
        excess = distances[at] - lowest
        weight = np.exp(-excess / softness) if excess > 0 else 1.0
        total += weight
        for axis in range(2):
            step = positions[others[at], axis] - positions[winner, axis]
            if periods[axis] > 0:
                step -= periods[axis] * np.rint(step / periods[axis])
            out[axis] += weight * step
    for axis in range(2):
        out[axis] = positions[winner, axis] + out[axis] / total


@kernel
def place_rows(
    X: np.ndarray,
    codebook: np.ndarray,
    winners: np.ndarray,
    touching: tuple,
    layout: tuple,
    distances: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Place rows among their winner and the nodes `touching` it (CSR); NaN without a winner."""
    indptr, indices = touching
    for row in range(start, stop):
        winner = winners[row]
        if winner < 0:
            out[row, 0] = out[row, 1] = np.nan
            continue
        others = indices[indptr[winner] : indptr[winner + 1]]
        for at in range(len(others) + 1):
            node = others[at] if at < len(others) else winner
            distances[at] = quick_distance(X[row], codebook[node])
        place_row(distances, winner, others, layout, out[row])
