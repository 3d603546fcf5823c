"""Weighs layers against each other, and trains a map on them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from fastsom.base import State
from fastsom.parallel import serial_blas
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.layers import (
    LAYERS,
    Layer,
    LayerPart,
    column_scales,
    is_euclidean,
    layer_metric,
    scaled,
)
from fastsom.rows.unit import prepare_nodes
from fastsom.som import SOM
from fastsom.training.summary import Summary
from fastsom.validation import check_codebook, check_grid, check_weights
from fastsom.variants.base import start_of, state_of
from fastsom.variants.relay import Relay

_N_REFERENCES = 32  # rows from which a metric's typical distance is measured


class _MixedSOM(SOM):
    """A map whose `metric_params` are layers. Its start has checked the other parameters."""

    def _check_params(self) -> Metric:
        return Metric(LAYERS, self.metric_params or {})


class Stack:
    """Training rows in layers. With `balance`, each layer's variance is its share of the weight.

    Euclidean layers are scaled columns, on which a plain map trains with all its fast paths. With
    other metrics only the start comes from those.

    Attributes
    ----------
    layers : dict of Layer
        With their factors, and with the scales that their metrics estimate.
    scaled : ndarray or csr_array
        The rows with their columns scaled.
    """

    def __init__(
        self, rows: Rows, weights: np.ndarray | None, layers: Mapping[str, Layer], balance: bool
    ) -> None:
        self.layers: dict[str, Layer] = {}
        self._weights, self._X, as_euclidean = weights, rows.values, []
        total = sum(layer.weight for layer in layers.values())
        if rows.has_gaps:
            _ = Summary(rows, weights).mean  # refuses an empty column by its number in X
        for name, layer in layers.items():
            try:
                part = LayerPart(rows, layer, make_rows)
                present = (part.shares > 0) * (1.0 if weights is None else weights)
                data = Summary(part.rows, check_weights(present, part.rows))
            except ValueError as error:
                raise ValueError(f"Layer {name!r}: {error}") from None
            with serial_blas():
                metric, *variances = _measure(data)
            shares = [
                layer.weight / total / (it or 1) if balance else layer.weight for it in variances
            ]
            as_euclidean.append(layer._replace(factor=shares[0]))
            self.layers[name] = layer._replace(metric=metric, factor=shares[1])
            if metric.is_unit:
                self._X = _replaced(self._X, part)
        self._scales = column_scales(as_euclidean)
        self.scaled = scaled(self._X, self._scales)

    def plain_map(self, som: SOM) -> SOM:
        """Set an unfitted map up for the `scaled` rows."""
        if not isinstance(som.init, str):
            if isinstance(som.grid, str):
                raise ValueError("An array as init needs its grid. Pass grid=(rows, cols).")
            start = check_codebook(som.init, check_grid(som.grid), "init", len(self._scales))
            som.set_params(init=scaled(self._settled(start), self._scales))
        return som.set_params(metric="euclidean", metric_params=None)

    def train(self, som: SOM, relay: Relay | None, describe: Callable[[State], State]) -> State:
        """Train a `plain_map`, and `describe` its attributes, which are in the data's units."""
        X, scales, metric = self.scaled, self._scales, layer_metric(self.layers)
        if not is_euclidean(list(self.layers.values())):
            if som.algorithm == "stochastic":
                raise ValueError(
                    "algorithm='stochastic' takes only Euclidean layers. "
                    "Use algorithm='cmeans' or 'minibatch' with other metrics."
                )
            start = start_of(som, X, self._weights)
            begun = {"grid": start.grid_, "init": start.codebook_ / scales}
            som = _MixedSOM(**som.get_params(deep=False) | begun | {"metric_params": metric.params})
            X, scales = self._X, np.ones_like(scales)

        def in_data_units(som: SOM) -> State:
            codebook = self._settled(scaled(som.codebook_, 1 / scales))
            layered = {"codebook_": codebook, "_metric": LAYERS, "_metric_params": metric.params}
            return describe(state_of(som) | layered)

        if relay is None:
            return in_data_units(som.fit(X, sample_weight=self._weights))
        return relay.fit(som, X, self._weights, in_data_units)

    def error_ratio(self, rows: Rows, codebook: np.ndarray, winners: np.ndarray) -> float:
        """Return the quantization error of the layered `rows` over that which training saw.

        On scaled columns, a distance is scaled up for missing columns and not for missing weight.
        That changes no winner.
        """
        if not rows.has_gaps or not is_euclidean(list(self.layers.values())):
            return 1.0
        plain = make_rows(self.scaled, Metric("euclidean"), rows.workers, has_gaps=True)
        ours, seen = (
            np.average(np.nan_to_num(data.distances(nodes, winners[:, None])), 0, self._weights)
            for data, nodes in ((rows, codebook), (plain, scaled(codebook, self._scales)))
        )
        return float(ours[0] / seen[0]) if seen[0] else 1.0

    def _settled(self, codebook: np.ndarray) -> np.ndarray:
        """Bring the layers that ask for it to unit length, in place."""
        for columns, metric, *_ in self.layers.values():
            if metric.is_unit:
                codebook[:, columns] = prepare_nodes(codebook.take(columns, axis=1), metric)
        return codebook


def _measure(data: Summary) -> tuple[Metric, float, float]:
    """Return a layer's metric with its scale, its variance, and the variance under the metric.

    The last is half the mean squared distance between rows, which is the variance if Euclidean.
    """
    metric, sample, weights = data.rows.metric, data.sample, data.sample_weights
    variance = data.spread**2
    if data.rows.has_gaps:
        observed = np.average(~np.isnan(sample), axis=0, weights=weights)
        squares = np.average(data.centred**2, axis=0, weights=weights)
        variance = float(squares[observed > 0] @ (1 / observed[observed > 0]))
    rounding = 1e-12 if sparse.issparse(sample) else 1e-26  # what a constant's variance may be
    if variance <= rounding * (data.mean @ data.mean):
        variance = 0.0
    if metric.name == "euclidean" or metric.is_unit:
        return metric, variance, variance
    if metric.missing_param:
        metric = metric.with_scale_of(data.filled(sample), weights)
    references = data.filled(data.rows_at((np.arange(_N_REFERENCES) + 0.5) / _N_REFERENCES))
    rows = make_rows(sample, metric, data.rows.workers, data.rows.has_gaps)
    squared = np.nan_to_num(rows.all_distances(references) ** 2, posinf=0).mean(axis=1)
    return metric, variance, float(np.average(squared, weights=weights) / 2) if variance else 0.0


def _replaced(X: Any, part: LayerPart) -> Any:
    """Return `X` with one layer as its metric keeps rows."""
    columns, values = part.layer.columns, part.rows.take(slice(None))
    if sparse.issparse(X):
        others = np.setdiff1d(np.arange(X.shape[1]), columns)
        joined = sparse.hstack([X[:, others], sparse.csr_array(values)], format="csr")
        return joined[:, np.argsort(np.append(others, columns))].sorted_indices()
    X = X.copy()
    X[:, columns] = np.where(np.isnan(X[:, columns]), np.nan, values)
    return X
