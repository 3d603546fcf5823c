"""How many rows each pair of nodes shares.

Distances between nodes say little about where a group ends. But a row that is almost as near to
one node as to another joins the two, and across the valley between two groups such rows are few.
"""

import numpy as np
from scipy import sparse

from fastsom.kernels.merging import add_links
from fastsom.search import Searcher

_N_NEAREST = 10
_SOFTNESS = 0.22  # of the mean amount by which a row's near nodes are further than its nearest
_THIN_NODE = 2.5  # rows
_MOST_SOFTNESS = 4  # times that of a typical row, and more where rows lie loosely


def soft_memberships(
    rows: Searcher, nodes: np.ndarray, n_nearest: int, softness: float
) -> sparse.csr_array:
    """Return (n_rows, n_nodes) shares, which add up to 1 for each row that has a BMU."""
    near, *closeness = _nearest(rows, nodes, n_nearest, softness)
    indptr = np.arange(0, near.size + 1, near.shape[1])
    entries = _shares(near, *closeness).ravel(), near.clip(0).ravel(), indptr
    return sparse.csr_array(entries, (len(near), len(nodes)))


def shared_rows(rows: Searcher, weights: np.ndarray, nodes: np.ndarray) -> sparse.csr_array:
    """Return the symmetric links between nodes that each win some of these weighted rows."""
    near, excess, softness = _nearest(rows, nodes, _N_NEAREST, _SOFTNESS)
    # The rows of a small, far group would else be shared with whatever lies nearest to it.
    errors = rows.squared_distances(nodes, near[:, :1].copy()).ravel() * weights
    hits = np.bincount(near[:, 0], weights)
    looseness = np.bincount(near[:, 0], errors) / hits / max(errors.sum() / weights.sum(), 1e-300)
    typical = np.quantile(softness, 0.5, weights=weights, method="inverted_cdf")
    most = typical * (_MOST_SOFTNESS + looseness[near[:, 0]])
    # A node of one or two rows sits on them however loosely they lie. The next node tells.
    is_thin = hits[near[:, 0]] < _THIN_NODE
    most = np.maximum(most, is_thin * excess[:, :2].mean(axis=1))
    softness = np.minimum(softness, most)
    links = np.zeros((len(nodes), len(nodes)))
    add_links(near.clip(0), _shares(near, excess, softness), weights, links)
    return sparse.csr_array(links)


def _nearest(
    rows: Searcher, nodes: np.ndarray, count: int, softness: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    near = rows.nearest(nodes, min(count, len(nodes)))
    squared = rows.squared_distances(nodes, near)
    excess = np.maximum(squared - squared[:, :1], 0)
    return near, excess, softness * excess.mean(axis=1)


def _shares(near: np.ndarray, excess: np.ndarray, softness: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        shares = np.exp(-excess / softness.clip(1e-300)[:, None])
    return shares * ((near >= 0) / shares.sum(axis=1, keepdims=True))
