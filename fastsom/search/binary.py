"""Boolean metrics on a map, where rows say yes or no, and a node holds each feature's share of yes.

Between two rows, these metrics are ratios of how many features differ and how many say yes. Both
counts are sums of squares, and in that form they also hold between a row and a node.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from fastsom.search.metric import BINARY_RATIOS, ONE_HOT_REMEDY, Metric


def cut_rows(X: Any, metric: Metric) -> Any:
    """Return the rows as 0 and 1 if the metric is binary, where 0.5 or more is yes."""
    if not metric.is_binary:
        return X
    values = X.data if sparse.issparse(X) else X
    is_other = (values != 0) & (values != 1) & ~np.isnan(values)
    if not is_other.any():
        return X
    if metric.name == "hamming":
        raise ValueError(
            f"metric='hamming' compares codes such as {values[is_other][0]:g}, but a node is a "
            f"mean of rows, and codes have no mean. {ONE_HOT_REMEDY}"
        )
    if sparse.issparse(X):
        return (X >= 0.5).astype(X.dtype)
    return np.where(is_other, X >= 0.5, X)


def binary_distances(X: np.ndarray, nodes: np.ndarray, metric: Metric) -> np.ndarray:
    """Return all distances, which are SciPy's wherever a node is all 0 and 1."""
    weights = np.asarray(metric.params.get("w", np.ones(X.shape[1])), np.float64)
    n_apart = cdist(X, nodes, "sqeuclidean", **metric.params)
    own, theirs = (np.einsum("ij,ij,j->i", it, it, weights) for it in (X, nodes))
    return BINARY_RATIOS[str(metric.name)](n_apart, own[:, None] + theirs, weights.sum())
