"""Checks of what users pass in. Past them, data is a C-ordered or CSR array of floats."""

import reprlib
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

import narwhals
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from fastsom.compat import check_columns
from fastsom.grid import Grid
from fastsom.limits import MAX_MAGNITUDE, MAX_ROWS, largest_value
from fastsom.parallel import Workers

NO_USABLE_ROW = (
    "No row of X can be used: each has a sample_weight of zero, or only NaN, or no "
    "direction (all zeros for cosine, constant for correlation). Check X and the metric."
)
_FLOATS = [np.float64, np.float32]
_TEXT_AND_TIMES = (str, bytes, date, time, timedelta, np.datetime64, np.timedelta64)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_WHAT_TO_PASS = {
    "AnnData": "Pass its matrix, such as adata.X or adata.obsm['X_pca'].",
    "LazyFrame": "Pass the result of its collect().",
}
_CHUNK_VALUES = 2**16  # stays in the cache between its minimum and its maximum


def check_rows(
    estimator: BaseEstimator,
    X: Any,
    workers: Workers,
    reset: bool,
    first_row: int = 0,
    keeps_zeros: bool = False,
) -> tuple[Any, bool]:
    """Check `X`, and record (`reset`) or compare its width and feature names.

    Returns the data, and whether it has missing values. Errors count rows from `first_row`.
    A sparse matrix loses its stored zeros unless `keeps_zeros`.
    """
    _refuse_containers(X, "X")
    if max(getattr(X, "shape", ()), default=0) > MAX_ROWS:
        raise ValueError(
            f"X has shape {X.shape}, past the limit of {MAX_ROWS:,} rows or columns. "
            "Pass it in parts."
        )
    options = {"accept_sparse": "csr", "dtype": _FLOATS, "order": "C", "ensure_all_finite": False}
    if type(X) is np.ndarray and X.dtype in _FLOATS:
        if reset or not _is_as_fitted(estimator, X):  # the full check takes longer than a few rows
            X = validate_data(estimator, X, reset=reset, **options)
    elif narwhals.dependencies.is_into_dataframe(X):
        check_columns(estimator, X, reset)
        X = check_array(_frame_numbers(X, "X"), input_name="X", estimator=estimator, **options)
    else:
        is_matrix = sparse.issparse(X) and X.ndim == 2
        X = _canonical(X, keeps_zeros) if is_matrix else as_numbers(X, "X")
        X = validate_data(estimator, X, reset=reset, **options)
    if sparse.issparse(X):
        return X, check_values(X, "Sparse X", workers, allow_nan=False)
    return X, check_values(X, "X", workers, allow_nan=True, first_row=first_row)


def _is_as_fitted(estimator: BaseEstimator, X: np.ndarray) -> bool:
    has_width = X.shape[1:] == (getattr(estimator, "n_features_in_", None),) and len(X) > 0
    return has_width and X.flags.c_contiguous and not hasattr(estimator, "feature_names_in_")


def _canonical(X: Any, keeps_zeros: bool) -> sparse.csr_array:
    """Return CSR with each non-zero once, in order. A cast alone would sort the caller's arrays."""
    X = sparse.csr_array(X)
    X.check_format()  # kernels trust the indices
    if not (X.has_canonical_format and (keeps_zeros or X.data.all())):
        X = X.copy()
        X.sum_duplicates()
        if not keeps_zeros:
            X.eliminate_zeros()
    return X


def _refuse_containers(X: Any, name: str) -> None:
    """Refuse a table that NumPy could only read cell by cell, which would take minutes."""
    kind = type(X)
    if kind is np.ndarray or sparse.issparse(X) or any(hasattr(X, it) for it in _ARRAY_PROTOCOLS):
        return
    if kind.__name__ in _WHAT_TO_PASS or (hasattr(kind, "shape") and kind is not memoryview):
        remedy = _WHAT_TO_PASS.get(kind.__name__, "Pass an array, a sparse matrix or a frame.")
        raise TypeError(f"{name} is of the type {kind.__name__}, which is not an array. {remedy}")


def with_mask(values: Any, dtype: Any = None) -> np.ndarray:
    """Return an array that is masked wherever `values` is. `np.asarray` would drop the mask.

    The mask may also be that of a netCDF variable, or of the rows in a list.
    """
    if isinstance(values, list | tuple):
        kinds = set(map(type, values)) - {np.ndarray}
        if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
            return np.ma.array(list(map(np.asanyarray, values)), dtype)
    return np.asanyarray(values, dtype)


def as_numbers(X: Any, name: str) -> Any:
    """Return floats, with NaN for masked cells and nulls. float32 stays float32.

    Text and dates are refused, since NumPy would read them as numbers.
    """
    _refuse_containers(X, name)
    if narwhals.dependencies.is_into_dataframe(X):
        return _frame_numbers(X, name)
    if sparse.issparse(X):  # which check_array takes or refuses
        return X
    X = with_mask(X)
    kinds = set(map(type, np.asarray(X).flat)) if X.dtype == object else {X.dtype.type}
    if others := [kind.__name__ for kind in kinds if issubclass(kind, _TEXT_AND_TIMES)]:
        raise _not_numbers(name, min(others))
    pandas = narwhals.dependencies.get_pandas()
    if pandas and type(pandas.NA) in kinds:
        X = np.ma.masked_where(pandas.isna(X), X).filled(np.nan)
    if X.dtype.kind == "c":  # which check_array refuses
        return np.asarray(X)
    dtype = np.float32 if X.dtype.type is np.float32 else np.float64
    return np.ma.filled(X.astype(dtype, order="C", copy=False), np.nan)


