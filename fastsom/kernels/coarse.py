"""Coarse Euclidean scores from int16 coordinates, which many CPUs multiply two at a time.

Each point is scaled to the length `_LENGTH`, rounded, and kept as `to_pairs` joins coordinates. Its
*step* is the length that 1 stands for. No dot product can then overflow int32.

Where the CPU multiplies bytes four at a time, wide points may be rounded to those instead. That is
too coarse for a slack, so each point has a *blur* from its own rounding error. A score is lowered
by the product of two blurs, and is then a lower bound, as that of two sketches is.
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
    absolute,
    add_pair_products,
    add_quad_products,
    broadcast,
    fma,
    load,
    maximum,
    rint,
    splat,
    sqrt,
    store,
    to_float32,
    to_pairs,
    to_quads,
)

_LENGTH = 32_000  # below 2^15, with room for rounding
_BYTE, _BYTE_OFFSET = 127, 128  # rows are unsigned, and so shifted
_TYPICAL_ERROR = 0.008  # of a point in bytes, relative to its length; the blurs are tightest there
MOST_FEATURES = 4096  # the error grows with their root


class CoarseBlock(NamedTuple):
    """A block of rows, a row to a lane."""

    pairs: np.ndarray
    norms: Vector
    steps: Vector
    blurs: Vector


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


@kernel
def round_tiles_to_bytes(
    tiles: np.ndarray, coordinates: np.ndarray, tiling: Tiling, start: int, stop: int
) -> None:
    """Like `round_tiles`, with four coordinates to a word, of which `tiling.pairs` is a view.

    A node's last word undoes the rows' shift.
    """
    for tile in range(start, stop):
        for place in range(TILE):
            point, largest = tiles[tile, 1:, place], np.float32(UNDERFLOW)
            for value in point:
                largest = max(largest, abs(value))
            step, total, squared_error = largest / np.float32(_BYTE), 0, 0.0
            for feature in range(len(point)):
                whole = np.rint(point[feature] / step)
                coordinates[tile, feature >> 2, place, feature & 3] = whole
                total += int(whole)
                squared_error += (point[feature] - np.float64(whole) * step) ** 2
            tiling.pairs[tile, -1, place], tiling.steps[tile, place] = -_BYTE_OFFSET * total, step
            blur = math.sqrt(tiles[tile, 0, place] + squared_error / _TYPICAL_ERROR**2)
            tiling.blurs[tile, place] = blur if blur < np.inf else 0  # the padding


@inner
def round_block_to_bytes(
    block: np.ndarray, norms: Vector, width: int, pairs: np.ndarray
) -> CoarseBlock:
    """Write a packed block to `pairs`, four coordinates to a word."""
    largest, squared_errors = splat(UNDERFLOW), splat(np.float32(0))
    for feature in range(width):
        largest = maximum(largest, absolute(load(block, feature * LANES)))
    steps, shift = largest * splat(np.float32(1 / _BYTE)), splat(np.float32(_BYTE_OFFSET))
    factor = splat(np.float32(1)) / steps
    a = b = c = d = shift
    for feature in range((width + 3) // 4 * 4):  # past the width the nodes hold 0
        value = load(block, min(feature, width - 1) * LANES)
        whole = rint(value * factor)
        error = value - whole * steps
        a, b, c, d, squared_errors = b, c, d, whole + shift, fma(error, error, squared_errors)
        if feature & 3 == 3:
            store(pairs, (feature >> 2) * LANES, to_quads(a, b, c, d))
    # With x rounded to x' and c to c', x.c - x'.c' = (x - x').c + x'.(c - c'). By Cauchy and
    # Schwarz, that is at most the product of the blurs. A hundredth more covers their own rounding.
    lengths = fma(sqrt(norms), splat(np.float32(2)), sqrt(squared_errors))
    lengths = lengths * splat(np.float32(_TYPICAL_ERROR))
    blurs = sqrt(fma(lengths, lengths, squared_errors)) * splat(np.float32(1.01))
    return CoarseBlock(pairs, norms, steps, blurs)


@inner
def round_block(block: np.ndarray, norms: Vector, width: int, pairs: np.ndarray) -> CoarseBlock:
    """Write a packed block as `pairs`."""
    steps = sqrt(norms + splat(UNDERFLOW)) * splat(np.float32(2 / _LENGTH))  # points are times -2
    factor = splat(np.float32(1)) / steps
    for at in range(len(pairs)):  # past an odd width the nodes hold 0, so any value will do
        first, second = load(block, 2 * at * LANES), load(block, min(2 * at + 1, width - 1) * LANES)
        store(pairs, at * LANES, to_pairs(first * factor, second * factor))
    return CoarseBlock(pairs, norms, steps, splat(np.float32(0)))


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
def _byte_dots(quads: np.ndarray, node_quads: np.ndarray, tile: int) -> tuple:
    n_quads = node_quads.shape[1] - 1
    at = tile * (n_quads + 1) * TILE
    last = at + n_quads * TILE
    d0, d1 = broadcast(node_quads, last), broadcast(node_quads, last + 1)
    d2, d3 = broadcast(node_quads, last + 2), broadcast(node_quads, last + 3)
    d4, d5 = broadcast(node_quads, last + 4), broadcast(node_quads, last + 5)
    for quad in range(n_quads):
        x = load(quads, quad * LANES)
        d0 = add_quad_products(x, broadcast(node_quads, at), d0)
        d1 = add_quad_products(x, broadcast(node_quads, at + 1), d1)
        d2 = add_quad_products(x, broadcast(node_quads, at + 2), d2)
        d3 = add_quad_products(x, broadcast(node_quads, at + 3), d3)
        d4 = add_quad_products(x, broadcast(node_quads, at + 4), d4)
        d5 = add_quad_products(x, broadcast(node_quads, at + 5), d5)
        at += TILE
    return d0, d1, d2, d3, d4, d5


@inner
def _score(dot: Vector, block: CoarseBlock, tiling: Tiling, tile: int, place: int) -> Vector:
    both = block.norms + broadcast(tiling.tiles, tile * tiling.tiles.shape[1] * TILE + place)
    if len(tiling.blurs):
        both = both - block.blurs * broadcast(tiling.blurs, tile * TILE + place)
    return fma(to_float32(dot) * block.steps, broadcast(tiling.steps, tile * TILE + place), both)


@inner
def score_coarsely(
    block: CoarseBlock, tiling: Tiling, tile: int, scores: np.ndarray, slot: int
) -> Vector:
    """Return what `score_tile` does, from rounded coordinates."""
    if len(tiling.blurs):
        d0, d1, d2, d3, d4, d5 = _byte_dots(block.pairs, tiling.pairs, tile)
    else:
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
