"""The Euclidean search in NumPy, for small jobs in an environment that has not compiled its own.

Compiling the tuned search takes seconds, in which this one could train dozens of small maps.
"""

import numpy as np

from fastsom.search.frame import median_row

_ROUNDOFF = 2.0**-53
_CHUNK_VALUES = 2**22  # of all pairs' differences, were every node a close call


def plain_cost(n_rows: int, codebook: np.ndarray) -> float:
    """Return the rough seconds that `plain_nearest` takes."""
    return (
        2e-4 + codebook.size * 2e-8 + n_rows * (2e-7 + len(codebook) * 3e-9 + codebook.size * 1e-10)
    )


def plain_nearest(X: np.ndarray, codebook: np.ndarray, k: int) -> np.ndarray:
    """Return the `k` nearest nodes of rows that may have gaps. Dot products only shortlist."""
    centre = median_row(codebook).astype(np.float64)
    nodes, found = codebook - centre, np.empty((len(X), k), np.int32)
    lengths, has_gaps = np.vecdot(nodes, nodes), np.isnan(X).any()
    columns = np.vstack([-2 * nodes.T, nodes.T**2 if has_gaps else lengths])
    size = max(1, _CHUNK_VALUES // codebook.size)
    for first in range(0, len(X), size):
        part = X[first : first + size]
        is_seen = ~np.isnan(part)
        points = np.where(is_seen, part - centre, 0)
        scores = np.hstack([points, is_seen if has_gaps else is_seen[:, :1]]) @ columns
        sizes = np.vecdot(points, points) + lengths.max()
        slack = 32 * (X.shape[1] + 4) * _ROUNDOFF * sizes + 1e-300
        last = scores.min(axis=1) if k == 1 else np.partition(scores, k - 1)[:, k - 1]
        rows, listed = np.divmod(np.flatnonzero(scores <= (last + slack)[:, None]), len(nodes))
        terms = np.fmax(np.subtract(part[rows], codebook[listed], dtype=np.float64) ** 2, 0)
        order = np.lexsort((terms.cumsum(axis=1)[:, -1], rows))  # which adds in feature order
        starts = np.searchsorted(rows, np.arange(len(part)))
        found[first : first + size] = listed[order[starts[:, None] + np.arange(k)]]
    return found
