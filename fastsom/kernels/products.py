"""Exact winners from rounded dot products: for sparse rows, and for leave-one-out.

A squared distance is ``|x|^2 + |c|^2 - 2 x.c``, with an error of `slack` times the first two terms.
Manhattan has the same form, with sums of magnitudes as lengths and overlaps as products.
Dense rows are a `Csr` without indices.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import (
    EUCLIDEAN,
    MANHATTAN,
    TANIMOTO,
    exact_distance,
    length_of,
    tanimoto,
)
from fastsom.kernels.jit import ZERO, inner, inner_any_order, kernel
from fastsom.kernels.ranking import Ranking, ranker
from fastsom.kernels.sparse import Csr, scatter, span_of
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
SAFE_LENGTHS = (1e-30, 1e37)  # squared; beyond, float32 products underflow or overflow


class Nodes(NamedTuple):
    """A codebook under a metric, for one thread."""

    codebook: np.ndarray  # in C or in Fortran order
    lengths: np.ndarray  # squared, in float64
    rounded_lengths: np.ndarray  # in the products' type, and padded with infinity
    metric: int
    dense_row: np.ndarray  # zeros, into which a sparse row is scattered to be measured exactly


@inner
def row_length(csr: Csr, row: int, metric: int) -> float:
    """Return a row's kernel distance from zero."""
    return length_of(csr.data[span_of(csr, row)], metric == MANHATTAN)


@inner
def row_slack(csr: Csr, row: int, nodes: Nodes) -> float:
    """Return the slack of a row's products: for their rounding, and that of the float64 lengths."""
    n_terms, codebook = csr.indptr[row + 1] - csr.indptr[row], nodes.codebook
    eps = 2.0**-23 if codebook.itemsize == 4 else 2.0**-52
    return (n_terms / 2 + 8) * eps + codebook.shape[1] * 2.0**-50


@inner_any_order
def _dot(csr: Csr, row: int, node: np.ndarray, metric: int) -> float:
    x, total = csr.data[span_of(csr, row)], 0.0
    if len(csr.indices):
        features = csr.indices[span_of(csr, row)]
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
def _exact(query: tuple, node: int) -> float:
    """Return the distance of a row's dense form. `query` is (rows, row, nodes)."""
    csr, row, nodes = query
    if len(csr.indices) == 0 and len(csr.data) > 0:
        return exact_distance(csr.data[span_of(csr, row)], nodes.codebook[node], None)
    scatter(csr, row, 1.0, nodes.dense_row)
    distance = exact_distance(nodes.dense_row, nodes.codebook[node], nodes.metric)
    scatter(csr, row, 0.0, nodes.dense_row)
    return distance


@inner
def _refine(query: tuple, node: int, distance: float, error: float) -> tuple[float, float]:
    return _exact(query, node), 0.0


_rank = ranker(_refine)


@inner
def measure_by_product(
    csr: Csr, row: int, length: float, nodes: Nodes, node: int
) -> tuple[float, float]:
    """Return a distance from float64 products, and how far it may be from the exact one."""
    codebook, lengths, metric = nodes.codebook, nodes.lengths, nodes.metric
    size = length + lengths[node]
    distance = size - 2 * _dot(csr, row, codebook[node], metric)
    error = 8 * (codebook.shape[1] + 4) * _ROUNDOFF * size + 1e-300
    if distance < 1e6 * error:
        return _exact((csr, row, nodes), node), 0.0
    if metric == TANIMOTO:
        return tanimoto(distance, size), 4 * error / size
    return distance, error


