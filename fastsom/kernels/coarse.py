"""Coarse Euclidean scores from int16 coordinates, which many CPUs multiply two at a time.

Each point is scaled to the length `_LENGTH`, rounded, and kept as `to_pairs` joins coordinates. Its
*step* is the length that 1 stands for. No dot product can then overflow int32.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import ZERO, inner, kernel
from fastsom.kernels.layout import TILE, Tiling
from fastsom.kernels.score import UNDERFLOW, store_scores
from fastsom.kernels.vector import (
    LANES,
    Vector,
    add_pair_products,
    broadcast,
    fma,
    load,
    splat,
    sqrt,
    store,
    to_float32,
    to_pairs,
)

_LENGTH = 32_000  # below 2^15, with room for rounding
MOST_FEATURES = 4096  # the error grows with their root


class CoarseBlock(NamedTuple):
    """A block of rows, a row to a lane."""

    pairs: np.ndarray
    norms: Vector
    steps: Vector


@inner
def coarse_slack(width: int) -> float:
    """Return what coarse scores add to the slack of `fastsom.kernels.search`."""
    # Rounding moves a point by about sqrt(width) / 2 steps, so a score is off by a little more than
    # 2 |x| |c| sqrt(width) / _LENGTH. And 2 |x| |c| <= (1 + sqrt(2)) * (|x|^2 + |x - c|^2).
    return 2.5 * math.sqrt(width) / _LENGTH


@kernel
def round_tiles(
    tiles: np.ndarray, coordinates: np.ndarray, steps: np.ndarray, start: int, stop: int
) -> None:
    """Write the tiles' `steps`, and `coordinates` as (n_tiles, n_pairs, TILE, 2) into zeros."""
    for tile in range(start, stop):
        for place in range(TILE):
            length = math.sqrt(np.float64(tiles[tile, 0, place]) + UNDERFLOW)
            steps[tile, place] = length / _LENGTH if length < np.inf else 0  # the padding
            factor = _LENGTH / length
            for feature in range(tiles.shape[1] - 1):
                value = np.rint(tiles[tile, feature + 1, place] * factor)
                coordinates[tile, feature >> 1, place, feature & 1] = value


@inner
def round_block(block: np.ndarray, norms: Vector, width: int, pairs: np.ndarray) -> Vector:
    """Write a packed block as `pairs`, and return its steps."""
    steps = sqrt(norms + splat(UNDERFLOW)) * splat(np.float32(2 / _LENGTH))  # points are times -2
    factor = splat(np.float32(1)) / steps
    for at in range(len(pairs)):  # past an odd width the nodes hold 0, so any value will do
        first, second = load(block, 2 * at * LANES), load(block, min(2 * at + 1, width - 1) * LANES)
        store(pairs, at * LANES, to_pairs(first * factor, second * factor))
    return steps


@inner
def _dots(pairs: np.ndarray, node_pairs: np.ndarray, at: int) -> tuple:
    d0 = d1 = d2 = d3 = d4 = d5 = splat(np.int32(0))
    for pair in range(len(pairs)):
        x = load(pairs, pair * LANES)
        d0 = add_pair_products(x, broadcast(node_pairs, at), d0)
        d1 = add_pair_products(x, broadcast(node_pairs, at + 1), d1)
        d2 = add_pair_products(x, broadcast(node_pairs, at + 2), d2)
        d3 = add_pair_products(x, broadcast(node_pairs, at + 3), d3)
        d4 = add_pair_products(x, broadcast(node_pairs, at + 4), d4)
        d5 = add_pair_products(x, broadcast(node_pairs, at + 5), d5)
        at += TILE
    return d0, d1, d2, d3, d4, d5


@inner
def _score(dot: Vector, block: CoarseBlock, tiling: Tiling, tile: int, place: int) -> Vector:
    both = block.norms + broadcast(tiling.tiles, tile * tiling.tiles.shape[1] * TILE + place)
    return fma(to_float32(dot) * block.steps, broadcast(tiling.steps, tile * TILE + place), both)


@inner
def score_coarsely(
    block: CoarseBlock, tiling: Tiling, tile: int, scores: np.ndarray, slot: int
) -> Vector:
    """Return what `score_tile` does, from int16 coordinates."""
    d0, d1, d2, d3, d4, d5 = _dots(block.pairs, tiling.pairs, tile * len(block.pairs) * TILE)
    six = (
        _score(d0, block, tiling, tile, ZERO),
        _score(d1, block, tiling, tile, ZERO + 1),
        _score(d2, block, tiling, tile, ZERO + 2),
        _score(d3, block, tiling, tile, ZERO + 3),
        _score(d4, block, tiling, tile, ZERO + 4),
        _score(d5, block, tiling, tile, ZERO + 5),
    )
    return store_scores(six, scores, slot)
