"""Users' data: checked at the door, and read from memory, from a file or from Dask."""

import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastsom.data import files
from fastsom.data.checks import as_weights, check_rows
from fastsom.data.memory import MemorySource
from fastsom.data.source import AS_GIVEN, Opener, Source
from fastsom.parallel import Workers

__all__ = ["MemorySource", "Source", "is_large", "load_source", "loaded", "open_source"]


def open_source(
    estimator: BaseEstimator,
    X: Any,
    sample_weight: Any,
    workers: Workers,
    reset: bool,
    opener: Opener = AS_GIVEN,
) -> Source:
    """Check `X` as `check_rows` does, except that large data is checked as it is read."""
    if not is_large(X):
        return load_source(estimator, X, sample_weight, workers, reset, opener)
    if _is_file(X):
        return files.open_file(estimator, X, sample_weight, workers, reset, opener)
    from fastsom.data.dask import open_dask  # Dask is optional

    return open_dask(estimator, X, sample_weight, workers, reset, opener)


def load_source(
    estimator: BaseEstimator,
    X: Any,
    sample_weight: Any,
    workers: Workers,
    reset: bool,
    opener: Opener = AS_GIVEN,
) -> MemorySource:
    """Like `open_source`, but bring all rows into memory."""
    values, has_gaps = check_rows(estimator, loaded(X), workers, reset)
    weights = None if sample_weight is None else as_weights(loaded(sample_weight), values.shape[0])
    return MemorySource(values, weights, workers, opener, has_nan=has_gaps)


def is_large(X: Any) -> bool:
    """Return whether `X` is read block by block. A small file is simply loaded."""
    if type(X) is np.ndarray:
        return False
    return _is_dask(X) or (_is_file(X) and math.prod(X.shape) > files.BLOCK_VALUES)


def loaded(X: Any) -> Any:
    """Return `X` in a form that is not large."""
    if not is_large(X):
        return X
    return X.compute() if _is_dask(X) else np.asarray(X)


def _is_dask(X: Any) -> bool:
    return "dask" in _packages(X) and hasattr(X, "ndim")


def _is_file(X: Any) -> bool:
    is_array = not _packages(X).isdisjoint({"zarr", "h5py"}) and getattr(X, "shape", None)
    return bool(is_array) or isinstance(X, np.memmap)


def _packages(X: Any) -> set[str]:
    """Return where the class of `X` and its bases are from, which takes no import."""
    return {base.__module__.partition(".")[0] for base in type(X).__mro__}
