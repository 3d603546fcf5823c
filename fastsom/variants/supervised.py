"""Maps that predict a target."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from fastsom.base import State
from fastsom.compat import Interval
from fastsom.data import MemorySource
from fastsom.data.checks import NO_USABLE_ROW, as_weights, check_codebook
from fastsom.limits import check_table_size
from fastsom.search import EUCLIDEAN, Metric, search_rows
from fastsom.search.csr import membership
from fastsom.search.layers import Layer, layers_of
from fastsom.search.unit import prepare_nodes
from fastsom.training.monitor import Watch
from fastsom.training.settings import Settings
from fastsom.variants.balance import stack_layers
from fastsom.variants.base import GridLike, Variant, ending_at
from fastsom.variants.targets import Targets, check_labels, check_outputs


class _Supervised(Variant):
    """Trains on the features beside a target layer, and keeps a target for each node."""

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "target_weight": [Interval(Real, 0, None, closed="neither")]
    }
    _saved_private = ("_overall",)
    _last_sigma: ClassVar[float]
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
        describe: Callable[[np.ndarray], State],
    ) -> State:
        """Train on the features beside the targets, and `describe` the table of answers.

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
            return state | describe(table)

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
        settings = ending_at(self._last_sigma, stack.plain_settings(settings), stack.plain)
        return stack.train(settings, watch, finish)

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


class SOMClassifier(ClassifierMixin, _Supervised):
    """A map that is trained on the features beside the classes, and predicts from the features.

    A row gets the classes of the training rows that share its winner. The node's own class layer,
    which its neighbours shape, counts as half a row: it breaks ties, and answers on empty nodes.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
    target_weight : float, default=1.0
        The variance of the classes in training, as a multiple of that of the features.
    unlabeled : object, optional
        A label, such as -1, that marks a row as unlabelled. None and NaN always do.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 0.45, or at 1 if there
        are fewer than about four rows for each node.

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    node_proba_ : ndarray, shape (n_nodes, n_classes)
        Each node's share of each class.
    node_labels_ : ndarray, shape (n_nodes,)
        The class that each node answers.
    codebook_, grid_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`. The codebook holds the features alone.

    Examples
    --------
    >>> SOMClassifier((1, 1)).fit([[0.0], [0.1], [0.2]], [7, 7, 3]).predict([[0.2]])
    array([7])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = _Supervised._parameter_constraints | {
        "unlabeled": "no_validation"
    }
    _last_sigma = 0.45
    classes_: np.ndarray

    def __init__(
        self,
        grid: GridLike = "auto",
        *,
        target_weight: float = 1.0,
        unlabeled: Any = None,
        **params: Any,
    ) -> None:
        super().__init__(grid, target_weight=target_weight, **params)
        self.unlabeled = unlabeled

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's share of each row's winner.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_classes)
            A row that has no winner gets the shares of all training rows.
        """
        return self._look_up(X, self._answers("node_proba_"))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's most likely class.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,)
        """
        best = self._answers("node_proba_").argmax(axis=1)
        return self._look_up(X, self.classes_[best])

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled rows.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        y : array-like, shape (n_samples,)
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        float
        """
        predicted = np.asarray(self.predict(X))
        classes, codes = check_labels(y, self.unlabeled)
        check_consistent_length(predicted, codes)
        weights, is_known = as_weights(sample_weight, len(predicted)), codes >= 0
        is_right = predicted[is_known] == classes[codes[is_known]]
        return float(np.average(is_right, weights=weights[is_known]))

    def _train(self, source: MemorySource, y: Any, settings: Settings, watch: Watch) -> State:
        classes, codes = check_labels(y, self.unlabeled)
        check_consistent_length(source.values, codes)
        check_table_size("table of classes", len(source), len(classes), "Use fewer classes.")
        targets = Targets(membership(codes, None, len(classes)), codes[:, None] >= 0)

        def describe(table: np.ndarray) -> State:
            shares = table + np.finfo(float).tiny
            shares /= shares.sum(axis=1, keepdims=True)
            nodes = {
                "node_proba_": shares[:-1],
                "node_labels_": classes[shares[:-1].argmax(axis=1)],
            }
            return nodes | {"classes_": classes, "_overall": shares[-1]}

        return self._train_on(source, targets, settings, watch, describe)

    def _check_answers(self) -> None:
        self._check_per_node("node_proba_", len(getattr(self, "classes_", ())))


class SOMRegressor(MultiOutputMixin, RegressorMixin, _Supervised):
    """A map that is trained on the features beside the targets, and predicts from the features.

    A row gets the mean target of the training rows that share its winner. The node's own target
    layer, which its neighbours shape, counts as half a row, and so answers on empty nodes.
    A target may be NaN where it is unknown. Several outputs count alike, whatever their units.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
    target_weight : float, default=1.0
        The variance of the targets in training, as a multiple of that of the features.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 1.

    Attributes
    ----------
    node_targets_ : ndarray, shape (n_nodes,) or (n_nodes, n_outputs)
        What each node answers.
    codebook_, grid_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`. The codebook holds the features alone.

    Examples
    --------
    >>> X = np.linspace(0, 3, 300)[:, None]
    >>> SOMRegressor((1, 30)).fit(X, np.sin(X[:, 0])).predict([[1.57]]).round(1)
    array([1.])
    """

    _last_sigma = 1.0

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the target of each row's winner.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,) or (n_samples, n_outputs)
            A row that has no winner gets the mean of all training rows.
        """
        return self._look_up(X, self._answers("node_targets_"))

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return R² on the known targets, averaged over the outputs that have any.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        y : array-like, shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        float
        """
        both = np.asarray(self.predict(X)), check_outputs(y)
        predicted, given = (it.reshape(len(it), -1) for it in both)
        if given.shape != predicted.shape:
            raise ValueError(f"y must have shape {predicted.shape}, got {given.shape}.")
        weights = as_weights(sample_weight, len(predicted))
        scores = [
            r2_score(truth[known], guess[known], sample_weight=weights[known])
            for truth, guess, known in zip(given.T, predicted.T, ~np.isnan(given.T), strict=True)
            if known.any()
        ]
        if not scores:
            raise ValueError("y is missing (NaN or None) in every row, so nothing can be scored.")
        return float(np.mean(scores))

    def _train(self, source: MemorySource, y: Any, settings: Settings, watch: Watch) -> State:
        outputs, weights = check_outputs(y), source.weights
        check_consistent_length(source.values, outputs)
        Y = np.ma.masked_invalid(outputs.reshape(len(source), -1))
        centres = np.ma.filled(np.ma.average(Y, axis=0, weights=weights), 0)
        variances = np.ma.average((Y - centres) ** 2, axis=0, weights=weights)
        spreads = np.sqrt(np.ma.filled(variances, 0))
        spreads[spreads == 0] = 1

        def describe(table: np.ndarray) -> State:
            table = (centres + spreads * table).reshape(-1, *outputs.shape[1:])
            return {"node_targets_": table[:-1], "_overall": np.array(table[-1])}

        targets = Targets(((Y - centres) / spreads).filled(0), ~np.ma.getmaskarray(Y))
        return self._train_on(source, targets, settings, watch, describe)

    def _check_answers(self) -> None:
        self._check_per_node("node_targets_", *np.shape(getattr(self, "_overall", 0)))
