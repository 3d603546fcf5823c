"""The dense BMU search: from the scores of `fastsom.kernels.score` to exact winners.

Scores only shortlist. Against the true distance D in the points' units, a score is at most
``slack * (|point|^2 + D)`` too high, and at most that plus four times the product of the sketches'
rests too low. Every node that could win within these bounds goes to `rank_node`.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.coarse import CoarseBlock, coarse_slack, round_block, score_coarsely
from fastsom.kernels.distance import EUCLIDEAN, TANIMOTO, Shortlist, rank_node
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.layout import TILE, Packing, Scratch, Tiling, Tree
from fastsom.kernels.ranking import Ranking
from fastsom.kernels.score import UNDERFLOW, is_complete, score_tile
from fastsom.kernels.sketch import load_block
from fastsom.kernels.vector import (
    LANES,
    Vector,
    first_lane,
    fma,
    lane_of,
    lanes_within,
    load,
    maximum,
    minimum,
    prefetch,
    prefetch_row,
    splat,
    sqrt,
    store,
    where_less,
)

# Huge coordinates are clipped, which can only lower a score. So a score this high is no upper
# bound, and its row shortlists every node.
_TRUSTED = np.float32(1e28)
_EVERY_NODE = np.float32(1e37)  # above all scores but the padding's, which are infinite
_INFINITY = np.float32(np.inf)
# A sketch's padding adds at most 2 * padding * (|x|^2 + |c|^2) to a distance between sketches, and
# that sum is below 3 * (|x|^2 + D). The coordinates' drift adds 2.5 * padding * (|x|^2 + D).
_SKETCH_SLACK = 8.5
_BALL_COST = 40  # of testing the balls of a tile, in features scored
_FEW_RANKS = 2  # nearest nodes that the scores alone may settle; their tallies stay exact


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
def _tally(scores: np.ndarray, n_slots: int, limit: Vector) -> Vector:
    """Add up ``n_slots + slot`` over each lane's scores within its limit, to find a lone one."""
    total = zero = splat(np.float32(0))
    mark = splat(np.float32(n_slots))
    for at in range(n_slots):
        total = total + where_less(limit, load(scores, at * LANES), zero, mark)
        mark = mark + splat(np.float32(1))
    return total


class _Doubt(NamedTuple):
    """How far off a block's scores may be: `share` of the numbers in them, and at most `cap`."""

    norms: Vector
    share: float
    cap: Vector
    trusted: np.float32


@inner
def _widen(bound: Vector, doubt: _Doubt, n_scores: float) -> Vector:
    """Return `bound` plus the errors of so many scores."""
    size = doubt.norms + maximum(bound, splat(np.float32(0)))
    error = minimum(size * splat(np.float32(doubt.share)), doubt.cap)
    limit = fma(error, splat(np.float32(n_scores)), bound + splat(UNDERFLOW))
    return where_less(size, splat(doubt.trusted), limit, splat(_EVERY_NODE))


@inner
def _error_cap(norms: Vector, longest: float, slack: float, product_slack: float) -> Vector:
    """Return the most that a Euclidean score is off, which is little if all nodes are short."""
    both = sqrt(norms) + splat(np.float32(longest))
    return both * fma(both, splat(np.float32(slack)), splat(np.float32(product_slack * longest)))


@inner
def _tighten(bounds: np.ndarray, scores: np.ndarray, slot: int, excess: Vector) -> Vector:
    """Merge a tile into each row's sorted least upper `bounds`, and return the last of them."""
    last = (len(bounds) - 1) * LANES
    for at in range(slot, slot + TILE):
        bound = load(scores, at * LANES) + excess
        if len(bounds) <= _FEW_RANKS or lanes_within(bound, load(bounds, last)):
            for rank in range(len(bounds)):
                held = load(bounds, rank * LANES)
                store(bounds, rank * LANES, minimum(held, bound))
                bound = maximum(held, bound)
    return load(bounds, last)


@inner
def _list_seeds(
    rows: np.ndarray,
    nearest: np.ndarray,
    tree: Tree,
    stamp: int,
    stamps: np.ndarray,
    seeds: np.ndarray,
) -> int:
    """List and stamp the leaves of the rows' hints, then their parents, and so on to the root."""
    leaves, parents = tree.leaves, tree.parents
    n_seeds, last_hint = 0, -2
    for lane in range(LANES):
        hint = nearest[rows[lane], 0]
        if hint != last_hint:
            seeds[n_seeds] = leaf = leaves[hint]
            n_seeds += stamps[leaf] != stamp
            stamps[leaf], last_hint = stamp, hint
    done = 0
    while done < n_seeds:
        seeds[n_seeds] = parent = parents[seeds[done]]
        n_seeds += stamps[parent] != stamp
        stamps[parent] = stamp
        done += 1
    return n_seeds


