"""Float32 scores of a block of rows, a row to a lane, against a tile of nodes.

A score is the kernel distance between two *points*: a row and a node, centred, scaled and perhaps
sketched. A tile is (1 + width, TILE): its points' squared norms, then their coordinates.
"""

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN, TANIMOTO, accumulate
from fastsom.kernels.jit import inner
from fastsom.kernels.layout import TILE, Packing
from fastsom.kernels.vector import (
    LANES,
    Vector,
    absolute,
    broadcast,
    fma,
    least,
    load,
    load_across,
    maximum,
    minimum,
    splat,
    store,
    to_float32,
    where_less,
)

_AT_ONCE = TILE if LANES == 32 else 3  # nodes whose differences fit into the registers
FAR = np.float32(1e15)  # coordinates are cut off here, so that no score overflows
UNDERFLOW = np.float32(1e-30)  # more than a score can lose to it


@inner
def pack(
    packing: Packing,
    metric: int | None,
    starts: np.ndarray,
    start: int,
    stop: int,
    block: np.ndarray,
) -> Vector:
    """Fill `block` with some features of the points, and return their distances from zero.

    Plain Euclidean points are times -2. Others are negated, with 0 for a missing value, and are
    followed by a block of 1 for each observed value.
    """
    source, centre = packing.source, packing.centre[start:stop]
    width, factor = len(centre), source.dtype.type(packing.scale)
    for first in range(0, width if width >= 4 else 0, 4):
        at = min(first, width - 4)
        a, b, c, d = load_across(source, starts, start + at)
        store(block, at * LANES, to_float32((a - broadcast(centre, at)) * splat(factor)))
        store(block, (at + 1) * LANES, to_float32((b - broadcast(centre, at + 1)) * splat(factor)))
        store(block, (at + 2) * LANES, to_float32((c - broadcast(centre, at + 2)) * splat(factor)))
        store(block, (at + 3) * LANES, to_float32((d - broadcast(centre, at + 3)) * splat(factor)))
    for feature in range(0 if width >= 4 else width):
        for lane in range(LANES):
            block[feature, lane] = (
                source.flat[starts[lane] + start + feature] - centre[feature]
            ) * factor
    norms = zero = splat(np.float32(0))
    for feature in range(len(centre)):
        value = load(block, feature * LANES)
        point = minimum(maximum(value, splat(-FAR)), splat(FAR))
        if metric is None:
            norms = fma(point, point, norms)
            store(block, feature * LANES, point * splat(np.float32(-2)))
        else:
            seen = where_less(
                minimum(zero, absolute(value)), splat(FAR), splat(np.float32(1)), zero
            )
            norms = accumulate(norms, point * seen, metric)
            store(block, feature * LANES, zero - point * seen)
            store(block, (len(centre) + feature) * LANES, seen)
    return norms


@inner
def _both_norms(norms: Vector, tiles: np.ndarray, at: int) -> tuple:
    s0, s1 = norms + broadcast(tiles, at), norms + broadcast(tiles, at + 1)
    s2, s3 = norms + broadcast(tiles, at + 2), norms + broadcast(tiles, at + 3)
    s4, s5 = norms + broadcast(tiles, at + 4), norms + broadcast(tiles, at + 5)
    return s0, s1, s2, s3, s4, s5


@inner
def add_products(six: tuple, block: np.ndarray, width: int, tiles: np.ndarray, at: int) -> tuple:
    """Add to `six` sums a block's dot products with the tile whose coordinates begin `at`."""
    s0, s1, s2, s3, s4, s5 = six
    for feature in range(width):
        x = load(block, feature * LANES)
        s0, s1 = fma(x, broadcast(tiles, at), s0), fma(x, broadcast(tiles, at + 1), s1)
        s2, s3 = fma(x, broadcast(tiles, at + 2), s2), fma(x, broadcast(tiles, at + 3), s3)
        s4, s5 = fma(x, broadcast(tiles, at + 4), s4), fma(x, broadcast(tiles, at + 5), s5)
        at += TILE
    return s0, s1, s2, s3, s4, s5


@inner
def _add_difference(total: Vector, x: Vector, seen: Vector, node: Vector, metric: int) -> Vector:
    zero = splat(np.float32(0))
    return accumulate(total, where_less(zero, seen, x + node, zero), metric)


