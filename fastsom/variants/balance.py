"""Weighs layers against each other, and trains a map on them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from fastsom.base import State, map_state
from fastsom.data import MemorySource
from fastsom.data.checks import NO_USABLE_ROW, check_codebook
from fastsom.parallel import serial_blas
from fastsom.search import EUCLIDEAN, Metric, make_searcher
from fastsom.search.layers import (
    Layer,
    LayerPart,
    column_scales,
    cut_layers,
    is_euclidean,
    layer_metric,
    scaled,
    with_columns,
)
from fastsom.search.unit import prepare_nodes
from fastsom.training.loop import begin, summarize, train
from fastsom.training.monitor import Watch
from fastsom.training.remote import without_remote
from fastsom.training.run import Run
from fastsom.training.settings import Settings
from fastsom.training.summary import Summary

_N_REFERENCES = 32  # rows from which a metric's typical distance is measured


@dataclass(frozen=True)
class Stack:
    """Training rows in layers.

    Euclidean layers are scaled columns, on which a plain map trains with all its fast paths. With
    other metrics only the initial codebook comes from those, and the map trains on `mixed`.
    """

    layers: dict[str, Layer]  # with their factors, and any scales that their metrics estimate
    scales: np.ndarray  # of the columns
    plain: MemorySource  # the rows with their columns scaled
    mixed: MemorySource | None  # the rows with each layer as its metric keeps it

    def plain_settings(self, settings: Settings) -> Settings:
        """Return the settings for the `plain` rows."""
        init = settings.init
        if not isinstance(init, str):
            if settings.grid is None:
                raise ValueError("An array as init needs its grid. Pass grid=(rows, cols).")
            init = check_codebook(init, settings.grid, "init", len(self.scales))
            init = scaled(self._with_unit_layers(init), self.scales)
        return replace(settings, metric=EUCLIDEAN, init=init, skip_remote=False)

    def train(self, settings: Settings, watch: Watch, finish: Callable[[State], State]) -> State:
        """Train with `plain_settings`, and `finish` the map, which is in the data's units."""
        source, scales, metric = self.plain, self.scales, layer_metric(self.layers)
        if self.mixed is not None:
            if settings.algorithm == "stochastic":
                raise ValueError(
                    "algorithm='stochastic' takes only Euclidean layers. "
                    "Use algorithm='cmeans' or 'minibatch' with other metrics."
                )
            start = begin(*summarize(source, replace(settings, n_epochs=0)), settings.make_rng())
            init = start.codebook.export() / scales
            settings = replace(settings, grid=start.plan.grid, init=init, metric=metric)
            source, scales = self.mixed, np.ones_like(scales)

        def describe(run: Run) -> State:
            codebook = self._with_unit_layers(scaled(run.codebook.export(), 1 / scales))
            return finish(map_state(codebook, run.plan.grid, metric, run.history))

        return describe(train(source, settings, partial(watch, describe)))

    def _with_unit_layers(self, codebook: np.ndarray) -> np.ndarray:
        """Bring the layers that ask for it to unit length, in place."""
        for layer in self.layers.values():
            if layer.metric.is_unit:
                nodes = codebook.take(layer.columns, axis=1)
                codebook[:, layer.columns] = prepare_nodes(nodes, layer.metric)
        return codebook


def without_remote_in(source: MemorySource, layers: Iterable[Layer]) -> MemorySource:
    """Take the weight off rows that are remote in any one layer, whatever the others' units."""
    for layer in layers:
        is_whole = np.array_equal(layer.columns, np.arange(source.n_features))
        values = source.values if is_whole else source.values[:, layer.columns]
        data = Summary(replace(source, values=values))
        weights = without_remote(data, layer.metric).source.given_weights
        source = replace(source, given_weights=weights)
    return source


def stack_layers(
    source: MemorySource, layers: Mapping[str, Layer], balance: bool, overwrite: bool = False
) -> Stack:
    """Measure the layers. With `balance`, each one's variance becomes its share of the weight.

    `overwrite` allows scaling the source's own values.
    """
    if source.has_gaps:
        _ = Summary(source).mean  # refuses an empty column by its number in X
    source = replace(source, values=cut_layers(source.values, layer_metric(layers)))
    X, total = source.values, sum(layer.weight for layer in layers.values())
    measured, as_euclidean = {}, []
    for name, layer in layers.items():
        try:
            part = LayerPart(source.searcher, layer, make_searcher)
            present = (part.shares > 0) * (1.0 if source.weights is None else source.weights)
            if not present.any():
                raise ValueError(NO_USABLE_ROW)
            with serial_blas():
                data = Summary(MemorySource.around(part.searcher, present))
                metric, *variances = _measure(data, layer.metric)
        except ValueError as error:
            raise ValueError(f"Layer {name!r}: {error}") from None
        shares = [layer.weight / total / (it or 1) if balance else layer.weight for it in variances]
        as_euclidean.append(layer._replace(factor=shares[0]))
        measured[name] = layer._replace(metric=metric, factor=shares[1])
        if metric.is_unit:
            X = with_columns(X, layer.columns, part.searcher.take(slice(None)))
    scales, unit = (
        column_scales(as_euclidean),
        replace(source, values=X, given_weights=source.weights),
    )
    mixed = None if is_euclidean(list(layers.values())) else unit
    values = scaled(X, scales, out=X if overwrite and mixed is None else None)
    return Stack(measured, scales, replace(unit, values=values), mixed)


def _measure(data: Summary, metric: Metric) -> tuple[Metric, float, float]:
    """Return a layer's metric with its scale, its variance, and the variance under the metric.

    The last is half the mean squared distance between rows, which is the variance if Euclidean.
    """
    source, sample, weights, variance = (
        data.source,
        data.sample,
        data.sample_weights,
        data.spread**2,
    )
    if source.has_gaps:
        observed = np.average(~np.isnan(sample), axis=0, weights=weights)
        squares = np.average(data.centred**2, axis=0, weights=weights)
        variance = float(squares[observed > 0] @ (1 / observed[observed > 0]))
    rounding = 1e-12 if sparse.issparse(sample) else 1e-26  # what a constant's variance may be
    if variance <= rounding * (data.mean @ data.mean):
        variance = 0.0
    if metric.name == "euclidean" or metric.is_unit:
        return metric, variance, variance
    metric = data.fit_metric(metric)
    references = data.filled(source.sample((np.arange(_N_REFERENCES) + 0.5) / _N_REFERENCES))
    searcher = make_searcher(metric, sample, source.workers, source.has_gaps)
    squared = np.nan_to_num(searcher.all_distances(references) ** 2, posinf=0).mean(axis=1)
    return metric, variance, float(np.average(squared, weights=weights) / 2) if variance else 0.0
