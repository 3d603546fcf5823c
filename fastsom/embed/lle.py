"""Locally linear embedding."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from sklearn.utils import check_random_state

from fastsom.compat import EIGSH_SEED, Interval
from fastsom.embed.base import COUNT, NON_NEGATIVE, Embedding, in_blocks
from fastsom.embed.eigen import least_singular_vectors
from fastsom.limits import check_table_size
from fastsom.search.neighbors import Neighbors, Space
from fastsom.search.pairs import SparsePairs
from fastsom.search.pca import fix_signs

_DIRECT_ROWS = 200
_FEWER = "Use fewer neighbours."


class LocallyLinearEmbedding(Embedding):
    """Positions at which each row is the same weighted mean of its neighbours as in the data.

    Parameters
    ----------
    n_neighbors : int, default=5
    n_components : int, default=2
    reg : float, default=1e-3
        How far the weights are drawn towards equal ones, relative to the neighbours' spread.
    tol : float, default=1e-6
    max_iter : int, default=100
        The precision and the most restarts of the eigensolver, which runs past 200 rows.
    metric : str or callable, default="euclidean"
        Any of `SOM`; sparse rows take "euclidean" and "cosine". It chooses the neighbours. Cosine
        and correlation also rebuild the rows at unit length.
    metric_params : dict, optional
    random_state : int or RandomState, optional
        Seeds the eigensolver.
    n_jobs : int, optional
        As for `SOM`.

    Attributes
    ----------
    embedding_ : ndarray, shape (n_samples, n_components)
        Orthonormal columns with a mean of zero.
    reconstruction_error_ : float
        The sum of the squared distances from each position to the weighted mean of its neighbours.
    weights_ : sparse matrix, shape (n_samples, n_samples)
        The weights of each row's neighbours, which add up to 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of str, shape (n_features,)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Embedding._parameter_constraints | {
        "n_neighbors": [COUNT],
        "reg": [Interval(Real, 0, None, closed="neither")],
        "tol": [NON_NEGATIVE],
        "max_iter": [COUNT],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        reg: float = 1e-3,
        tol: float = 1e-6,
        max_iter: int = 100,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.reg = reg
        self.tol = tol
        self.max_iter = max_iter
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _graph_width(self, space: Space) -> int:
        return self.n_neighbors

    def _lay_out(self, space: Space) -> tuple[np.ndarray, None]:
        if space.metric.is_precomputed:
            raise ValueError(
                "LocallyLinearEmbedding rebuilds rows from their features, so it takes no "
                "precomputed distances. Pass the rows, or use Isomap."
            )
        if self.n_components >= len(space):
            raise ValueError(
                f"n_components={self.n_components} must be less than the {len(space)} samples of X."
            )
        weights = self._weights(space, space.values, space.graph(self.n_neighbors))
        residual = sparse.eye_array(len(space), format="csr") - weights
        roots = _closed_groups(weights)
        if len(roots) > 1:
            warnings.warn(
                f"{len(roots)} groups of rows have no neighbours outside themselves, and the "
                "embedding mostly tells these groups apart. Use a higher n_neighbors.",
                stacklevel=4,
            )
        if len(space) <= max(_DIRECT_ROWS, 3 * self.n_components):
            centred = linalg.null_space(np.ones((1, len(space))))
            layout = centred @ linalg.svd(residual @ centred)[2][::-1][: self.n_components].T
        else:
            start = check_random_state(self.random_state).uniform(-1, 1, len(space))
            options = {"tol": self.tol, "maxiter": self.max_iter, "v0": start} | EIGSH_SEED
            layout = least_singular_vectors(residual, roots, self.n_components, options)
        self.weights_ = weights
        self.reconstruction_error_ = float(np.square(residual @ layout).sum())
        return fix_signs(layout), None

    def _place(self, reference: Space, queries: Any) -> np.ndarray:
        found = reference.nearest(queries, min(self.n_neighbors, len(reference)))
        return self._pin(self._weights(reference, queries, found) @ self.embedding_, found)

    def _weights(self, space: Space, queries: Any, found: Neighbors) -> sparse.csr_array:
        """Return the weights with which the `found` rows best rebuild each query."""
        grams, k = _local_grams(space, queries, found.rows), found.rows.shape[1]
        traces = np.trace(grams, axis1=1, axis2=2)
        grams /= np.where(traces > 0, traces, 1)[:, None, None]
        weights = np.linalg.solve(grams + self.reg * np.eye(k), np.ones(k))
        weights /= weights.sum(axis=1, keepdims=True)
        return found.as_matrix(weights, len(space))


def _local_grams(space: Space, queries: Any, rows: np.ndarray) -> np.ndarray:
    """Return for each query the inner products of the steps from it to its `rows`."""
    check_table_size("table of local products", len(rows), rows.shape[1] ** 2, _FEWER)
    grams, k = np.zeros((*rows.shape, rows.shape[1])), rows.shape[1]
    if not sparse.issparse(queries):

        def task(part: slice) -> None:
            steps = np.subtract(space.values[rows[part]], queries[part, None], dtype=np.float64)
            grams[part] = steps @ steps.mT

        in_blocks(task, (len(rows), k * queries.shape[1]), 2, space.workers)
        return grams
    pairs, (first, second) = SparsePairs(queries, space.values), np.triu_indices(k, 1)
    own = pairs.to_rows(np.arange(len(rows))[:, None], rows, space.workers)
    grams[:, first, second] = pairs.among_rows(rows[:, first], rows[:, second], space.workers)
    return (own[:, :, None] + own[:, None, :] - grams - grams.mT) / 2


def _closed_groups(weights: sparse.csr_array) -> np.ndarray:
    """Return the most used row of each group that has no neighbours outside itself."""
    groups = csgraph.connected_components(weights, connection="strong")[1]
    heads, tails = weights.tocoo().coords
    is_closed = ~np.isin(groups, groups[heads[groups[heads] != groups[tails]]])
    by_use = np.argsort(-np.abs(weights.sum(axis=0)), kind="stable")
    by_use = by_use[is_closed[by_use]]
    return by_use[np.sort(np.unique(groups[by_use], return_index=True)[1])]
