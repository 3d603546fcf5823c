"""Several embeddings of the same rows, measured and drawn side by side."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from fastsom.base import FittedMap
from fastsom.data import loaded
from fastsom.data.labels import one_each
from fastsom.embed.base import Embedding, open_space
from fastsom.embed.isomap import Isomap
from fastsom.embed.lle import LocallyLinearEmbedding
from fastsom.embed.mds import MDS
from fastsom.embed.tsne import TSNE
from fastsom.metrics.embedding import check_rank_count, rolled, score_ranks, shared_neighbors
from fastsom.parallel import Workers
from fastsom.search import EUCLIDEAN, Metric
from fastsom.search.neighbors import DenseSpace, Space
from fastsom.som import SOM

if TYPE_CHECKING:
    from fastsom.plot.page import Page

METHODS: dict[str, Any] = {
    "MDS": MDS,
    "LLE": LocallyLinearEmbedding,
    "Isomap": Isomap,
    "t-SNE": TSNE,
}
_MOST_RANKED_ROWS = 10_000
_PANEL_INCHES = 3.5, 4.0


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The result of `compare`. It prints as its table.

    Attributes
    ----------
    table : dict of list
        The columns "method", "seconds", "neighbors_kept" and "trustworthiness", which a DataFrame
        takes as they are.
    graph_seconds : float
        The time of the shared neighbour graph, which those in `table` leave out.
    embeddings : dict of ndarray, each of shape (n_samples, n_components)
    estimators : dict
        The fitted estimators.
    X, names, labels
        As they were given, but in memory.
    """

    table: dict[str, list]
    graph_seconds: float
    embeddings: dict[str, np.ndarray]
    estimators: dict[str, Any]
    X: ArrayLike
    names: ArrayLike | None
    labels: ArrayLike | None

    def plot(self, axes: Any = None, **style: Any) -> np.ndarray:
        """Draw each embedding in a panel, and a map over its U-matrix.

        Parameters
        ----------
        axes : array-like of Axes, optional
            One for each method.
        **style
            Arguments of `Axes.scatter`.

        Returns
        -------
        ndarray of Axes, shape (n_methods,)
        """
        from fastsom import plot
        from fastsom.plot import canvas
        from fastsom.plot.text import plain

        panels = canvas.panels(axes, len(self.embeddings), _PANEL_INCHES, n_cols=3)
        shares = self.table["neighbors_kept"]
        for ax, name, kept in zip(panels, self.embeddings, shares, strict=True):
            if isinstance(som := self.estimators[name], FittedMap):
                plot.u_matrix(som, ax=ax, label=None)
                plot.rows(som, self.X, self.labels, ax=ax, **style)
                canvas.widen_to_square(ax)
                if self.names is not None:
                    plot.names(som, self.X, self.names, ax=ax)
            else:
                plot.scatter(self.embeddings[name], self.labels, names=self.names, ax=ax, **style)
            ax.set_title(f"{name}: {kept:.0%} of neighbours kept", size="medium", **plain([name]))
        return panels

    def interactive(self, title: str = "Embeddings") -> "Page":
        """Make a page with a panel for each method, names on hover, and one search box for all.

        Parameters
        ----------
        title : str, default="Embeddings"

        Returns
        -------
        Page
            As from `fastsom.plot.interactive`.
        """
        from fastsom.plot.explore import make_page
        from fastsom.plot.scene import embedding_scene, map_scene

        scenes = {
            name: map_scene(estimator, self.X, self.labels, self.names)
            if isinstance(estimator, FittedMap)
            else embedding_scene(self.embeddings[name], self.labels, self.names)
            for name, estimator in self.estimators.items()
        }
        return make_page(scenes, title)

    def __repr__(self) -> str:
        width = max(map(len, ["method", *self.embeddings]))
        lines = [f"{'method':{width}}  seconds  neighbors_kept  trustworthiness"]
        for name, seconds, kept, trust in zip(*self.table.values(), strict=True):
            lines.append(f"{name:{width}}  {seconds:7.2f}  {kept:14.3f}  {trust:15.3f}")
        return "\n".join([*lines, f"The shared neighbour graph took {self.graph_seconds:.2f} s."])


