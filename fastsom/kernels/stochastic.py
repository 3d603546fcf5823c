"""The stochastic rule: nodes in the lanes, each update fused with the next row's search."""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.distance import (
    QUICK_CEILING,
    QUICK_FLOOR,
    TANIMOTO,
    accumulate,
    exact_distance,
    reported,
    squared,
)
from fastsom.kernels.graph import Walker
from fastsom.kernels.jit import inner, kernel
from fastsom.kernels.neighborhood import Window, weigh
from fastsom.kernels.search import two_least
from fastsom.kernels.vector import (
    LANES,
    Vector,
    broadcast,
    first_lane,
    fma,
    lane_of,
    lanes_within,
    least,
    load,
    minimum,
    prefetch_row,
    splat,
    sqrt,
    store,
    where_less,
)

_LOOK_AHEAD = 4  # rows


class TiledNodes(NamedTuple):
    """The nodes between steps, and the steps' scratch. Vectors have a value for each cell."""

    tiles: np.ndarray  # (n_tiles, width, LANES): a cell to a lane, padded to an even width
    cell_nodes: np.ndarray  # -1 for a hole, and for the padding
    floors: np.ndarray  # the least distance of each cell: 0, or infinite if it has no node
    dampers: np.ndarray  # what each cell's steps are multiplied by
    window: Window
    tolerance: float  # from `quick_tolerance`
    is_unit: bool
    is_centred: bool
    distances: np.ndarray
    h: np.ndarray
    buffers: np.ndarray  # this row and the last: values with 0 for NaN, and 1 where observed


@inner
def _measure(tiles: np.ndarray, tile: int, x: np.ndarray, even: Vector) -> Vector:
    """Return `even` plus the squared distances from a tile's nodes to `x`."""
    odd, at = splat(tiles.dtype.type(0)), tile * len(x) * LANES
    for feature in range(0, len(x), 2):
        a = broadcast(x, feature) - load(tiles, at)
        b = broadcast(x, feature + 1) - load(tiles, at + LANES)
        even, odd, at = fma(a, a, even), fma(b, b, odd), at + 2 * LANES
    return even + odd


@inner
def _move_and_measure(
    tiles: np.ndarray, tile: int, towards: np.ndarray, gain: Vector, x: np.ndarray, even: Vector
) -> Vector:
    """Move a tile's nodes by `gain` of the way `towards` one row, then `_measure` them to `x`."""
    odd, at = splat(tiles.dtype.type(0)), tile * len(x) * LANES
    for feature in range(0, len(x), 2):
        a, b = load(tiles, at), load(tiles, at + LANES)
        a = fma(gain, broadcast(towards, feature) - a, a)
        b = fma(gain, broadcast(towards, feature + 1) - b, b)
        store(tiles, at, a)
        store(tiles, at + LANES, b)
        a, b = broadcast(x, feature) - a, broadcast(x, feature + 1) - b
        even, odd, at = fma(a, a, even), fma(b, b, odd), at + 2 * LANES
    return even + odd


@inner
def _recentre(tiles: np.ndarray, tile: int, n_features: int, gain: Vector) -> None:
    """Give a tile's moved nodes mean 0 and length 1 again, which a row with gaps does not keep."""
    total = norms = zero = splat(tiles.dtype.type(0))
    span = range(tile * tiles.shape[1] * LANES, (tile * tiles.shape[1] + n_features) * LANES, LANES)
    for at in span:
        total = total + load(tiles, at)
    mean = total / splat(tiles.dtype.type(n_features))
    for at in span:
        norms = fma(load(tiles, at) - mean, load(tiles, at) - mean, norms)
    factor, has_moved = splat(tiles.dtype.type(1)) / sqrt(norms), minimum(gain, norms)
    for at in span:
        node = load(tiles, at)
        store(tiles, at, where_less(zero, has_moved, (node - mean) * factor, node))


@inner
def _move(tiles: np.ndarray, tile: int, towards: np.ndarray, gain: Vector, is_unit: bool) -> None:
    """Move a tile's nodes in a row's observed features, and restore their length if `is_unit`."""
    zero, one = splat(tiles.dtype.type(0)), splat(tiles.dtype.type(1))
    width, norms = towards.shape[1], zero
    for feature in range(width):
        at = (tile * width + feature) * LANES
        step = broadcast(towards, feature) - broadcast(towards, width + feature) * load(tiles, at)
        moved = fma(gain, step, load(tiles, at))
        norms = fma(moved, moved, norms)
        store(tiles, at, moved)
    factor = where_less(zero, gain, one / sqrt(norms), one)
    for feature in range(width if is_unit else 0):
        at = (tile * width + feature) * LANES
        # A node that has moved to zero was exactly opposite the row, and goes back there.
        unit = where_less(zero, norms, load(tiles, at) * factor, zero - broadcast(towards, feature))
        store(tiles, at, unit)


