"""How far a row is from the nearest part of the data, read from the nodes."""

import math

import numpy as np

from fastsom.kernels.jit import kernel


@kernel
def reach_crowd(
    squared: np.ndarray, shares: np.ndarray, spreads: np.ndarray, wanted: float, out: np.ndarray
) -> None:
    """Write each row's mean distance to the nearest `wanted` share of the data.

    A node stands for its share of the rows, which lie at a mean squared distance `spreads` from it.
    Each entry of `squared` that was used is overwritten with minus the share taken from its node.
    """
    n_nodes = len(shares)
    for row in range(len(out)):
        distances, left, total = squared[row], wanted, 0.0
        for node in range(n_nodes):
            distances[node] += spreads[node]
        while left > 0:
            nearest, least = -1, np.inf
            for node in range(n_nodes):
                if 0 <= distances[node] < least:
                    nearest, least = node, distances[node]
            if nearest < 0:
                total = np.inf
                break
            taken = min(shares[nearest], left)
            distances[nearest], total, left = -taken, total + taken * math.sqrt(least), left - taken
        out[row] = total / wanted
