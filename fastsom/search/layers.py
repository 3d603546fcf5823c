"""The searcher of rows whose columns fall into layers, each with its own metric and weight.

The squared distance is the sum over the layers of a factor, times the share of the layer that the
row has, times the layer's squared distance. It is scaled up for the weight that the row lacks.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsom.limits import largest_value
from fastsom.parallel import Workers
from fastsom.search.binary import cut_rows
from fastsom.search.metric import EUCLIDEAN, Metric
from fastsom.search.searcher import Adder, Matches, Measure, Searcher, least_first, weighted
from fastsom.search.unit import prepare_nodes

MakeSearcher = Callable[..., Searcher]


class Layer(NamedTuple):
    """Some columns, their metric, their weight, and the factor of their squared distance."""

    columns: np.ndarray
    metric: Metric
    weight: float
    factor: float = 1.0


def layer_metric(layers: Mapping[str, Layer]) -> Metric:
    """Return named layers as one metric, whose parameters are plain values that files can hold."""

    def plain(layer: Layer) -> dict[str, Any]:
        return layer._asdict() | {"metric": layer.metric.name, "params": dict(layer.metric.params)}

    return Metric("layers", {name: plain(layer) for name, layer in layers.items()})


def layers_of(metric: Metric) -> list[Layer]:
    """Return the layers of a `layer_metric`."""
    return [
        Layer(it["columns"], Metric(it["metric"], it["params"]), it["weight"], it["factor"])
        for it in metric.params.values()
    ]


def is_euclidean(layers: list[Layer]) -> bool:
    """Return whether the layers amount to scaled columns."""
    return all(layer.metric.name == "euclidean" for layer in layers)


def column_scales(layers: list[Layer]) -> np.ndarray:
    """Return the root of each column's factor."""
    scales = np.empty(sum(len(layer.columns) for layer in layers))
    for layer in layers:
        scales[layer.columns] = np.sqrt(layer.factor)
    return scales


def scaled(X: Any, scales: np.ndarray, out: np.ndarray | None = None) -> Any:
    """Return `X` with its columns scaled, and held to the range that kernels take."""
    if sparse.issparse(X):
        return sparse.csr_array((scaled(X.data, scales[X.indices]), X.indices, X.indptr), X.shape)
    out, bound = np.empty(X.shape, X.dtype) if out is None else out, largest_value(X.dtype)
    with np.errstate(over="ignore"):
        return np.clip(np.multiply(X, scales, out=out), -bound, bound, out=out)


def columns_of(X: Any, columns: np.ndarray) -> Any:
    """Return some columns of checked rows: a view, if they are dense and side by side."""
    if sparse.issparse(X):
        return X[:, columns].sorted_indices()
    is_range = (np.diff(columns) == 1).all()
    return X[:, columns[0] : columns[-1] + 1] if is_range else X.take(columns, axis=1)


def with_columns(X: Any, columns: np.ndarray, values: Any) -> Any:
    """Return a copy of `X` with `values` in some of its columns, except in their gaps."""
    if sparse.issparse(X):
        others = np.setdiff1d(np.arange(X.shape[1]), columns)
        joined = sparse.hstack([X[:, others], sparse.csr_array(values)], format="csr")
        return joined[:, np.argsort(np.append(others, columns))].sorted_indices()
    X = X.copy()
    X[:, columns] = np.where(np.isnan(X[:, columns]), np.nan, values)
    return X


def cut_layers(X: Any, metric: Metric) -> Any:
    """Return the rows with `cut_rows` applied to each layer."""
    for layer in layers_of(metric):
        if layer.metric.is_binary:
            X = with_columns(X, layer.columns, cut_rows(columns_of(X, layer.columns), layer.metric))
    return X