@inner
def _scores_by_differences(block: np.ndarray, tiles: np.ndarray, at: int, metric: int) -> tuple:
    """Score `_AT_ONCE` nodes of a tile."""
    s0 = s1 = s2 = s3 = s4 = s5 = splat(np.float32(0))
    width = tiles.shape[1] - 1
    for feature in range(width):
        at += TILE
        x, seen = load(block, feature * LANES), load(block, (width + feature) * LANES)
        s0 = _add_difference(s0, x, seen, broadcast(tiles, at), metric)
        s1 = _add_difference(s1, x, seen, broadcast(tiles, at + 1), metric)
        s2 = _add_difference(s2, x, seen, broadcast(tiles, at + 2), metric)
        if _AT_ONCE == TILE:
            s3 = _add_difference(s3, x, seen, broadcast(tiles, at + 3), metric)
            s4 = _add_difference(s4, x, seen, broadcast(tiles, at + 4), metric)
            s5 = _add_difference(s5, x, seen, broadcast(tiles, at + 5), metric)
    return s0, s1, s2, s3, s4, s5


@inner
def is_complete(block: np.ndarray) -> bool:
    """Return whether a packed block, unless it is plain Euclidean, has every value."""
    seen = splat(np.float32(1))
    for feature in range(len(block) // 2, len(block)):
        seen = minimum(seen, load(block, feature * LANES))
    return least(seen) > 0


@inner
def _observed_norms(block: np.ndarray, tiles: np.ndarray, at: int) -> tuple:
    """Return the squared norms of half a tile, in the features that each row has."""
    n0 = n1 = n2 = splat(np.float32(0))
    for feature in range(len(block) // 2, len(block)):
        at += TILE
        a, b, c = broadcast(tiles, at), broadcast(tiles, at + 1), broadcast(tiles, at + 2)
        seen = load(block, feature * LANES)
        n0, n1, n2 = fma(seen, a * a, n0), fma(seen, b * b, n1), fma(seen, c * c, n2)
    return n0, n1, n2


@inner
def store_scores(six: tuple, scores: np.ndarray, slot: int) -> Vector:
    """Write a tile's scores from `slot` on, and return each row's least."""
    s0, s1, s2, s3, s4, s5 = six
    store(scores, slot * LANES, s0)
    store(scores, (slot + 1) * LANES, s1)
    store(scores, (slot + 2) * LANES, s2)
    store(scores, (slot + 3) * LANES, s3)
    store(scores, (slot + 4) * LANES, s4)
    store(scores, (slot + 5) * LANES, s5)
    return minimum(minimum(minimum(s0, s1), minimum(s2, s3)), minimum(s4, s5))


@inner
def score_tile(
    block: np.ndarray,
    norms: Vector,
    metric: int | None,
    needs_norms: bool,
    tiles: np.ndarray,
    tile: int,
    scores: np.ndarray,
    slot: int,
) -> Vector:
    """Score a tile, and return `store_scores`.

    `needs_norms` says that the nodes' norms count, and that gaps make them differ from row to row.
    """
    at = tile * tiles.shape[1] * TILE
    if metric is None:
        six = add_products(
            _both_norms(norms, tiles, at), block, tiles.shape[1] - 1, tiles, at + TILE
        )
        return store_scores(six, scores, slot)
    lowest = far = splat(np.float32(np.inf))
    six = far, far, far, far, far, far
    for half in range(0, TILE, 3):
        if half % _AT_ONCE:
            three = six[3:]
        else:
            if metric == EUCLIDEAN or metric == TANIMOTO:  # a constant keeps tests out of the loop
                six = _scores_by_differences(block, tiles, at + half, EUCLIDEAN)
            else:
                six = _scores_by_differences(block, tiles, at + half, metric)
            three = six[:3]
        observed = _observed_norms(block, tiles, at + half) if needs_norms else three
        for place in range(3):
            score, node_norm = three[place], broadcast(tiles, at + half + place)
            if metric == TANIMOTO:
                lengths = norms + (observed[place] if needs_norms else node_norm)
                score = (score + score) / (score + lengths + splat(UNDERFLOW))
            score = where_less(node_norm, far, score, far)
            store(scores, (slot + half + place) * LANES, score)
            lowest = minimum(lowest, score)
    return lowest
