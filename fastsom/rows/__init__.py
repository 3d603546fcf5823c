"""Checked data under a metric: the one door to the search, and to sums by winner."""

from typing import Any

from scipy import sparse

from fastsom.parallel import Workers
from fastsom.rows.base import Rows
from fastsom.rows.blocks import BlockRows
from fastsom.rows.csr import SparseRows
from fastsom.rows.dense import DenseRows
from fastsom.rows.layers import LAYERS, LayerRows
from fastsom.rows.metric import Metric
from fastsom.rows.scipy_metric import ScipyRows

__all__ = ["DenseRows", "Metric", "Rows", "ScipyRows", "SparseRows", "make_rows"]


def make_rows(
    X: Any, metric: Metric, workers: Workers, has_gaps: bool = False, is_repeated: bool = False
) -> Rows:
    """Wrap a C-ordered float array, with NaN only if `has_gaps`, or a canonical CSR array.

    `is_repeated` says that the rows will be searched many times, which makes preparation pay.
    """
    if metric.name == LAYERS:
        return LayerRows(X, metric, workers, has_gaps, make_rows)
    if not sparse.issparse(X):
        return (DenseRows if metric.is_compiled else ScipyRows)(
            X, metric, workers, has_gaps, is_repeated
        )
    if metric.name in SparseRows.METRICS:
        return SparseRows(X, metric, workers)
    return BlockRows(
        X, metric, workers, lambda block, metric: make_rows(block.toarray(), metric, workers)
    )
