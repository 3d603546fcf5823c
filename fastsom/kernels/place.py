"""Continuous positions on the map: a soft mean over a winner and the nodes that touch it.

Column 0 of each array is the winner. The exponentials between the two steps are left to NumPy,
which has them in SIMD.
"""

import numpy as np

from fastsom.kernels.jit import kernel


@kernel
def to_exponents(distances: np.ndarray, out: np.ndarray) -> None:
    """Write minus each node's excess over the winner, over half the mean excess; NaN is no node."""
    for row in range(len(distances)):
        lowest, total, count = distances[row, 0], 0.0, 0
        for at in range(distances.shape[1]):
            excess = distances[row, at] - lowest
            total += excess if 0 < excess < np.inf else 0.0
            count += excess < np.inf
        sharpness = min(2 * count / total, 1e308)
        for at in range(distances.shape[1]):
            excess = distances[row, at] - lowest
            out[row, at] = -max(excess, 0.0) * sharpness if excess < np.inf else -np.inf
        out[row, 0] = -np.inf if np.isnan(lowest) else 0.0


@kernel
def mean_positions(
    weights: np.ndarray,
    winners: np.ndarray,
    positions: np.ndarray,
    steps: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each winner's position plus the weighted mean of its `steps`; NaN without weights."""
    for row in range(len(weights)):
        winner, x, y, total = winners[row], 0.0, 0.0, 0.0
        around = steps[winner]
        for at in range(weights.shape[1]):
            weight = weights[row, at]
            x, y, total = x + weight * around[at, 0], y + weight * around[at, 1], total + weight
        out[row, 0] = positions[winner, 0] + x / total
        out[row, 1] = positions[winner, 1] + y / total
