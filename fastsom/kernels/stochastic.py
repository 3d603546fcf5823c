"""The stochastic rule: nodes in the lanes, each update fused with the next row's search.

`tiles` is (n_tiles, width, LANES): the cells of the grid in order, a cell to a lane, with the
features padded with zeros to an even width. `cell_nodes` names each cell's node, or -1.
"""

import numpy as np

from fastsom.kernels.distance import QUICK_CEILING, QUICK_FLOOR, exact_distance
from fastsom.kernels.graph import walk
from fastsom.kernels.jit import ZERO, inner, kernel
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
    prefetch_row,
    splat,
    sqrt,
    store,
    where_less,
)

_LOOK_AHEAD = 4  # rows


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
def _move_on_sphere(
    tiles: np.ndarray, tile: int, towards: np.ndarray, gain: Vector, origin: np.ndarray
) -> None:
    """Move a tile's nodes and restore their unit length. A node that would vanish stays."""
    zero, one = splat(tiles.dtype.type(0)), splat(tiles.dtype.type(1))
    norms = _move_and_measure(tiles, tile, towards, gain, origin, zero)
    factor = where_less(zero, gain, one / sqrt(norms), one)
    for feature in range(len(towards)):
        at = (tile * len(towards) + feature) * LANES
        # Only the midpoint of two opposite directions is zero, so the node was at -towards.
        store(
            tiles,
            at,
            where_less(zero, norms, load(tiles, at) * factor, zero - broadcast(towards, feature)),
        )


@inner
def _choose(
    tiles: np.ndarray,
    cell_nodes: np.ndarray,
    x: np.ndarray,
    distances: np.ndarray,
    tolerance: float,
) -> tuple[int, float]:
    """Return the cell of the exact winner, and its squared distance."""
    best, best_tiles, second = two_least(distances, len(tiles))
    lowest = least(best)
    limit = tiles.dtype.type(lowest * tolerance + QUICK_FLOOR)
    lanes = lanes_within(best, splat(limit))
    if QUICK_FLOOR < lowest < QUICK_CEILING and not lanes & (lanes - 1) | lanes_within(
        second, splat(limit)
    ):
        lane = first_lane(lanes)
        return int(lane_of(best_tiles, lane)) * LANES + lane, np.float64(lowest)
    winner, lowest_exact = -1, np.inf
    for cell in range(len(cell_nodes)):
        if distances[cell] <= limit and cell_nodes[cell] >= 0:
            distance = exact_distance(x, tiles[cell // LANES, :, cell % LANES])
            if (
                winner < 0
                or distance < lowest_exact
                or (distance == lowest_exact and cell_nodes[cell] < cell_nodes[winner])
            ):
                winner, lowest_exact = cell, distance
    return winner, lowest_exact


@inner
def _weigh_lattice(table: np.ndarray, window: tuple, cell: int, out: np.ndarray) -> None:
    """Copy the window of the table of all offsets that puts its centre on `cell`."""
    n_rows, n_cols, odd_rows_start = window
    row, col = cell // n_cols, cell % n_cols
    stride = 2 * n_cols - 1
    at = (row & 1) * odd_rows_start + (n_rows - 1 - row) * stride + n_cols - 1 - col
    for to_row in range(n_rows):
        for to_col in range(0, n_cols, LANES):  # the next row overwrites what runs over
            store(out, to_row * n_cols + to_col, load(table, at + to_row * stride + to_col))
    store(out, n_rows * n_cols, splat(out.dtype.type(0)))


@kernel
def train_steps(
    X: np.ndarray,
    weights: np.ndarray | None,
    rows: np.ndarray,
    rate: float,
    table: np.ndarray,
    walker: tuple | None,
    state: tuple,
) -> float:
    """Take one step for each of `rows`, and return the weighted sum of the winners' distances.

    `table` holds the neighbourhood's weights: by offset, or by hop count if there is a `walker`.
    """
    tiles, cell_nodes, floors, distances, pulls, buffers, window, is_cosine, tolerance = state
    x, last_x, origin = buffers[0], buffers[1], buffers[2]
    zero, step_rate = splat(tiles.dtype.type(0)), splat(tiles.dtype.type(0))
    width, error, n_reached = X.shape[1], 0.0, ZERO

    # Each turn applies the last row's update while it searches for this row: one turn extra.
    for step in range(len(rows) + 1):
        row, ahead = rows[min(step, len(rows) - 1)], rows[min(step + _LOOK_AHEAD, len(rows) - 1)]
        prefetch_row(X, ahead)
        x, last_x = last_x, x
        for feature in range(width):
            x[feature] = X[row, feature]

        for tile in range(len(tiles)):
            gain, floor = load(pulls, tile * LANES) * step_rate, load(floors, tile * LANES)
            moves = lanes_within(gain, zero) != (1 << LANES) - 1
            if moves and is_cosine:
                _move_on_sphere(tiles, tile, last_x, gain, origin)
            if moves and not is_cosine:
                distance = _move_and_measure(tiles, tile, last_x, gain, x, floor)
            else:
                distance = _measure(tiles, tile, x, floor)
            store(distances, tile * LANES, distance)
        if walker is not None:
            for node in walker[3][:n_reached]:
                pulls[node], walker[2][node] = 0, -1
        if step == len(rows):
            break

        cell, nearest = _choose(tiles, cell_nodes, x, distances, tolerance)
        weight = 1.0 if weights is None else weights[row]
        error += weight * (nearest / 2 if is_cosine else np.sqrt(nearest))
        step_rate = splat(tiles.dtype.type(min(1.0, rate * weight)))
        if walker is None:
            _weigh_lattice(table, window, cell, pulls)
        else:
            n_reached = walk(walker, cell, len(table) - 1, ZERO)
            for node in walker[3][:n_reached]:
                pulls[node] = table[walker[2][node]]
    return error


@kernel
def read_tiles(tiles: np.ndarray, cell_nodes: np.ndarray, codebook: np.ndarray) -> None:
    """Copy the nodes from their tiles to `codebook`."""
    for cell in range(len(cell_nodes)):
        if cell_nodes[cell] >= 0:
            for feature in range(codebook.shape[1]):
                codebook[cell_nodes[cell], feature] = tiles[cell // LANES, feature, cell % LANES]
