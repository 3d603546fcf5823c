"""The initial codebook, from which training starts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsom.data.checks import check_codebook
from fastsom.grid import Grid
from fastsom.training.settings import Settings
from fastsom.training.summary import Summary

INITS = ("pca", "random_projection", "unit_grid", "random", "sample")


def _shares(grid: Grid) -> np.ndarray:
    """Return how far each node lies along x and y, from 0 to 1; a half if all are level."""
    positions = grid.positions - grid.positions.min(axis=0)
    extent = positions.max(axis=0)
    return np.divide(positions, extent, out=np.full_like(positions, 0.5), where=extent > 0)


def _sheet(data: Summary, grid: Grid, scale: float, axes: np.ndarray, out: np.ndarray) -> None:
    """Lay the nodes evenly over the data's span on `axes`, the longer side along the first."""
    width, height = np.ptp(grid.positions, axis=0)
    shares = _shares(grid)[:, [0, 1] if width > height else [1, 0]][:, : axes.shape[1]]
    low, high = data.spans(axes)
    along = np.column_stack(
        [(low + high) / 2 + (shares - 0.5) * (high - low) * scale, np.ones(len(grid))]
    )
    np.matmul(along.astype(out.dtype), np.vstack([axes.T, data.mean]).astype(out.dtype), out=out)


def _unit_grid(data: Summary, grid: Grid, scale: float) -> np.ndarray:
    if data.n_features != 2:
        raise ValueError(
            f"init='unit_grid' needs exactly 2 features, but X has {data.n_features}. "
            "Use init='pca'."
        )
    return _shares(grid)[:, ::-1] * scale + (1 - scale) / 2


def _random(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    low, high = data.box()
    return (low + high) / 2 + (rng.random((len(grid), len(low))) - 0.5) * (high - low) * scale


def _sample(data: Summary, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """Draw rows by weight, and then, if too few were distinct, go through all in random order."""

    def candidates() -> Iterator[Any]:
        yield data.source.sample(rng.random(size := 2 * len(grid)))
        rows = rng.permutation(data.distinct_rows(rng.standard_normal(data.n_features)))
        for first in range(0, len(rows), size):  # a few at a time, as taking may make them dense
            yield data.source.take(rows[first : first + size])

    nodes: dict[bytes, np.ndarray] = {}
    for row in (row for rows in candidates() for row in data.filled(rows)):
        row = row + 0.0  # -0.0 equals 0.0; and a copy lets the block go
        nodes.setdefault(row.tobytes(), row)
        if len(nodes) == len(grid):
            break
    return np.array(list(nodes.values()))[np.arange(len(grid)) % len(nodes)]


def initialize(
    settings: Settings, data: Summary, grid: Grid, rng: np.random.Generator, out: np.ndarray
) -> None:
    """Write the initial nodes to `out`, which is (n_nodes, n_features) in any order."""
    name, scale = settings.init, settings.init_scale
    if not isinstance(name, str):
        out[:] = check_codebook(name, grid, "init", data.n_features)
    elif name == "pca":
        _sheet(data, grid, scale, data.axes, out)
    elif name == "random_projection":
        _sheet(data, grid, scale, np.linalg.qr(rng.standard_normal((data.n_features, 2)))[0], out)
    elif name == "unit_grid":
        out[:] = _unit_grid(data, grid, scale)
    else:
        out[:] = _random(data, grid, scale, rng) if name == "random" else _sample(data, grid, rng)
