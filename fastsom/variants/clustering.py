"""Clusters of rows, by way of clusters of nodes."""

import copy
import math
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fastsom.base import LAZY, FittedMap, State, input_state, labels_state, run_state
from fastsom.compat import HasMethods, Interval, StrOptions
from fastsom.cuts.count import score_counts
from fastsom.cuts.graph import NodeGraph, check_graph_size
from fastsom.cuts.regions import host_along_grid, join_regions
from fastsom.data import Source, is_large, open_source
from fastsom.data.checks import NO_USABLE_ROW, as_weights
from fastsom.data.source import Entry
from fastsom.grid import Grid
from fastsom.parallel import Workers
from fastsom.search import lookups, make_searcher, search_rows
from fastsom.som import SOM
from fastsom.storage.unsaved import Unsaved
from fastsom.training.loop import summarize, train
from fastsom.training.monitor import Watch
from fastsom.training.remote import without_remote
from fastsom.training.run import Run
from fastsom.training.settings import Settings, is_auto
from fastsom.training.summary import Summary
from fastsom.variants.base import GridLike, Variant, ending_at

_LAST_SIGMA = 0.2  # a sharp map keeps small clusters apart
_EPOCHS = 20
_FEWEST_NODES, _FEW_NODES, _MOST_AUTO_NODES = 9, 36, 900
_ROWS_PER_NODE = (16, 50), (2, 14)  # for so many features, so many rows
_NODES_PER_CLUSTER = 4
_LAZY_WINNERS = f"{LAZY}winners"
_SAMPLE_ROWS, _SAMPLE_VALUES = (2**14, 2**17), 2**24