@inner
def _node_in(slot: int, kept: np.ndarray, tile_nodes: np.ndarray) -> int:
    at, size = np.uint32(slot), np.uint32(TILE)
    return ZERO + tile_nodes[kept[at // size], at % size]


@inner
def _write_nodes(
    slots: Vector,
    kept: np.ndarray,
    tile_nodes: np.ndarray,
    rows: np.ndarray,
    rank: int,
    nearest: np.ndarray,
) -> None:
    for lane in range(LANES):
        nearest[rows[lane], rank] = _node_in(int(lane_of(slots, lane)), kept, tile_nodes)


@inner
def _lanes_waiting(scratch: Scratch, slot: int, undecided: int) -> int:
    return lanes_within(load(scratch.scores, slot * LANES), load(scratch.limits, ZERO)) & undecided


@inner
def _measure_shortlists(
    shortlist: Shortlist,
    metric: int | None,
    packing: Packing,
    tile_nodes: np.ndarray,
    scratch: Scratch,
    undecided: int,
    likeliest: Vector,
    n_slots: int,
    doubt: _Doubt,
    nearest: np.ndarray,
) -> int:
    """Rank the nodes that score within the limits of the `undecided` lanes.

    Each row begins with its `likeliest` slot, since that lowers its limit most. Returns how many
    of the other nodes were within their limit only by the scores' errors.
    """
    codebook, tolerance, (distances, errors) = shortlist
    scores, limits, counts, k = scratch.scores, scratch.limits, scratch.counts, nearest.shape[1]
    errors_of_two = _widen(load(limits, ZERO), doubt, 2.0) - load(limits, ZERO)
    for lane in range(LANES):
        counts[lane] = 0
    n_close, slot, coming, waiting = 0, -1, -1, undecided
    while True:
        while waiting == 0 and coming < n_slots:
            slot = coming
            if slot >= 0:
                waiting = _lanes_waiting(scratch, slot, undecided)
            coming += 1
            while coming < n_slots and _lanes_waiting(scratch, coming, undecided) == 0:
                coming += 1
            if coming < n_slots:
                prefetch_row(codebook, _node_in(coming, scratch.kept, tile_nodes), 64)
        if waiting == 0:
            return n_close
        lane = first_lane(waiting)
        waiting &= waiting - 1
        at = slot if slot >= 0 else int(lane_of(likeliest, lane))
        n_close += slot >= 0 and scores[at, lane] + lane_of(errors_of_two, lane) > limits[lane]
        node = _node_in(at, scratch.kept, tile_nodes)
        row, own = scratch.members[lane], slice(lane * k, (lane + 1) * k)
        own_list = Shortlist(codebook, tolerance, Ranking(distances[own], errors[own]))
        x = packing.source[row]
        counts[lane] = rank_node(x, own_list, metric, node, nearest[row], counts[lane])
        if counts[lane] == k:
            known = splat(np.float32(distances[own.stop - 1] * tolerance * packing.unit))
            limits[lane] = min(limits[lane], lane_of(_widen(known, doubt, 1.0), lane))
        scores[at, lane] = _INFINITY


@kernel
def search_blocks(
    shortlist: Shortlist,
    metric: int | None,
    packing: Packing,
    tiling: Tiling,
    tree: Tree,
    scratch: Scratch,
    is_rough: bool,
    rows: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Find the `nearest` nodes of `rows`.

    Where there is a tree, ``nearest[row, 0]`` comes in as a hint. Any will do, but the search is
    quick if it is near the row, and if like rows are together: a ball is skipped only if no row of
    the block needs it. A rough search stops at the least score.
    """
    tiles, tile_nodes, children, radii = tiling.tiles, tiling.tile_nodes, tree.children, tree.radii
    members, _, _, block, pairs, scores, kept, seeds, stack, stamps, bounds, _, _ = scratch
    n_leaves, width, k = len(tile_nodes), tiles.shape[1] - 1, len(bounds)
    is_squared = metric is None or metric == EUCLIDEAN
    trusted = _TRUSTED if is_squared else np.float32(np.sqrt(_TRUSTED))
    half_trusted = trusted / np.float32(2)
    credit = coarse_credit = 0

    for first in range(0, len(rows), LANES):
        n_members = min(LANES, len(rows) - first)
        sizes = norms = load_block(packing, metric, rows, first, scratch)
        needs_norms = False
        if metric is not None and metric == TANIMOTO:
            needs_norms = not is_complete(block)
            # A ratio's error is relative to 1, if its terms are neither cut off nor lost.
            one, huge = splat(np.float32(1)), splat(_TRUSTED)
            sizes = where_less(splat(np.float32(1e-15)), norms, one, huge)
            sizes = where_less(norms, splat(np.float32(1e12)), sizes, huge)
        rests = load(block, (width - 1) * LANES) * splat(np.float32(-2))
        for ahead in range(first + LANES, min(first + 2 * LANES, len(rows))):
            prefetch_row(packing.source, rows[np.uintp(ahead)], 8)
            prefetch(nearest, rows[np.uintp(ahead)] * nearest.shape[1])

        # Coarse scores earn credit by their speed and lose it by close calls. Without credit, a
        # block gets float32 scores, and the credit slowly returns.
        is_coarse, steps, rounding = False, norms, 0.0
        if metric is None and len(tiling.steps) > 0 and coarse_credit >= 0:
            is_coarse, steps = True, round_block(block, norms, width, pairs)
            rounding = coarse_slack(width)
        coarse = CoarseBlock(pairs, norms, steps)
        slack = packing.slack + _SKETCH_SLACK * packing.padding + rounding
        loose = doubt = _Doubt(sizes, slack / (1 - slack), splat(_INFINITY), trusted)
        if metric is None:
            cap = _error_cap(norms, tiling.longest, packing.slack, 2.1 * packing.padding + rounding)
            doubt = _Doubt(sizes, loose.share, cap, trusted)

        # Likewise, the tree earns credit by the leaves that it skips. Without credit, a block goes
        # through all leaves.
        uses_tree = len(tiles) > n_leaves and credit >= 0
        n_seeds = n_leaves
        if uses_tree:
            n_seeds = _list_seeds(members, nearest, tree, first, stamps, seeds)
        # Leaves are tested against bound * growth + floor, which is a quicker form of `_widen`.
        growth = splat(np.float32(1 + 4 * loose.share))
        floor = _widen(
            splat(np.float32(0)), _Doubt(sizes, loose.share, loose.cap, half_trusted), 4.0
        )
        bound = reach = splat(_INFINITY)
        reached_from = -1
        for rank in range(k):
            store(bounds, rank * LANES, bound)
        n_kept = n_scored = n_inner = 0
        for seed in range(n_seeds):
            stack[0], depth = seeds[seed] if uses_tree else seed, 1
            while depth:
                depth -= 1
                top, slot = stack[depth], n_kept * TILE
                tile = np.uintp(top)
                if metric is None and is_coarse:
                    lowest = score_coarsely(coarse, tiling, top, scores, slot)
                else:
                    lowest = score_tile(block, norms, metric, needs_norms, tiles, top, scores, slot)
                n_scored += 1
                if tile < n_leaves:
                    excess = rests * splat(tiling.tile_rests[tile])
                    capped = minimum(lowest, splat(half_trusted))
                    is_needed = lanes_within(capped, fma(bound, growth, floor)) != 0
                    if k == 1:
                        bound = minimum(bound, lowest + excess)
                    elif is_needed:
                        bound = _tighten(bounds, scores, slot, excess)
                    kept[np.uintp(n_kept)] = tile
                    n_kept += is_needed
                else:
                    n_inner += 1
                    if reached_from != seed:  # the bound seldom falls while a seed is walked
                        reach, reached_from = _widen(_widen(bound, loose, 2.0), loose, 2.0), seed
                        reach = sqrt(reach) if is_squared else reach
                    for place in range(TILE):
                        span, child = reach + splat(radii[tile, place]), children[tile, place]
                        span = span * span if is_squared else span
                        reaches = lanes_within(load(scores, (slot + place) * LANES), span)
                        stack[np.uintp(depth)] = child
                        depth += (reaches != 0) & (stamps[child] != first)
        spared = n_leaves - n_scored - n_inner * _BALL_COST // (width + 8)
        credit = min(credit + (spared if uses_tree else 1 + n_leaves // 128), n_leaves)
        saved = 2 * width * (n_scored - 2)  # in rough cycles, as is the cost of a close call
        coarse_credit = min(coarse_credit + (saved if is_coarse else saved // 16), 8 * saved)

        # The scores settle a row if exactly r nodes are within the bound of its r-th nearest. Other
        # rows measure their shortlist.
        n_slots, all_members = n_kept * TILE, (1 << n_members) - 1
        count, before = splat(np.float32(n_slots)), splat(np.float32(0))
        undecided = 0 if k <= _FEW_RANKS and n_slots < 2**22 else all_members
        store(bounds, (k - 1) * LANES, bound)
        for rank in range(0 if undecided else k):
            limit = _widen(load(bounds, rank * LANES), doubt, 2.0)  # one too low, one too high
            tally = _tally(scores, n_slots, limit)
            slots, before = tally - before - count, tally
            undecided |= lanes_within(count, slots) | lanes_within(slots, splat(np.float32(-1)))
            slots = maximum(minimum(slots, count - splat(np.float32(1))), splat(np.float32(0)))
            _write_nodes(slots, kept, tile_nodes, members, rank, nearest)
        undecided &= all_members
        if undecided == 0:
            continue
        likeliest = two_least(scores, n_slots)[1]
        if is_rough:
            _write_nodes(likeliest, kept, tile_nodes, members, ZERO, nearest)
            continue
        store(scratch.limits, ZERO, _widen(bound, doubt, 2.0))
        n_close = _measure_shortlists(
            shortlist,
            metric,
            packing,
            tile_nodes,
            scratch,
            undecided,
            likeliest,
            n_slots,
            doubt,
            nearest,
        )
        coarse_credit -= is_coarse * n_close * (80 + packing.source.shape[1] // 4)
