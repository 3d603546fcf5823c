"""Distances between single rows, and the exact choice among a few nodes."""

import numpy as np

from fastsom.kernels.jit import ZERO, inner, inner_any_order, kernel

# A quick distance outside this range may have overflowed or lost its low bits in float32.
QUICK_FLOOR = 1e-30
QUICK_CEILING = 1e37


def quick_tolerance(n_features: int, dtype: np.dtype) -> float:
    """Return the factor within which two quick distances may be in the wrong order."""
    return float(np.exp(2 * (n_features + 4) * float(np.finfo(dtype).eps)))


@inner
def exact_distance(x: np.ndarray, node: np.ndarray) -> float:
    """Return the squared distance that defines the winner: float64, added in feature order."""
    total = 0.0
    for feature in range(len(x)):
        difference = np.float64(x[feature]) - np.float64(node[feature])
        total += difference * difference
    return total


@inner_any_order
def quick_distance(x: np.ndarray, node: np.ndarray) -> float:
    """Return the squared distance, in the precision of `node` where that has the range."""
    total = node.dtype.type(0)
    for feature in range(len(x)):
        difference = x[feature] - node[feature]
        total += difference * difference
    return np.float64(total) if QUICK_FLOOR < total < QUICK_CEILING else exact_distance(x, node)


@inner
def rank_node(
    x: np.ndarray,
    codebook: np.ndarray,
    node: int,
    tolerance: float,
    nearest: np.ndarray,
    distances: np.ndarray,
    n_ranked: int,
) -> int:
    """Insert `node` among the `n_ranked` nodes `nearest` to `x`, and return their new count.

    Quick `distances` order the nodes, except in a close call, which the exact ones decide.
    """
    distance = quick_distance(x, codebook[node])
    place = n_ranked
    while place > 0 and distance <= distances[place - 1] * tolerance:
        rival = nearest[place - 1]
        if distance * tolerance >= distances[place - 1]:
            lead = exact_distance(x, codebook[rival]) - exact_distance(x, codebook[node])
            if lead < 0 or (lead == 0 and rival < node):
                break
        if place < len(nearest):
            nearest[place], distances[place] = rival, distances[place - 1]
        place -= 1
    if place < len(nearest):
        nearest[place], distances[place] = node, distance
    return n_ranked + (n_ranked < len(nearest))


@kernel
def scan(
    X: np.ndarray,
    rows: np.ndarray,
    codebook: np.ndarray,
    tolerance: float,
    distances: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Find the `nearest` nodes of `rows` one pair at a time, which pays for a handful of rows."""
    for row in rows:
        x, ranked, n_ranked = X[row], nearest[row], ZERO
        for node in range(len(codebook)):
            n_ranked = rank_node(x, codebook, node, tolerance, ranked, distances, n_ranked)


@kernel
def measure_pairs(
    X: np.ndarray, codebook: np.ndarray, nodes: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write the squared distance from each row to each of its `nodes`; NaN for node -1."""
    for row in range(start, stop):
        for column in range(nodes.shape[1]):
            node = nodes[row, column]
            out[row, column] = quick_distance(X[row], codebook[node]) if node >= 0 else np.nan


@inner_any_order
def squared_length(x: np.ndarray) -> float:
    """Return the sum of squares in float64."""
    total = 0.0
    for feature in range(len(x)):
        total += np.float64(x[feature]) * np.float64(x[feature])
    return total


@kernel
def normalize_rows(
    X: np.ndarray, out: np.ndarray, is_zero: np.ndarray, start: int, stop: int
) -> None:
    """Scale rows to unit length, and mark those that have no direction."""
    for row in range(start, stop):
        x, unit = X[row], out[row]
        boost, total = 1.0, squared_length(x)
        if total < 1e-290:  # the squares underflowed
            boost, total = 1e180, 0.0
            for value in x:
                total += (np.float64(value) * boost) * (np.float64(value) * boost)
        is_zero[row] = total == 0
        factor = 1 / np.sqrt(total) if total > 0 else 0.0
        for feature in range(len(x)):
            unit[feature] = np.float64(x[feature]) * boost * factor