@inner
def _measure_by(metric: int, tiles: np.ndarray, tile: int, x: np.ndarray, floor: Vector) -> Vector:
    """Return the distances in a row's observed features, or `floor` where that is infinite."""
    total = lengths = zero = splat(tiles.dtype.type(0))
    width = x.shape[1]
    for feature in range(width):
        value = broadcast(x, feature)
        node = broadcast(x, width + feature) * load(tiles, (tile * width + feature) * LANES)
        total = accumulate(total, value - node, metric)
        if metric == TANIMOTO:
            lengths = lengths + fma(value, value, node * node)
    if metric == TANIMOTO:
        ratio = (total + total) / (total + lengths)
        total = where_less(splat(tiles.dtype.type(QUICK_FLOOR)), total, ratio, zero)
        total = where_less(lengths, splat(tiles.dtype.type(QUICK_CEILING)), total, zero)
    return total + floor


@inner
def _choose(x: np.ndarray, metric: int | None, nodes: TiledNodes) -> tuple[int, float]:
    """Return the cell of the exact winner, and its distance."""
    tiles, cell_nodes, distances = nodes.tiles, nodes.cell_nodes, nodes.distances
    best, best_tiles, second = two_least(distances, len(tiles))
    lowest = least(best)
    is_trusted = QUICK_FLOOR < lowest < QUICK_CEILING
    limit = tiles.dtype.type(lowest * nodes.tolerance + QUICK_FLOOR)
    lanes = lanes_within(best, splat(limit))
    if is_trusted and not lanes & (lanes - 1) and not lanes_within(second, splat(limit)):
        lane = first_lane(lanes)
        return int(lane_of(best_tiles, lane)) * LANES + lane, np.float64(lowest)
    winner, lowest_exact = -1, np.inf
    for cell in range(len(cell_nodes)):
        if cell_nodes[cell] >= 0 and (distances[cell] <= limit or not is_trusted):
            distance = exact_distance(x, tiles[cell // LANES, :, cell % LANES], metric)
            is_first = winner < 0 or cell_nodes[cell] < cell_nodes[winner]
            if distance < lowest_exact or (distance == lowest_exact and is_first):
                winner, lowest_exact = cell, distance
    return winner, lowest_exact


@kernel
def train_steps(
    X: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray,
    rate: float,
    table: np.ndarray,
    walker: Walker | None,
    metric: int | None,
    nodes: TiledNodes,
) -> float:
    """Take one step for each of `rows`, and return the weighted sum of the winners' distances."""
    tiles, distances, floors, dampers = nodes.tiles, nodes.distances, nodes.floors, nodes.dampers
    h, is_unit, x, last_x = nodes.h, nodes.is_unit, nodes.buffers[0], nodes.buffers[1]
    zero = step_rate = splat(tiles.dtype.type(0))
    error = 0.0

    # Each turn applies the last row's update while it searches for this row: one turn extra.
    for step in range(len(rows) + 1):
        row, ahead = rows[min(step, len(rows) - 1)], rows[min(step + _LOOK_AHEAD, len(rows) - 1)]
        prefetch_row(X, ahead, 8)
        x, last_x = last_x, x
        for feature in range(X.shape[1]):
            x[0, feature] = value = X[row, feature]
            if metric is not None:
                x[0, feature], x[1, feature] = 0 if np.isnan(value) else value, not np.isnan(value)

        for tile in range(len(tiles)):
            gain = load(h, tile * LANES) * load(dampers, tile * LANES) * step_rate
            floor, moves = load(floors, tile * LANES), lanes_within(gain, zero) != (1 << LANES) - 1
            if moves and (is_unit or metric is not None):
                _move(tiles, tile, last_x, gain, is_unit)
            if metric is not None:
                if moves and nodes.is_centred:
                    _recentre(tiles, tile, X.shape[1], gain)
                distance = _measure_by(metric, tiles, tile, x, floor)
            elif moves and not is_unit:
                distance = _move_and_measure(tiles, tile, last_x[0], gain, x[0], floor)
            else:
                distance = _measure(tiles, tile, x[0], floor)
            store(distances, tile * LANES, distance)
        if step == len(rows):
            break

        cell, nearest = _choose(X[row], metric, nodes)
        weight = 1.0 if weights is None else weights[row]
        error += weight * reported(squared(nearest, X[row], metric), is_unit)
        step_rate = splat(tiles.dtype.type(min(1.0, rate * weight)))
        weigh(table, nodes.window, walker, cell, h)
    return error


@kernel
def read_tiles(tiles: np.ndarray, cell_nodes: np.ndarray, codebook: np.ndarray) -> None:
    """Copy the nodes from their tiles to `codebook`."""
    for cell in range(len(cell_nodes)):
        if cell_nodes[cell] >= 0:
            for feature in range(codebook.shape[1]):
                codebook[cell_nodes[cell], feature] = tiles[cell // LANES, feature, cell % LANES]
