"""A map of data whose columns come in groups."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastsom.base import FitPredictMixin, State
from fastsom.data import MemorySource, loaded
from fastsom.data.checks import check_rows, framed_like
from fastsom.parallel import Workers
from fastsom.search import Metric, Searcher, search_rows
from fastsom.search.layers import Layer, layer_metric, layers_of, scaled
from fastsom.search.searcher import weighted_sum
from fastsom.search.unit import unit_rows
from fastsom.training.monitor import Watch
from fastsom.training.settings import Settings
from fastsom.variants.balance import Stack, stack_layers, without_remote_in
from fastsom.variants.base import GridLike, Variant


class LayeredSOM(FitPredictMixin, Variant):
    """A map of data in layers: named groups of columns, each with its own weight and metric.

    The squared distance is a weighted sum of the layers' squared distances. A row may lack any
    values, or whole layers: it is then placed by what it has.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
    layers : dict, optional
        For each layer's name, a list, range or slice of its columns; a list may hold names. Each
        column belongs to one layer. By default all form one.
    layer_weights : dict, optional
        Positive weights by layer name. The others have 1.
    layer_metrics : dict, optional
        Metrics by layer name, as `SOM` takes them. The others have `metric` and `metric_params`.
        ``algorithm="stochastic"`` takes only Euclidean layers.
    balance : bool, default=True
        Whether to divide each layer's squared distances by its variance first, so that neither its
        width nor its units count.
    **params
        The keywords of `SOM`.

    Attributes
    ----------
    codebook_ : ndarray, shape (n_nodes, n_features)
        In the data's units. Cosine and correlation layers are at unit length.
    layers_ : dict of ndarray
        The numbers of each layer's columns.
    layer_factors_ : dict of float
        What each layer's squared distance is multiplied by.
    grid_, labels_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> layers = {"sepal": [0, 1], "petal": [2, 3]}
    >>> som = LayeredSOM((5, 5), layers=layers).fit(load_iris().data)
    >>> som.codebook_[:, som.layers_["petal"]].shape
    (25, 2)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "layers": [dict, None],
        "layer_weights": [dict, None],
        "layer_metrics": [dict, None],
        "balance": ["boolean"],
    }
    labels_: np.ndarray

    def __init__(
        self,
        grid: GridLike = "auto",
        *,
        layers: Mapping[str, ArrayLike] | None = None,
        layer_weights: Mapping[str, float] | None = None,
        layer_metrics: Mapping[str, str | Callable[..., float]] | None = None,
        balance: bool = True,
        **params: Any,
    ) -> None:
        super().__init__(grid, **params)
        self.layers = layers
        self.layer_weights = layer_weights
        self.layer_metrics = layer_metrics
        self.balance = balance

    def impute(self, X: ArrayLike) -> Any:
        """Return a copy of `X` with its missing values filled in, as `SOM.impute` does.

        A cosine or correlation layer that a row lacks in whole is filled at the nodes' length.
        """
        X, workers = loaded(X), Workers(self.n_jobs)
        out = super().impute(X)
        layers = [layer for layer in layers_of(self._fitted_metric) if layer.metric.is_unit]
        if not layers or sparse.issparse(out):
            return out
        out, values = np.array(out), check_rows(self, X, workers, reset=False)[0]
        for columns, metric, *_ in layers:
            given = values.take(columns, axis=1)
            is_lacking = np.isnan(given).all(axis=1, keepdims=True)
            centres, lengths = unit_rows(given, metric, workers)[1].T[:, :, None]
            filled = np.where(is_lacking, out[:, columns], centres + lengths * out[:, columns])
            out[:, columns] = np.where(np.isnan(given), filled, given)
        return framed_like(X, out)

    def _train(self, source: MemorySource, y: Any, settings: Settings, watch: Watch) -> State:
        layers = self._checked_layers(source.n_features)
        if settings.skips_remote:
            source = without_remote_in(source, layers.values())
        stack = stack_layers(source, layers, self.balance)
        metric = layer_metric(stack.layers)

        def finish(state: State) -> State:
            layered = search_rows(metric, source.values, source.workers, source.has_gaps)
            labels, history = layered.bmus(state["codebook_"]), dict(state["history_"])
            ratio = _error_ratio(stack, layered, state["codebook_"], labels)
            history["quantization_error"] = ratio * history["quantization_error"]
            return state | {
                "labels_": labels,
                "history_": history,
                "layers_": {name: layer.columns.copy() for name, layer in stack.layers.items()},
                "layer_factors_": {name: layer.factor for name, layer in stack.layers.items()},
            }

        return stack.train(stack.plain_settings(settings), watch, finish)

    def _checked_layers(self, n_features: int) -> dict[str, Layer]:
        given = {"all": range(n_features)} if self.layers is None else self.layers
        weights, metrics = self.layer_weights or {}, self.layer_metrics or {}
        if unknown := [name for name in (*weights, *metrics) if name not in given]:
            raise ValueError(
                f"layer_weights or layer_metrics names {unknown[0]!r}, which is not one of the "
                f"layers {list(given)}."
            )
        numbers = {name: at for at, name in enumerate(getattr(self, "feature_names_in_", ()))}
        own, layers = (vars(self)["metric"], vars(self)["metric_params"]), dict[str, Layer]()
        for name, columns in given.items():
            weight = weights.get(name, 1.0)
            if not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
                raise ValueError(f"The weight of layer {name!r} must be above 0, got {weight!r}.")
            metric = (metrics[name], None) if name in metrics else own
            if not isinstance(metric[0], str) and not callable(metric[0]):
                raise ValueError(
                    f"The metric of layer {name!r} must be a name or a function, got {metric[0]!r}."
                )
            columns = _column_numbers(name, columns, numbers, n_features)
            layers[name] = Layer(columns, Metric.checked(*metric), float(weight))
        _check_cover(list(layers.values()), n_features)
        return layers

    def _check_answers(self) -> None:
        _check_cover(layers_of(self._fitted_metric), self.codebook_.shape[1])


