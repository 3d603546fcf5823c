"""What the search needs laid out: points, tiles, a tree of balls, and rows in order."""

import numpy as np

from fastsom.kernels.distance import EUCLIDEAN, quick_distance
from fastsom.kernels.jit import inner_any_order, kernel
from fastsom.kernels.layout import TILE
from fastsom.kernels.score import FAR


@inner_any_order
def _gap(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for feature in range(len(a)):
        total += (a[feature] - b[feature]) * (a[feature] - b[feature])
    return total


@kernel
def to_points(X: np.ndarray, centre: np.ndarray, scale: float, points: np.ndarray) -> None:
    """Centre, scale and cut off the rows as float32 `points`."""
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            value = np.float32((X[row, feature] - centre[feature]) * scale)
            points[row, feature] = min(max(value, -FAR), FAR)


@kernel
def split_keys(points: np.ndarray, order: np.ndarray, group_size: int, keys: np.ndarray) -> None:
    """Write keys that sort each run of `group_size` nodes along the line between its far ends."""
    for first in range(0, len(order), group_size):
        last = min(first + group_size, len(order))
        pole, length = order[first], np.float32(0)
        for sweep in range(3):
            origin, length = points[pole], np.float32(0)
            # The first sweep only looks for a starting pole, for which a sample will do.
            for at in range(first, last, 1 + (last - first) // 16 if sweep == 0 else 1):
                gap = _gap(points[order[at]], origin)
                if gap > length:
                    pole, length = order[at], gap
                keys[at] = gap - keys[at] if sweep == 2 else gap
        for at in range(first, last):
            keys[at] = first + keys[at] / (8 * np.float64(length) + 1e-300)


@kernel
def fill_tiles(points: np.ndarray, slots: np.ndarray, tiles: np.ndarray) -> None:
    """Lay out the points in `slots` for scoring: squared norms first, and -1 as infinitely far."""
    for tile in range(len(tiles)):
        for place in range(TILE):
            slot = slots[tile, place]
            point, norm = points[slot], 0.0
            for feature in range(len(point)):
                tiles[tile, feature + 1, place] = point[feature]
                norm += np.float64(point[feature]) * np.float64(point[feature])
            tiles[tile, 0, place] = norm if slot >= 0 else np.inf


@kernel
def enclose_runs(
    points: np.ndarray,
    metric: int | None,
    order: np.ndarray,
    size: int,
    centres: np.ndarray,
    radii: np.ndarray,
) -> None:
    """Enclose each run of `size` nodes in a ball. `centres` and `radii` start as zeros."""
    for run in range(len(centres)):
        members, centre = order[run * size : (run + 1) * size], centres[run]
        share = np.float32(1 / len(members))
        for node in members:
            for feature in range(len(centre)):
                centre[feature] += share * points[node, feature]
        for node in members:
            if metric is None:
                radii[run] = max(radii[run], np.sqrt(_gap(points[node], centre)))
            else:
                distance = quick_distance(points[node], centre, metric)
                radii[run] = max(radii[run], np.sqrt(distance) if metric == EUCLIDEAN else distance)


@kernel
def sort_rows(
    rows: np.ndarray, hints: np.ndarray, ranks: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """Counting-sort `rows` by the rank of their hint. `counts` is zeros, two for each rank."""
    # Both halves go at once, since equal neighbours would wait for each other's counter.
    half = (len(rows) + 1) // 2
    for is_placing in range(2):
        for at in range(half):
            for side in range(2):
                if side * half + at < len(rows):
                    row = np.uintp(rows[np.uintp(side * half + at)])
                    key = np.uintp(2 * ranks[hints[row, 0]] + side)
                    if is_placing:
                        out[counts[key]] = row
                    counts[key] += 1
        total = 0
        for at in range(len(counts)):
            counts[at], total = total, total + counts[at]
