"""Exact winners from rounded dot products: for sparse rows, and for leave-one-out.

A squared distance is ``|x|^2 + |c|^2 - 2 x.c``, with an error of `slack` times the first two terms.
Manhattan has the same form, with sums of magnitudes as lengths and overlaps as products.
Rows are a `csr` as in `fastsom.kernels.sparse`, whose ``indices`` are empty if rows are dense.
`nodes` is the codebook in either order, its squared lengths, the metric's code, a dense row of
zeros as scratch, and the lengths again as the products' type, padded with infinity.
"""

import numpy as np

from fastsom.kernels.distance import (
    EUCLIDEAN,
    MANHATTAN,
    TANIMOTO,
    exact_distance,
    length_of,
    tanimoto,
)
from fastsom.kernels.jit import inner, inner_any_order, kernel
from fastsom.kernels.pulls import weigh
from fastsom.kernels.sparse import scatter
from fastsom.kernels.vector import (
    LANES,
    first_lane,
    lanes_within,
    least,
    load,
    maximum,
    minimum,
    splat,
    store,
    where_less,
)

_ROUNDOFF = 2.0**-53
_SAFE_LENGTHS = (1e-30, 1e37)  # squared; beyond, float32 products underflow or overflow
_LEAST_REMAINDER = 1e-4  # of a node without a row; with less, only rounding errors are left


@inner
def _length(csr: tuple, row: int, metric: int) -> float:
    return length_of(csr[2][csr[0][row] : csr[0][row + 1]], metric == MANHATTAN)


@inner_any_order
def _dot(csr: tuple, row: int, node: np.ndarray, metric: int) -> float:
    indptr, indices, data = csr
    x, total = data[indptr[row] : indptr[row + 1]], 0.0
    if len(indices):
        features = indices[indptr[row] : indptr[row + 1]]
        for at in range(len(x)):
            a, b = np.float64(x[at]), np.float64(node[np.uintp(features[at])])
            total += min(max(b if a > 0 else -b, 0.0), abs(a)) if metric == MANHATTAN else a * b
    else:
        for at in range(len(x)):
            total += np.float64(x[at]) * node[at]
    return total


@inner
def _squared(distance: float, metric: int) -> float:
    return distance if metric == EUCLIDEAN else distance * distance


@inner
def _exact(csr: tuple, row: int, nodes: tuple, node: int) -> float:
    """Return the distance of the row's dense form."""
    indptr, indices, data = csr
    codebook, _, metric, x, _ = nodes
    if len(indices) == 0 and indptr[row] < indptr[row + 1]:
        return exact_distance(data[indptr[row] : indptr[row + 1]], codebook[node], None)
    scatter(csr, row, 1.0, x)
    distance = exact_distance(x, codebook[node], metric)
    scatter(csr, row, 0.0, x)
    return distance


@inner
def _measure(csr: tuple, row: int, length: float, nodes: tuple, node: int) -> tuple[float, float]:
    """Return a distance from float64 products, and how far it may be from the exact one."""
    codebook, lengths, metric = nodes[:3]
    size = length + lengths[node]
    distance = size - 2 * _dot(csr, row, codebook[node], metric)
    error = 8 * (codebook.shape[1] + 4) * _ROUNDOFF * size + 1e-300
    if distance < 1e6 * error:
        return _exact(csr, row, nodes, node), 0.0
    if metric == TANIMOTO:
        return tanimoto(distance, size), 4 * error / size
    return distance, error


@inner
def _bound_below(scores: np.ndarray, length: float, nodes: tuple, slack: float) -> int:
    """Turn dot products into lower bounds on distances, and return the node with the least."""
    is_tanimoto, rounded_lengths = nodes[2] == TANIMOTO, nodes[4]
    number = scores.dtype.type
    zero, far, share = splat(number(0)), splat(number(np.inf)), splat(number(1 - slack))
    lowest, own = far, splat(number(min(length, 1e38)))
    for at in range(0, len(scores), LANES):
        size, product = own + load(rounded_lengths, at), load(scores, at)
        bound = maximum(size * share - product - product, zero)
        if is_tanimoto:
            bound = share * (bound + bound) / (bound + size)
        bound = where_less(splat(number(_SAFE_LENGTHS[0])), size, bound, zero)
        bound = where_less(size, splat(number(_SAFE_LENGTHS[1])), bound, zero)
        bound = where_less(size, far, bound, far)  # the padding
        lowest = minimum(lowest, bound)
        store(scores, at, bound)
    return _next_within(scores, 0, least(lowest))


@inner
def _estimate(
    score: float, length: float, nodes: tuple, node: int, slack: float
) -> tuple[float, float]:
    """Return the distance behind a lower bound and its error; infinite unless it is small."""
    size = length + nodes[1][node]
    error = slack * size
    is_safe = _SAFE_LENGTHS[0] < size < _SAFE_LENGTHS[1] and nodes[2] != TANIMOTO
    return score + error, error if is_safe and score > 100 * error else np.inf


