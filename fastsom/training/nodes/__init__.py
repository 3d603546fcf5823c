"""The codebook in training, stored as the data's kernels read it best."""

import numpy as np

from fastsom.rows import Rows, SparseRows
from fastsom.training.nodes.base import Nodes, Winners
from fastsom.training.nodes.by_feature import NodeColumns
from fastsom.training.nodes.by_node import NodeRows

__all__ = ["NodeColumns", "Nodes", "Winners", "make_nodes"]


def make_nodes(rows: Rows, n_nodes: int, algorithm: str) -> Nodes:
    """Return room for a start."""
    if isinstance(rows, SparseRows) and algorithm == "stochastic":
        return NodeColumns(rows, n_nodes, np.dtype(np.float64))
    if isinstance(rows, SparseRows) and rows.n_features > n_nodes:
        return NodeColumns(rows, n_nodes, rows.dtype)
    return NodeRows(rows, n_nodes)
