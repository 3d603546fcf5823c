"""Checks of what users pass in. Past them, data is a C-ordered float32 or float64 array."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_array, validate_data

from fastsom.grid import Grid
from fastsom.limits import MAX_MAGNITUDE, MAX_ROWS, check_table_size, largest_value
from fastsom.parallel import Workers

_FLOATS = [np.float64, np.float32]
_CHUNK_VALUES = 2**16  # stays in the cache between its minimum and its maximum


def check_rows(estimator: BaseEstimator, X: Any, workers: Workers, reset: bool) -> np.ndarray:
    """Check `X`, and record (`reset`) or compare its width and feature names."""
    X = validate_data(estimator, X, reset=reset, dtype=_FLOATS, order="C", ensure_all_finite=False)
    if len(X) > MAX_ROWS:
        raise ValueError(
            f"X has {len(X):,} rows, past the limit of {MAX_ROWS:,}. Pass it in parts."
        )
    check_values(X, "X", workers)
    return X


def check_values(values: np.ndarray, name: str, workers: Workers) -> None:
    """Refuse NaN, infinity and numbers too large to square."""
    flat, bound = values.reshape(-1), largest_value(values.dtype)
    faults = []

    def task(start: int, stop: int) -> None:
        for first in range(start, stop, _CHUNK_VALUES):
            chunk = flat[first : min(first + _CHUNK_VALUES, stop)]
            if not -bound <= chunk.min() <= chunk.max() <= bound:
                faults.append(first + np.argmin(np.abs(chunk) <= bound))
                return

    workers.run(task, len(flat), 0.2)
    if not faults:
        return
    value, (row, column) = flat[min(faults)], divmod(min(faults), values.shape[1])
    if np.isnan(value):
        problem, remedy = "NaN", "Fill in or drop missing values first."
    elif np.isinf(value):
        problem, remedy = "infinity", "Replace or drop infinite values first."
    else:
        problem, remedy = f"{value:g}, past the limit of {MAX_MAGNITUDE:g},", "Rescale the data."
    raise ValueError(f"{name} contains {problem} in row {row}, column {column}. {remedy}")


def check_weights(sample_weight: Any, X: np.ndarray, blank: np.ndarray) -> np.ndarray | None:
    """Return float64 weights that are zero for the `blank` rows, or None if all are 1."""
    if sample_weight is None and len(blank) == 0:
        return None
    weights = _check_sample_weight(
        sample_weight, X, dtype=np.float64, copy=True, ensure_non_negative=True
    )
    if not weights.max() <= MAX_MAGNITUDE / len(weights):
        raise ValueError("sample_weight holds values too large to add up. Rescale the weights.")
    weights[blank] = 0
    if not weights.any():
        raise ValueError(
            "No row of X can be used: each has a sample_weight of zero, or is all zeros and so "
            "has no direction for metric='cosine'. Drop such rows, or use metric='euclidean'."
        )
    return None if (weights == 1).all() else weights


def check_grid(grid: Any) -> Grid:
    """Return a `Grid` or a pair ``(rows, cols)`` as a `Grid`."""
    if isinstance(grid, Grid):
        return grid
    if np.ndim(grid) != 1 or len(grid) != 2:
        raise ValueError(f"grid must be a pair (rows, cols) or a Grid, got {grid!r}.")
    return Grid(*grid)


def check_codebook_size(grid: Grid, n_features: int) -> None:
    """Refuse a codebook that is past the limit."""
    check_table_size("codebook", len(grid), n_features, "Use a smaller grid or fewer features.")


def check_codebook(codebook: Any, grid: Grid, name: str) -> np.ndarray:
    """Return a copy of a (n_nodes, n_features) or (rows, cols, n_features) array in node order."""
    nodes = check_array(
        codebook, dtype=_FLOATS, allow_nd=True, ensure_all_finite=False, input_name=name
    )
    if nodes.ndim == 3 and nodes.shape[:2] == grid.shape and nodes.size:
        nodes = nodes.reshape(-1, nodes.shape[2])[grid._topology.node_cells]  # type: ignore[attr-defined]
    if nodes.ndim != 2 or len(nodes) != len(grid):
        shapes = f"({len(grid)}, n_features)"
        shapes += f" or ({grid.rows}, {grid.cols}, n_features)" if grid.shape else ""
        raise ValueError(f"{name} must have shape {shapes} for {grid}, got {nodes.shape}.")
    nodes = np.array(nodes, order="C")
    check_values(nodes, name, Workers(1))
    return nodes