def _error_ratio(stack: Stack, layered: Searcher, codebook: np.ndarray, bmus: np.ndarray) -> float:
    """Return the quantization error of the `layered` rows over that which training saw.

    On scaled columns, a distance is scaled up for missing columns and not for missing weight. That
    changes no winner.
    """
    if not layered.has_gaps or stack.mixed is not None:
        return 1.0
    both = (layered, codebook), (stack.plain.searcher, scaled(codebook, stack.scales))
    ours, seen = (
        weighted_sum(np.nan_to_num(rows.distances(nodes, bmus[:, None])[:, 0]), stack.plain.weights)
        for rows, nodes in both
    )
    return ours / seen if seen else 1.0


def _column_numbers(name: str, columns: Any, numbers: dict[str, int], width: int) -> np.ndarray:
    listed: Any = [columns] if isinstance(columns, str | Integral) else columns
    listed = range(width)[listed] if isinstance(listed, slice) else listed
    if not np.iterable(listed) or len(listed := list(listed)) == 0:
        raise ValueError(f"Layer {name!r} needs a list or range of columns, got {columns!r}.")
    found = [numbers.get(it, it) if isinstance(it, str) else it for it in listed]
    for column in found:
        if not np.issubdtype(type(column), np.integer) or int(column) not in range(width):
            raise ValueError(
                f"Layer {name!r} has the column {column!r}, which X lacks. Use numbers from 0 to "
                f"{width - 1}, or the names of a frame's columns."
            )
    return np.array(found, np.intp)


def _check_cover(layers: list[Layer], n_features: int) -> None:
    columns = np.concatenate([np.empty(0, np.intp), *(layer.columns for layer in layers)])
    if not ((columns >= 0) & (columns < n_features)).all():
        raise ValueError(f"The layers have a column that is not among the {n_features} of X.")
    counts = np.bincount(columns, minlength=n_features)
    if len(wrong := np.flatnonzero(counts != 1)):
        raise ValueError(
            f"Column {wrong[0]} of X is listed {counts[wrong[0]]} times in the layers. Put each "
            "column in exactly one layer, or drop it from X."
        )
