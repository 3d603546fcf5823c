"""Estimators from files of earlier format versions, brought up to the present one."""

import inspect
from typing import Any

from sklearn.base import BaseEstimator

from fastsom.search.metric import BOOLEAN
from fastsom.storage.archive import FORMAT_VERSION
from fastsom.storage.classes import private_state

_NEW_IN_VERSION_2 = {"_scatter", "_node_graph", "_winners", "_trend"}


class MigratingEstimator(BaseEstimator):
    """Migrates pickles as `load` does files, since a whole `Pipeline` is stored with joblib."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop("_format_version", 1)
        if version < FORMAT_VERSION:  # a parameter that came later takes its default
            parameters = inspect.signature(type(self)).parameters.values()
            state = {it.name: it.default for it in parameters if it.default is not it.empty} | state
        super().__setstate__(state)
        migrate(self, version)


def migrate(estimator: Any, version: int) -> None:
    """Change the fitted state of a loaded estimator so that it answers as it did when saved."""
    if version < 2:
        _keep_threshold(vars(estimator), "_metric", "_metric_params")
        if hasattr(estimator, "codebook_"):  # without these, a map answers from its nodes alone
            for name in _NEW_IN_VERSION_2 & private_state(type(estimator)):
                vars(estimator).setdefault(name, None)


def _keep_threshold(state: dict[str, Any], name: str, params: str) -> None:
    """Version 1 cut both rows and nodes at 0.5 under a boolean metric."""
    if state.get(name) == "layers":
        for layer in state[params].values():
            _keep_threshold(layer, "metric", "params")
    elif isinstance(state.get(name), str) and state[name] in BOOLEAN:
        state[params] = state[params] | {"threshold": 0.5}
