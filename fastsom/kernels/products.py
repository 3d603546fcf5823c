"""Exact winners from rounded dot products: for sparse rows, and for leave-one-out.

A squared distance is ``|x|^2 + |c|^2 - 2 x.c``, with an error of `slack` times the first two terms.
Rows are a `csr` as in `fastsom.kernels.sparse`, whose ``indices`` are empty if rows are dense.
`nodes` is the codebook in either order, its squared lengths, whether the metric is Tanimoto, and a
dense row of zeros as scratch.
"""

import numpy as np

from fastsom.kernels.distance import TANIMOTO, exact_distance, squared_length, tanimoto
from fastsom.kernels.jit import inner, inner_any_order, kernel
from fastsom.kernels.pulls import weigh
from fastsom.kernels.sparse import scatter
from fastsom.kernels.vector import LANES, first_lane, lanes_within, least, load, minimum, splat

_ROUNDOFF = 2.0**-53
_SAFE_LENGTHS = (1e-30, 1e37)  # squared; beyond, float32 products underflow or overflow
_LEAST_REMAINDER = 1e-4  # of a node without a row; with less, only rounding errors are left


@inner_any_order
def _dot(csr: tuple, row: int, node: np.ndarray) -> float:
    indptr, indices, data = csr
    x, total = data[indptr[row] : indptr[row + 1]], 0.0
    if len(indices):
        features = indices[indptr[row] : indptr[row + 1]]
        for at in range(len(x)):
            total += np.float64(x[at]) * node[np.uintp(features[at])]
    else:
        for at in range(len(x)):
            total += np.float64(x[at]) * node[at]
    return total


@inner
def _exact(csr: tuple, row: int, nodes: tuple, node: int) -> float:
    """Return the distance of the row's dense form."""
    indptr, indices, data = csr
    codebook, _, is_tanimoto, x = nodes
    if len(indices) == 0 and indptr[row] < indptr[row + 1]:
        return exact_distance(data[indptr[row] : indptr[row + 1]], codebook[node], None)
    scatter(csr, row, 1.0, x)
    distance = (
        exact_distance(x, codebook[node], TANIMOTO)
        if is_tanimoto
        else exact_distance(x, codebook[node], None)
    )
    scatter(csr, row, 0.0, x)
    return distance


@inner
def _measure(csr: tuple, row: int, length: float, nodes: tuple, node: int) -> tuple[float, float]:
    """Return a distance from float64 products, and how far it may be from the exact one."""
    codebook, lengths, is_tanimoto, _ = nodes
    size = length + lengths[node]
    distance = size - 2 * _dot(csr, row, codebook[node])
    error = 8 * (codebook.shape[1] + 4) * _ROUNDOFF * size + 1e-300
    if distance < 1e6 * error:
        return _exact(csr, row, nodes, node), 0.0
    return (tanimoto(distance, size), 4 * error / size) if is_tanimoto else (distance, error)


@inner
def _bound_below(scores: np.ndarray, length: float, nodes: tuple, slack: float) -> int:
    """Turn dot products into lower bounds on distances, and return the node with the least.

    `scores` is padded with infinity to whole vectors.
    """
    _, lengths, is_tanimoto, _ = nodes
    for node in range(len(lengths)):
        size = length + lengths[node]
        bound = max(size * (1 - slack) - 2 * scores[node], 0.0)
        bound = 2 * (1 - slack) * bound / (bound + size) if is_tanimoto else bound
        scores[node] = bound if _SAFE_LENGTHS[0] < size < _SAFE_LENGTHS[1] else 0.0
    lowest = load(scores, 0)
    for at in range(LANES, len(scores), LANES):
        lowest = minimum(lowest, load(scores, at))
    return _next_within(scores, 0, least(lowest))


@inner
def _next_within(scores: np.ndarray, start: int, limit: float) -> int:
    """Return the first node from `start` on whose score is at most `limit`, or else the end."""
    for at in range(start - start % LANES, len(scores), LANES):
        lanes = lanes_within(load(scores, at), splat(scores.dtype.type(limit)))
        lanes >>= max(start - at, 0)
        if lanes:
            return max(start, at) + first_lane(lanes)
    return len(scores)


