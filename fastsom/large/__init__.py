"""Data that is larger than memory, in files or on Dask, and fits that outlive their process."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastsom.large import files
from fastsom.large.rows import LargeRows
from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows, make_rows
from fastsom.validation import check_rows, check_weights

__all__ = ["LargeRows", "is_large", "loaded", "open_rows", "open_weights"]


def is_large(X: Any) -> bool:
    """Return whether `X` is read block by block. A small file is simply loaded."""
    return _is_dask(X) or (_is_file(X) and math.prod(X.shape) > files.BLOCK_VALUES)


def loaded(X: Any) -> Any:
    """Return `X` in a form that is not large."""
    if not is_large(X):
        return X
    return X.compute() if _is_dask(X) else np.asarray(X)


def open_rows(
    estimator: BaseEstimator,
    X: Any,
    metric: Metric,
    workers: Workers,
    reset: bool,
    is_repeated: bool = False,
) -> Rows:
    """Return `make_rows` of `check_rows`, except that large data is checked as it is read."""
    if type(X) is np.ndarray or not is_large(X):
        values, has_gaps = check_rows(estimator, X, workers, reset=reset)
        return make_rows(values, metric, workers, has_gaps, is_repeated)
    if _is_file(X):
        return files.FileRows(estimator, X, metric, workers, reset, is_repeated)
    from fastsom.large.dask import DaskRows  # Dask is optional

    return DaskRows(estimator, X, metric, workers, reset, is_repeated)


def open_weights(sample_weight: Any, rows: Rows) -> np.ndarray | None:
    """Return `check_weights`, or None for what large rows keep track of themselves."""
    if isinstance(rows, LargeRows):
        return rows.weigh(sample_weight)
    return check_weights(sample_weight, rows)


def _is_dask(X: Any) -> bool:
    return "dask" in _packages(X) and hasattr(X, "ndim")


def _is_file(X: Any) -> bool:
    is_array = not _packages(X).isdisjoint({"zarr", "h5py"}) and getattr(X, "shape", None)
    return bool(is_array) or isinstance(X, np.memmap)


def _packages(X: Any) -> set[str]:
    """Return where the class of `X` and its bases are from, which takes no import."""
    return {base.__module__.partition(".")[0] for base in type(X).__mro__}
