"""The codebooks that training starts from."""

from collections.abc import Callable

import numpy as np

from fastsom.grid import Grid
from fastsom.training.summary import Summary

Start = Callable[[Summary, Grid, float, np.random.Generator], np.ndarray]


def _shares(grid: Grid) -> np.ndarray:
    """Return how far each node lies along x and y, from 0 to 1; a half if all are level."""
    positions = grid.positions - grid.positions.min(axis=0)
    extent = positions.max(axis=0)
    return np.divide(positions, extent, out=np.full_like(positions, 0.5), where=extent > 0)


def _sheet(data: Summary, grid: Grid, scale: float, axes: np.ndarray) -> np.ndarray:
    """Lay the nodes evenly over the data's span on `axes`, the longer side along the first."""
    width, height = np.ptp(grid.positions, axis=0)
    shares = _shares(grid)[:, [0, 1] if width > height else [1, 0]][:, : axes.shape[1]]
    low, high = data.spans(axes)
    return data.mean + ((low + high) / 2 + (shares - 0.5) * (high - low) * scale) @ axes.T


def _pca(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    return _sheet(data, grid, scale, data.axes)


def _random_projection(
    data: Summary, grid: Grid, scale: float, rng: np.random.Generator
) -> np.ndarray:
    return _sheet(data, grid, scale, np.linalg.qr(rng.standard_normal((data.n_features, 2)))[0])


def _unit_grid(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    if data.n_features != 2:
        raise ValueError(
            f"init='unit_grid' needs exactly 2 features, but X has {data.n_features}. "
            "Use init='pca'."
        )
    return _shares(grid)[:, ::-1] * scale + (1 - scale) / 2


def _random(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    rows = data.active_rows()
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    return (low + high) / 2 + (rng.random((len(grid), len(low))) - 0.5) * (high - low) * scale


def _distinct(rows: np.ndarray) -> np.ndarray:
    """Return the first of each set of equal rows, in their order."""
    rows = rows + 0.0  # -0.0 equals 0.0
    as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
    return rows[np.sort(np.unique(as_bytes, return_index=True)[1])]


def _sample(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    nodes = _distinct(data.rows_at(rng.random(2 * len(grid))))
    if len(nodes) < len(grid):
        nodes = _distinct(np.vstack([nodes, rng.permutation(_distinct(data.active_rows()))]))
    return nodes[np.arange(len(grid)) % len(nodes)].astype(np.float64)


STARTS: dict[str, Start] = {
    "pca": _pca,
    "random_projection": _random_projection,
    "unit_grid": _unit_grid,
    "random": _random,
    "sample": _sample,
}
