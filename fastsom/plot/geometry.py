"""The shapes that draw a grid, in the units of its positions."""

import itertools

import numpy as np
from scipy.spatial import KDTree

from fastsom.grid import Grid

_HEX_ROW_HEIGHT = 0.75**0.5
HEX_SIDE = 3**-0.5


def on_circle(turns: np.ndarray) -> np.ndarray:
    """Return the points of the unit circle at these fractions of a turn."""
    return np.stack([np.sin(2 * np.pi * turns), -np.cos(2 * np.pi * turns)], axis=-1)


def cell_width(grid: Grid) -> float:
    """Return 1 on a lattice. On a graph, most nodes have room for a disc this wide."""
    if grid.lattice:
        return 1.0
    spots = np.unique(grid.positions, axis=0)
    if len(spots) == 1:
        return 1.0
    return 0.8 * float(np.quantile(KDTree(spots).query(spots, [2])[0], 0.25))


def outline(grid: Grid) -> np.ndarray:
    """Return the corners of one cell about its centre: a square, a hexagon or a disc."""
    if grid.lattice == "rect":
        return np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
    if grid.lattice == "hex":
        return HEX_SIDE * on_circle(np.arange(6) / 6)
    return cell_width(grid) / 2 * on_circle(np.arange(24) / 24)


def periods(grid: Grid) -> np.ndarray:
    """Return the length after which the map repeats along x and y, or 0."""
    return np.array(grid._topology.periods, np.float64)


def bounds(grid: Grid) -> np.ndarray:
    """Return the lowest and the highest (x, y) of the picture. Seams are its edges."""
    corners, period = outline(grid), periods(grid)
    low, high = grid.positions.min(axis=0), grid.positions.max(axis=0)
    margin = corners.max(axis=0) * (1 if grid.lattice else 1.5)
    seam = -_pitch(grid.lattice) / 2
    return np.where(period > 0, [seam, seam + period], [low - margin, high + margin])


def seams(grid: Grid) -> np.ndarray:
    """Return the edges of the picture at which the map wraps, as segments."""
    (left, low), (right, high) = bounds(grid)
    upright = [[(x, low), (x, high)] for x in (left, right)]
    level = [[(left, y), (right, y)] for y in (low, high)]
    return np.array(upright + level)[np.repeat(periods(grid) > 0, 2)]


def across_seams(
    grid: Grid, shapes: np.ndarray, reach: float = -1e-9
) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, n_corners, 2) shapes, then copies of those within `reach` of a seam.

    The second array says which of the given shapes each one is.
    """
    copies, owners = [shapes], [np.arange(len(shapes))]
    if grid.wrap:
        (low, high), first, last = bounds(grid), shapes.min(axis=1), shapes.max(axis=1)
        for shift in itertools.product(*(sorted({-step, 0, step}) for step in periods(grid))):
            is_seen = (last + shift > low - reach) & (first + shift < high + reach)
            owners.append(np.flatnonzero(is_seen.all(axis=1) & any(shift)))
            copies.append(shapes[owners[-1]] + shift)
    return np.concatenate(copies), np.concatenate(owners)


def cells(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the polygons that tile the picture, and the node of each."""
    return across_seams(grid, grid.positions[:, None] + outline(grid))


def links(grid: Grid) -> np.ndarray:
    """Return each pair of neighbouring nodes once, shape (n_links, 2)."""
    ring = grid.neighbor_graph(max_width=1)[0]
    heads, columns = np.nonzero(ring > np.arange(len(grid))[:, None])
    return np.column_stack([heads, ring[heads, columns]])


def steps(grid: Grid, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the segments from point to point the short way round, and the start of each."""
    moves, period = np.diff(points, axis=0), periods(grid)
    moves -= period * np.rint(moves / np.where(period > 0, period, np.inf))
    return across_seams(grid, np.stack([points[:-1], points[:-1] + moves], axis=1))


def border_segments(grid: Grid, groups: np.ndarray) -> np.ndarray:
    """Return the cell sides between different groups. On a graph, strokes across their links."""
    if grid.lattice is None:
        pairs = links(grid)
        ends = grid.positions[pairs[groups[pairs[:, 0]] != groups[pairs[:, 1]]]]
        across = (ends[:, 1] - ends[:, 0])[:, ::-1] * [1, -1]
        across *= cell_width(grid) / 2 / np.maximum(np.hypot(*across.T), 1e-300)[:, None]
        return ends.mean(axis=1)[:, None] + np.stack([-across, across], axis=1)
    # By position and not by link: across a narrow seam, two cells can share two sides.
    corners = outline(grid)
    sides = np.stack([corners, np.roll(corners, -1, axis=0)], axis=1)[: len(corners) // 2]
    tree = KDTree(grid.positions, boxsize=periods(grid))
    gaps, facing = tree.query(grid.positions[:, None] + sides.sum(axis=1))
    nodes, side = np.nonzero((gaps < 0.1) & (groups[facing] != groups[:, None]))
    return across_seams(grid, grid.positions[nodes, None] + sides[side], 0.1)[0]


def bricks(centres: np.ndarray, width: float, lattice: str) -> tuple[np.ndarray, np.ndarray]:
    """Return an image of each pixel's cell or -1, with its lowest and highest (x, y).

    Each cell is two pixels wide, so that the rows of a hex lattice can be shifted by half.
    """
    pixel = width * _pitch(lattice) / (2, 1)
    columns, rows = np.rint((centres - centres.min(axis=0)) / pixel).astype(int).T
    image = np.full((rows.max() + 1, columns.max() + 2), -1, np.int32)
    image[rows, columns] = image[rows, columns + 1] = np.arange(len(centres))
    low = centres.min(axis=0) - pixel * (1, 0.5)
    return image, np.array([low, low + pixel * image.shape[::-1]])


def _pitch(lattice: str | None) -> np.ndarray:
    return np.array([1, _HEX_ROW_HEIGHT if lattice == "hex" else 1])
