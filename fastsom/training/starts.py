"""The codebooks that training starts from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsom.grid import Grid
from fastsom.training.summary import Summary, in_parts, row_keys

STARTS = ("pca", "random_projection", "unit_grid", "random", "sample")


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


def _blocks(data: Summary, rows: np.ndarray, size: int) -> Iterator[Any]:
    """Yield `rows` in blocks, because taking them may make them dense."""
    return (data.rows.take(rows[first : first + size]) for first in range(0, len(rows), size))


def _random(data: Summary, grid: Grid, scale: float, rng: np.random.Generator) -> np.ndarray:
    low, high = data.box()
    return (low + high) / 2 + (rng.random((len(grid), len(low))) - 0.5) * (high - low) * scale


def _distinct_first(data: Summary, axis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the active rows in a random order that repeats do not change, as they come last."""
    parts = [(own, row_keys(rows, axis)) for own, rows in in_parts(data.rows, data.weights)]
    active, keys = map(np.concatenate, zip(*parts, strict=True))
    firsts = np.sort(np.unique(keys, return_index=True)[1])
    return np.append(rng.permutation(active[firsts]), np.delete(active, firsts))


def _sample(data: Summary, grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """Draw rows by weight, and then, if too few were distinct, go through all in random order."""

    def candidates() -> Iterator[Any]:
        yield data.rows_at(rng.random(2 * len(grid)))
        axis = rng.standard_normal(data.n_features)
        if data.rows.is_held:
            yield from _blocks(data, _distinct_first(data, axis, rng), 2 * len(grid))
        else:  # the same, unless there are very many to choose from
            yield rng.permutation(data.distinct(2 * len(grid)))

    nodes: dict[bytes, np.ndarray] = {}
    for row in (row for rows in candidates() for row in data.filled(rows)):
        row = row + 0.0  # -0.0 equals 0.0; and a copy lets the block go
        nodes.setdefault(row.tobytes(), row)
        if len(nodes) == len(grid):
            break
    return np.array(list(nodes.values()))[np.arange(len(grid)) % len(nodes)]


def write_start(
    name: str, data: Summary, grid: Grid, scale: float, rng: np.random.Generator, out: np.ndarray
) -> None:
    """Write the start of this `name` to `out`, which is (n_nodes, n_features) in any order."""
    if name == "pca":
        _sheet(data, grid, scale, data.axes, out)
    elif name == "random_projection":
        _sheet(data, grid, scale, np.linalg.qr(rng.standard_normal((data.n_features, 2)))[0], out)
    elif name == "unit_grid":
        out[:] = _unit_grid(data, grid, scale)
    else:
        out[:] = _random(data, grid, scale, rng) if name == "random" else _sample(data, grid, rng)
