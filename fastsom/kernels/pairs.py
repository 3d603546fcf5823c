"""Squared distances between all pairs of two sets of rows, and the order that they give.

A *quick* distance is ``|x|^2 + |c|^2 - 2 x.c`` in float64. Where that cancels to less than
`CANCELLED` of its first two terms, the pair is measured by its differences instead.
Sparse matrices have float64 data here.
"""

import numpy as np

from fastsom.kernels.distance import exact_distance, squared_length
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.ranking import Ranking, ranker
from fastsom.kernels.sparse import Csr, span_of

CANCELLED = 1e-3


@inner
def _from_products(scores: np.ndarray, length: float, lengths: np.ndarray) -> bool:
    """Turn products into quick distances, or -1 where they cancel. Return whether any does."""
    n_cancelled = 0
    for other in range(len(scores)):
        size = length + lengths[other]
        distance = size - 2 * scores[other]
        n_cancelled += distance < CANCELLED * size
        scores[other] = -1.0 if distance < CANCELLED * size else distance
    return n_cancelled > 0


@kernel
def finish_dense(
    X: np.ndarray, others: np.ndarray, own: np.ndarray, lengths: np.ndarray, products: np.ndarray
) -> None:
    """Turn `products` into distances. They and the squared lengths may be about any centre."""
    for row in range(len(X)):
        scores = products[row]
        if _from_products(scores, own[row], lengths):
            for other in range(len(scores)):
                if scores[other] < 0:
                    scores[other] = exact_distance(X[row], others[other], None)


@inner
def _exact_sparse(query: tuple, other: int) -> float:
    """Return `exact_distance` of two rows' dense forms. `query` is (matrix, row, other matrix)."""
    csr, row, others = query
    a, a_end = csr.indptr[row], csr.indptr[row + 1]
    b, b_end = others.indptr[other], others.indptr[other + 1]
    total = 0.0
    while a < a_end or b < b_end:
        has_a = b == b_end or (a < a_end and csr.indices[a] <= others.indices[b])
        has_b = a == a_end or (b < b_end and others.indices[b] <= csr.indices[a])
        difference = (csr.data[a] if has_a else 0.0) - (others.data[b] if has_b else 0.0)
        total += difference * difference
        a, b = a + has_a, b + has_b
    return total


@inner
def _refine(query: tuple, other: int, distance: float, error: float) -> tuple[float, float]:
    return _exact_sparse(query, other), 0.0


_rank = ranker(_refine)


@kernel
def measure_listed(
    csr: Csr, others: Csr, pairs: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write the exact distances from the rows ``pairs[0]`` to the others ``pairs[1]``."""
    for at in range(start, stop):
        out[at] = _exact_sparse((csr, pairs[0, at], others), pairs[1, at])


@kernel
def measure_sparse(
    csr: Csr, first: int, others: Csr, by_feature: Csr, lengths: np.ndarray, out: np.ndarray
) -> None:
    """Write the distances from the rows from `first` on to all `others`, given their transpose."""
    (indptr, indices, data), (starts, owners, values) = csr, by_feature
    for row in range(first, first + len(out)):
        scores = out[row - first]
        for other in range(len(scores)):
            scores[other] = 0
        for entry in range(indptr[row], indptr[row + 1]):
            value, feature = data[entry], indices[entry]
            for at in range(np.uintp(starts[feature]), np.uintp(starts[feature + 1])):
                scores[np.uintp(owners[at])] += value * values[at]
        if _from_products(scores, squared_length(csr.data[span_of(csr, row)]), lengths):
            for other in range(len(scores)):
                if scores[other] < 0:
                    scores[other] = _exact_sparse((csr, row, others), other)


@inner
def _kth_least(scores: np.ndarray, least: np.ndarray) -> float:
    for place in range(len(least)):
        least[place] = np.inf
    limit = np.inf
    for score in scores:
        if score < limit:
            place = len(least) - 1
            while place > 0 and score < least[place - 1]:
                least[place], place = least[place - 1], place - 1
            least[place] = score
            limit = least[-1]
    return limit


@kernel
def select_sparse(
    csr: Csr,
    first: int,
    others: Csr,
    slack: float,
    scores: np.ndarray,
    errors: np.ndarray,
    nearest: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Write each row's `nearest` others and their `distances`, from its quick `scores`.

    A score is off by at most `slack` times itself. `errors` is scratch for one row of the result.
    """
    for at in range(len(scores)):
        row, found, n_found = scores[at], nearest[at], ZERO
        query, ranking = (csr, first + at, others), Ranking(distances[at], errors)
        limit = _kth_least(row, distances[at]) * (1 + 2 * slack)
        for other in range(len(row)):
            if row[other] <= limit:
                error = row[other] * slack
                n_found = _rank(query, other, row[other], error, ranking, found, n_found)


@kernel
def count_nearer(distances: np.ndarray, targets: np.ndarray, out: np.ndarray) -> None:
    """Count the entries of each row that come before each of its `targets`; the lower on a tie."""
    for row in range(len(distances)):
        for column in range(targets.shape[1]):
            target, count = targets[row, column], 0
            lower, higher = distances[row, :target], distances[row, target:]
            distance = higher[0]
            for at in range(len(lower)):
                count += lower[at] <= distance
            for at in range(len(higher)):
                count += higher[at] < distance
            out[row, column] = count
