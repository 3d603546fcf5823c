"""The Euclidean search in NumPy, for small jobs in an environment that has not compiled its own.

Compiling the tuned search takes seconds, in which this one could train dozens of small maps.
"""

from collections.abc import Callable

import numpy as np

from fastsom.search.frame import median_row

PATIENCE = 1.5  # rough seconds that a process spends in these searches before it compiles
_patience: dict[tuple, float] = {}  # what is left of that, for each form of the kernel
_SEARCHES_AHEAD = 20  # of a fit
_ROUNDOFF = 2.0**-53
_CHUNK_VALUES = 2**22  # of all pairs' differences, were every node a close call


def is_patient(
    kind: tuple,
    has_kernel: Callable[[], bool],
    n_rows: int,
    codebook: np.ndarray,
    is_repeated: bool,
) -> bool:
    """Return whether to search in NumPy, and if so, charge that to the patience for its `kind`."""
    if kind not in _patience:
        _patience[kind] = 0 if has_kernel() else PATIENCE
    if not (left := _patience[kind]):
        return False
    row_seconds = 2e-7 + 3e-9 * len(codebook) + 1e-10 * codebook.size
    seconds = 2e-4 + 2e-8 * codebook.size + n_rows * row_seconds
    is_affordable = left > seconds * (_SEARCHES_AHEAD if is_repeated else 1)
    _patience[kind] = left - seconds if is_affordable else 0
    return is_affordable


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
