"""Checked data under a metric: the one door to the search, and to sums by winner."""

from typing import Any

from scipy import sparse

from fastsom.parallel import Workers
from fastsom.rows.base import Rows
from fastsom.rows.blocks import BlockRows
from fastsom.rows.csr import SparseRows
from fastsom.rows.dense import DenseRows
from fastsom.rows.half_sparse import HalfSparseRows
from fastsom.rows.layers import LAYERS, LayerRows
from fastsom.rows.metric import Metric
from fastsom.rows.scipy_metric import ScipyRows
from fastsom.rows.whitened import WhitenedRows

__all__ = ["DenseRows", "Metric", "Rows", "SparseRows", "make_rows"]


def make_rows(
    X: Any, metric: Metric, workers: Workers, has_gaps: bool = False, is_repeated: bool = False
) -> Rows:
    """Wrap a C-ordered float array, with NaN only if `has_gaps`, or a canonical CSR array.

    `is_repeated` says that the rows will be searched many times, which makes preparation pay.
    """
    if metric.name == LAYERS:
        return LayerRows(X, metric, workers, has_gaps, make_rows)
    if sparse.issparse(X):
        return _sparse_rows(X, metric, workers)
    if metric.is_compiled:
        return DenseRows(X, metric, workers, has_gaps, is_repeated)
    if metric.is_linear:
        return WhitenedRows(X, metric, workers, has_gaps, is_repeated)
    return ScipyRows(X, metric, workers, has_gaps)


def _sparse_rows(X: sparse.csr_array, metric: Metric, workers: Workers) -> Rows:
    if metric.name in ("euclidean", "cosine", "tanimoto"):
        return SparseRows(X, metric, workers)
    blocks = BlockRows(X, metric, workers, lambda part, it: make_rows(part.toarray(), it, workers))
    return HalfSparseRows(blocks) if HalfSparseRows.takes(X, metric) else blocks
