"""The nodes, laid out for the search kernel."""

import math
from functools import partial

import numpy as np

from fastsom.kernels.coarse import round_tiles, round_tiles_to_bytes
from fastsom.kernels.layout import TILE, Tiling, Tree
from fastsom.kernels.tree import enclose_runs, fill_tiles, split_keys
from fastsom.parallel import Workers
from fastsom.search.frame import ROUNDOFF

_NO_PAIRS, _NO_STEPS = np.empty((0, 0, TILE), np.int32), np.empty((0, TILE), np.float32)
_NO_LINKS = np.empty((0, TILE), np.uint32)
NO_TREE = Tree(_NO_LINKS.ravel(), _NO_LINKS.ravel(), _NO_LINKS, _NO_LINKS.astype(np.float32))
NO_TILING = Tiling(
    _NO_PAIRS.astype(np.float32),
    _NO_LINKS.astype(np.int32),
    _NO_STEPS.ravel(),
    0.0,
    _NO_PAIRS,
    _NO_STEPS,
    _NO_STEPS,
)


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
        workers: Workers,
    ) -> None:
        self.points, self.order, self.metric, self.has_tree = points, order, metric, has_tree
        counts = [-(-len(order) // TILE)]  # of tiles, from the leaves up
        while has_tree and counts[-1] > 1:
            counts.append(-(-counts[-1] // TILE))

        tiles = np.empty((sum(counts), points.shape[1] + 1, TILE), np.float32)
        tile_nodes = _fill(tiles[: counts[0]], points, self.order, workers)
        rests = tiles[: counts[0], -1].max(axis=1) if has_rest else np.zeros(counts[0], np.float32)
        longest = math.sqrt(tiles[: counts[0], 0][tile_nodes >= 0].max())
        self.tiling = Tiling(tiles, tile_nodes, rests, longest, _NO_PAIRS, _NO_STEPS, _NO_STEPS)
        self.tree = self._grow_tree(counts, workers) if has_tree else NO_TREE

    def allow_coarse_scores(self, workers: Workers) -> None:
        """Add the tiles in the form of `fastsom.kernels.coarse`."""
        tiles = self.tiling.tiles
        coordinates = np.zeros((len(tiles), tiles.shape[1] // 2, TILE, 2), np.int16)
        steps = np.empty((len(tiles), TILE), np.float32)
        workers.run(partial(round_tiles, tiles, coordinates, steps), len(tiles), tiles[0].size)
        self.tiling = self.tiling._replace(pairs=coordinates.view(np.int32)[..., 0], steps=steps)

    def allow_byte_scores(self, workers: Workers) -> None:
        """Add the tiles as bytes, if they are not sketches."""
        tiles, n_leaves = self.tiling.tiles, len(self.tiling.tile_nodes)
        coordinates = np.zeros((len(tiles), (tiles.shape[1] + 2) // 4 + 1, TILE, 4), np.int8)
        steps, blurs = np.empty((2, len(tiles), TILE), np.float32)
        tiling = self.tiling._replace(
            pairs=coordinates.view(np.int32)[..., 0], steps=steps, blurs=blurs
        )
        task = partial(round_tiles_to_bytes, tiles, coordinates, tiling)
        workers.run(task, len(tiles), 2 * tiles[0].size)
        self.tiling = tiling._replace(tile_rests=blurs[:n_leaves].max(axis=1))

    def _grow_tree(self, counts: list[int], workers: Workers) -> Tree:
        points, tiles = self.points, self.tiling.tiles
        self.ranks = np.zeros(len(points), np.uint32)
        self.ranks[self.order] = np.arange(len(self.order))
        parents = np.full(len(tiles), len(tiles) - 1, np.uint32)
        children = np.zeros(len(tiles) * TILE, np.uint32)
        radii = np.zeros(len(tiles) * TILE, np.float32)
        below = 0
        for level, count in enumerate(counts[:-1]):
            above, members = below + count, np.arange(count)
            slots = slice(above * TILE, above * TILE + count)
            centres, radii[slots] = self._enclose(TILE ** (level + 1), count, workers)
            _fill(tiles[above : above + counts[level + 1]], centres, members, workers)
            parents[below:above], children[slots] = above + members // TILE, below + members
            below = above
        radii *= math.exp(8 * (points.shape[1] + 8) * ROUNDOFF)
        return Tree(
            self.ranks // TILE, parents, children.reshape(-1, TILE), radii.reshape(-1, TILE)
        )

    def _enclose(self, size: int, count: int, workers: Workers) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres and radii of `count` balls, each around a run of `size` nodes."""
        width = self.points.shape[1]
        centres, radii = np.zeros((count, width), np.float32), np.zeros(count, np.float32)

        def task(start: int, stop: int) -> None:
            nodes, balls = self.order[start * size : stop * size], slice(start, stop)
            enclose_runs(self.points, self.metric, nodes, size, centres[balls], radii[balls])

        workers.run(task, count, len(self.order) / count * (10 + width / 2))
        return centres, radii


def compact_order(points: np.ndarray, workers: Workers) -> np.ndarray:
    """Order the nodes so that each run of a power of TILE is compact: cut in three, then in two."""
    order = np.arange(len(points))

    def split(size: int, start: int, stop: int) -> None:
        nodes = order[start * size : stop * size]
        split_keys(points, nodes, size, keys := np.empty(len(nodes)))
        nodes[:] = nodes[np.argsort(keys)]

    for level in range(int(math.log(len(points), TILE)), 0, -1):
        for group_size, part_size in ((TILE, 2), (2, 1)):
            if part_size * TILE**level < len(points):
                size = group_size * TILE**level
                cost = min(size, len(points)) * (30 + points.shape[1] / 2)
                workers.run(partial(split, size), -(-len(points) // size), cost)
    return order


def _fill(tiles: np.ndarray, points: np.ndarray, order: np.ndarray, workers: Workers) -> np.ndarray:
    slots = np.full((len(tiles), TILE), -1, np.int32)
    slots.ravel()[: len(order)] = order

    def task(start: int, stop: int) -> None:
        fill_tiles(points, slots[start:stop], tiles[start:stop])

    workers.run(task, len(tiles), tiles[0].size)
    return slots
