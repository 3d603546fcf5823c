"""The batch rules' two ends: summing rows by winner, and moving nodes towards their means."""

import numpy as np

from fastsom.kernels.distance import squared_length
from fastsom.kernels.jit import inner_any_order, kernel
from fastsom.kernels.vector import prefetch, prefetch_row

_LOOK_AHEAD = 8  # rows


@inner_any_order
def _add_row(x: np.ndarray, weight: float, node: np.ndarray, total: np.ndarray) -> float:
    """Add a weighted row to `total`, and return its squared distance to `node`."""
    distance = 0.0
    for feature in range(len(x)):
        value = np.float64(x[feature])
        total[feature] += weight * value
        distance += (value - node[feature]) * (value - node[feature])
    return distance


@kernel
def sum_by_winner(
    X: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray | None,
    span: tuple[int, int],
    winners: np.ndarray,
    codebook: np.ndarray,
    is_cosine: bool,
    totals: np.ndarray,
    errors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add up, for the nodes from `start` to `stop`, the rows in a `span` of `rows` that they win.

    A node's `totals` are the sum of its rows and then their mass; `errors` sums their distances.
    """
    width = X.shape[1]
    for node in range(start, stop):
        for feature in range(width + 1):
            totals[node, feature] = 0
    for at in range(span[0], span[1]):
        row = np.uintp(at)
        if rows is not None:
            row, ahead = np.uintp(rows[at]), rows[min(at + _LOOK_AHEAD, span[1] - 1)]
            prefetch(winners, rows[min(at + 2 * _LOOK_AHEAD, span[1] - 1)])
            if start <= winners[ahead] < stop:
                prefetch_row(X, ahead)
        if start <= winners[row] < stop:
            winner = np.uintp(winners[row])
            weight = 1.0 if weights is None else weights[row]
            total = totals[winner]
            distance = _add_row(X[row], weight, codebook[winner], total)
            total[width] += weight
            errors[winner] += weight * (distance / 2 if is_cosine else np.sqrt(distance))


@kernel
def blend(
    codebook: np.ndarray,
    totals: np.ndarray,
    ratios: np.ndarray,
    is_cosine: bool,
    start: int,
    stop: int,
) -> None:
    """Move each node that has mass by its ratio of the way to its mean. Overwrites `totals`."""
    width = codebook.shape[1]
    for node in range(start, stop):
        mass, ratio = totals[node, width], ratios[node]
        if mass > 0 and ratio > 0:
            old, new = codebook[node], totals[node, :width]
            for feature in range(width):
                new[feature] = ratio * (new[feature] / mass) + (1 - ratio) * old[feature]
            length = np.sqrt(squared_length(new)) if is_cosine else 1.0
            if length > 0:  # rows that cancel out point nowhere
                factor = 1 / length
                for feature in range(width):
                    old[feature] = new[feature] * factor


@inner_any_order
def _move_to(copy: np.ndarray, node: np.ndarray) -> float:
    distance = 0.0
    for feature in range(len(node)):
        distance += (node[feature] - copy[feature]) * (node[feature] - copy[feature])
        copy[feature] = node[feature]
    return np.sqrt(distance)


@kernel
def catch_up(previous: np.ndarray, codebook: np.ndarray) -> float:
    """Copy `codebook` into `previous`, and return the mean distance that the nodes moved."""
    total = 0.0
    for node in range(len(codebook)):
        total += _move_to(previous[node], codebook[node])
    return total / len(codebook)
