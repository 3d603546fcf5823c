"""The exact search for each row's best matching unit (BMU), and for its other nearest nodes.

A `Searcher` is one block of rows in memory under one metric. It knows nothing of files or Dask.
"""

from typing import Any

from scipy import sparse

from fastsom.parallel import Workers
from fastsom.search.binary import cut_rows
from fastsom.search.csr import SparseSearcher
from fastsom.search.dense import DenseSearcher
from fastsom.search.densified import DensifiedSearcher, NonzeroSearcher
from fastsom.search.layers import LayerSearcher, cut_layers
from fastsom.search.metric import EUCLIDEAN, Metric
from fastsom.search.scipy_metric import ScipySearcher, WhitenedSearcher
from fastsom.search.searcher import Searcher
from fastsom.search.tiled import Hints

__all__ = ["EUCLIDEAN", "Hints", "Metric", "Searcher", "make_searcher", "search_rows"]


def make_searcher(
    metric: Metric, X: Any, workers: Workers, has_gaps: bool = False, hints: Hints | None = None
) -> Searcher:
    """Return the searcher of a float array, with NaN only if `has_gaps`, or a canonical CSR array.

    `hints` are for rows that will be searched again and again, which makes preparation pay.
    """
    if metric.is_layered:
        return LayerSearcher(X, metric, workers, has_gaps, make_searcher)
    if sparse.issparse(X):
        if metric.follows_from_products:
            return SparseSearcher(X, metric, workers)
        kind = NonzeroSearcher if NonzeroSearcher.takes(X, metric) else DensifiedSearcher
        return kind(X, metric, workers, make_searcher)
    if metric.is_compiled:
        return DenseSearcher(X, metric, workers, has_gaps, hints)
    if metric.is_linear and not metric.missing_param:
        return WhitenedSearcher(X, metric, workers, has_gaps, hints)
    return ScipySearcher(X, metric, workers, has_gaps)


def search_rows(
    metric: Metric, X: Any, workers: Workers, has_gaps: bool = False, hints: Hints | None = None
) -> Searcher:
    """Return `make_searcher` of a user's rows, which a boolean metric reads as yes or no."""
    X = cut_layers(X, metric) if metric.is_layered else cut_rows(X, metric)
    return make_searcher(metric, X, workers, has_gaps, hints)
