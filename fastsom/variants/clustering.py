"""Clusters of rows, by way of clusters of nodes."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, clone
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from fastsom.base import State
from fastsom.fitting import stream_of
from fastsom.large.rows import LazyLabels
from fastsom.rows import Rows
from fastsom.som import SOM
from fastsom.validation import check_grid
from fastsom.variants.base import GridLike, Variant, end_sigma_at, state_of
from fastsom.variants.groups import group_nodes
from fastsom.variants.linkage import check_linkage_size
from fastsom.variants.relay import Relay

_LAST_SIGMA = 0.2  # a sharp map keeps small clusters apart
_EPOCHS = 30
_FEWEST_EPOCHS = 10
_ROWS_SEEN_PER_NODE = 30_000  # more epochs than this takes do not change the clusters


class SOMClustering(ClusterMixin, Variant):
    """Cluster rows in two steps: train a fine map, then cluster its nodes.

    Only nodes that win rows are clustered. Each other node joins the nearest of those.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default=(10, 10)
        It should have several nodes for each cluster.
    n_clusters : "auto" or int, default="auto"
        "auto" takes the count from 2 to 30 with the best silhouette, or leaves a given `clusterer`
        as it is. There are fewer clusters if fewer nodes win rows.
    clusterer : scikit-learn clusterer, optional
        A copy is fitted to the nodes' vectors, weighted by their hits if it takes weights. By
        default, average linkage under the map's metric, where outliers do not count as clusters.
    along_grid : bool, default=False
        Whether only groups that touch on the grid may merge, so that each cluster is one region.
        A given `clusterer` must have a `connectivity` parameter.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 0.2, or at 1 if there
        are fewer than about four rows for each node. For cmeans, ``n_epochs="auto"`` falls from
        30 to 10 between 1,000 and 3,000 rows for each node.

    Attributes
    ----------
    labels_ : ndarray of int, shape (n_samples,)
        The cluster of each training row, with 0 the largest. -1 for a row without a winner, and
        for what the `clusterer` calls noise. After a fit on Dask it is lazy, as for `SOM`.
    node_labels_ : ndarray of int, shape (n_nodes,)
        The cluster of each node.
    n_clusters_ : int
    codebook_, grid_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(1000, centers=[(0, 0), (0, 9), (9, 0), (9, 9)], random_state=0)
    >>> SOMClustering().fit(X).n_clusters_
    4
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "n_clusters": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "clusterer": [HasMethods(["fit_predict", "get_params"]), None],
        "along_grid": ["boolean"],
    }
    _trains_in_blocks = True
    node_labels_: np.ndarray

    def __init__(
        self,
        grid: GridLike = (10, 10),
        *,
        n_clusters: str | int = "auto",
        clusterer: Any = None,
        along_grid: bool = False,
        **params: Any,
    ) -> None:
        super().__init__(grid, **params)
        self.n_clusters = n_clusters
        self.clusterer = clusterer
        self.along_grid = along_grid

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster of each row's winner.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
            -1 for a row that has no winner.
        """
        check_is_fitted(self)
        return self._look_up(X, np.append(self.node_labels_, -1))

    def _learn(self, rows: Rows, y: Any, weights: np.ndarray | None, relay: Relay) -> State:
        som, X, n_rows = self._som(), rows.values, rows.n_samples(weights)
        count = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        clusterer = self._checked_clusterer(count)
        end_sigma_at(_LAST_SIGMA, som, X, weights, n_rows)
        if not isinstance(som.grid, str):
            self._fit_to_grid(som, len(check_grid(som.grid)), n_rows, count)

        def describe(som: SOM) -> State:
            if hasattr(som, "labels_"):
                winners, hits = som.labels_, stream_of(som).hits
            else:  # a callback asks
                winners, hits = som.predict(X), som._hits(X, weights)
            hits = hits * (n_rows / rows.total_weight(weights))  # as rows, if weights are shares
            groups = group_nodes(som, hits, count, clusterer, self.along_grid)
            look_up = np.append(groups, -1).take
            if isinstance(winners, np.ndarray):
                labels = look_up(winners)
            else:
                labels = winners.map_blocks(look_up, dtype=groups.dtype)
            found = {"node_labels_": groups, "n_clusters_": int(groups.max()) + 1}
            return state_of(som) | found | LazyLabels.state(labels)

        return relay.fit(som, X, weights, describe)

    def _fit_to_grid(self, som: SOM, n_nodes: int, n_rows: float, count: int | None) -> None:
        """Refuse what this many nodes cannot give, and settle the number of epochs."""
        if count is not None and count > n_nodes:
            raise ValueError(
                f"n_clusters={count} is more than the map's {n_nodes} nodes. Use a larger grid."
            )
        if self.clusterer is None:
            check_linkage_size(int(min(n_nodes, n_rows)))
        if som.algorithm == "cmeans" and isinstance(som.n_epochs, str):
            enough = round(_ROWS_SEEN_PER_NODE * n_nodes / n_rows)
            som.set_params(n_epochs=min(max(enough, _FEWEST_EPOCHS), _EPOCHS))

    def _checked_clusterer(self, count: int | None) -> Any:
        if self.clusterer is None:
            return None
        params, name = self.clusterer.get_params(), type(self.clusterer).__name__
        if count is not None and "n_clusters" not in params:
            raise ValueError(f"{name} takes no n_clusters. Leave n_clusters at 'auto'.")
        if self.along_grid and "connectivity" not in params:
            raise ValueError(
                f"along_grid=True needs a clusterer with a connectivity parameter, and {name} has "
                "none. Use AgglomerativeClustering."
            )
        clusterer = clone(self.clusterer)
        if params.get("random_state", 0) is None:
            clusterer.set_params(random_state=vars(self)["random_state"])
        return clusterer

    def _check_state(self) -> None:
        super()._check_state()
        self._check_per_node("node_labels_")
