"""The batch update: summing rows by winner, spreading the sums, and moving the nodes."""

import numpy as np

from fastsom.kernels.distance import quick_distance, reported, squared, squared_length
from fastsom.kernels.jit import inner, inner_any_order, kernel
from fastsom.kernels.vector import prefetch, prefetch_row

_LOOK_AHEAD = 8  # rows
_NARROW = 64  # features


@inner_any_order
def _add_row(x: np.ndarray, weight: float, node: np.ndarray, total: np.ndarray) -> float:
    """Add a weighted row to `total`, and return its squared distance to `node`."""
    distance = 0.0
    for feature in range(len(x)):
        value = np.float64(x[feature])
        total[feature] += weight * value
        distance += (value - node[feature]) * (value - node[feature])
    return distance


@inner
def _add_observed(x: np.ndarray, weight: float, total: np.ndarray) -> None:
    """Add a weighted row to `total`, and its weight to the masses of its observed features."""
    masses = total[len(x) :]
    for feature in range(len(x)):
        value = np.float64(x[feature])
        total[feature] += 0.0 if np.isnan(value) else weight * value
        masses[feature] += 0.0 if np.isnan(value) else weight


@kernel
def sum_by_winner(
    X: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray | None,
    span: tuple[int, int],
    winners: np.ndarray,
    codebook: np.ndarray,
    metric: int | None,
    is_unit: bool,
    totals: np.ndarray,
    errors: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add up, for the nodes from `start` to `stop`, the rows in a `span` of `rows` that they win.

    `winners` has an entry for each of `rows`, and None stands for all rows.
    A node's `totals` are the sum of its rows, then each feature's mass if there is room for those,
    then its mass. `errors` sums its rows' distances.
    """
    width = X.shape[1]
    look_ahead = _LOOK_AHEAD if width <= _NARROW else _LOOK_AHEAD // 2
    for node in range(start, stop):
        for feature in range(totals.shape[1]):
            totals[node, feature] = 0
    for at in range(span[0], span[1]):
        row, ahead = np.uintp(at if rows is None else rows[at]), min(at + look_ahead, span[1] - 1)
        if rows is None and width <= _NARROW:
            prefetch(X, at * width + 512)
            prefetch(X, at * width + 528)
        elif start <= winners[np.uintp(ahead)] < stop:
            prefetch_row(X, ahead if rows is None else rows[ahead], 64)
        if start <= winners[np.uintp(at)] < stop:
            winner = np.uintp(winners[np.uintp(at)])
            weight = 1.0 if weights is None else weights[row]
            x, total = X[row], totals[winner]
            if metric is None:
                distance = _add_row(x, weight, codebook[winner], total)
            else:
                if len(total) > width + 1:
                    _add_observed(x, weight, total)
                else:
                    _add_row(x, weight, codebook[winner], total)
                distance = squared(quick_distance(x, codebook[winner], metric), x, metric)
            total[len(total) - 1] += weight
            errors[winner] += weight * reported(distance, is_unit)


@kernel
def spread_by_neighbors(
    N_inv: np.ndarray,
    W: np.ndarray,
    own_weight: float,
    source: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Write to each node of `out` the weighted sum of its own and its neighbours' `source`.

    `N_inv` names the nodes whose neighbour a node is, so each thread writes only its own nodes.
    """
    width = source.shape[1]
    for node in range(start, stop):
        total, own = out[node], source[node]
        for column in range(width):
            total[column] = own_weight * own[column]
        for offset in range(len(W)):
            neighbor = N_inv[node, offset]
            if neighbor >= 0 and source[np.uintp(neighbor), width - 1] != 0:
                weight, values = W[offset], source[np.uintp(neighbor)]
                for column in range(width):
                    total[column] += weight * values[column]


@kernel
def blend(
    codebook: np.ndarray,
    sums: np.ndarray,
    keeps: np.ndarray,
    gains: np.ndarray,
    is_unit: bool,
    lengths: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Set each node to `keeps` of itself plus `gains` of its `sums`, which are overwritten.

    `keeps` and `gains` have one column, or one for each feature. If `is_unit`, the nodes that move
    are then divided by their `lengths`, which are written.
    """
    width = codebook.shape[1]
    for node in range(start, stop):
        old, new, keep, gain = codebook[node], sums[node, :width], keeps[node], gains[node]
        if len(gain) > 1:
            for feature in range(width):
                new[feature] = keep[feature] * old[feature] + gain[feature] * new[feature]
        elif gain[0] > 0:
            node_keep, node_gain = keep[0], gain[0]
            for feature in range(width):
                new[feature] = node_keep * old[feature] + node_gain * new[feature]
        else:
            continue
        length = np.sqrt(squared_length(new)) if is_unit else 1.0
        if length > 0:  # rows that cancel out point nowhere
            lengths[node] = length
            for feature in range(width):
                old[feature] = new[feature] * (1 / length)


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
