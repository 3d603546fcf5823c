"""How far off a block's scores may be, and the measuring of the nodes that they leave in doubt.

A *slot* is a row of the scratch's scores, and stands for one node of a kept tile.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import Shortlist, rank_node
from fastsom.kernels.jit import ZERO, inner
from fastsom.kernels.layout import TILE, Packing, Scratch
from fastsom.kernels.ranking import Ranking
from fastsom.kernels.score import UNDERFLOW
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
    prefetch_row,
    splat,
    sqrt,
    where_less,
)

_EVERY_NODE = np.float32(1e37)  # above all scores but the padding's, which are infinite


class Doubt(NamedTuple):
    """How far off a block's scores may be: `share` of the numbers in them, and at most `cap`."""

    norms: Vector
    share: float
    cap: Vector
    trusted: np.float32


@inner
def widen(bound: Vector, doubt: Doubt, n_scores: float) -> Vector:
    """Return `bound` plus the errors of so many scores."""
    size = doubt.norms + maximum(bound, splat(np.float32(0)))
    error = minimum(size * splat(np.float32(doubt.share)), doubt.cap)
    limit = fma(error, splat(np.float32(n_scores)), bound + splat(UNDERFLOW))
    return where_less(size, splat(doubt.trusted), limit, splat(_EVERY_NODE))


@inner
def error_cap(norms: Vector, longest: float, slack: float, product_slack: float) -> Vector:
    """Return the most that a Euclidean score is off, which is little if all nodes are short."""
    both = sqrt(norms) + splat(np.float32(longest))
    # The slack is 5 times the error's share of this square, to hold for |x|^2 + D instead.
    return both * fma(
        both, splat(np.float32(slack / 5)), splat(np.float32(product_slack * longest))
    )


@inner
def node_in(slot: int, kept: np.ndarray, tile_nodes: np.ndarray) -> int:
    """Return the node of a slot."""
    at, size = np.uint32(slot), np.uint32(TILE)
    return ZERO + tile_nodes[kept[at // size], at % size]


@inner
def _lanes_waiting(scratch: Scratch, slot: int, undecided: int) -> int:
    return lanes_within(load(scratch.scores, slot * LANES), load(scratch.limits, ZERO)) & undecided


@inner
def measure_shortlists(
    shortlist: Shortlist,
    metric: int | None,
    packing: Packing,
    tile_nodes: np.ndarray,
    scratch: Scratch,
    undecided: int,
    likeliest: Vector,
    n_slots: int,
    doubt: Doubt,
    nearest: np.ndarray,
) -> int:
    """Rank the nodes that score within the limits of the `undecided` lanes.

    Each row begins with its `likeliest` slot, since that lowers its limit most. Returns how many
    of the other nodes were within their limit only by the scores' errors.
    """
    codebook, tolerance, (distances, errors) = shortlist
    scores, limits, counts, k = scratch.scores, scratch.limits, scratch.counts, nearest.shape[1]
    errors_of_two = widen(load(limits, ZERO), doubt, 2.0) - load(limits, ZERO)
    for lane in range(LANES):
        counts[lane] = 0
    n_close, slot, coming, waiting = 0, -1, -1, undecided
    while True:
        # Slot -1 stands for each lane's likeliest. The `coming` slot is found early, so that its
        # node is fetched while this one is measured.
        while waiting == 0 and coming < n_slots:
            slot = coming
            if slot >= 0:
                waiting = _lanes_waiting(scratch, slot, undecided)
            coming += 1
            while coming < n_slots and _lanes_waiting(scratch, coming, undecided) == 0:
                coming += 1
            if coming < n_slots:
                prefetch_row(codebook, node_in(coming, scratch.kept, tile_nodes), 64)
        if waiting == 0:
            return n_close
        lane = first_lane(waiting)
        waiting &= waiting - 1
        at = slot if slot >= 0 else int(lane_of(likeliest, lane))
        n_close += slot >= 0 and scores[at, lane] + lane_of(errors_of_two, lane) > limits[lane]
        node = node_in(at, scratch.kept, tile_nodes)
        row, own = scratch.members[lane], slice(lane * k, (lane + 1) * k)
        own_list = Shortlist(codebook, tolerance, Ranking(distances[own], errors[own]))
        x = packing.source[row]
        counts[lane] = rank_node(x, own_list, metric, node, nearest[row], counts[lane])
        if counts[lane] == k:
            known = splat(np.float32(distances[own.stop - 1] * tolerance * packing.unit))
            limits[lane] = min(limits[lane], lane_of(widen(known, doubt, 1.0), lane))
        scores[at, lane] = np.inf
