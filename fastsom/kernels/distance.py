"""Distances between single rows, and the exact choice among a few nodes.

A `metric` of None is the Euclidean one on complete rows, which Numba compiles apart. The others
are the codes below, and pass over a row's NaN. The Euclidean distance is squared, and none is
scaled up for missing features, until it is `reported`.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import ZERO, inner, inner_any_order, kernel
from fastsom.kernels.ranking import Ranking, ranker
from fastsom.kernels.vector import Vector, absolute, fma, maximum

EUCLIDEAN, MANHATTAN, CHEBYSHEV, TANIMOTO = range(4)

# A quick distance outside this range may have overflowed or lost its low bits in float32.
QUICK_FLOOR = 1e-30
QUICK_CEILING = 1e37


class Shortlist(NamedTuple):
    """What it takes to measure the nodes that may be nearest to a dense row, and to rank them."""

    codebook: np.ndarray
    tolerance: float  # from `quick_tolerance`
    ranking: Ranking


def quick_tolerance(n_features: int, dtype: np.dtype) -> float:
    """Return the factor within which two quick distances may be in the wrong order."""
    return float(np.exp(2 * (n_features + 4) * float(np.finfo(dtype).eps)))


@inner
def accumulate(total: Vector, difference: Vector, metric: int) -> Vector:
    """Add one feature's differences to distances. For Tanimoto these are still Euclidean."""
    if metric == MANHATTAN:
        return total + absolute(difference)
    if metric == CHEBYSHEV:
        return maximum(total, absolute(difference))
    return fma(difference, difference, total)


@inner
def tanimoto(squared_distance: float, squared_lengths: float) -> float:
    """Return ``1 - x.c / (|x|^2 + |c|^2 - x.c)`` in a form that does not cancel."""
    return 2 * squared_distance / (squared_distance + squared_lengths) if squared_lengths else 0.0


@inner
def exact_distance(x: np.ndarray, node: np.ndarray, metric: int | None) -> float:
    """Return the distance that defines the winner: float64, added in feature order."""
    total, lengths = 0.0, 0.0
    for feature in range(len(x)):
        a, b = np.float64(x[feature]), np.float64(node[feature])
        if metric is None:
            total += (a - b) * (a - b)
        elif not np.isnan(a):
            term = abs(a - b) if metric == MANHATTAN or metric == CHEBYSHEV else (a - b) * (a - b)
            total = max(total, term) if metric == CHEBYSHEV else total + term
            lengths += a * a + b * b
    return tanimoto(total, lengths) if metric is not None and metric == TANIMOTO else total


@inner_any_order
def quick_distance(x: np.ndarray, node: np.ndarray, metric: int | None) -> float:
    """Return the distance, in the precision of `node` where that has the range."""
    total = zero = node.dtype.type(0)
    if metric is None:
        for feature in range(len(x)):
            difference = x[feature] - node[feature]
            total += difference * difference
    elif metric == EUCLIDEAN or metric == MANHATTAN:
        for feature in range(len(x)):
            difference = x[feature] - node[feature]
            difference = zero if np.isnan(difference) else abs(difference)
            total += difference if metric == MANHATTAN else difference * difference
    if QUICK_FLOOR < total < QUICK_CEILING:
        return np.float64(total)
    return exact_distance(x, node, metric)


@inner
def squared(distance: float, x: np.ndarray, metric: int | None) -> float:
    """Return the square of a kernel's distance, scaled up to all features where it is a sum."""
    if metric is None:
        return distance
    else:
        if metric == EUCLIDEAN or metric == MANHATTAN:
            n_missing = np.int32(0)
            for feature in range(len(x)):
                n_missing = np.int32(n_missing + np.isnan(x[feature]))
            distance *= len(x) / (len(x) - n_missing)
        return distance if metric == EUCLIDEAN else distance * distance


@inner
def reported(squared_distance: float, is_unit: bool) -> float:
    """Return the distance that users see: between unit rows, 1 less the cosine."""
    return squared_distance / 2 if is_unit else np.sqrt(squared_distance)


@inner_any_order
def _double_distance(x: np.ndarray, node: np.ndarray) -> float:
    total = 0.0
    for feature in range(len(x)):
        difference = np.float64(x[feature]) - np.float64(node[feature])
        total += difference * difference
    return total


@inner
def _refine(query: tuple, node: int, distance: float, error: float) -> tuple[float, float]:
    """Try float64 in any order first, which on wide rows is many times as quick as in order."""
    x, codebook, metric = query
    double_error = distance * (len(x) + 4) * 2.0**-51
    if metric is None and error > 2 * double_error > 1e-300:
        return _double_distance(x, codebook[node]), double_error
    return exact_distance(x, codebook[node], metric), 0.0


_rank = ranker(_refine)


@inner
def rank_node(
    x: np.ndarray,
    shortlist: Shortlist,
    metric: int | None,
    node: int,
    nearest: np.ndarray,
    n_ranked: int,
) -> int:
    """Measure `node`, insert it among the `n_ranked` nodes `nearest` to `x`, and count those."""
    codebook, tolerance, ranking = shortlist
    distance = quick_distance(x, codebook[node], metric)
    is_rounded = metric is None or metric == EUCLIDEAN or metric == MANHATTAN
    error = distance * (tolerance - 1) / 2 if is_rounded else 0.0
    return _rank((x, codebook, metric), node, distance, error, ranking, nearest, n_ranked)


@kernel
def scan(
    X: np.ndarray, shortlist: Shortlist, metric: int | None, rows: np.ndarray, nearest: np.ndarray
) -> None:
    """Find the `nearest` nodes of `rows` one pair at a time, which pays for a handful of rows."""
    for row in rows:
        x, ranked, n_ranked = X[row], nearest[row], ZERO
        for node in range(len(shortlist.codebook)):
            n_ranked = rank_node(x, shortlist, metric, node, ranked, n_ranked)


@kernel
def measure_pairs(
    X: np.ndarray,
    rows: np.ndarray,
    codebook: np.ndarray,
    metric: int | None,
    nodes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the squared distance from each of `rows` to each of its `nodes`; NaN for node -1."""
    for at in range(len(rows)):
        x = X[np.uintp(rows[at])]
        for column in range(nodes.shape[1]):
            node = nodes[at, column]
            if node < 0:
                out[at, column] = np.nan
            else:
                distance = quick_distance(x, codebook[np.uintp(node)], metric)
                out[at, column] = squared(distance, x, metric)


@inner_any_order
def squared_length(x: np.ndarray) -> float:
    """Return the sum of squares in float64."""
    total = 0.0
    for feature in range(len(x)):
        total += np.float64(x[feature]) * np.float64(x[feature])
    return total


@inner_any_order
def length_of(x: np.ndarray, is_manhattan: bool) -> float:
    """Return the kernel distance from zero in float64: Manhattan, or else Euclidean."""
    if not is_manhattan:
        return squared_length(x)
    total = 0.0
    for feature in range(len(x)):
        total += abs(np.float64(x[feature]))
    return total
