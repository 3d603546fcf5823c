"""Clusters of rows, by way of clusters of nodes."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from fastsom.base import State, labels_state, run_state
from fastsom.compat import HasMethods, Interval, StrOptions
from fastsom.data import Source, open_source
from fastsom.training.loop import train
from fastsom.training.monitor import Watch
from fastsom.training.run import Run
from fastsom.training.settings import Settings, is_auto
from fastsom.variants.base import GridLike, Variant, ending_at
from fastsom.variants.groups import group_nodes
from fastsom.variants.linkage import check_linkage_size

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
    _open_source = staticmethod(open_source)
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

    def _train(self, source: Source, y: Any, settings: Settings, watch: Watch) -> State:
        count = None if is_auto(self.n_clusters) else int(self.n_clusters)
        clusterer, n_rows = self._checked_clusterer(count), source.n_samples
        settings = self._fit_to_grid(ending_at(_LAST_SIGMA, settings, source), n_rows, count)

        def describe(run: Run) -> State:
            winners, hits = run.labels_and_hits()
            hits = hits * (n_rows / source.total_weight)  # as rows, if the weights are shares
            groups = group_nodes(run, hits, count, clusterer, self.along_grid)
            look_up = np.append(groups, -1).take
            if isinstance(winners, np.ndarray):
                labels = look_up(winners)
            else:
                labels = winners.map_blocks(look_up, dtype=groups.dtype)
            found = {"node_labels_": groups, "n_clusters_": int(groups.max()) + 1}
            return run_state(run) | found | labels_state(labels)

        return describe(train(source, settings, partial(watch, describe)))

    def _fit_to_grid(self, settings: Settings, n_rows: float, count: int | None) -> Settings:
        """Refuse what the grid cannot give, and settle the number of epochs."""
        if settings.grid is None:
            return settings
        if count is not None and count > (n_nodes := len(settings.grid)):
            raise ValueError(
                f"n_clusters={count} is more than the map's {n_nodes} nodes. Use a larger grid."
            )
        if self.clusterer is None:
            check_linkage_size(int(min(len(settings.grid), n_rows)))
        if settings.algorithm != "cmeans" or not is_auto(settings.n_epochs):
            return settings
        enough = round(_ROWS_SEEN_PER_NODE * len(settings.grid) / n_rows)
        return replace(settings, n_epochs=min(max(enough, _FEWEST_EPOCHS), _EPOCHS))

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

    def _check_answers(self) -> None:
        self._check_per_node("node_labels_")