def _frame_numbers(X: Any, name: str) -> np.ndarray:
    """Return a frame's values with NaN for nulls, in float32 if all columns are."""
    frame = narwhals.from_native(X, eager_only=True)
    kinds = frame.schema.dtypes()
    dtype = np.float32 if all(kind == narwhals.Float32 for kind in kinds) else np.float64
    if all(kind.is_float() or kind.is_integer() for kind in kinds):
        values = frame.to_numpy()
        if values.dtype != object:  # Arrow's nulls come as objects
            return values.astype(dtype, order="C", copy=False)
    columns = {column.name: _column_numbers(column) for column in frame.iter_columns()}
    if others := [title for title, values in columns.items() if values is None]:
        more = f". Nor are {reprlib.repr(others[1:])} numeric" if others[1:] else ""
        raise _not_numbers(f"Column {others[0]!r} of {name}", frame.schema[others[0]], more)
    return np.column_stack(list(columns.values())).astype(dtype, copy=False)


def _column_numbers(column: narwhals.Series) -> Any:
    """Return a column as float64, or None if it does not hold numbers."""
    kind = column.dtype
    if column.is_null().all():  # its type says nothing
        return np.full(len(column), np.nan)
    if kind.is_numeric() or kind in (narwhals.Boolean, narwhals.Object, narwhals.Unknown):
        with suppress(TypeError, ValueError):
            values = as_numbers(column.to_numpy(), column.name)
            if values.dtype.kind == "f":
                return values.astype(np.float64, copy=False)
    return None


def _not_numbers(name: str, kind: object, more: str = "") -> ValueError:
    return ValueError(f"{name} holds {kind} values, not numbers{more}. Drop or encode them first.")


def check_values(
    values: Any, name: str, workers: Workers, allow_nan: bool = False, first_row: int = 0
) -> bool:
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
    row += first_row
    raise ValueError(f"{name} contains {problem} in row {row}, column {column}. {remedy}")


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return a float64 copy of the weight of each row. One number holds for all, and None is 1."""
    weights = as_numbers(1 if sample_weight is None else sample_weight, "sample_weight")
    if (
        sparse.issparse(weights)
        or weights.dtype.kind == "c"
        or weights.shape not in ((), (n_rows,))
    ):
        raise ValueError(
            f"sample_weight must be a 1D array of real numbers, with a weight for each of the "
            f"{n_rows:,} rows. It has shape {weights.shape}."
        )
    weights = np.full(n_rows, weights, np.float64)
    if not (weights >= 0).all():
        row = int(np.argmin(weights >= 0))
        fault = "Negative" if weights[row] < 0 else "NaN or masked"
        raise ValueError(
            f"{fault} values in sample_weight, the first in row {row}. A weight may be neither "
            "negative nor missing. Use 0 to leave a row out."
        )
    if weights.max(initial=0) > MAX_MAGNITUDE / max(n_rows, 1):
        raise ValueError(
            "sample_weight holds infinity or values too large to add up. Rescale the weights."
        )
    return weights


def check_grid(grid: Any) -> Grid:
    """Return a `Grid` or a pair ``(rows, cols)`` as a `Grid`."""
    if isinstance(grid, Grid):
        return grid
    if np.ndim(grid) != 1 or len(grid) != 2:
        raise ValueError(f"grid must be a pair (rows, cols) or a Grid, got {grid!r}.")
    return Grid(*grid)


def check_codebook(
    codebook: Any, grid: Grid, name: str, n_features: int | None = None
) -> np.ndarray:
    """Return a copy of a (n_nodes, n_features) or (rows, cols, n_features) array in node order."""
    options = {"dtype": _FLOATS, "allow_nd": True, "ensure_all_finite": False, "input_name": name}
    nodes = check_array(as_numbers(codebook, name), **options)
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


def check_positions(points: Any, name: str) -> np.ndarray:
    """Return float64 pairs (x, y), which may be NaN."""
    options = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "input_name": name}
    pairs = check_array(as_numbers(points, name), **options)
    if pairs.shape[1] != 2:
        raise ValueError(
            f"{name} must have the 2 columns x and y, but has {pairs.shape[1]} columns."
        )
    return pairs


def framed_like(X: Any, values: Any) -> Any:
    """Return `values` under the index and columns of `X`, if that is a frame."""
    if narwhals.dependencies.is_pandas_dataframe(X):
        return type(X)(values, X.index, X.columns)
    if narwhals.dependencies.is_polars_dataframe(X):
        return type(X)(values, X.columns, orient="row")
    return values
