"""The forces of t-SNE: pulls along the neighbour graph, and Barnes-Hut pushes between all points.

`axes` is a tuple of two or three float32 coordinates, each padded to whole vectors. The tree needs
no links: its cells are the runs of ``LEAF * 4**level`` points, so near points must be together in
memory. `cells` has a row for each, from `firsts[level]` on: the centre of mass, the number of
points, and the squared diagonal of their box. A vector of points walks the tree as one.
"""

from typing import NamedTuple

import numpy as np

from fastsom.kernels.jit import inner, inner_any_order, kernel
from fastsom.kernels.sparse import Csr
from fastsom.kernels.vector import (
    LANES,
    Vector,
    broadcast,
    fma,
    lane_of,
    lanes_within,
    load,
    load_across,
    splat,
    store,
)

LEAF = 8
COUNT, SIZE, _LOW, _HIGH, CELL_WIDTH = 3, 4, 5, 8, 11
_ONE = np.float32(1)
_SMOOTH = np.float32(0.01)  # within this squared distance, the kernel is as good as flat
_TAIL = np.repeat([_ONE, 0 * _ONE], LANES)  # from LANES - n on, it keeps the first n lanes


class _Gaps(NamedTuple):
    x: Vector
    y: Vector
    z: Vector
    squared: Vector


class _Push(NamedTuple):
    x: Vector
    y: Vector
    z: Vector
    similarity: Vector


@kernel
def summarize(axes: tuple, n_points: int, firsts: np.ndarray, cells: np.ndarray) -> None:
    """Fill in the `cells` from the leaves up."""
    for level in range(len(firsts) - 1):
        for at in range(firsts[level + 1] - firsts[level]):
            cell, span = cells[firsts[level] + at], LEAF << 2 * level
            cell[COUNT], cell[SIZE] = min(span, n_points - at * span), 0
            for axis in range(len(axes)):
                total, low, high = 0.0, np.float32(np.inf), np.float32(-np.inf)
                if level == 0:
                    for value in axes[axis][at * LEAF : min((at + 1) * LEAF, n_points)]:
                        total, low, high = total + value, min(low, value), max(high, value)
                else:
                    first = firsts[level - 1] + 4 * at
                    for child in range(first, min(first + 4, firsts[level])):
                        total += np.float64(cells[child, axis]) * cells[child, COUNT]
                        low = min(low, cells[child, _LOW + axis])
                        high = max(high, cells[child, _HIGH + axis])
                cell[axis], cell[_LOW + axis], cell[_HIGH + axis] = total / cell[COUNT], low, high
                cell[SIZE] += (high - low) ** 2


@inner
def _gaps(own: tuple, other: tuple, is_3d: bool) -> _Gaps:
    """Return the differences of two points along each axis, and their squared distance."""
    x, y, z = own[0] - other[0], own[1] - other[1], own[2] - other[2]
    flat = fma(x, x, y * y)
    return _Gaps(x, y, z, fma(z, z, flat) if is_3d else flat)


@inner
def _push(sums: _Push, gaps: _Gaps, mass: Vector, is_3d: bool) -> _Push:
    """Add the push of a mass along each axis, and its similarity."""
    q = splat(_ONE) / (splat(_ONE) + gaps.squared)
    force = mass * q * q
    x, y = fma(force, gaps.x, sums.x), fma(force, gaps.y, sums.y)
    z = fma(force, gaps.z, sums.z) if is_3d else sums.z
    return _Push(x, y, z, fma(mass, q, sums.similarity))


@kernel
def repel(
    axes: tuple,
    n_points: int,
    firsts: np.ndarray,
    cells: np.ndarray,
    angle: float,
    out: np.ndarray,
    start: int,
    stop: int,
) -> int:
    """Write these vectors' pushes along three axes, and then their sums of similarities.

    A point's similarity of 1 to itself is included. Return the number of cells that were visited.
    """
    x, y, z, is_3d = axes[0], axes[1], axes[-1], len(axes) == 3
    zero, reach, top = splat(np.float32(0)), splat(np.float32(angle * angle)), len(firsts) - 2
    n_visits = 0
    for first in range(start * LANES, stop * LANES, LANES):
        own, sums = (load(x, first), load(y, first), load(z, first)), _Push(zero, zero, zero, zero)
        level, at = top, 0
        while at < n_points:
            cell = (firsts[level] + (at // LEAF >> 2 * level)) * CELL_WIDTH
            centre = broadcast(cells, cell), broadcast(cells, cell + 1), broadcast(cells, cell + 2)
            gaps, n_visits = _gaps(own, centre, is_3d), n_visits + 1
            if not lanes_within(
                reach * (gaps.squared + splat(_SMOOTH)), broadcast(cells, cell + SIZE)
            ):
                sums = _push(sums, gaps, broadcast(cells, cell + COUNT), is_3d)
            elif level > 0:
                level -= 1
                continue
            else:
                for other in range(at, min(at + LEAF, n_points)):
                    point = broadcast(x, other), broadcast(y, other), broadcast(z, other)
                    sums = _push(sums, _gaps(own, point, is_3d), splat(_ONE), is_3d)
            at += LEAF << 2 * level
            while level < top and at & (LEAF << 2 * level + 2) - 1 == 0:
                level += 1
        for row in range(4):
            store(out, row * out.shape[1] + first, sums[row])
    return n_visits


@inner_any_order
def _total(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for lane in range(LANES):
        total += lane_of(vector, lane)
    return total


@kernel
def attract(
    graph: Csr, axes: tuple, points: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Write these points' pulls along three axes.

    `points` holds the same coordinates point by point, and one more point. The indices of the CSR
    `graph` are offsets into it, and they and the weights go on for one more vector.
    """
    (indptr, offsets, weights), is_3d = graph, len(axes) == 3
    for row in range(start, stop):
        own = broadcast(axes[0], row), broadcast(axes[1], row), broadcast(axes[-1], row)
        x = y = z = splat(np.float32(0))
        for at in range(indptr[row], indptr[row + 1], LANES):
            gaps = _gaps(own, load_across(points, offsets[np.uintp(at) :][:LANES], 0), is_3d)
            is_own = load(_TAIL, max(at + LANES - indptr[row + 1], 0))
            force = is_own * load(weights, at) / (splat(_ONE) + gaps.squared)
            x, y = fma(force, gaps.x, x), fma(force, gaps.y, y)
            z = fma(force, gaps.z, z) if is_3d else z
        out[0, row], out[1, row], out[2, row] = _total(x), _total(y), _total(z)


@kernel
def log_spreads(graph: Csr, points: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Write these points' sums of ``weight * log(1 + squared distance)``; see `attract`."""
    indptr, offsets, weights = graph
    for row in range(start, stop):
        out[row] = 0
        for at in range(indptr[row], indptr[row + 1]):
            spread, other = _ONE, np.uint32(offsets[at]) // np.uint32(points.shape[1])
            for axis in range(points.shape[1]):
                spread += (points[row, axis] - points[other, axis]) ** 2
            out[row] += weights[at] * np.log(spread)
