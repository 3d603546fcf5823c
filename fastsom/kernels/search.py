"""The fused search: a block of rows in the lanes, against tiles of nodes.

Float32 scores only shortlist. A score is the squared distance between two *points*: a row and a
node, centred, scaled and perhaps sketched. Against the true squared distance D in those units it
is at most ``slack * (|point|^2 + D)`` too high, and at most that plus four times the product of
the sketches' rests too low. Every node that could win within these bounds goes to `rank_node`.
"""

import numpy as np

from fastsom.kernels.distance import rank_node
from fastsom.kernels.jit import inner, kernel
from fastsom.kernels.vector import (
    CACHE_LINE,
    LANES,
    Vector,
    broadcast,
    first_lane,
    fma,
    lane_of,
    lanes_within,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    where_less,
)

TILE = 6  # nodes scored together: enough independent sums to hide a multiply-add's latency

# Coordinates are cut off at FAR, so that no score overflows. That keeps lower bounds but not
# upper ones, so a row whose scores reach TRUSTED shortlists every node.
FAR = np.float32(1e15)
_TRUSTED = np.float32(1e28)
_EVERY_NODE = np.float32(1e37)  # above all scores but the padding's, which are infinite
_UNDERFLOW = np.float32(1e-30)
_INFINITY = np.float32(np.inf)


@inner
def _pack(
    source: np.ndarray, rows: np.ndarray, centre: np.ndarray, scale: float, block: np.ndarray
) -> Vector:
    """Fill `block` with -2 times the rows' points, a row to a lane; return their squared norms."""
    for lane in range(LANES):
        x = source[rows[lane if lane < len(rows) else 0]]
        for feature in range(len(x)):
            block[feature, lane] = x[feature] - centre[feature]
    norms = splat(np.float32(0))
    for feature in range(len(block)):
        point = load(block, feature * LANES) * splat(np.float32(scale))
        point = minimum(maximum(point, splat(-FAR)), splat(FAR))
        norms = fma(point, point, norms)
        store(block, feature * LANES, point * splat(np.float32(-2)))
    return norms


@inner
def _score_tile(
    block: np.ndarray, norms: Vector, tiles: np.ndarray, tile: int, scores: np.ndarray, slot: int
) -> Vector:
    """Write a tile's scores from `slot` on, and return each row's least."""
    at = tile * tiles.shape[1] * TILE
    s0, s1 = norms + broadcast(tiles, at), norms + broadcast(tiles, at + 1)
    s2, s3 = norms + broadcast(tiles, at + 2), norms + broadcast(tiles, at + 3)
    s4, s5 = norms + broadcast(tiles, at + 4), norms + broadcast(tiles, at + 5)
    for feature in range(len(block)):
        at += TILE
        x = load(block, feature * LANES)
        s0, s1 = fma(x, broadcast(tiles, at), s0), fma(x, broadcast(tiles, at + 1), s1)
        s2, s3 = fma(x, broadcast(tiles, at + 2), s2), fma(x, broadcast(tiles, at + 3), s3)
        s4, s5 = fma(x, broadcast(tiles, at + 4), s4), fma(x, broadcast(tiles, at + 5), s5)
    store(scores, slot * LANES, s0)
    store(scores, (slot + 1) * LANES, s1)
    store(scores, (slot + 2) * LANES, s2)
    store(scores, (slot + 3) * LANES, s3)
    store(scores, (slot + 4) * LANES, s4)
    store(scores, (slot + 5) * LANES, s5)
    return minimum(minimum(minimum(s0, s1), minimum(s2, s3)), minimum(s4, s5))


@inner
def two_least(scores: np.ndarray, n_slots: int) -> tuple[Vector, Vector, Vector]:
    """Return each lane's least score, its slot, and the second least score."""
    best = second = splat(scores.dtype.type(np.inf))
    best_slot = slot = splat(scores.dtype.type(0))
    for at in range(n_slots):
        score = load(scores, at * LANES)
        second = minimum(second, maximum(best, score))
        best_slot = where_less(score, best, slot, best_slot)
        best = minimum(score, best)
        slot = slot + splat(scores.dtype.type(1))
    return best, best_slot, second


@inner
def _widen(bound: Vector, norms: Vector, slack: float) -> Vector:
    """Return the highest score that a node may have and still beat one that scores `bound`."""
    size = norms + maximum(bound, splat(np.float32(0)))
    limit = fma(size, splat(np.float32(3 * slack)), bound + splat(_UNDERFLOW))
    return where_less(size, splat(_TRUSTED), limit, splat(_EVERY_NODE))


