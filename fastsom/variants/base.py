"""What the variants share: the map's parameters, its lookups, and the frame of a fit."""

import copy
import inspect
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fastsom.base import FittedMap, State, input_state
from fastsom.compat import CallbackSupportMixin
from fastsom.data import MemorySource, Source, load_source
from fastsom.data.checks import NO_USABLE_ROW
from fastsom.data.source import Entry
from fastsom.grid import Grid
from fastsom.parallel import Workers, serial_blas
from fastsom.search import Searcher
from fastsom.som import SOM
from fastsom.training.loop import summarize
from fastsom.training.monitor import Monitor, Watch
from fastsom.training.plan import auto_grid
from fastsom.training.settings import Settings, is_auto

GridLike = str | tuple[int, int] | Grid

_MAP_PARAMS = inspect.signature(SOM).parameters


class Variant(CallbackSupportMixin, FittedMap, metaclass=ABCMeta):
    """An estimator that trains a map as `SOM` does, and makes more of it.

    A subclass's ``__init__`` ends in ``**params``. In its signature, which is what scikit-learn
    and `help` read, the keywords of `SOM` take that place.
    """

    _parameter_constraints: ClassVar[dict[str, list]] = SOM._parameter_constraints
    _open_source: ClassVar[Any] = staticmethod(load_source)
    _has_rounds: ClassVar[bool] = False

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

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            `SOMClustering` and `SOMOutlierDetector` read a file or a Dask array block by block. The
            others load it.
        y : array-like, shape (n_samples,) or (n_samples, n_outputs)
            The target of `SOMClassifier` and `SOMRegressor`. The others ignore it.
        sample_weight : array-like, shape (n_samples,), optional
            As for `SOM.fit`.

        Returns
        -------
        self
        """
        with Monitor.of(self, X, y, sample_weight, has_rounds=self._has_rounds) as monitor:
            return self._adopt(monitor.finish(self._learn(X, y, sample_weight, monitor)))

    def winners(self, X: ArrayLike) -> np.ndarray:
        """Return each row's best matching unit (BMU), as `SOM.predict` does.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
            -1 for a row that has no winner.
        """
        return super().predict(X)

    def _learn(self, X: Any, y: Any, sample_weight: Any, watch: Watch) -> State:
        """Return the fitted attributes, and leave the estimator as it is."""
        self._validate_params()
        draft, settings = copy.copy(self), Settings.of(self)
        source = self._open_source(draft, X, sample_weight, Workers(self.n_jobs), reset=True)
        # Large data is checked by `summarize`, which needs no pass of its own for that.
        if isinstance(source, MemorySource) and source.n_active == 0:
            raise ValueError(NO_USABLE_ROW)
        inputs = input_state(draft)

        def watch_with_inputs(describe: Any, run: Any) -> object:
            return watch(lambda run: describe(run) | inputs, run)

        return draft._train(source, y, settings, watch_with_inputs) | inputs

    @abstractmethod
    def _train(self, source: Any, y: Any, settings: Settings, watch: Watch) -> State:
        """Train on checked rows, and return the fitted attributes but for the `input_state`."""

    def _look_up(self, X: ArrayLike, table: np.ndarray) -> np.ndarray:
        """Return the entry of each row's winner, or the extra last one for a row without any."""
        self._check_answers()
        task = partial(_entries, self._codebook(), table)
        return self._source(X).map(task, Entry(table.dtype, table.shape[1:]))

    def _check_state(self) -> None:
        super()._check_state()
        if self.__sklearn_is_fitted__():
            self._check_answers()

    def _check_answers(self) -> None:
        """Raise ValueError unless what the variant has added to the map agrees with it."""

    def _check_per_node(self, name: str, *shape: int) -> None:
        if np.shape(vars(self)[name]) != (len(self.grid_), *shape):
            raise ValueError(f"{name} must have shape {(len(self.grid_), *shape)}.")


def _entries(codebook: np.ndarray, table: np.ndarray, searcher: Searcher) -> np.ndarray:
    return table[searcher.bmus(codebook)]


def has_auto_sigma(settings: Settings) -> bool:
    """Return whether a variant may choose sigma. Its choices are made for the gaussian."""
    return is_auto(settings.sigma) and settings.neighborhood.kind == "gaussian"


def default_grid(source: Source, settings: Settings, least_nodes: int = 1) -> Grid:
    """Return the grid that `SOM` would choose for these rows."""
    with serial_blas():
        return auto_grid(summarize(source, settings)[0], least_nodes)


def ending_at(last: float, settings: Settings) -> Settings:
    """Let an automatic sigma fall from half the side of the settings' grid to `last`."""
    assert settings.grid is not None
    first = max(settings.grid._topology.side / 2, last)
    return replace(settings, sigma=(first, last)) if has_auto_sigma(settings) else settings
