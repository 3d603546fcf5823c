"""The arrays that the dense search reads. `fastsom.search.index` and `frame` fill them."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastsom.kernels.vector import LANES, aligned_empty

TILE = 6  # nodes scored together: enough independent sums to hide a multiply-add's latency


class Packing(NamedTuple):
    """The rows as points: ``(source[row] - centre) * scale``, sketched if there are `axes`."""

    source: np.ndarray
    centre: np.ndarray
    scale: float
    unit: float  # turns a true distance into one between points
    slack: float  # bounds a score's rounding error; see `fastsom.kernels.search`
    axes: np.ndarray = np.empty((0, 0, 0, TILE), np.float32)  # by slab, tile, feature and place
    padding: float = 0.0  # the share of its squared norm that is added to a sketch's rest


class Tiling(NamedTuple):
    """Points in tiles. The leaves come first and hold nodes; any others hold centres of balls."""

    tiles: np.ndarray
    tile_nodes: np.ndarray
    tile_rests: np.ndarray  # the longest rest of each leaf's sketches, or its greatest blur
    longest: float  # the norm of the longest point
    pairs: np.ndarray  # these two are empty unless there are coarse scores
    steps: np.ndarray
    blurs: np.ndarray  # empty unless those are from bytes


class Tree(NamedTuple):
    """Links between tiles. Each point of an inner tile is the centre of a ball around a child."""

    leaves: np.ndarray  # by node
    parents: np.ndarray
    children: np.ndarray
    radii: np.ndarray


class Scratch(NamedTuple):
    """One thread's working arrays, for one block of rows at a time."""

    members: np.ndarray  # the row in each lane
    starts: np.ndarray  # where each of those begins in the flattened source
    slab: np.ndarray  # a few features of their points, before those are sketched
    block: np.ndarray  # their points, feature by feature
    pairs: np.ndarray  # the same, rounded and joined into words
    scores: np.ndarray  # against the nodes of the kept leaves
    kept: np.ndarray  # the leaves that may hold a nearest node
    seeds: np.ndarray  # the tiles from which the tree is walked
    stack: np.ndarray
    stamps: np.ndarray  # for each tile, the last block that had it as a seed
    bounds: np.ndarray  # each row's k least upper bounds
    limits: np.ndarray  # the score up to which each row measures nodes
    counts: np.ndarray  # how many nodes each row has ranked

    @classmethod
    def empty(cls, packing: Packing, width: int, n_tiles: int = 0, k: int = 1) -> "Scratch":
        """Return room for points of this `width`. Of the scores, only those kept are touched."""
        sizes = packing.axes.shape[2], 2 * width, (width + 1) // 2, k, 1, (n_tiles + 1) * TILE
        floats, ends = aligned_empty((sum(sizes), LANES)), accumulate(sizes, initial=0)
        slab, block, pairs, bounds, limits, scores = (floats[a:b] for a, b in pairwise(ends))
        slab[:] = 0  # the last slab may not fill it
        kept, seeds, stack = np.empty((3, n_tiles + TILE), np.uint32)
        starts, counts = np.empty((2, LANES), np.intp)
        members, stamps = np.empty(LANES, np.uint32), np.full(n_tiles, -1, np.int32)
        rows = members, starts, slab, block, pairs.view(np.int32)
        return cls(*rows, scores, kept, seeds, stack, stamps, bounds, limits[0], counts)
