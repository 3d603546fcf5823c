"""How well an embedding keeps the data's neighbours."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from fastsom.base import FittedMap
from fastsom.data import loaded
from fastsom.data.checks import as_numbers, check_rows, check_values
from fastsom.grid import Grid
from fastsom.limits import check_table_size
from fastsom.metrics.pipelines import unwrap
from fastsom.parallel import Workers
from fastsom.search import EUCLIDEAN, Metric
from fastsom.search.neighbors import DenseSpace, Space, make_space, takes_sparse


def neighbors_kept(
    X: ArrayLike,
    Y: ArrayLike | FittedMap,
    n_neighbors: int = 10,
    *,
    metric: str | Callable[..., float] | None = None,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> float:
    """Return the share of each row's nearest neighbours in `X` that are also its nearest in `Y`.

    Of equally near rows, the lowest comes first.

    Parameters
    ----------
    X : array-like or sparse matrix, shape (n_samples, n_features)
    Y : array-like of shape (n_samples, n_components), fitted map or Pipeline
        The embedding, in which distances are Euclidean. Rows with NaN are left out. A map stands
        for its `transform` of `X`, with each wrapped axis rolled into a circle.
    n_neighbors : int, default=10
    metric : str or callable, optional
        The distance in `X`: any of `SOM`, or "precomputed". Sparse `X` takes "euclidean" and
        "cosine". By default a map's own metric, and for positions "euclidean".
    metric_params : dict, optional
    n_jobs : int, optional
        As for `SOM`.

    Returns
    -------
    float
        From 0 to 1; higher is better.
    """
    data, layout = _spaces(X, Y, metric, metric_params, n_jobs)
    _check_count(n_neighbors, len(data) - 1, "fewer than the", len(data))
    return shared_neighbors(_neighbors(data, n_neighbors), _neighbors(layout, n_neighbors))


def trustworthiness(
    X: ArrayLike,
    Y: ArrayLike | FittedMap,
    n_neighbors: int = 5,
    *,
    metric: str | Callable[..., float] | None = None,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> float:
    """Return how far the neighbours that `Y` shows can be trusted, as scikit-learn defines it.

    Each of a row's neighbours in `Y` costs as many places as it lies past `n_neighbors` in `X`.

    Parameters
    ----------
    X, Y, metric, metric_params, n_jobs
        As for `neighbors_kept`.
    n_neighbors : int, default=5
        Less than half of the rows.

    Returns
    -------
    float
        From 0 to 1; higher is better, and a random layout gets about 0.5.
    """
    data, layout = _spaces(X, Y, metric, metric_params, n_jobs)
    return _rank_measure(layout, data, n_neighbors)


def continuity(
    X: ArrayLike,
    Y: ArrayLike | FittedMap,
    n_neighbors: int = 5,
    *,
    metric: str | Callable[..., float] | None = None,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> float:
    """Return how near `Y` keeps the neighbours of `X`: `trustworthiness` the other way round.

    Parameters
    ----------
    X, Y, metric, metric_params, n_jobs
        As for `neighbors_kept`.
    n_neighbors : int, default=5
        Less than half of the rows.

    Returns
    -------
    float
        From 0 to 1; higher is better, and a random layout gets about 0.5.
    """
    data, layout = _spaces(X, Y, metric, metric_params, n_jobs)
    return _rank_measure(data, layout, n_neighbors)


def rolled(positions: np.ndarray, grid: Grid) -> np.ndarray:
    """Return positions on a map with each wrapped axis as a circle, which closes its seam."""
    columns = []
    for axis, period in zip(positions.T.astype(np.float64), grid._topology.periods, strict=True):
        radius = period / (2 * np.pi)
        columns += [radius * f(axis / radius) for f in (np.cos, np.sin)] if period else [axis]
    return np.column_stack(columns)


def shared_neighbors(first: np.ndarray, second: np.ndarray) -> float:
    """Return the share of one table of neighbours that is in the same rows of the other."""
    both = np.sort(np.hstack([first, second]))
    return int(np.count_nonzero(both[:, 1:] == both[:, :-1])) / first.size


def score_ranks(ranks: np.ndarray, n_samples: int) -> float:
    """Return 1 less the places by which neighbours' `ranks` are too high, over the most."""
    k = ranks.shape[1]
    return 1 - 2 * float(np.maximum(ranks - k, 0).mean()) / (2 * n_samples - 3 * k - 1)


def check_rank_count(k: Any, n_samples: int) -> None:
    """Refuse a number of neighbours for which `score_ranks` is not defined."""
    _check_count(k, (n_samples - 1) // 2, "less than half of the", n_samples)


def _rank_measure(source: Space, judge: Space, k: int) -> float:
    check_rank_count(k, len(source))
    return score_ranks(judge.ranks(np.arange(len(source)), _neighbors(source, k)), len(source))


def _neighbors(space: Space, k: int) -> np.ndarray:
    distances, rows = space.graph(k)
    if space.metric.is_precomputed and np.isinf(distances).any():
        raise ValueError(f"Some rows of the precomputed graph have fewer than n_neighbors={k}.")
    return rows


def _check_count(k: Any, most: int, bound: str, n_samples: int) -> None:
    if not isinstance(k, Integral) or not 1 <= int(k) <= most:
        raise ValueError(
            f"n_neighbors must be an integer of 1 or more and {bound} {n_samples} rows, got {k!r}."
        )


def _spaces(X: Any, Y: Any, name: Any, params: Any, n_jobs: int | None) -> tuple[Space, Space]:
    """Return the rows that have a position, in the data and in the embedding."""
    X, workers, is_own_metric = loaded(X), Workers(n_jobs), False
    metric = Metric.checked("euclidean" if name is None else name, params, is_between_rows=True)
    if isinstance(Y, BaseEstimator):
        som, X = unwrap(Y, X)
        Y = rolled(np.asarray(som.transform(X)), som.grid_)
        if is_own_metric := name is None:
            metric = replace(som._fitted_metric, is_between_rows=True)
    X, has_gaps = check_rows(BaseEstimator(), X, workers, True, 0, metric.is_precomputed)
    if is_own_metric and sparse.issparse(X) and not takes_sparse(metric):
        remedy = f"The map's metric {metric.name!r} needs it. Measure a sample, or pass a metric."
        check_table_size("dense copy", X.shape[0], X.shape[1], remedy)
        X = X.toarray()
    options = {"dtype": np.float64, "order": "C", "ensure_all_finite": False, "input_name": "Y"}
    Y = check_array(as_numbers(Y, "Y"), **options)
    if len(Y) != X.shape[0]:
        raise ValueError(f"Y must have a row for each of the {X.shape[0]} of X, got {len(Y)}.")
    if check_values(Y, "Y", workers, allow_nan=True):
        placed = ~np.isnan(Y).any(axis=1)
        if not placed.any():
            raise ValueError("Every row of Y holds NaN, so there is nothing to measure.")
        is_square = metric.is_precomputed and X.shape[1] == len(Y)
        X, Y = X[np.ix_(placed, placed)] if is_square else X[placed], Y[placed]
        has_gaps = has_gaps and bool(np.isnan(X).any())
    return make_space(X, has_gaps, metric, workers), DenseSpace(Y, EUCLIDEAN, workers)
