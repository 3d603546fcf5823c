"""The dense BMU search: from the scores of `fastsom.kernels.score` to exact winners.

Scores only shortlist. Against the true distance D in the points' units, a score is at most
``slack * (|point|^2 + D)`` too high, and at most that plus four times the product of the sketches'
rests too low. Every node that could win within these bounds is measured and ranked.
"""

import numpy as np

from fastsom.kernels.coarse import (
    CoarseBlock,
    coarse_slack,
    round_block,
    round_block_to_bytes,
    score_coarsely,
)
from fastsom.kernels.distance import EUCLIDEAN, TANIMOTO, Shortlist
from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.layout import TILE, Packing, Scratch, Tiling, Tree
from fastsom.kernels.score import is_complete, score_tile
from fastsom.kernels.shortlist import Doubt, error_cap, measure_shortlists, node_in, widen
from fastsom.kernels.sketch import load_block
from fastsom.kernels.vector import (
    LANES,
    Vector,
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
def _write_nodes(
    slots: Vector,
    kept: np.ndarray,
    tile_nodes: np.ndarray,
    rows: np.ndarray,
    rank: int,
    nearest: np.ndarray,
) -> None:
    for lane in range(LANES):
        nearest[rows[lane], rank] = node_in(int(lane_of(slots, lane)), kept, tile_nodes)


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
        is_coarse = metric is None and len(tiling.steps) > 0 and coarse_credit >= 0
        coarse, rounding = CoarseBlock(pairs, norms, norms, splat(np.float32(0))), 0.0
        if metric is None and len(tiling.blurs) > 0:
            coarse = round_block_to_bytes(block, norms, width, pairs) if is_coarse else coarse
            rests = coarse.blurs + coarse.blurs
        elif metric is None and is_coarse:
            coarse, rounding = round_block(block, norms, width, pairs), coarse_slack(width)
        # The cap holds only for nodes, so the centres of balls are judged by the `loose` doubt.
        slack = packing.slack + _SKETCH_SLACK * packing.padding + rounding
        loose = doubt = Doubt(sizes, slack / (1 - slack), splat(_INFINITY), trusted)
        if metric is None:
            cap = error_cap(norms, tiling.longest, packing.slack, 2.1 * packing.padding + rounding)
            doubt = Doubt(sizes, loose.share, cap, trusted)

        # Likewise, the tree earns credit by the leaves that it skips. Without credit, a block goes
        # through all leaves.
        uses_tree = len(tiles) > n_leaves and credit >= 0
        n_seeds = n_leaves
        if uses_tree:
            n_seeds = _list_seeds(members, nearest, tree, first, stamps, seeds)
        # Leaves are tested against bound * growth + floor, which is a quicker form of `widen`.
        growth = splat(np.float32(1 + 4 * loose.share))
        cautious = Doubt(sizes, loose.share, loose.cap, half_trusted)
        floor = widen(splat(np.float32(0)), cautious, 4.0)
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
                        reach, reached_from = widen(widen(bound, loose, 2.0), loose, 2.0), seed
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
            limit = widen(load(bounds, rank * LANES), doubt, 2.0)  # one too low, one too high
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
        store(scratch.limits, ZERO, widen(bound, doubt, 2.0))
        n_close = measure_shortlists(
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
