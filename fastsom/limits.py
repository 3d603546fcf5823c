"""The largest inputs that fastsom takes, checked before memory is."""

import numpy as np

MAX_NODES = 2**22  # the search counts nodes in float32
MAX_TABLE_ENTRIES = 2**31  # of a codebook or a neighbour table
MAX_ROWS = 2**31 - 1
MAX_MAGNITUDE = 1e150  # squares of differences stay finite in float64
MAX_SQUARED_MAGNITUDE = 1e70  # likewise, where the distance is a square itself


def largest_value(dtype: np.dtype) -> float:
    """Return the largest magnitude that data or nodes of this type may have."""
    return min(MAX_MAGNITUDE, float(np.finfo(dtype).max))


def check_node_count(n_nodes: int) -> None:
    """Refuse a grid with too many cells."""
    if n_nodes > MAX_NODES:
        raise ValueError(
            f"A grid of {n_nodes:,} cells is past the limit of {MAX_NODES:,}. Use a smaller grid."
        )


def check_table_size(what: str, n_nodes: int, width: int, remedy: str) -> None:
    """Refuse a per-node table with too many entries."""
    if n_nodes * width > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"A {what} of {n_nodes:,} x {width:,} entries is past the limit of "
            f"{MAX_TABLE_ENTRIES:,}. {remedy}"
        )


def check_codebook_size(n_nodes: int, n_features: int) -> None:
    """Refuse a codebook that is past the limit."""
    check_table_size("codebook", n_nodes, n_features, "Use a smaller grid or fewer features.")
