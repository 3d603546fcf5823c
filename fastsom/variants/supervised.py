"""Maps that predict classes and numbers."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_consistent_length

from fastsom.base import State
from fastsom.data import MemorySource
from fastsom.data.checks import as_weights
from fastsom.data.source import Entry
from fastsom.limits import check_table_size
from fastsom.search import EUCLIDEAN, Metric, search_rows
from fastsom.search.csr import membership
from fastsom.search.layers import Layer
from fastsom.training.monitor import Watch
from fastsom.training.settings import Settings
from fastsom.variants.balance import without_remote_in
from fastsom.variants.base import GridLike, default_grid, ending_at
from fastsom.variants.target_layer import Supervised
from fastsom.variants.targets import Targets, check_labels, check_outputs
from fastsom.variants.trend import Trend

_NODES_PER_CLASS = 8
_LAST_SIGMA, _SMOOTH_SIGMA, _REGRESSOR_SIGMA = 0.45, 1.0, 0.5
_FEW_ROWS_PER_NODE = (3.5, 4.5)


class SOMClassifier(ClassifierMixin, Supervised):
    """A map that is trained on the features beside the classes, and predicts from the features.

    A row gets the classes of the training rows that share its winner. The node's own class layer,
    which its neighbours shape, counts as half a row: it breaks ties, and answers on empty nodes.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
        "auto" is as for `SOM`, but has at least eight nodes for each class.
    target_weight : float, default=1.0
        The variance of the classes in training, as a multiple of that of the features.
    unlabeled : object, optional
        A label, such as -1, that marks a row as unlabelled. None and NaN always do.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 0.45, or at 1 if there
        are fewer than about four rows for each node and the classes are not crowded.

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

    _parameter_constraints: ClassVar[dict[str, Any]] = Supervised._parameter_constraints | {
        "unlabeled": "no_validation"
    }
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

        def describe(table: np.ndarray, _: State) -> State:
            shares = table + np.finfo(float).tiny
            shares /= shares.sum(axis=1, keepdims=True)
            nodes = {
                "node_proba_": shares[:-1],
                "node_labels_": classes[shares[:-1].argmax(axis=1)],
            }
            return nodes | {"classes_": classes, "_overall": shares[-1]}

        usual = self._without_remote(source, settings)
        return self._train_on(
            _with_all_classes(source, usual, codes), targets, settings, watch, describe
        )

    def _settled(self, settings: Settings, source: MemorySource, n_targets: int) -> Settings:
        grid, least = settings.grid or default_grid(source, settings), _NODES_PER_CLASS * n_targets
        is_roomy = len(grid) >= least
        if settings.grid is None and not is_roomy:
            grid = default_grid(source, settings, min(least, 3 * int(source.n_samples)))
        # With few rows for each node, a sharp map would give single outliers nodes of their own.
        # But a smooth one needs room between the classes.
        ends = _SMOOTH_SIGMA if is_roomy else _LAST_SIGMA, _LAST_SIGMA
        last = np.interp(source.n_samples / len(grid), _FEW_ROWS_PER_NODE, ends)
        return ending_at(float(last), replace(settings, grid=grid))

    def _check_answers(self) -> None:
        self._check_per_node("node_proba_", len(getattr(self, "classes_", ())))


class SOMRegressor(MultiOutputMixin, RegressorMixin, Supervised):
    """A map that is trained on the features beside the targets, and predicts from the features.

    A node answers with the mean target of the rows that it wins. A row gets a blend of its eight
    nearest nodes' answers, and then follows one slope, which all nodes share, from those nodes to
    itself. Predictions stay within the range of the training targets.
    A target may be NaN where it is unknown. Several outputs count alike, whatever their units.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
    target_weight : float, default=1.0
        The variance of the targets in training, as a multiple of that of the features.
    **params
        The keywords of `SOM`. For the gaussian, ``sigma="auto"`` ends at 0.5.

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

    _saved_private = ("_trend",)
    _trend: tuple | None  # a `Trend`; a map of format version 1 answers with its winner alone

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's target, from its nearest nodes.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,) or (n_samples, n_outputs)
            A row that has no winner gets the mean of all training rows.
        """
        table = self._answers("node_targets_")
        if self._trend is None:
            return self._look_up(X, table)
        self._check_answers()
        task = partial(Trend(*self._trend).predict, self._codebook(), table)
        return self._source(X).map(task, Entry(np.float64, table.shape[1:]))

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
        outputs, source = check_outputs(y), self._without_remote(source, settings)
        check_consistent_length(source.values, outputs)
        given = outputs.reshape(len(source), -1)
        if settings.skips_remote:
            source = _without_remote_targets(source, given)
        weights = source.weights
        Y = np.ma.masked_invalid(given)
        centres = np.ma.filled(np.ma.average(Y, axis=0, weights=weights), 0)
        variances = np.ma.average((Y - centres) ** 2, axis=0, weights=weights)
        spreads = np.sqrt(np.ma.filled(variances, 0))
        spreads[spreads == 0] = 1

        def describe(table: np.ndarray, state: State) -> State:
            metric = Metric(state["_metric"], state["_metric_params"])
            table = centres + spreads * table
            rows = source.searched_by(partial(search_rows, metric))
            trend = Trend.of(rows, given, state["codebook_"], table[:-1])
            table = table.reshape(-1, *outputs.shape[1:])
            answers = {"node_targets_": table[:-1], "_overall": np.array(table[-1])}
            return answers | {"_trend": tuple(trend)}

        targets = Targets(((Y - centres) / spreads).filled(0), ~np.ma.getmaskarray(Y))
        return self._train_on(source, targets, settings, watch, describe)

    def _settled(self, settings: Settings, source: MemorySource, n_targets: int) -> Settings:
        grid = settings.grid or default_grid(source, settings)
        return ending_at(_REGRESSOR_SIGMA, replace(settings, grid=grid))

    def _check_answers(self) -> None:
        self._check_per_node("node_targets_", *np.shape(getattr(self, "_overall", 0)))


def _without_remote_targets(source: MemorySource, Y: np.ndarray) -> MemorySource:
    """Take the weight off rows of which any one target is remote."""
    is_known = ~np.isnan(Y[source.active]).all(axis=0)  # the others are refused later
    columns = np.ascontiguousarray(Y[:, is_known])
    layers = [Layer(np.array([at]), EUCLIDEAN, 1.0) for at in range(columns.shape[1])]
    targets = replace(source, values=columns, has_nan=bool(np.isnan(columns).any()))
    return replace(source, given_weights=without_remote_in(targets, layers).given_weights)


def _with_all_classes(source: MemorySource, usual: MemorySource, codes: np.ndarray) -> MemorySource:
    """Give the weight back to remote rows that make up a whole class: they are no typing error."""
    given, kept = (as_weights(it.given_weights, len(codes)) for it in (source, usual))
    is_lost = ~np.isin(codes, codes[kept > 0])
    return replace(source, given_weights=np.where(is_lost, given, kept)) if is_lost.any() else usual
