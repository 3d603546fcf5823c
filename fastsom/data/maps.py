"""Checks that a map's attributes agree. Users and files may set them, and kernels trust them."""

from typing import Any

import numpy as np

from fastsom.data.checks import as_numbers
from fastsom.grid import Grid
from fastsom.kernels.jit import frozen
from fastsom.kernels.unit import is_bounded
from fastsom.limits import check_codebook_size, largest_value
from fastsom.search import Metric
from fastsom.search.unit import prepare_nodes

_UNIT_TOLERANCE = 1e-4  # on the squared length; far above rounding, even in float32


def check_map(som: Any) -> None:
    """Raise ValueError unless a map is fit to be saved, or to be used once loaded."""
    codebook, width = som.codebook_, som.n_features_in_
    if not _is_plain(codebook):
        raise ValueError("codebook_ must be a C-ordered array of float32 or float64.")
    _check_nodes(codebook, som.grid_, width)
    labels, last = vars(som).get("labels_", np.zeros(0, int)), len(codebook) - 1
    is_vector = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind == "i"
    if not is_vector or not -1 <= labels.min(initial=0) <= labels.max(initial=0) <= last:
        raise ValueError(f"labels_ must be a vector of integers from -1 to {last}.")
    if hasattr(som, "feature_names_in_") and np.shape(som.feature_names_in_) != (width,):
        raise ValueError(f"feature_names_in_ must name each of the {width} features.")


def searchable_codebook(som: Any, metric: Metric) -> np.ndarray:
    """Return `codebook_` as searchers take it, whatever it was replaced with or changed to."""
    codebook = som.codebook_
    if not _is_plain(codebook):
        codebook = np.ascontiguousarray(as_numbers(codebook, "codebook_"))
    _check_nodes(codebook, som.grid_, som.n_features_in_)
    if not metric.is_unit:
        return codebook
    with np.errstate(over="ignore"):
        errors = np.abs(np.vecdot(codebook, codebook) - 1)
        if metric.is_centred:
            errors += codebook.sum(axis=1) ** 2
    return codebook if errors.max() < _UNIT_TOLERANCE else prepare_nodes(codebook, metric)


def _is_plain(codebook: Any) -> bool:
    is_array = type(codebook) in (np.ndarray, np.memmap) and codebook.flags.c_contiguous
    return is_array and codebook.dtype in (np.float32, np.float64)


def _check_nodes(codebook: np.ndarray, grid: Any, width: int) -> None:
    if not isinstance(grid, Grid):
        raise ValueError(f"grid_ must be a Grid, got {type(grid).__name__}.")
    if codebook.shape != (len(grid), width) or width == 0:
        raise ValueError(
            f"codebook_ has shape {codebook.shape}, but the map has {len(grid)} nodes and "
            f"{width} features. For other nodes, make a map with SOM.from_codebook."
        )
    check_codebook_size(len(grid), width)
    bound = largest_value(codebook.dtype)
    if not is_bounded(frozen(codebook).reshape(-1), bound):
        raise ValueError(f"codebook_ holds NaN or a value past {bound:g}.")
