"""What the variants share: the map's parameters, its lookups, and a fit that trains a `SOM`."""

import copy
import inspect
from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import CallbackSupportMixin, with_callbacks

from fastsom.base import FittedMap, State, input_state
from fastsom.grid import Grid
from fastsom.large import loaded, open_rows, open_weights
from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows
from fastsom.som import SOM
from fastsom.validation import check_grid
from fastsom.variants.relay import Relay

GridLike = str | tuple[int, int] | Grid

_MAP_PARAMS = inspect.signature(SOM).parameters
_MAP_STATE = ("codebook_", "grid_", "history_", "n_epochs_", *FittedMap._saved_private)

# With few rows for each node, a sharp map gives single outliers nodes of their own.
_FEW_ROWS_PER_NODE = (3.5, 4.5)
_SIGMA_FOR_FEW_ROWS = 1.0


class Variant(CallbackSupportMixin, FittedMap, metaclass=ABCMeta):
    """An estimator that has `SOM` do its training.

    A subclass's ``__init__`` ends in ``**params``. In its signature, which is what scikit-learn
    and `help` read, the keywords of `SOM` take that place.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = SOM._parameter_constraints
    _trains_in_blocks: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if init := vars(cls).get("__init__"):
            signature = inspect.signature(init)
            *own, last = signature.parameters.values()
            if last.kind is last.VAR_KEYWORD:
                inherited = inspect.signature(super(cls, cls).__init__).parameters
                known = _MAP_PARAMS | inherited
                extra = [
                    param
                    for name, param in known.items()
                    if name not in signature.parameters and param.kind is param.KEYWORD_ONLY
                ]
                init.__signature__ = signature.replace(parameters=own + extra)

    def __init__(self, grid: GridLike, **params: Any) -> None:
        if unknown := sorted(params.keys() - _MAP_PARAMS.keys()):
            raise TypeError(f"{type(self).__name__} has no parameter {unknown[0]!r}.")
        for name, value in SOM(grid, **params).get_params(deep=False).items():
            setattr(self, name, value)

    @with_callbacks
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            `SOMClustering` reads a file or a Dask array as `SOM.fit` does. The others load it.
        y : array-like, shape (n_samples,) or (n_samples, n_outputs)
            The target of `SOMClassifier` and `SOMRegressor`. The others ignore it.
        sample_weight : array-like, shape (n_samples,), optional
            As for `SOM.fit`.

        Returns
        -------
        self
        """
        self._validate_params()
        draft, workers = copy.copy(self), Workers(self.n_jobs)
        data = X if self._trains_in_blocks else loaded(X)
        rows = open_rows(draft, data, Metric("euclidean"), workers, reset=True)
        weights = open_weights(sample_weight, rows)
        if weights is None and not rows.is_held:  # they are as lazy as the rows
            weights = cast(np.ndarray, sample_weight)
        inputs = input_state(draft)

        relay = Relay(self, inputs, X=X, y=y, metadata={"sample_weight": sample_weight})
        state = draft._learn(rows, y, weights, relay)
        relay.finish(state)
        return self._adopt(inputs | state)

    def winners(self, X: ArrayLike) -> np.ndarray:
        """Return each row's nearest node, as `SOM.predict` does.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
            -1 for a row that has no winner.
        """
        return super().predict(X)

    @abstractmethod
    def _learn(self, rows: Rows, y: Any, weights: np.ndarray | None, relay: Relay) -> State:
        """Train on checked rows, and return the fitted attributes."""

    def _som(self) -> SOM:
        """Return an unfitted map with this estimator's parameters."""
        return SOM(**{name: getattr(self, name) for name in _MAP_PARAMS})

    def _look_up(self, X: ArrayLike, table: np.ndarray) -> np.ndarray:
        """Return the entry of each row's winner, or the extra last one for a row without any."""
        rows = self._rows(X)
        codebook = self._codebook_for(rows)
        return rows.per_row(
            lambda rows: table[rows.winners(codebook)], table.shape[1:], table.dtype
        )

    def _check_per_node(self, name: str, *shape: int) -> None:
        if self.__sklearn_is_fitted__() and vars(self)[name].shape != (len(self.grid_), *shape):
            raise ValueError(f"{name} must have shape {(len(self.grid_), *shape)}.")


def state_of(som: SOM) -> State:
    """Return the attributes of a fitted map that its lookups need."""
    return {name: getattr(som, name) for name in _MAP_STATE}


def has_auto_sigma(som: SOM) -> bool:
    """Return whether a variant may choose sigma. Its choices are made for the gaussian."""
    return isinstance(som.sigma, str) and som.neighborhood == "gaussian"


def start_of(som: SOM, X: Any, weights: np.ndarray | None) -> SOM:
    """Return the map that training would begin with."""
    return copy.copy(som).set_params(n_epochs=0, verbose=False).fit(X, sample_weight=weights)


def end_sigma_at(last: float, som: SOM, X: Any, weights: Any, n_rows: float) -> None:
    """Let an automatic sigma fall from half the side to `last`, or stay wider if rows are few."""
    if has_auto_sigma(som):
        is_auto = isinstance(som.grid, str)
        grid = start_of(som, X, weights).grid_ if is_auto else check_grid(som.grid)
        rows_per_node, wide = n_rows / len(grid), max(last, _SIGMA_FOR_FEW_ROWS)
        last = float(np.interp(rows_per_node, _FEW_ROWS_PER_NODE, (wide, last)))
        som.set_params(grid=grid, sigma=(max(grid._topology.side / 2, last), last))
