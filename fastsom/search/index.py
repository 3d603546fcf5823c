"""The nodes, laid out for the search kernel."""

import math
from typing import NamedTuple

import numpy as np

from fastsom.kernels.score import TILE
from fastsom.kernels.tree import enclose_runs, fill_tiles, split_keys
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.frame import ROUNDOFF


class Tiling(NamedTuple):
    """Points in tiles. The leaves come first and hold nodes; any others hold centres of balls."""

    tiles: np.ndarray
    tile_nodes: np.ndarray
    tile_rests: np.ndarray  # the longest rest of each leaf's sketches


class Tree(NamedTuple):
    """Links between tiles. Each point of an inner tile is the centre of a ball around a child."""

    leaves: np.ndarray  # by node
    parents: np.ndarray
    children: np.ndarray
    radii: np.ndarray


_NO_LINKS = np.empty((0, TILE), np.uint32)
_NO_TREE = Tree(_NO_LINKS.ravel(), _NO_LINKS.ravel(), _NO_LINKS, _NO_LINKS.astype(np.float32))


class Index:
    """The float32 `points` of the nodes in `order`, with or without a tree over them.

    The tree joins neighbours in `order`, which `compact_order` makes worthwhile.
    """

    def __init__(
        self,
        points: np.ndarray,
        order: np.ndarray,
        metric: int | None,
        has_rest: bool,
        has_tree: bool,
    ) -> None:
        self.points, self.order, self.metric, self.has_tree = points, order, metric, has_tree
        counts = [-(-len(order) // TILE)]  # of tiles, from the leaves up
        while has_tree and counts[-1] > 1:
            counts.append(-(-counts[-1] // TILE))

        tiles = np.empty((sum(counts), points.shape[1] + 1, TILE), np.float32)
        tile_nodes = _fill(tiles[: counts[0]], points, self.order)
        rests = tiles[: counts[0], -1].max(axis=1) if has_rest else np.zeros(counts[0], np.float32)
        self.tiling = Tiling(tiles, tile_nodes, rests)
        self.tree = self._grow_tree(counts) if has_tree else _NO_TREE

    def _grow_tree(self, counts: list[int]) -> Tree:
        points, tiles = self.points, self.tiling.tiles
        self.ranks = np.zeros(len(points), np.uint32)
        self.ranks[self.order] = np.arange(len(self.order))
        parents = np.full(len(tiles), len(tiles) - 1, np.uint32)
        children, radii = (
            np.zeros(len(tiles) * TILE, np.uint32),
            np.zeros(len(tiles) * TILE, np.float32),
        )
        below = 0
        for level, count in enumerate(counts[:-1]):
            above, members = below + count, np.arange(count)
            slots = slice(above * TILE, above * TILE + count)
            centres = np.zeros((count, points.shape[1]), np.float32)
            enclose_runs(
                points, self.metric, self.order, TILE ** (level + 1), centres, radii[slots]
            )
            _fill(tiles[above : above + counts[level + 1]], centres, members)
            parents[below:above], children[slots] = above + members // TILE, below + members
            below = above
        radii *= math.exp(8 * (points.shape[1] + 8) * ROUNDOFF)
        return Tree(
            self.ranks // TILE, parents, children.reshape(-1, TILE), radii.reshape(-1, TILE)
        )

    def make_scratch(self, k: int) -> tuple[np.ndarray, ...]:
        """Return one thread's working arrays. Of the scores, only those kept are touched."""
        n_tiles, width = len(self.tiling.tiles), 2 * self.points.shape[1]
        floats = aligned_empty((width + k + (n_tiles + 1) * TILE, LANES))
        block, bounds, scores = floats[:width], floats[width : width + k], floats[width + k :]
        kept, seeds, stack = np.empty((3, n_tiles + TILE), np.uint32)
        members, stamps = np.empty(LANES, np.uint32), np.full(n_tiles, -1, np.int32)
        return members, np.empty(LANES, np.intp), block, scores, kept, seeds, stack, stamps, bounds


def compact_order(points: np.ndarray) -> np.ndarray:
    """Order the nodes so that each run of a power of TILE is compact: cut in three, then in two."""
    order, keys = np.arange(len(points)), np.empty(len(points))
    for level in range(int(math.log(len(points), TILE)), 0, -1):
        for group_size, part_size in ((TILE, 2), (2, 1)):
            if part_size * TILE**level < len(points):
                split_keys(points, order, group_size * TILE**level, keys)
                order = order[np.argsort(keys)]
    return order


def _fill(tiles: np.ndarray, points: np.ndarray, order: np.ndarray) -> np.ndarray:
    slots = np.full((len(tiles), TILE), -1, np.int32)
    slots.ravel()[: len(order)] = order
    fill_tiles(points, slots, tiles)
    return slots