class LayerPart:
    """One layer of some rows.

    Attributes
    ----------
    searcher : Searcher
        With zeros where a row lacks the whole layer, so that every metric can take it.
    shares : ndarray, shape (n_rows,)
        How much of the layer each row has.
    """

    def __init__(self, whole: Searcher, layer: Layer, make_searcher: MakeSearcher) -> None:
        self.layer, self.shares, has_gaps = layer, np.ones(len(whole)), False
        X = columns_of(whole.values, layer.columns)
        if whole.has_gaps:
            self.shares = 1 - np.isnan(X).mean(axis=1)
            has_gaps = bool(((self.shares > 0) & (self.shares < 1)).any())
            if not self.shares.all():
                X = np.where(self.shares[:, None] > 0, X, 0)
        self.searcher = make_searcher(layer.metric, X, whole.workers, has_gaps)
        self.shares[self.searcher.blank] = 0
        self.gains = layer.factor * self.shares

    def nodes(self, codebook: np.ndarray) -> np.ndarray:
        """Return this layer of a codebook, as its metric keeps nodes."""
        return prepare_nodes(codebook.take(self.layer.columns, axis=1), self.layer.metric)


class LayerSearcher(Searcher):
    """Rows under a `layer_metric`. Euclidean layers keep the pruned search, on scaled columns.

    Only layers of mixed metrics are trained here. Their rows are added up as they are given, so
    cosine and correlation layers must then be at unit length.
    """

    def __init__(
        self, X: Any, metric: Metric, workers: Workers, has_gaps: bool, make_searcher: MakeSearcher
    ) -> None:
        self._layers, self._make_searcher = layers_of(metric), make_searcher
        workers = workers if metric.is_thread_safe else Workers(1)
        super().__init__(X, metric, workers, has_gaps=has_gaps)
        self._is_scaled, self._scales = is_euclidean(self._layers), column_scales(self._layers)
        values = scaled(X, self._scales) if self._is_scaled else X
        self._summer = make_searcher(EUCLIDEAN, values, workers, has_gaps)
        self.blank = self._summer.blank if self._is_scaled else np.flatnonzero(self._boosts == 0)

    @cached_property
    def _parts(self) -> list[LayerPart]:
        return [LayerPart(self, layer, self._make_searcher) for layer in self._layers]

    @cached_property
    def _boosts(self) -> np.ndarray:
        """All weight over the weight that each row has; 0 if it has none."""
        present: Any = sum(part.layer.weight * part.shares for part in self._parts)
        total = sum(layer.weight for layer in self._layers)
        return np.divide(total, present, out=np.zeros(len(self)), where=present > 0)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Searcher.nearest`."""
        if self._is_scaled:
            return self._summer.nearest(scaled(codebook, self._scales), k, rows)
        return self._search(codebook, k, rows)[0]

    def match(self, codebook: np.ndarray, rows: np.ndarray | None = None) -> Matches:
        """See `Searcher.match`. Every node is measured in float64, so none is rounded."""
        found, squared = self._search(codebook, 1, rows)
        return Matches(found.ravel(), squared)

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Searcher.measurer`."""
        terms = [(it.searcher.measurer(it.nodes(codebook)), it.gains) for it in self._parts]
        boosts = self._boosts

        def measure(rows: np.ndarray, nodes: np.ndarray, out: np.ndarray) -> None:
            out[:], squared = np.where(nodes < 0, np.nan, 0), np.empty(out.shape)
            for measure_layer, gains in terms:
                measure_layer(rows, nodes, squared)
                out += weighted(squared, gains[rows] * boosts[rows])

        return measure

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Searcher.adder`."""
        gains = gains * self._boosts
        adders = [it.searcher.adder(it.nodes(codebook), gains * it.gains) for it in self._parts]
        return lambda rows, out: [add(rows, out) for add in adders]

    def _search(
        self, codebook: np.ndarray, k: int, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Measure every node. Return `nearest`, and the BMUs' squared distances."""
        chosen = self._chosen(rows)
        found, least = np.empty((len(chosen), k), np.int32), np.empty(len(chosen))

        def task(part: slice, squared: np.ndarray) -> None:
            found[part] = best = least_first(squared, k)
            least[part] = squared[np.arange(len(best)), best[:, 0]]

        self.against_all(codebook, task, chosen)
        return self._with_blank(found, rows), self._with_blank(least, rows, 0)
