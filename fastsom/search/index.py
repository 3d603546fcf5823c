"""The nodes, laid out for the search kernel."""

import math
from typing import NamedTuple

import numpy as np

from fastsom.kernels.patches import bound_patches, fill_tiles, split_keys
from fastsom.kernels.search import FAR, TILE
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.search.frame import ROUNDOFF


class Tiles(NamedTuple):
    """Nodes in tiles, and tiles in patches: balls that a block of rows may skip as a whole."""

    tiles: np.ndarray
    tile_nodes: np.ndarray
    tile_rests: np.ndarray  # the longest rest of each tile's sketches
    patch_tiles: np.ndarray  # the centres
    patch_radii: np.ndarray
    tiles_per_patch: int


class Index:
    """The nodes' points, in one patch or in patches of `tiles_per_patch` nearby tiles."""

    def __init__(self, points: np.ndarray, has_rest: bool, tiles_per_patch: int | None) -> None:
        points = np.clip(points, -FAR, FAR).astype(np.float32, copy=False)
        n_nodes, width = points.shape
        tiles_per_patch = tiles_per_patch or -(-n_nodes // TILE)
        patch_size = tiles_per_patch * TILE
        n_patches = -(-n_nodes // patch_size)

        self.order = _order_by_halving(points, patch_size)
        self.centres = np.zeros((n_patches, width), np.float32)
        radii = np.zeros(n_patches, np.float32)
        if n_patches > 1:
            bound_patches(points, self.order, patch_size, self.centres, radii)
            radii *= math.exp(8 * (width + 8) * ROUNDOFF)

        tiles, nodes = _lay_out(points, self.order, n_patches * tiles_per_patch)
        rests = tiles[:, -1].max(axis=1) if has_rest else np.zeros(len(tiles), np.float32)
        patch_tiles, _ = _lay_out(self.centres, np.arange(n_patches), -(-n_patches // TILE))
        self.tiles = Tiles(tiles, nodes, rests, patch_tiles, radii, tiles_per_patch)

    def make_scratch(self, k: int) -> tuple[np.ndarray, ...]:
        """Return one thread's working arrays. Only the scores that stay in the running are touched."""
        n_tiles, width = len(self.tiles.tiles), self.centres.shape[1]
        return (
            aligned_empty((width, LANES)),
            aligned_empty((n_tiles * TILE, LANES)),
            np.empty(n_tiles, np.uint32),
            aligned_empty((len(self.tiles.patch_tiles) * TILE, LANES)),
            np.empty(len(self.centres) + 1, np.intp),
            aligned_empty((k, LANES)),
            np.empty(k),
        )


def _order_by_halving(points: np.ndarray, patch_size: int) -> np.ndarray:
    """Order the nodes so that each run of `patch_size` is compact, and near the next run."""
    order, keys = np.arange(len(points)), np.empty(len(points))
    n_levels = ((len(points) - 1) // patch_size).bit_length()
    for level in range(n_levels, 0, -1):
        split_keys(points, order, patch_size << level, keys)
        order = order[np.argsort(keys)]
    return order


def _lay_out(points: np.ndarray, order: np.ndarray, n_tiles: int) -> tuple[np.ndarray, np.ndarray]:
    slots = np.full((n_tiles, TILE), -1, np.int32)
    slots.ravel()[: len(order)] = order
    tiles = np.empty((n_tiles, points.shape[1] + 1, TILE), np.float32)
    fill_tiles(points, slots, tiles)
    return tiles, slots
