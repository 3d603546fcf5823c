"""Rows on the grid: their continuous positions, and whether their two nearest nodes touch."""

import numpy as np

from fastsom.kernels.every_node import decay
from fastsom.kernels.jit import inner, kernel
from fastsom.kernels.vector import LANES, load, maximum, minimum, splat, store, where_less


@inner
def _to_weights(block: np.ndarray) -> None:
    """Turn distances, a row to a lane, into exp(-excess over the first / half the mean excess)."""
    lowest, zero, far = load(block, 0), splat(0.0), splat(np.inf)
    total = count = zero
    for at in range(0, block.size, LANES):
        excess = load(block, at) - lowest
        total = total + where_less(excess, far, maximum(excess, zero), zero)
        count = count + where_less(excess, far, splat(2.0), zero)
    sharpness = minimum(count / total, splat(1e308))
    for at in range(LANES, block.size, LANES):
        excess = load(block, at) - lowest
        store(block, at, where_less(excess, far, decay(maximum(excess, zero) * sharpness), zero))


@kernel
def place_rows(
    distances: np.ndarray,
    winners: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    block: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each winner's position plus a soft mean of its `steps`, or NaN for winner -1.

    `distances` go to the winner and then to the nodes that touch it, with NaN for no node.
    `block` is scratch, with `LANES` values for each of those.
    """
    for first in range(0, len(winners), LANES):
        n_members = min(LANES, len(winners) - first)
        for lane in range(LANES):
            for at in range(len(block)):
                block[at, lane] = distances[np.uintp(first + min(lane, n_members - 1)), at]
        _to_weights(block)
        for lane in range(n_members):
            row = np.uintp(first + lane)
            winner, x, y, total = winners[row], 0.0, 0.0, 1.0
            around = steps[winner]
            for at in range(1, len(block)):
                weight = block[at, lane]
                x, y, total = x + weight * around[at, 0], y + weight * around[at, 1], total + weight
            out[row, 0] = positions[winner, 0] + x / total if winner >= 0 else np.nan
            out[row, 1] = positions[winner, 1] + y / total if winner >= 0 else np.nan


@kernel
def lie_apart(
    pairs: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write whether each pair of nodes lacks an entry in a CSR matrix. A pair of -1 does not."""
    for row in range(start, stop):
        first, second = pairs[row, 0], pairs[row, 1]
        is_apart = first >= 0
        for at in range(indptr[first], indptr[first + 1] if is_apart else 0):
            is_apart &= indices[np.uintp(at)] != second
        out[row] = is_apart