@inner
def bound_below(scores: np.ndarray, length: float, nodes: Nodes, slack: float) -> int:
    """Turn dot products into lower bounds on distances, and return the node with the least."""
    is_tanimoto, rounded_lengths = nodes.metric == TANIMOTO, nodes.rounded_lengths
    number = scores.dtype.type
    zero, far, share = splat(number(0)), splat(number(np.inf)), splat(number(1 - slack))
    lowest, own = far, splat(number(min(length, 1e38)))
    for at in range(0, len(scores), LANES):
        size, product = own + load(rounded_lengths, at), load(scores, at)
        bound = maximum(size * share - product - product, zero)
        if is_tanimoto:
            bound = share * (bound + bound) / (bound + size)
        bound = where_less(splat(number(SAFE_LENGTHS[0])), size, bound, zero)
        bound = where_less(size, splat(number(SAFE_LENGTHS[1])), bound, zero)
        bound = where_less(size, far, bound, far)  # the padding
        lowest = minimum(lowest, bound)
        store(scores, at, bound)
    return next_within(scores, 0, least(lowest))


@inner
def estimate(
    score: float, length: float, nodes: Nodes, node: int, slack: float
) -> tuple[float, float]:
    """Return the distance behind a lower bound and its error; infinite unless it is small."""
    size = length + nodes.lengths[node]
    error = slack * size
    is_safe = SAFE_LENGTHS[0] < size < SAFE_LENGTHS[1] and nodes.metric != TANIMOTO
    return score + error, error if is_safe and score > 100 * error else np.inf


@inner
def next_within(scores: np.ndarray, start: int, limit: float) -> int:
    """Return the first node from `start` on whose score is at most `limit`, or else the end."""
    for at in range(start - start % LANES, len(scores), LANES):
        lanes = lanes_within(load(scores, at), splat(scores.dtype.type(limit)))
        lanes >>= max(start - at, 0)
        if lanes:
            return max(start, at) + first_lane(lanes)
    return len(scores)


@inner
def is_alone(scores: np.ndarray, node: int, limit: float) -> bool:
    """Return whether only `node` scores within `limit`."""
    is_first = next_within(scores, 0, limit) == node
    return is_first and next_within(scores, node + 1, limit) == len(scores)


@kernel
def rank_by_products(
    csr: Csr,
    rows: np.ndarray,
    nodes: Nodes,
    products: np.ndarray,
    ranking: Ranking,
    nearest: np.ndarray,
    out: np.ndarray,
) -> None:
    """Find the `nearest` nodes of `rows` from their `products`.

    `out` gets the winners' squared distances.
    """
    (distances, errors), k = ranking, nearest.shape[1]
    for at in range(len(rows)):
        row, scores = rows[at], products[at]
        slack = row_slack(csr, row, nodes)
        length, found = row_length(csr, row, nodes.metric), nearest[row]
        node, resume, n_ranked, limit = bound_below(scores, length, nodes, slack), 0, ZERO, 1e308
        distance, error = estimate(scores[node], length, nodes, node, slack)
        if k == 1 and error < np.inf and is_alone(scores, node, distance + error):
            found[0], out[row] = node, _squared(distance, nodes.metric)
            continue
        while node < len(nodes.lengths):
            distance, error = measure_by_product(csr, row, length, nodes, node)
            n_ranked = _rank((csr, row, nodes), node, distance, error, ranking, found, n_ranked)
            if n_ranked == k:
                limit = distances[k - 1] + errors[k - 1]
            scores[node] = np.nan  # within no limit
            node = resume = next_within(scores, resume, min(limit, 2 * SAFE_LENGTHS[1]))
        out[row] = _squared(distances[0], nodes.metric)


@kernel
def measure_sparse_pairs(
    csr: Csr, rows: np.ndarray, nodes: Nodes, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Write the squared distances from `rows` to their nodes in `pairs`."""
    for at in range(len(pairs)):
        row = rows[at]
        length = row_length(csr, row, nodes.metric)
        for column in range(pairs.shape[1]):
            node = ZERO + pairs[at, column]
            distance = measure_by_product(csr, row, length, nodes, node)[0] if node >= 0 else np.nan
            out[at, column] = _squared(distance, nodes.metric)