@kernel
def rank_by_products(
    csr: tuple,
    rows: np.ndarray,
    nodes: tuple,
    slack: float,
    products: np.ndarray,
    ranked: np.ndarray,
    nearest: np.ndarray,
    out: np.ndarray,
) -> None:
    """Find the `nearest` nodes of `rows` from their `products`.

    `out` gets the winners' squared distances. `ranked` is (2, k) of scratch.
    """
    distances, errors, k = ranked[0], ranked[1], nearest.shape[1]
    for at in range(len(rows)):
        row, scores = rows[at], products[at]
        length, found = squared_length(csr[2][csr[0][row] : csr[0][row + 1]]), nearest[row]
        node, resume, n_ranked, limit = _bound_below(scores, length, nodes, slack), 0, 0, 1e308
        while node < len(nodes[1]):
            distance, error = _measure(csr, row, length, nodes, node)
            place = n_ranked
            while place > 0 and distance - error <= distances[place - 1] + errors[place - 1]:
                rival = found[place - 1]
                if distance + error >= distances[place - 1] - errors[place - 1]:  # a close call
                    if error > 0:
                        distance, error = _exact(csr, row, nodes, node), 0.0
                    if errors[place - 1] > 0:
                        distances[place - 1], errors[place - 1] = (
                            _exact(csr, row, nodes, rival),
                            0.0,
                        )
                    lead = distances[place - 1] - distance
                    if lead < 0 or (lead == 0 and rival < node):
                        break
                if place < k:
                    found[place], distances[place], errors[place] = (
                        rival,
                        distances[place - 1],
                        errors[place - 1],
                    )
                place -= 1
            if place < k:
                found[place], distances[place], errors[place] = node, distance, error
            n_ranked += n_ranked < k
            if n_ranked == k:
                limit = distances[k - 1] + errors[k - 1]
            scores[node] = np.nan  # within no limit
            node = resume = _next_within(scores, resume, min(limit, 2 * _SAFE_LENGTHS[1]))
        out[row] = distances[0] * distances[0] if nodes[2] else distances[0]


@kernel
def measure_sparse_pairs(
    csr: tuple, first: int, nodes: tuple, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Write the squared distances from the rows from `first` on to their nodes in `pairs`."""
    for at in range(len(pairs)):
        row = first + at
        length = squared_length(csr[2][csr[0][row] : csr[0][row + 1]])
        for column in range(pairs.shape[1]):
            node = pairs[at, column] + 0
            distance = _measure(csr, row, length, nodes, node)[0] if node >= 0 else np.nan
            out[at, column] = distance * distance if nodes[2] else distance


@inner
def _without_row(distance: float, share: float, is_unit: bool) -> float:
    """Return a squared distance to a node, had the node not held `share` times the row."""
    if not is_unit:  # the node is (1 - share) * others + share * row
        return distance / (1 - share) ** 2 if share < 1 - _LEAST_REMAINDER else np.inf
    cosine = 1 - distance / 2
    remainder = 1 - 2 * share * cosine + share * share
    return 2 - 2 * (cosine - share) / np.sqrt(remainder) if remainder > _LEAST_REMAINDER else np.inf


@kernel
def win_without_self(
    csr: tuple,
    rows: np.ndarray,
    nodes: tuple,
    slack: float,
    products: np.ndarray,
    past: tuple,
    window: tuple,
    walker: tuple | None,
    is_unit: bool,
    pulls: np.ndarray,
    winners: np.ndarray,
    out: np.ndarray,
) -> None:
    """Find the winners of `rows` as if each row were not in the nodes.

    `out` gets the plain squared distances to them.
    `past` holds the rows' weights and each node's cell and then, for each remembered epoch, the
    rows' winners, the table of pulls, and the share of each node that a pull of 1 still makes up.
    Leaving a row out never brings a node nearer, so plain distances are lower bounds.
    """
    weights, node_cells, past_winners, tables, gains = past
    lengths = nodes[1]
    for at in range(len(rows)):
        row, scores = rows[at], products[at]
        length = squared_length(csr[2][csr[0][row] : csr[0][row + 1]])
        for epoch in range(len(gains)):
            weigh(tables[epoch], window, walker, node_cells[past_winners[epoch, row]], pulls[epoch])
        winner = plain = _bound_below(scores, length, nodes, slack)
        limit, lowest = 2 * _SAFE_LENGTHS[1], np.inf
        # The first sweep bounds the winner's distance from above; the second measures.
        for is_measuring in range(2):
            node = _next_within(scores, 0, limit) if is_measuring else plain
            resume = node + 1 if is_measuring else 0
            while node < len(lengths):
                share = 0.0
                for epoch in range(len(gains)):
                    share += weights[row] * gains[epoch, node] * pulls[epoch, node_cells[node]]
                size = length + lengths[node]
                is_bounded = share < 0.9 and _SAFE_LENGTHS[0] < size < _SAFE_LENGTHS[1]
                if not is_measuring and is_bounded:
                    highest = min(scores[node] + 2 * slack * size, 4.0 if is_unit else np.inf)
                    limit = min(limit, _without_row(highest, share, is_unit) + slack * size)
                elif is_measuring and not (
                    is_bounded and _without_row(scores[node], share, is_unit) > limit
                ):
                    distance = _without_row(
                        _measure(csr, row, length, nodes, node)[0], share, is_unit
                    )
                    if distance < lowest:
                        winner, lowest = node, distance
                node = _next_within(scores, resume, limit)
                resume = node + 1
        winners[row], out[row] = winner, _measure(csr, row, length, nodes, winner)[0]
