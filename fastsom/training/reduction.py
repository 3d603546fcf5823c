"""The one reduction of the batch rules: rows added up by their winner."""

import numpy as np

from fastsom.kernels.reduce import sum_by_winner
from fastsom.search import Rows

_MOST_PARTS = 64
_PART_ROWS = 8192
_PART_ROWS_PER_NODE = 64  # keeps all parts' sums far smaller than the rows


def sum_rows(
    rows: Rows, weights: np.ndarray | None, codebook: np.ndarray, batch: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Find the winners of a `batch` of rows (None: all), and add the rows up by winner.

    Returns each node's weighted sum of rows followed by its mass, shape (n_nodes, n_features + 1),
    and the weighted sum of the winners' distances.

    The parts that are summed apart follow from the sizes alone, so the bits do not depend on the
    thread count. Where parts are fewer than threads, each thread takes a range of a part's nodes.
    """
    X, (n_nodes, width) = rows.values, codebook.shape
    winners = rows.winners(codebook.astype(X.dtype, copy=False), batch)
    n_rows = len(X) if batch is None else len(batch)
    n_parts = min(max(n_rows // max(_PART_ROWS, _PART_ROWS_PER_NODE * n_nodes), 1), _MOST_PARTS)
    n_parts = 1 << n_parts.bit_length() - 1
    cost = n_rows * (6 + 0.4 * width)
    n_ranges = -(-rows.workers.count // n_parts) if cost > 5e5 else 1
    totals, errors = np.empty((n_parts, n_nodes, width + 1)), np.zeros((n_parts, n_nodes))

    def task(start: int, stop: int) -> None:
        for part, share in (divmod(item, n_ranges) for item in range(start, stop)):
            span = part * n_rows // n_parts, (part + 1) * n_rows // n_parts
            nodes = share * n_nodes // n_ranges, (share + 1) * n_nodes // n_ranges
            out = totals[part], errors[part]
            sum_by_winner(X, weights, batch, span, winners, codebook, rows.is_cosine, *out, *nodes)

    rows.workers.run(task, n_parts * n_ranges, cost / (n_parts * n_ranges))
    return totals[0] if n_parts == 1 else totals.sum(axis=0), float(errors.sum())
