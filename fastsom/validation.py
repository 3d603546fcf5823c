"""Checks of what users pass in. Past them, data is a C-ordered or CSR array of floats."""

from numbers import Number
from typing import Any

import narwhals
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import _check_sample_weight, check_array, validate_data

from fastsom.grid import Grid
from fastsom.limits import MAX_MAGNITUDE, MAX_ROWS, check_table_size, largest_value
from fastsom.parallel import Workers
from fastsom.rows import Rows

_FLOATS = [np.float64, np.float32]
_CHUNK_VALUES = 2**16  # stays in the cache between its minimum and its maximum


def check_rows(estimator: BaseEstimator, X: Any, workers: Workers, reset: bool) -> tuple[Any, bool]:
    """Check `X`, and record (`reset`) or compare its width and feature names.

    Returns the data, and whether it has missing values.
    """
    if type(X) is not np.ndarray or X.dtype.kind != "f":
        X = _as_numbers(X)
    options = {"accept_sparse": "csr", "dtype": _FLOATS, "order": "C", "ensure_all_finite": False}
    X = validate_data(estimator, X, reset=reset, **options)
    if max(X.shape) > MAX_ROWS:
        raise ValueError(
            f"X has shape {X.shape}, past the limit of {MAX_ROWS:,} rows or columns. "
            "Pass it in parts."
        )
    if not sparse.issparse(X):
        return X, check_values(X, "X", workers, allow_nan=True)
    X = sparse.csr_array(X)
    X.check_format()  # kernels trust the indices
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    check_values(X, "Sparse X", workers, allow_nan=False)
    return X, False


def _as_numbers(X: Any) -> Any:
    """Turn masked cells into NaN, and refuse text and dates, which NumPy might read as numbers."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "USMm":
        raise ValueError(f"X holds {X.dtype}, not numbers. Encode text and dates as numbers first.")
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(X.dtype if X.dtype in _FLOATS else np.float64), np.nan)
    if not narwhals.dependencies.is_into_dataframe(X) or len(set(X.columns)) < len(X.columns):
        return X
    frame = narwhals.from_native(X, eager_only=True)
    kinds = {name: kind for name, kind in frame.schema.items() if not kind.is_numeric()}
    loose = (narwhals.Object, narwhals.Unknown)
    for name, kind in kinds.items():
        values = frame.get_column(name).drop_nulls().to_list() if kind != narwhals.Boolean else []
        if values and not (
            kind in loose and all(isinstance(value, Number | np.bool_) for value in values)
        ):
            raise ValueError(
                f"Column {name!r} of X holds {kind} values, not numbers. "
                "Drop it, or encode it as numbers."
            )
    return (
        frame.with_columns(
            frame.get_column(name).cast(narwhals.Float64) for name in kinds
        ).to_native()
        if kinds
        else X
    )


def check_values(values: Any, name: str, workers: Workers, allow_nan: bool = False) -> bool:
    """Refuse infinity and numbers too large to square, and return whether there is any NaN."""
    flat = values.data if sparse.issparse(values) else values.reshape(-1)
    bound = largest_value(values.dtype)
    faults: list[int] = []
    gaps: list[int] = []

    def task(start: int, stop: int) -> None:
        for first in range(start, stop, _CHUNK_VALUES):
            chunk = flat[first : min(first + _CHUNK_VALUES, stop)]
            if not -bound <= chunk.min() <= chunk.max() <= bound:
                is_bad = np.abs(chunk) > bound if allow_nan else ~(np.abs(chunk) <= bound)
                (faults if is_bad.any() else gaps).append(first + is_bad.argmax())

    workers.run(task, len(flat), 0.2)
    if not faults:
        return bool(gaps)
    at = min(faults)
    if sparse.issparse(values):
        row, column = np.searchsorted(values.indptr, at, side="right") - 1, values.indices[at]
    else:
        row, column = divmod(at, values.shape[1])
    if np.isnan(flat[at]):
        problem, remedy = "NaN", "Only dense X may have missing values; fill them in first."
    elif np.isinf(flat[at]):
        problem, remedy = "infinity", "Replace or drop infinite values first."
    else:
        problem, remedy = f"{flat[at]:g}, past the limit of {MAX_MAGNITUDE:g},", "Rescale the data."
    raise ValueError(f"{name} contains {problem} in row {row}, column {column}. {remedy}")


def check_weights(sample_weight: Any, rows: Rows) -> np.ndarray | None:
    """Return float64 weights that are zero for the blank rows, or None if all are 1."""
    if sample_weight is None and len(rows.blank) == 0:
        return None
    weights = _check_sample_weight(
        sample_weight, rows.values, dtype=np.float64, copy=True, ensure_non_negative=True
    )
    if not weights.max() <= MAX_MAGNITUDE / len(weights):
        raise ValueError("sample_weight holds values too large to add up. Rescale the weights.")
    weights[rows.blank] = 0
    if not weights.any():
        raise ValueError(
            "No row of X can be used: each has a sample_weight of zero, or only NaN, or no "
            "direction (all zeros for cosine, constant for correlation). Check X and the metric."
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


def check_codebook(
    codebook: Any, grid: Grid, name: str, n_features: int | None = None
) -> np.ndarray:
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
    if n_features not in (None, nodes.shape[1]):
        raise ValueError(
            f"{name} has {nodes.shape[1]} features, but X has {n_features}. "
            "Pass a start for the same features."
        )
    nodes = np.array(nodes, order="C")
    check_values(nodes, name, Workers(1))
    return nodes
