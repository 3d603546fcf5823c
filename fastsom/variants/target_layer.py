"""What the classifier and the regressor share: training beside a target layer."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastsom.base import State
from fastsom.compat import Interval
from fastsom.data import MemorySource
from fastsom.data.checks import NO_USABLE_ROW, as_weights, check_codebook
from fastsom.search import EUCLIDEAN, Metric, search_rows
from fastsom.search.layers import Layer, layers_of
from fastsom.search.unit import prepare_nodes
from fastsom.training.monitor import Watch
from fastsom.training.settings import Settings
from fastsom.variants.balance import stack_layers, without_remote_in
from fastsom.variants.base import GridLike, Variant
from fastsom.variants.targets import Targets


class Supervised(Variant):
    """Trains on the features beside a target layer, and keeps a target for each node."""

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "target_weight": [Interval(Real, 0, None, closed="neither")]
    }
    _saved_private = ("_overall",)
    _overall: np.ndarray  # the answer for a row that has no winner

    def __init__(
        self, grid: GridLike = "auto", *, target_weight: float = 1.0, **params: Any
    ) -> None:
        super().__init__(grid, **params)
        self.target_weight = target_weight

    def _train_on(
        self,
        source: MemorySource,
        targets: Targets,
        settings: Settings,
        watch: Watch,
        describe: Callable[[np.ndarray, State], State],
    ) -> State:
        """Train on the features beside the targets, and `describe` the answers and the map.

        The table has a row for each node, and a last one for rows without a winner.
        """
        features = source.searched_by(settings.opener)
        if features.n_active == 0:
            raise ValueError(NO_USABLE_ROW)
        weights = as_weights(features.weights, len(source))
        guesses, winners = targets.mean(weights)[None], np.zeros(len(source), np.intp)

        def answers(state: State) -> tuple[State, np.ndarray, np.ndarray]:
            """Return the map of the features alone, the rows' winners in it, and the table."""
            state, own = _split(state, settings.metric, source.n_features)
            metric = Metric(state["_metric"], state["_metric_params"])
            rows = search_rows(metric, source.values, source.workers, source.has_gaps)
            winners = rows.bmus(state["codebook_"])
            return state, winners, targets.tally(winners, weights, own)

        def finish(state: State) -> State:
            state, _, table = answers(state)
            return state | describe(table, state)

        X = features.searcher.take(slice(None))
        train = partial(self._train_layers, features, settings)
        if not targets.is_known[weights > 0].all():
            # Guessed targets let unlabelled rows share nodes with the labelled rows that they
            # resemble, which is more accurate than leaving the gaps.
            both, counted = targets.beside(X, guesses, winners), weights * targets.is_known.any(1)
            if source.has_gaps:  # the labelled rows may all lack a feature
                both[:, np.flatnonzero(counted @ ~np.isnan(X) == 0)] = 0
            _, winners, guesses = answers(train(both, counted, lambda *_: False, dict))
            del both
        return train(targets.beside(X, guesses, winners), weights, watch, finish)

    def _train_layers(
        self,
        features: MemorySource,
        settings: Settings,
        both: Any,
        weights: np.ndarray,
        watch: Watch,
        finish: Callable[[State], State],
    ) -> State:
        """Train one map on `both`: the features beside complete targets. It is overwritten."""
        width, metric, columns = features.n_features, settings.metric, np.arange(both.shape[1])
        source = MemorySource(both, weights, features.workers, has_nan=features.has_gaps)
        if not isinstance(settings.init, str) and settings.grid is not None:
            start = prepare_nodes(
                check_codebook(settings.init, settings.grid, "init", width), metric
            )
            middle = (weights.astype(both.dtype) @ both)[width:] / weights.sum()
            settings = replace(settings, init=np.hstack([start, np.tile(middle, (len(start), 1))]))
        layers = {
            "X": Layer(columns[:width], EUCLIDEAN if metric.is_unit else metric, 1.0),
            "y": Layer(columns[width:], EUCLIDEAN, float(self.target_weight)),
        }
        stack = stack_layers(source, layers, balance=True, overwrite=True)
        settings = self._settled(stack.plain_settings(settings), stack.plain, len(columns) - width)
        return stack.train(settings, watch, finish)

    @abstractmethod
    def _settled(self, settings: Settings, source: MemorySource, n_targets: int) -> Settings:
        """Return the settings with the grid and the sigma that suit these targets."""

    def _without_remote(self, source: MemorySource, settings: Settings) -> MemorySource:
        layer = Layer(np.arange(source.n_features), settings.metric, 1.0)
        return without_remote_in(source, [layer]) if settings.skips_remote else source

    def _answers(self, name: str) -> np.ndarray:
        """Return a per-node attribute, and then the answer for a row without a winner."""
        check_is_fitted(self)
        return np.concatenate([getattr(self, name), self._overall[None]])


def _split(state: State, metric: Metric, width: int) -> tuple[State, np.ndarray]:
    """Return the attributes of a map of the features alone, and its nodes' target layer."""
    layer = layers_of(Metric(state["_metric"], state["_metric_params"]))[0]
    metric, nodes = metric if metric.is_unit else layer.metric, state["codebook_"]
    errors = state["history_"]["quantization_error"] / np.sqrt(layer.factor)
    own = {
        "codebook_": prepare_nodes(nodes[:, :width].copy(), metric),
        "history_": state["history_"]
        | {"quantization_error": errors**2 / 2 if metric.is_unit else errors},
        "_metric": metric.name,
        "_metric_params": dict(metric.params),
    }
    return state | own, nodes[:, width:].astype(np.float64)
