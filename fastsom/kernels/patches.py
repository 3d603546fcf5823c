"""Grouping for the pruned search: nodes into patches, and rows by their likely winner."""

import numpy as np

from fastsom.kernels.jit import inner_any_order, kernel
from fastsom.kernels.search import TILE


@inner_any_order
def _gap(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for feature in range(len(a)):
        total += (a[feature] - b[feature]) * (a[feature] - b[feature])
    return total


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
            keys[at] = first + keys[at] / (8.0 * length + 1e-300)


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
def bound_patches(
    points: np.ndarray, order: np.ndarray, size: int, centres: np.ndarray, radii: np.ndarray
) -> None:
    """Enclose each run of `size` nodes in a ball. `centres` and `radii` start as zeros."""
    for patch in range(len(centres)):
        members, centre = order[patch * size : (patch + 1) * size], centres[patch]
        share = np.float32(1 / len(members))
        for node in members:
            for feature in range(len(centre)):
                centre[feature] += share * points[node, feature]
        for node in members:
            radii[patch] = max(radii[patch], np.sqrt(_gap(points[node], centre)))


@kernel
def sort_rows(
    rows: np.ndarray, hints: np.ndarray, hint_keys: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    """Counting-sort `rows` by the key of their hint. `counts` starts as zeros, one for each key."""
    for row in rows:
        counts[hint_keys[hints[row, 0]]] += 1
    total = 0
    for key in range(len(counts)):
        counts[key], total = total, total + counts[key]
    for row in rows:
        key = hint_keys[hints[row, 0]]
        out[counts[key]] = row
        counts[key] += 1
