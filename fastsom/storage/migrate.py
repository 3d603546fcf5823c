"""Estimators from files of earlier format versions, brought up to the present one."""

from typing import Any

from fastsom.search.metric import BOOLEAN


def migrate(estimator: Any, version: int) -> None:
    """Change the fitted state of a loaded estimator so that it answers as it did when saved."""
    if version < 2:
        _keep_threshold(vars(estimator), "_metric", "_metric_params")


def _keep_threshold(state: dict[str, Any], name: str, params: str) -> None:
    """Version 1 cut both rows and nodes at 0.5 under a boolean metric."""
    if state.get(name) == "layers":
        for layer in state[params].values():
            _keep_threshold(layer, "metric", "params")
    elif isinstance(state.get(name), str) and state[name] in BOOLEAN:
        state[params] = state[params] | {"threshold": 0.5}