def compare(
    X: ArrayLike,
    methods: str | Iterable[str] | Mapping[str, Any] = tuple(METHODS),
    *,
    names: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    som: FittedMap | bool = True,
    n_neighbors: int = 10,
    metric: str | Callable[..., float] = "euclidean",
    metric_params: dict[str, Any] | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Run a SOM and other embeddings on the same rows, with one neighbour graph for all.

    Parameters
    ----------
    X : array-like or sparse matrix, shape (n_samples, n_features)
    methods : list of {"MDS", "LLE", "Isomap", "t-SNE"}, or dict, default=all four
        A dict gives a name to each of any estimators with `fit_transform`. They are cloned and keep
        their own parameters. Those of `fastsom.embed` share the graph if they have this `metric`.
    names, labels : array-like, shape (n_samples,), optional
        The text and the colour of each row in the pictures. The labels are also the target of an
        estimator that needs one, such as `SOMClassifier`.
    som : map or bool, default=True
        The `SOM` or variant to clone and fit; True for the default one, and False for none.
    n_neighbors : int, default=10
        For both measures. Past 10,000 rows, trustworthiness is that of evenly spaced ones.
    metric, metric_params, random_state, n_jobs
        For the measures, the default map, and the methods that are given by name.

    Returns
    -------
    Comparison
    """
    options = {"metric": metric, "metric_params": metric_params, "random_state": random_state}
    estimators = _estimators(methods, som, options | {"n_jobs": n_jobs})
    X, inputs, workers = loaded(X), BaseEstimator(), Workers(n_jobs)
    distance = Metric.checked(metric, metric_params, is_between_rows=True)
    space = open_space(inputs, X, distance, workers)
    check_rank_count(n_neighbors, len(space))
    for title, values in {"names": names, "labels": labels}.items():
        if values is not None:
            one_each(values, len(space), title, "rows", object)
    targets = {name: _target(name, each, labels) for name, each in estimators.items()}
    sharing = {
        name: min(each._graph_width(space), len(space) - 1)
        for name, each in estimators.items()
        if isinstance(each, Embedding) and _is_same(each._checked_metric(), distance)
    }
    start = time.perf_counter()
    space.graph(max([n_neighbors, *sharing.values()]))
    graph_seconds, seconds, embeddings = time.perf_counter() - start, [], {}
    for name, estimator in estimators.items():
        start = time.perf_counter()
        if name in sharing:
            vars(estimator).update(vars(inputs))
            estimator._fit(space)
            layout = estimator.embedding_
        else:
            layout = estimator.fit_transform(X, *targets[name])
        seconds.append(time.perf_counter() - start)
        embeddings[name] = np.array(layout)
    table: dict[str, list] = {"method": list(embeddings), "seconds": seconds}
    table |= _measure(space, embeddings, estimators, n_neighbors)
    return Comparison(table, graph_seconds, embeddings, estimators, X, names, labels)


def _estimators(methods: Any, som: FittedMap | bool, options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        chosen = [methods] if isinstance(methods, str) else list(methods)
        if unknown := [name for name in chosen if name not in tuple(METHODS)]:
            raise ValueError(
                f"methods must be names from {list(METHODS)} or a dict of estimators, "
                f"got {unknown[0]!r}."
            )
        methods = {name: METHODS[name](**options) for name in chosen}
    if not isinstance(som, FittedMap | bool | None):
        raise TypeError(
            f"som must be a map such as SOM((20, 20)), True or False, got {som!r}. Pass other "
            "estimators in methods."
        )
    maps = {"SOM": SOM(**options) if som is True else som} if som else {}
    estimators = {str(name): clone(each) for name, each in (maps | dict(methods)).items()}
    if not estimators:
        raise ValueError("There is nothing to compare. Name some methods, or leave som=True.")
    for estimator in estimators.values():
        if isinstance(estimator, Embedding | FittedMap):
            estimator._validate_params()
    return estimators


def _target(name: str, estimator: Any, labels: ArrayLike | None) -> list[ArrayLike]:
    """Return what an estimator is fitted on beside the rows."""
    if not (isinstance(estimator, BaseEstimator) and get_tags(estimator).target_tags.required):
        return []
    if labels is None:
        raise ValueError(
            f"{name} is a {type(estimator).__name__}, which needs a target. Pass that as labels."
        )
    return [labels]


def _is_same(first: Metric, second: Metric) -> bool:
    own, other = first.params, second.params
    is_alike = first.name == second.name and own.keys() == other.keys()
    return is_alike and all(np.array_equal(own[key], other[key]) for key in own)


def _measure(space: Space, embeddings: dict, estimators: dict, k: int) -> dict[str, list]:
    """Return each layout's neighbours kept and trustworthiness, from one pass over the data."""
    shown = []
    for name, layout in embeddings.items():
        if layout.ndim != 2 or len(layout) != len(space) or not np.isfinite(layout).all():
            raise ValueError(f"{name} did not give a finite position to each row. Leave it out.")
        points = np.ascontiguousarray(layout, np.float64)
        if isinstance(som := estimators[name], FittedMap):
            points = rolled(points, som.grid_)
        shown.append(DenseSpace(points, EUCLIDEAN, space.workers).graph(k).rows)
    rows = np.arange(0, len(space), -(-len(space) // _MOST_RANKED_ROWS))
    ranks = np.hsplit(space.ranks(rows, np.hstack(shown)[rows]), len(shown))
    return {
        "neighbors_kept": [shared_neighbors(space.graph(k).rows, found) for found in shown],
        "trustworthiness": [score_ranks(part, len(space)) for part in ranks],
    }
