"""The check that a map's attributes agree, since kernels do not check bounds."""

from typing import Any

import numpy as np

from fastsom.grid import Grid
from fastsom.limits import check_table_size, largest_value
from fastsom.storage.classes import private_state


def check_map(som: Any) -> None:
    """Raise ValueError unless the codebook is finite and fits the grid and the features."""
    for name in ("grid_", "n_features_in_", *sorted(private_state(type(som)))):
        if not hasattr(som, name):
            raise ValueError(f"The map has a codebook_ but no {name}.")
    codebook, grid, width = som.codebook_, som.grid_, som.n_features_in_
    if not isinstance(grid, Grid):
        raise ValueError(f"grid_ must be a Grid, got {type(grid).__name__}.")
    is_float = isinstance(codebook, np.ndarray) and codebook.dtype in (np.float32, np.float64)
    if not is_float or not codebook.flags.c_contiguous:
        raise ValueError("codebook_ must be a C-ordered array of float32 or float64.")
    if codebook.shape != (len(grid), width) or width == 0:
        raise ValueError(
            f"codebook_ has shape {codebook.shape}, but the map has {len(grid)} nodes and "
            f"{width} features."
        )
    check_table_size("codebook", len(grid), width, "Use a smaller grid or fewer features.")
    bound = largest_value(codebook.dtype)
    if not -bound <= codebook.min() <= codebook.max() <= bound:
        raise ValueError(f"codebook_ holds NaN or a value past {bound:g}.")
    labels = vars(som).get("labels_", np.zeros(0, int))
    is_vector = isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.dtype.kind == "i"
    if not is_vector or not -1 <= labels.min(initial=0) <= labels.max(initial=0) < len(grid):
        raise ValueError(f"labels_ must be a vector of integers from -1 to {len(grid) - 1}.")
    if hasattr(som, "feature_names_in_") and np.shape(som.feature_names_in_) != (width,):
        raise ValueError(f"feature_names_in_ must name each of the {width} features.")