@inner
def _tighten(bounds: np.ndarray, scores: np.ndarray, slot: int, excess: Vector) -> Vector:
    """Merge a tile into each row's sorted least upper `bounds`, and return the last of them."""
    last = (len(bounds) - 1) * LANES
    for at in range(slot, slot + TILE):
        bound = load(scores, at * LANES) + excess
        if lanes_within(bound, load(bounds, last)):
            for rank in range(len(bounds)):
                held = load(bounds, rank * LANES)
                store(bounds, rank * LANES, minimum(held, bound))
                bound = maximum(held, bound)
    return load(bounds, last)


@kernel
def search_blocks(
    X: np.ndarray,
    codebook: np.ndarray,
    tolerance: float,
    frame: tuple,
    index: tuple,
    scratch: tuple,
    rows: np.ndarray,
    nearest: np.ndarray,
) -> int:
    """Find the `nearest` nodes of `rows`, and return how many pairs were measured one by one.

    `frame`, `index` and `scratch` are described in `fastsom.search`. Rows that are close to each
    other should be close in `rows`: a patch is skipped only if no row of the block needs it.
    """
    source, centre, scale, unit, slack = frame
    tiles, tile_nodes, tile_rests, patch_tiles, patch_radii, tiles_per_patch = index
    block, scores, kept, patch_scores, queue, bounds, distances = scratch
    n_patches, width, k = len(patch_radii), source.shape[1], nearest.shape[1]
    n_measured = 0

    for first in range(0, len(rows), LANES):
        members = rows[first : first + LANES]
        norms = _pack(source, members, centre, scale, block)
        for row in rows[first + LANES : first + 2 * LANES]:
            for feature in range(0, width, CACHE_LINE // source.itemsize):
                prefetch(source, row * width + feature)
            prefetch(source, row * width + width - 1)
            prefetch(nearest, row * k)

        # Queue the patch whose centre is nearest to each row.
        queue[0], n_queued = 0, 1
        if n_patches > 1:
            for tile in range(len(patch_tiles)):
                _score_tile(block, norms, patch_tiles, tile, patch_scores, tile * TILE)
            home, n_queued = two_least(patch_scores, n_patches)[1], 0
            for lane in range(LANES):
                queue[n_queued] = patch = np.intp(lane_of(home, lane))
                n_queued += patch_scores[patch, 0] < _INFINITY
                store(patch_scores, patch * LANES, splat(_INFINITY))

        # Score those, then every other patch that reaches within the bound that they give.
        bound, limit, n_kept = splat(_INFINITY), splat(_EVERY_NODE), 0
        for rank in range(k):
            store(bounds, rank * LANES, bound)
        rests = load(block, (width - 1) * LANES) * splat(np.float32(-2))
        for wave in range(2):
            for patch in queue[:n_queued]:
                for tile in range(patch * tiles_per_patch, (patch + 1) * tiles_per_patch):
                    lowest = _score_tile(block, norms, tiles, tile, scores, n_kept * TILE)
                    excess = rests * broadcast(tile_rests, tile)
                    is_needed = lanes_within(lowest, limit) != 0
                    if k == 1:
                        bound = minimum(bound, lowest + excess)
                    elif is_needed:
                        bound = _tighten(bounds, scores, n_kept * TILE, excess)
                    limit = _widen(bound, norms, slack)
                    kept[n_kept] = tile
                    n_kept += is_needed
            if wave == 1 or n_patches == 1:
                break
            reach, n_queued = sqrt(_widen(limit, norms, slack)), 0
            for patch in range(n_patches):
                span = reach + broadcast(patch_radii, patch)
                queue[n_queued] = patch
                n_queued += lanes_within(load(patch_scores, patch * LANES), span * span) != 0

        # A row with one node within its limit has its winner. The others measure their shortlist,
        # the likeliest node first, since each measured distance shortens the list.
        _, best_slots, second = two_least(scores, n_kept * TILE)
        for lane in range(len(members)):
            slot = np.uintp(lane_of(best_slots, lane))
            tile = kept[slot // np.uintp(TILE)]
            nearest[members[lane], 0] = tile_nodes[tile, slot % np.uintp(TILE)]
        undecided = lanes_within(second, limit) & ((1 << len(members)) - 1)
        while undecided:
            lane = first_lane(undecided)
            undecided &= undecided - 1
            x, ranked, row_limit = X[members[lane]], nearest[members[lane]], lane_of(limit, lane)
            at, n_ranked, n_slots = np.intp(lane_of(best_slots, lane)), np.intp(0), n_kept * TILE
            resume = 0
            while at < n_slots:
                node = np.intp(tile_nodes[kept[at // TILE], at % TILE])
                n_ranked = rank_node(x, codebook, node, tolerance, ranked, distances, n_ranked)
                n_measured += 1
                if n_ranked == k:
                    known = np.float32(distances[k - 1] * tolerance * unit * unit)
                    row_limit = min(row_limit, lane_of(_widen(splat(known), norms, slack), lane))
                scores[at, lane] = _INFINITY
                at = resume
                while at < n_slots and scores[at, lane] > row_limit:
                    at += 1
                resume = at
    return n_measured
