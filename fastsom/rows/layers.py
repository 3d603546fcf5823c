"""Rows whose columns fall into layers, each with a metric and a weight of its own.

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
from fastsom.rows.base import Adder, Measure, Rows, least_first, weighted
from fastsom.rows.csr import SparseRows
from fastsom.rows.metric import Metric
from fastsom.rows.unit import prepare_nodes

LAYERS = "layers"  # the name of a metric whose parameters are layers

MakeRows = Callable[..., Rows]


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

    return Metric(LAYERS, {name: plain(layer) for name, layer in layers.items()})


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


def scaled(X: Any, scales: np.ndarray) -> Any:
    """Return a copy of `X` with its columns scaled, and held to the range that kernels take."""
    if sparse.issparse(X):
        return sparse.csr_array((scaled(X.data, scales[X.indices]), X.indices, X.indptr), X.shape)
    out, bound = np.empty(X.shape, X.dtype), largest_value(X.dtype)
    with np.errstate(over="ignore"):
        return np.clip(np.multiply(X, scales, out=out), -bound, bound, out=out)


class LayerPart:
    """One layer of some rows.

    Attributes
    ----------
    rows : Rows
        With zeros where a row lacks the whole layer, so that every metric can take it.
    shares : ndarray, shape (n_samples,)
        How much of the layer each row has.
    """

    def __init__(self, whole: Rows, layer: Layer, make_rows: MakeRows) -> None:
        self.layer, self.shares, has_gaps = layer, np.ones(len(whole)), False
        if sparse.issparse(whole.values):
            X = whole.values[:, layer.columns].sorted_indices()
        else:
            X = whole.values.take(layer.columns, axis=1)
        if whole.has_gaps:
            self.shares = 1 - np.isnan(X).mean(axis=1)
            X[self.shares == 0] = 0
            has_gaps = bool(np.isnan(X).any())
        self.rows = make_rows(X, layer.metric, whole.workers, has_gaps)
        self.shares[self.rows.blank] = 0
        self.gains = layer.factor * self.shares

    def nodes(self, codebook: np.ndarray) -> np.ndarray:
        """Return this layer of a codebook, as its metric keeps nodes."""
        return prepare_nodes(codebook.take(self.layer.columns, axis=1), self.layer.metric)


class LayerRows(Rows):
    """Rows under a `layer_metric`. Euclidean layers keep the pruned search, on scaled columns."""

    def __init__(
        self, X: Any, metric: Metric, workers: Workers, has_gaps: bool, make_rows: MakeRows
    ) -> None:
        self._layers, self._make_rows = layers_of(metric), make_rows
        if any(callable(layer.metric.name) for layer in self._layers):
            workers = Workers(1)  # a user's function may not be safe to call from several threads
        super().__init__(X, metric, workers, np.empty(0, np.intp), has_gaps)
        self._is_scaled = is_euclidean(self._layers)
        self._scales = column_scales(self._layers)
        values = scaled(X, self._scales) if self._is_scaled else X
        self._plain = make_rows(values, Metric("euclidean"), workers, has_gaps)
        self.blank = self._plain.blank if self._is_scaled else np.flatnonzero(self._boosts == 0)

    @cached_property
    def parts(self) -> list[LayerPart]:
        """The rows, layer by layer."""
        return [LayerPart(self, layer, self._make_rows) for layer in self._layers]

    @cached_property
    def _boosts(self) -> np.ndarray:
        """All weight over the weight that each row has; 0 if it has none."""
        present: Any = sum(part.layer.weight * part.shares for part in self.parts)
        total = sum(layer.weight for layer in self._layers)
        return np.divide(total, present, out=np.zeros(len(self)), where=present > 0)

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        if self._is_scaled:
            return self._plain.nearest(scaled(codebook, self._scales), k, rows)
        return self._search(codebook, k, rows)[0]

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""
        terms = [(part.rows.measurer(part.nodes(codebook)), part.gains) for part in self.parts]
        boosts = self._boosts

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            span, squared = slice(first, first + len(nodes)), np.empty(out.shape)
            out[:] = np.where(nodes < 0, np.nan, 0)
            for measure_layer, gains in terms:
                measure_layer(first, nodes, squared)
                out += weighted(squared, gains[span] * boosts[span])

        return measure

    def adder(self, codebook: np.ndarray, gains: np.ndarray) -> Adder:
        """See `Rows.adder`."""
        gains = gains * self._boosts
        adders = [part.rows.adder(part.nodes(codebook), gains * part.gains) for part in self.parts]
        return lambda rows, out: [add(rows, out) for add in adders]

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """See `Rows.totals`. Rows are added as given, so unit layers must be at unit length."""
        found, squared = self._search(codebook, 1, batch)
        plain: Any = self._plain
        if isinstance(plain, SparseRows):
            totals = plain.totals_of(plain.membership(found.ravel(), weights, len(codebook)))
        else:
            totals = plain.totals_by(found.ravel(), codebook, weights, batch)[0]
        return totals, self.total_error(squared, weights)

    def _search(
        self, codebook: np.ndarray, k: int, rows: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score every node. Return `nearest`, and the winners' squared distances."""
        found, least = np.full((len(self), k), -1, np.int32), np.zeros(len(self))

        def task(members: np.ndarray, squared: np.ndarray) -> None:
            found[members] = best = least_first(squared, k)
            least[members] = squared[np.arange(len(members)), best[:, 0]]

        self.against_all(codebook, task, self.placeable if rows is None else rows)
        return found, least
