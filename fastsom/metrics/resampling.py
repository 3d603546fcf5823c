"""How well a clustering holds when the rows are drawn again."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.cluster import adjusted_rand_score, contingency_matrix
from sklearn.utils import check_random_state, resample

from fastsom.data import loaded

_SHARE = 0.632  # of the rows: as many as a bootstrap sample has distinct ones


class Stability(NamedTuple):
    """See `stability`."""

    overall: float
    per_cluster: np.ndarray


def stability(
    model: Any,
    X: ArrayLike,
    n_resamples: int = 20,
    *,
    random_state: int | np.random.RandomState | None = 0,
) -> Stability:
    """Return how well fits on resampled rows agree with the model's own clusters.

    Each fit sees a random 63% of the rows, and then labels all of them. Fits that differ only in
    their seed show no such thing, since the default start and rule use no random numbers.

    Parameters
    ----------
    model : estimator or Pipeline
        A `SOMClustering`, a map whose nodes are the clusters, or any clusterer that has `predict`.
        If it is not fitted, a copy is fitted to all rows.
    X : array-like or sparse matrix, shape (n_samples, n_features)
        Rows that the model labels -1 are left out of the comparison.
    n_resamples : int, default=20
    random_state : int or RandomState, default=0

    Returns
    -------
    overall : float
        The mean adjusted Rand index: 1 if all fits agree, and about 0 by chance.
    per_cluster : ndarray, shape (n_clusters,)
        Each cluster's mean Jaccard index with the most similar cluster of a fit. Below about 0.6,
        a cluster is doubtful. NaN for one without rows.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from fastsom import SOMClustering
    >>> X, _ = make_blobs(300, centers=[(0, 0), (0, 20), (20, 0)], random_state=0)
    >>> stability(SOMClustering(n_clusters=3), X, 5).per_cluster
    array([1., 1., 1.])
    """
    if not isinstance(n_resamples, Integral) or n_resamples < 1:
        raise ValueError(f"n_resamples must be an integer of 1 or more, got {n_resamples!r}.")
    X, rng = loaded(X), check_random_state(random_state)
    try:
        labels = model.predict(X)
    except NotFittedError:
        labels = clone(model).fit(X).predict(X)
    if not (labels >= 0).any():
        raise ValueError("The model labels every row -1, so it has no clusters to judge.")
    is_placed, options = labels >= 0, {"n_samples": round(_SHARE * len(labels)), "replace": False}
    own, overall, matches = labels[is_placed], [], []
    for _ in range(n_resamples):
        found = clone(model).fit(resample(X, random_state=rng, **options)).predict(X)[is_placed]
        both = contingency_matrix(own, found)
        overall.append(adjusted_rand_score(own, found))
        matches.append((both / (both.sum(axis=1)[:, None] + both.sum(axis=0) - both)).max(axis=1))
    per_cluster = np.full(own.max() + 1, np.nan)
    per_cluster[np.unique(own)] = np.mean(matches, axis=0)
    return Stability(float(np.mean(overall)), per_cluster)
