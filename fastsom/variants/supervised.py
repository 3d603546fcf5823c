"""Maps that predict a target."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from fastsom.base import State
from fastsom.limits import check_table_size
from fastsom.rows import Metric, Rows, SparseRows, make_rows
from fastsom.rows.layers import Layer, layers_of
from fastsom.rows.unit import prepare_nodes
from fastsom.validation import as_weights, check_codebook, check_grid, check_weights
from fastsom.variants.balance import Stack
from fastsom.variants.base import GridLike, Variant, end_sigma_at
from fastsom.variants.relay import Relay
from fastsom.variants.targets import check_labels, check_outputs, number_labels

_NODE_VOTE = 0.5  # of a row: enough to break a tie, and too little to overturn a majority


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

    def _learn_targets(
        self,
        rows: Rows,
        Y: np.ndarray,
        weights: np.ndarray | None,
        relay: Relay,
        describe: Callable[[np.ndarray], State],
    ) -> State:
        """Train on targets `Y` with NaN where unknown. `describe` gets a table of answers.

        The table has a row for each node, and a last one for rows without a winner.
        """
        som = self._som()
        metric = Metric.checked(som.metric, som.metric_params)
        features = make_rows(rows.values, metric, rows.workers, rows.has_gaps)
        usable = check_weights(weights, features)
        weights = np.ones(len(Y)) if usable is None else usable
        is_known = ~np.isnan(Y)
        if not (weights @ is_known).all():
            raise ValueError(
                "y, or a column of it, is missing (NaN or None) in every row that counts. "
                "Label some rows, or use SOM."
            )

        def train(layer: np.ndarray, counted: np.ndarray, relay: Relay | None) -> State:
            def answer(state: State) -> State:
                state, own = _split(state, metric, rows.n_features)
                features.metric = Metric(state["_metric"], state["_metric_params"])
                winners = features.winners(state["codebook_"])
                table = _tally(winners, Y, weights, own)
                return state | describe(table) if relay else {"guesses": table[winners]}

            return self._train(features, layer, counted, relay, answer)

        layer = np.where(is_known, Y, weights @ np.nan_to_num(Y) / (weights @ is_known))
        if not is_known[weights > 0].all():
            # Guessed targets let unlabelled rows share nodes with the labelled rows that they
            # resemble, which is more accurate than leaving the gaps.
            guesses = train(layer, weights * is_known.any(axis=1), None)["guesses"]
            layer = np.where(is_known, Y, guesses)
        return train(layer, weights, relay)

    def _train(
        self,
        features: Rows,
        Y: np.ndarray,
        weights: np.ndarray,
        relay: Relay | None,
        describe: Callable[[State], State],
    ) -> State:
        """Train one map on the features beside complete targets. One that guesses has no relay."""
        som, width, metric = self._som(), features.n_features, features.metric
        X, Y = features.take(slice(None)), Y.astype(features.dtype)
        both = sparse.hstack([X, Y], format="csr") if sparse.issparse(X) else np.hstack([X, Y])
        rows = make_rows(both, Metric("euclidean"), features.workers, features.has_gaps)
        if rows.has_gaps and relay is None:  # the labelled rows may all lack a feature
            both[:, weights @ ~np.isnan(both) == 0] = 0
        if not isinstance(som.init, str) and not isinstance(som.grid, str):
            start = check_codebook(som.init, check_grid(som.grid), "init", width)
            start = prepare_nodes(start, metric)
            middle = np.average(Y, axis=0, weights=weights)
            som.set_params(init=np.hstack([start, np.tile(middle, (len(start), 1))]))
        columns = np.arange(rows.n_features)
        layers = {
            "X": Layer(columns[:width], rows.metric if metric.is_unit else metric, 1.0),
            "y": Layer(columns[width:], rows.metric, float(self.target_weight)),
        }
        stack = Stack(rows, weights, layers, balance=True)
        plain, n_rows = stack.plain_map(som), rows.n_samples(weights)
        end_sigma_at(self._last_sigma, plain, stack.scaled, weights, n_rows)
        return stack.train(som, relay, describe)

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


def _tally(winners: np.ndarray, Y: np.ndarray, weights: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Return each node's mean of its rows' targets and its `own`, then the mean of all rows."""
    members = SparseRows.membership(winners, weights, len(own)).T
    sums, masses = members @ np.nan_to_num(Y), members @ ~np.isnan(Y)
    vote = _NODE_VOTE * min(1.0, weights[weights > 0].min())
    counted = Y[weights > 0]
    own = own.clip(np.nanmin(counted, axis=0), np.nanmax(counted, axis=0))  # a start may overshoot
    return np.vstack([(sums + vote * own) / (masses + vote), sums.sum(axis=0) / masses.sum(axis=0)])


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
        labels, is_known = check_labels(y, self.unlabeled)
        check_consistent_length(predicted, is_known)
        weights = as_weights(sample_weight, len(predicted))[is_known]
        return float(np.average(predicted[is_known] == labels, weights=weights))

    def _learn(self, rows: Rows, y: Any, weights: np.ndarray | None, relay: Relay) -> State:
        labels, is_known = check_labels(y, self.unlabeled)
        check_consistent_length(rows.values, is_known)
        classes, numbers = number_labels(labels)
        check_table_size("table of classes", len(rows), len(classes), "Use fewer classes.")
        Y = np.full((len(rows), len(classes)), np.nan)
        Y[is_known] = numbers[:, None] == np.arange(len(classes))

        def describe(table: np.ndarray) -> State:
            shares = table + np.finfo(float).tiny
            shares /= shares.sum(axis=1, keepdims=True)
            nodes = {
                "node_proba_": shares[:-1],
                "node_labels_": classes[shares[:-1].argmax(axis=1)],
            }
            return nodes | {"classes_": classes, "_overall": shares[-1]}

        return self._learn_targets(rows, Y, weights, relay, describe)

    def _check_state(self) -> None:
        super()._check_state()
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

    def _learn(self, rows: Rows, y: Any, weights: np.ndarray | None, relay: Relay) -> State:
        outputs = check_outputs(y)
        check_consistent_length(rows.values, outputs)
        Y = np.ma.masked_invalid(outputs.reshape(len(rows), -1))
        centres = np.ma.filled(np.ma.average(Y, axis=0, weights=weights), 0)
        variances = np.ma.average((Y - centres) ** 2, axis=0, weights=weights)
        spreads = np.sqrt(np.ma.filled(variances, 0))
        spreads[spreads == 0] = 1

        def describe(table: np.ndarray) -> State:
            table = (centres + spreads * table).reshape(-1, *outputs.shape[1:])
            return {"node_targets_": table[:-1], "_overall": np.array(table[-1])}

        return self._learn_targets(rows, (Y.data - centres) / spreads, weights, relay, describe)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_per_node("node_targets_", *np.shape(getattr(self, "_overall", 0)))