class SOMClustering(ClusterMixin, Variant):
    """Cluster rows in two steps: train a fine map, then cut it where its nodes share few rows.

    Clusters may have any shape and size. Only nodes that win rows are clustered, and each other
    node joins the nearest of those.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
        "auto" is a square of about ``8 * sqrt(n)`` nodes for n distinct rows: at most 900, and one
        for every 2 rows. With a given count it has at least four for each cluster, and in many
        features up to 14 rows for each node.
    n_clusters : "auto" or int, default="auto"
        "auto" takes the count from 1 to 60 with the best of `cut_scores_`, or leaves a given
        `clusterer` as it is. There are fewer clusters if fewer nodes win rows.
    clusterer : scikit-learn clusterer, optional
        A copy is fitted to the nodes' vectors, weighted by their hits if it takes weights. By
        default, the least normalised cut of the graph of rows that nodes share.
    along_grid : bool, default=False
        Whether each cluster must be one region of the grid. A given `clusterer` must then have a
        `connectivity` parameter.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 0.2. For cmeans,
        ``n_epochs="auto"`` is 20, over an even sample of at most 131,072 rows.

    Attributes
    ----------
    labels_ : ndarray of int, shape (n_samples,)
        The cluster of each training row, with 0 the largest. -1 for a row without a winner, and
        for what the `clusterer` calls noise. After a fit on Dask it is lazy, as for `SOM`.
    node_labels_ : ndarray of int, shape (n_nodes,)
        The cluster of each node.
    n_clusters_ : int
    cut_scores_ : dict
        The evidence for each count, of which "auto" takes the highest. One cluster scores 0. It is
        empty after a fit with a `clusterer`.
    codebook_, grid_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(1000, centers=[(0, 0), (0, 9), (9, 0), (9, 9)], random_state=0)
    >>> model = SOMClustering().fit(X)
    >>> model.n_clusters_, model.recut(2).n_clusters_
    (4, 2)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "n_clusters": [StrOptions({"auto"}), Interval(Integral, 1, None, closed="left")],
        "clusterer": [HasMethods(["fit_predict", "get_params"]), None],
        "along_grid": ["boolean"],
    }
    _open_source = staticmethod(open_source)
    _saved_private = ("_node_graph", "_winners")
    _node_graph: dict[str, Any] | None  # each node's hits, and the `NodeGraph` of those with any
    _winners: np.ndarray | None  # of the training rows, unless they are lazy
    node_labels_: np.ndarray
    cut_scores_: dict[int, float]

    def __init__(
        self,
        grid: GridLike = "auto",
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

    @classmethod
    def from_map(
        cls, som: FittedMap, X: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Cluster a map that is already trained, and leave that as it is.

        Parameters
        ----------
        som : fitted map
            Of any kind: also a layered, grown or loaded one.
        X : array-like or sparse matrix, shape (n_samples, n_features)
            The rows that show where the clusters end, and that get `labels_`.
        sample_weight : array-like, shape (n_samples,), optional
        **params
            Parameters of `SOMClustering`, such as `n_clusters`. Others are those of `som`.

        Returns
        -------
        SOMClustering
        """
        if not isinstance(som, FittedMap):
            raise TypeError(
                f"som must be a fitted map, got {type(som).__name__}. Of a Pipeline, pass the last "
                "step, and the rows as the other steps transform them."
            )
        nodes, source = som._codebook().copy(), som._source(X, sample_weight)
        own = {name: vars(som)[name] for name in SOM._get_param_names()} | {"grid": som.grid_}
        own = {name: it for name, it in own.items() if not isinstance(it, Unsaved)}
        model = cls().set_params(**own | params)
        model._validate_params()
        model._check_count(som.grid_)
        if source.n_active == 0:
            raise ValueError(NO_USABLE_ROW)
        names = "grid_", "history_", "n_epochs_", *FittedMap._saved_private
        state = copy.deepcopy({name: vars(som)[name] for name in names}) | input_state(som)
        data = Summary(source)
        if vars(model)["skip_remote"]:
            data = without_remote(data, som._fitted_metric)
        state = model._clustered(state | {"codebook_": nodes}, _sample(data.source), data.source)
        return model._adopt(state)

    def recut(self, n_clusters: str | int) -> Self:
        """Return a fitted copy with another number of clusters. It trains nothing.

        Parameters
        ----------
        n_clusters : "auto" or int

        Returns
        -------
        SOMClustering
        """
        self._codebook()
        if self._node_graph is None:
            raise ValueError(
                "This model was saved by fastsom 0.1, without the rows that its nodes share. "
                "Use SOMClustering.from_map(model, X, n_clusters=...)."
            )
        model = copy.deepcopy(self).set_params(n_clusters=n_clusters)
        model._validate_params()
        model._check_count(model.grid_)
        vars(model).update(model._cut(vars(self).get(_LAZY_WINNERS, model._winners)))
        return model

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
        # Smaller samples in early epochs would blur small populations, and save little time here.
        takes_sample = settings.algorithm == "cmeans" and is_auto(settings.n_epochs)
        data, settings = summarize(source, settings.with_auto_epochs(_EPOCHS))
        drawn, training = _sample(data.source), data.source
        grid = settings.grid or self._auto_grid(drawn.n_distinct, data.n_features)
        self._check_count(grid)
        if self.clusterer is None:
            check_graph_size(int(min(len(grid), data.n_active)))
        settings = ending_at(_LAST_SIGMA, replace(settings, grid=grid))
        if takes_sample and (drawn.is_sampled or is_large(source.values)):
            training = drawn.as_source()

        def describe(run: Run) -> State:
            return self._clustered(run_state(run), drawn, data.source)

        return describe(train(training, settings, partial(watch, describe)))

    def _auto_grid(self, n_rows: float, n_features: int) -> Grid:
        most, wanted = min(8 * math.sqrt(n_rows), n_rows / 2, _MOST_AUTO_NODES), 0
        if not is_auto(self.n_clusters):
            # In many features, a node of few rows is mostly noise. But only a known count allows a
            # coarser map, since each cluster needs several nodes.
            well_fed = n_rows / np.interp(n_features, *_ROWS_PER_NODE)
            most = min(most, max(well_fed, _FEW_NODES))
            wanted = _NODES_PER_CLUSTER * int(self.n_clusters)
        side = max(math.isqrt(int(max(most, _FEWEST_NODES))), math.ceil(math.sqrt(wanted)))
        return Grid(side, side)

    def _clustered(self, state: State, drawn: Summary, source: Source) -> State:
        """Return a map's `state` with the clusters of the `drawn` rows, and all labels."""
        model = copy.copy(self)._adopt(state)
        nodes, opener = state["codebook_"], partial(search_rows, model._fitted_metric)
        sample = drawn.as_source().searched_by(opener)
        weights = as_weights(sample.weights, len(sample)) * (sample.n_samples / sample.total_weight)
        hits = lookups.hits(nodes, sample.searcher, weights)
        weights *= drawn.n_distinct / sample.n_samples  # repeats are no further evidence
        graph, scores = None, {}
        if self.clusterer is None:
            graph, is_kept = NodeGraph.of(sample.searcher, weights, nodes[hits > 0])
            hits[hits > 0] *= is_kept
            scores = score_counts(graph, source.workers)
        state = state | {"cut_scores_": scores}
        state["_node_graph"] = {"hits": hits, "graph": graph and tuple(graph)}
        winners = source.map(partial(lookups.bmus, nodes), Entry(np.int32))
        return state | model._adopt(state)._cut(winners)

    def _cut(self, winners: Any) -> State:
        """Return the attributes that depend on the count. `winners` may be lazy, or None."""
        groups = self._group_nodes()
        state = {"node_labels_": groups, "n_clusters_": int(groups.max()) + 1, "_winners": None}
        look_up = np.append(groups, -1).take
        if isinstance(winners, np.ndarray):
            return state | {"_winners": winners, "labels_": look_up(winners)}
        if winners is None:
            return state
        labels = winners.map_blocks(look_up, dtype=groups.dtype)
        return state | {_LAZY_WINNERS: winners} | labels_state(labels)

    def _group_nodes(self) -> np.ndarray:
        """Return each node's cluster, numbered by falling hits, or -1 for noise."""
        codebook, (hits, graph) = self._codebook(), self._checked_graph()
        busy = np.flatnonzero(hits)
        nodes = make_searcher(self._fitted_metric, codebook, Workers(self.n_jobs))
        hosts = nodes.bmus(codebook[busy])  # for each node, the busy one that stands for it
        hosts[busy], touching = np.arange(len(busy)), None
        if self.along_grid:
            touching = host_along_grid(self.grid_, codebook, nodes, busy, hosts)
        count = None if is_auto(self.n_clusters) else min(int(self.n_clusters), len(busy))
        if len(busy) == 1:
            groups = np.zeros(1, np.intp)
        elif self.clusterer is not None:
            groups = self._ask_clusterer(codebook[busy], hits[busy], count, touching)
        elif graph is None:
            raise ValueError("This model was fitted with a clusterer. Give it one, or fit again.")
        else:
            count = count or max(self.cut_scores_, key=self.cut_scores_.__getitem__)
            repair = None if touching is None else partial(join_regions, touching, graph.links)
            groups = graph.cut(min(max(count, 1), len(busy)), repair).labels
        return _by_size(groups, hits[busy])[hosts]

    def _ask_clusterer(
        self, nodes: np.ndarray, hits: np.ndarray, count: int | None, touching: Any
    ) -> np.ndarray:
        clusterer = clone(self.clusterer)
        if clusterer.get_params().get("random_state", 0) is None:
            clusterer.set_params(random_state=vars(self)["random_state"])
        params = {"n_clusters": count, "connectivity": touching}
        clusterer.set_params(**{name: it for name, it in params.items() if it is not None})
        weights = {"sample_weight": hits} if has_fit_parameter(clusterer, "sample_weight") else {}
        return clusterer.fit_predict(nodes, **weights)

    def _check_count(self, grid: Grid) -> None:
        """Refuse a count or regions that the grid or the clusterer cannot give."""
        is_given = not is_auto(self.n_clusters)
        if is_given and int(self.n_clusters) > len(grid):
            raise ValueError(
                f"n_clusters={self.n_clusters} is more than the map's {len(grid)} nodes. "
                "Use a larger grid."
            )
        if self.clusterer is None:
            return
        params, name = self.clusterer.get_params(), type(self.clusterer).__name__
        if is_given and "n_clusters" not in params:
            raise ValueError(f"{name} takes no n_clusters. Leave n_clusters at 'auto'.")
        if self.along_grid and "connectivity" not in params:
            raise ValueError(
                f"along_grid=True needs a clusterer with a connectivity parameter, and {name} has "
                "none. Use AgglomerativeClustering."
            )

    def _checked_graph(self) -> tuple[np.ndarray, NodeGraph | None]:
        assert self._node_graph is not None
        hits, graph = self._node_graph["hits"], self._node_graph["graph"]
        if np.shape(hits) != (len(self.grid_),):
            raise ValueError("The map's hits do not match its grid.")
        return hits, graph and NodeGraph(*graph).checked(int(np.count_nonzero(hits)))

    def _check_answers(self) -> None:
        self._check_per_node("node_labels_")


def _sample(source: Source) -> Summary:
    """Return enough rows to show a population of one in ten thousand."""
    size = int(np.clip(_SAMPLE_VALUES // source.n_features, *_SAMPLE_ROWS))
    return Summary(source, size)


def _by_size(groups: np.ndarray, hits: np.ndarray) -> np.ndarray:
    is_kept, numbers = groups >= 0, np.full(len(groups), -1)
    members = np.unique(groups[is_kept], return_inverse=True)[1]
    order = np.argsort(-np.bincount(members, hits[is_kept]).round(6), kind="stable")
    numbers[is_kept] = np.argsort(order)[members]
    return numbers