@inner
def _next_within(scores: np.ndarray, start: int, limit: float) -> int:
    """Return the first node from `start` on whose score is at most `limit`, or else the end."""
    for at in range(start - start % LANES, len(scores), LANES):
        lanes = lanes_within(load(scores, at), splat(scores.dtype.type(limit)))
        lanes >>= max(start - at, 0)
        if lanes:
            return max(start, at) + first_lane(lanes)
    return len(scores)


@inner
def _is_alone(scores: np.ndarray, node: int, limit: float) -> bool:
    is_first = _next_within(scores, 0, limit) == node
    return is_first and _next_within(scores, node + 1, limit) == len(scores)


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
        length, found = _length(csr, row, nodes[2]), nearest[row]
        node, resume, n_ranked, limit = _bound_below(scores, length, nodes, slack), 0, 0, 1e308
        distance, error = _estimate(scores[node], length, nodes, node, slack)
        if k == 1 and error < np.inf and _is_alone(scores, node, distance + error):
            found[0], out[row] = node, _squared(distance, nodes[2])
            continue
        while node < len(nodes[1]):
            distance, error = _measure(csr, row, length, nodes, node)
            place = n_ranked
            while place > 0 and distance - error <= distances[place - 1] + errors[place - 1]:
                rival = found[place - 1]
                if distance + error >= distances[place - 1] - errors[place - 1]:  # a close call
                    if error > 0:
                        distance, error = _exact(csr, row, nodes, node), 0.0
                    if errors[place - 1] > 0:
                        distances[place - 1] = _exact(csr, row, nodes, rival)
                        errors[place - 1] = 0
                    lead = distances[place - 1] - distance
                    if lead < 0 or (lead == 0 and rival < node):
                        break
                if place < k:
                    found[place] = rival
                    distances[place], errors[place] = distances[place - 1], errors[place - 1]
                place -= 1
            if place < k:
                found[place], distances[place], errors[place] = node, distance, error
            n_ranked += n_ranked < k
            if n_ranked == k:
                limit = distances[k - 1] + errors[k - 1]
            scores[node] = np.nan  # within no limit
            node = resume = _next_within(scores, resume, min(limit, 2 * _SAFE_LENGTHS[1]))
        out[row] = _squared(distances[0], nodes[2])


@kernel
def measure_sparse_pairs(
    csr: tuple, first: int, nodes: tuple, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Write the squared distances from the rows from `first` on to their nodes in `pairs`."""
    for at in range(len(pairs)):
        row = first + at
        length = _length(csr, row, nodes[2])
        for column in range(pairs.shape[1]):
            node = pairs[at, column] + 0
            distance = _measure(csr, row, length, nodes, node)[0] if node >= 0 else np.nan
            out[at, column] = _squared(distance, nodes[2])


@inner
def _without_row(distance: float, share: float, is_unit: bool) -> float:
    """Return a squared distance to a node, had the node not held `share` times the row."""
    if not is_unit:  # the node is (1 - share) * others + share * row
        return distance / (1 - share) ** 2 if share < 1 - _LEAST_REMAINDER else np.inf
    cosine = 1 - distance / 2
    remainder = 1 - 2 * share * cosine + share * share
    return 2 - 2 * (cosine - share) / np.sqrt(remainder) if remainder > _LEAST_REMAINDER else np.inf


@inner
def _share(past: tuple, pulls: np.ndarray, row: int, node: int) -> float:
    weights, node_cells, _, _, gains = past
    share = 0.0
    for epoch in range(len(gains)):
        share += gains[epoch, node] * pulls[epoch, node_cells[node]]
    return weights[row] * share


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
    _, node_cells, past_winners, tables, gains = past
    lengths = nodes[1]
    for at in range(len(rows)):
        row, scores = rows[at], products[at]
        length = _length(csr, row, nodes[2])
        for epoch in range(len(gains)):
            weigh(tables[epoch], window, walker, node_cells[past_winners[epoch, row]], pulls[epoch])
        winner = node = _bound_below(scores, length, nodes, slack)

        # Raise the bounds of the nodes that may win, and find a limit within which one does.
        limit, resume, plain, first_node = 2 * _SAFE_LENGTHS[1], 0, np.inf, node
        while node < len(lengths):
            share = _share(past, pulls, row, node)
            distance, error = _estimate(scores[node], length, nodes, node, slack)
            if share < 0.9 and error < np.inf:
                scores[node] = _without_row(scores[node], share, is_unit) - error / 4
                highest = min(distance + error, 4.0 if is_unit else np.inf)
                highest = _without_row(highest, share, is_unit) if scores[node] < limit else np.inf
                if highest + error < limit:
                    winner, limit, plain = node, highest + error, distance
            node = _next_within(scores, resume, limit)
            node = _next_within(scores, node + 1, limit) if node == first_node else node
            resume = node + 1
        if plain < np.inf and _is_alone(scores, winner, limit):
            winners[row], out[row] = winner, plain
            continue

        node, lowest = _next_within(scores, 0, limit), np.inf
        while node < len(lengths):
            distance = _measure(csr, row, length, nodes, node)[0]
            without = _without_row(distance, _share(past, pulls, row, node), is_unit)
            if without < lowest or (lowest == np.inf and (distance < plain or plain == np.inf)):
                winner, lowest, plain = node, without, distance
            node = _next_within(scores, node + 1, limit)
        winners[row], out[row] = winner, plain
