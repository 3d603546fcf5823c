"""Winners chosen as if each row were not in the nodes. See `fastsom.training.leave_one_out`.

Leaving a row out never brings a node nearer, so plain distances are lower bounds.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.graph import Walker
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.neighborhood import Window, weigh, window_start
from fastsom.kernels.products import (
    SAFE_LENGTHS,
    Nodes,
    bound_below,
    estimate,
    is_alone,
    measure_by_product,
    next_within,
    row_length,
    row_slack,
)
from fastsom.kernels.sparse import Csr
from fastsom.kernels.vector import LANES, least, load, minimum

_LEAST_REMAINDER = 1e-4  # of a node without a row; with less, only rounding errors are left
_MOST_ESTIMATED_SHARE = 0.9  # a larger one magnifies an estimate's error too much


class PastEpochs(NamedTuple):
    """How much of each row earlier epochs have put into each node, and one thread's scratch."""

    weights: np.ndarray  # of the part of each row that is left out
    winners: np.ndarray  # (n_epochs, n_rows)
    tables: np.ndarray  # each epoch's table for `weigh`
    gains: np.ndarray  # (n_epochs, n_nodes): the share that a row still has if its h was 1
    node_cells: np.ndarray
    places: np.ndarray  # of each node in a winner's window of a table, or on a graph in `h`
    window: Window
    is_unit: bool
    h: np.ndarray  # scratch for a graph's weights


@inner
def _without_row(distance: float, share: float, is_unit: bool) -> float:
    """Return a squared distance to a node, had the node not held `share` times the row."""
    if not is_unit:  # the node is (1 - share) * others + share * row
        return distance / (1 - share) ** 2 if share < 1 - _LEAST_REMAINDER else np.inf
    cosine = 1 - distance / 2
    remainder = 1 - 2 * share * cosine + share * share
    return 2 - 2 * (cosine - share) / np.sqrt(remainder) if remainder > _LEAST_REMAINDER else np.inf


@inner
def _find_shares(
    past: PastEpochs, walker: Walker | None, row: int, nodes: np.ndarray | None, out: np.ndarray
) -> None:
    """Write the share that a row has of each of `nodes`, or of all nodes."""
    for at in range(len(out)):
        out[at] = 0
    for epoch in range(len(past.gains)):
        cell, gains = past.node_cells[past.winners[epoch, row]], past.gains[epoch]
        if walker is None:
            h = past.tables[epoch, window_start(past.window, cell) :]
        else:
            h = past.h
            weigh(past.tables[epoch], past.window, walker, cell, h)
        weight = past.weights[row]
        for at in range(len(out)):
            node = np.uintp(at) if nodes is None else np.uintp(nodes[at])
            out[at] += weight * gains[node] * h[past.places[node]]


@kernel
def win_among_nearest(
    past: PastEpochs,
    walker: Walker | None,
    rows: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
    winners: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the `winners` of those `rows` that no node beyond their `nearest` can win.

    `distances` are squared, and `out` gets those of the winners. `shares` is scratch for one row.
    """
    for at in range(len(rows)):
        _find_shares(past, walker, rows[at], nearest[at], shares)
        best, lowest = 0, np.inf
        for rank in range(len(shares)):
            without = _without_row(distances[at, rank], shares[rank], past.is_unit)
            if without < lowest:
                best, lowest = rank, without
        if lowest <= distances[at, len(shares) - 1]:
            winners[rows[at]], out[rows[at]] = nearest[at, best], distances[at, best]


@kernel
def win_by_products(
    csr: Csr,
    rows: np.ndarray,
    nodes: Nodes,
    products: np.ndarray,
    past: PastEpochs,
    walker: Walker | None,
    shares: np.ndarray,
    raised: np.ndarray,
    winners: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the `winners` of `rows` from their `products`, and to `out` the squared distances.

    `shares` is scratch for each node, and `raised` for a row of `products`, padded with infinity.
    """
    lengths, is_unit = nodes.lengths, past.is_unit
    for at in range(len(rows)):
        row, scores = rows[at], products[at]
        length, slack = row_length(csr, row, nodes.metric), row_slack(csr, row, nodes)
        bound_below(scores, length, nodes, slack)
        _find_shares(past, walker, row, None, shares)
        for node in range(len(shares)):
            error = estimate(scores[node], length, nodes, node, slack)[1]
            without = _without_row(scores[node], shares[node], is_unit) - error / 4
            is_sound = (shares[node] < _MOST_ESTIMATED_SHARE) & (error < np.inf)
            raised[node] = without if is_sound else scores[node]
        lows = load(raised, ZERO)
        for first in range(LANES, len(raised), LANES):
            lows = minimum(lows, load(raised, first))
        winner = next_within(raised, ZERO, least(lows))

        plain, error = estimate(scores[winner], length, nodes, winner, slack)
        limit = 2 * SAFE_LENGTHS[1]
        if shares[winner] < _MOST_ESTIMATED_SHARE and error < np.inf:
            highest = min(plain + error, 4.0 if is_unit else np.inf)
            limit = min(_without_row(highest, shares[winner], is_unit) + error, limit)
            if is_alone(raised, winner, limit):
                winners[row], out[row] = winner, plain
                continue
        node, lowest, plain = next_within(raised, ZERO, limit), np.inf, np.inf
        while node < len(lengths):
            distance = measure_by_product(csr, row, length, nodes, node)[0]
            without = _without_row(distance, shares[node], is_unit)
            if without < lowest or (lowest == np.inf and (distance < plain or plain == np.inf)):
                winner, lowest, plain = node, without, distance
                limit = min(limit, lowest * (1 + slack))
            node = next_within(raised, node + 1, limit)
        winners[row], out[row] = winner, plain
