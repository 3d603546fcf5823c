"""Sketches of a block of rows: their coordinates along a few axes, and the length of the rest.

Features are projected a slab at a time. A slab stays in the nearest cache, and the bound on a
coordinate's rounding error grows with its size, not with the rows' width.
"""

import numpy as np

from fastsom.kernels.jit import inner
from fastsom.kernels.layout import TILE, Packing, Scratch
from fastsom.kernels.score import add_products, pack
from fastsom.kernels.vector import (
    CACHE_LINE,
    LANES,
    Vector,
    fma,
    load,
    maximum,
    prefetch,
    splat,
    sqrt,
    store,
)


@inner
def _project(packing: Packing, number: int, scratch: Scratch) -> None:
    """Add one slab's part of the coordinates to the block, and ask for the next slab meanwhile."""
    source, axes, block, zero = packing.source, packing.axes, scratch.block, splat(np.float32(0))
    n_tiles, size = axes.shape[1], len(scratch.slab)
    for tile in range(n_tiles):
        for lane in range(tile, LANES if number + 1 < len(axes) else 0, n_tiles):
            ahead = scratch.starts[lane] + (number + 1) * size
            for at in range(ahead, ahead + size, CACHE_LINE // source.itemsize):
                prefetch(source, at)
        first = (number * n_tiles + tile) * size * TILE
        six = add_products((zero, zero, zero, zero, zero, zero), scratch.slab, size, axes, first)
        for place in range(TILE):
            at = (tile * TILE + place) * LANES
            store(block, at, six[place] + (load(block, at) if number else zero))


@inner
def _add_rest(block: np.ndarray, rank: int, padded_norms: Vector) -> None:
    """Write the rests after the `rank` coordinates."""
    lead = zero = splat(np.float32(0))
    for axis in range(rank):
        lead = fma(load(block, axis * LANES), load(block, axis * LANES), lead)
    lead = lead * splat(np.float32(0.25))  # packed points are times -2
    rests = maximum(padded_norms - lead, zero)
    store(block, rank * LANES, sqrt(rests) * splat(np.float32(-2)))


@inner
def load_block(
    packing: Packing, metric: int | None, rows: np.ndarray, first: int, scratch: Scratch
) -> Vector:
    """`pack` the `rows` from `first` on, sketched if there are axes. The last row fills up."""
    width, axes = packing.source.shape[1], packing.axes
    for lane in range(LANES):
        scratch.members[lane] = row = rows[np.uintp(min(first + lane, len(rows) - 1))]
        scratch.starts[lane] = row * width
    is_sketched = metric is None and len(axes) > 0
    out, size = (scratch.slab, len(scratch.slab)) if is_sketched else (scratch.block, width)
    norms = splat(np.float32(0))
    for number in range(max(len(axes), 1)):
        start, stop = number * size, min((number + 1) * size, width)
        norms = norms + pack(packing, metric, scratch.starts, start, stop, out)
        if metric is None and is_sketched:
            _project(packing, number, scratch)
    if metric is None and is_sketched:
        padded = norms * splat(np.float32(1 + packing.padding))
        _add_rest(scratch.block, axes.shape[1] * TILE, padded)
    return norms
