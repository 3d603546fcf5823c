"""Outliers, by their distance from the bulk of a map's rows."""

import math
import operator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from fastsom.base import State, run_state
from fastsom.compat import Interval, StrOptions
from fastsom.data import Source, open_source
from fastsom.data.checks import as_weights, framed_like
from fastsom.data.source import Entry
from fastsom.grid import Grid
from fastsom.search import Searcher
from fastsom.training.loop import summarize, train
from fastsom.training.monitor import Watch
from fastsom.training.run import Run
from fastsom.training.settings import Settings, is_auto
from fastsom.training.summary import Summary
from fastsom.variants.base import GridLike, Variant, ending_at
from fastsom.variants.crowd import Crowd

_MOST_AUTO_NODES, _ROWS_PER_NODE = 64, 10
_LAST_SIGMA, _EPOCHS = 0.5, 15
_SAMPLE_ROWS = 2**14
_SUSPECTS = 0.1  # of the rows
_FENCE = 1.5  # Tukey's, in interquartile ranges
_ROUNDING = 1e-9


class SOMOutlierDetector(OutlierMixin, Variant):
    """Find the rows that lie far from any sizeable part of the data.

    A row's strangeness is its mean distance to the nearest tenth of the training rows, as the nodes
    stand for them. The strangest tenth under a first map are left out of the final one. So a
    training row that could be an outlier is scored by a map that has never seen it.

    Parameters
    ----------
    grid : "auto", (rows, cols) or Grid, default="auto"
        "auto" is a square with a node for every ten rows, and at most 8 x 8.
    contamination : "auto" or float, default="auto"
        The share of the training rows, up to 0.5, that count as outliers. With "auto", an outlier's
        strangeness is more than 1.5 interquartile ranges above the upper quartile.
    **params
        The keywords of `SOM`. For the gaussian ``sigma="auto"`` ends at 0.5, and for cmeans
        ``n_epochs="auto"`` is 15. The map trains on an even sample of at most 16,384 rows.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier.
    codebook_, grid_, n_epochs_, history_, n_features_in_, feature_names_in_
        As for `SOM`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> detector = SOMOutlierDetector(contamination=0.01).fit(X)
    >>> detector.predict([[0, 0, 0], [0, 9, 0]])
    array([ 1, -1])
    >>> int(detector.explain([[0, 9, 0]]).argmax())
    1
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Variant._parameter_constraints | {
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")]
    }
    _open_source = staticmethod(open_source)
    _saved_private = ("_crowd",)
    _crowd: tuple  # a `Crowd`, in the plain form that files hold
    offset_: float

    def __init__(
        self, grid: GridLike = "auto", *, contamination: str | float = "auto", **params: Any
    ) -> None:
        super().__init__(grid, **params)
        self.contamination = contamination

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return minus each row's strangeness: the lower, the more of an outlier.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,)
            NaN for a row that has no winner.
        """
        return -self._source(X).map(self._checked_crowd().strangeness, Entry(np.float64))

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return `score_samples` less `offset_`, which is negative for an outlier.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return -1 for an outlier, and 1 for any other row, also one that has no winner.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
        """
        return 1 - 2 * (self.decision_function(X) < 0)

    def explain(self, X: ArrayLike) -> Any:
        """Return each feature's share of each row's strangeness.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            Each row adds up to 1, or is NaN if it has no winner. A missing value has the share 0.
            A frame gives a frame.
        """
        source = self._source(X)
        entry = Entry(np.float64, (source.n_features,))
        return framed_like(X, source.map(self._checked_crowd().explain, entry))

    def _train(self, source: Source, y: Any, settings: Settings, watch: Watch) -> State:
        data, settings = summarize(source, settings.with_auto_epochs(_EPOCHS))
        side = max(math.isqrt(int(min(data.n_samples / _ROWS_PER_NODE, _MOST_AUTO_NODES))), 1)
        settings = ending_at(_LAST_SIGMA, replace(settings, grid=settings.grid or Grid(side, side)))
        sample = Summary(data.source, _SAMPLE_ROWS).as_source().searched_by(settings.opener)
        weights = as_weights(sample.weights, len(sample))
        first = Crowd.of(sample, train(sample, settings).codebook.export(), is_whitened=False)
        strangeness = first.strangeness(sample.searcher)
        is_usual = strangeness <= _quantile(strangeness, weights, 1 - _SUSPECTS) * (1 + _ROUNDING)
        usual = replace(sample, given_weights=weights * is_usual)

        def describe(run: Run) -> State:
            state = run_state(run)
            crowd = Crowd.of(usual, state["codebook_"], is_whitened=True)
            judged = sample if is_auto(self.contamination) else source.searched_by(settings.opener)
            return state | {"_crowd": tuple(crowd), "offset_": -self._limit(crowd, judged)}

        return describe(train(usual, settings, partial(watch, describe)))

    def _limit(self, crowd: Crowd, source: Source) -> float:
        """Return the strangeness above which a row is an outlier."""
        blocks = source.reduce(partial(_with_weights, crowd), operator.add)
        strangeness, weights = map(np.concatenate, zip(*blocks, strict=True))
        if not is_auto(self.contamination):
            limit = _quantile(strangeness, weights, 1 - float(self.contamination))
        else:
            lower, upper = (_quantile(strangeness, weights, it) for it in (0.25, 0.75))
            limit = upper + _FENCE * (upper - lower)
        return limit * (1 + _ROUNDING)

    def _checked_crowd(self) -> Crowd:
        return Crowd(*self._crowd).checked(self.n_features_in_)

    def _check_answers(self) -> None:
        self._checked_crowd()


def _with_weights(crowd: Crowd, block: Searcher, weights: np.ndarray | None) -> list[tuple]:
    weights = as_weights(weights, len(block))
    return [(crowd.strangeness(block)[weights > 0], weights[weights > 0])]


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Return the least of `values` that has `share` of the weight at or below it."""
    uneven = None if (weights == weights[0]).all() else weights  # which take a full sort
    return float(np.quantile(values, share - _ROUNDING, weights=uneven, method="inverted_cdf"))
