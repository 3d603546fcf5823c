"""Shows the epochs of inner maps to the callbacks of the estimator that trains them."""

from collections.abc import Callable
from typing import Any

from sklearn.callback import FitCallback

from fastsom.base import State
from fastsom.som import SOM


class Relay(FitCallback):
    """A scikit-learn callback for inner maps. `data` is what the outer `fit` was given.

    Attributes
    ----------
    is_stopped : bool
        Whether a callback has asked to end the training.
    """

    def __init__(self, estimator: Any, inputs: State, **data: Any) -> None:
        self._estimator, self._inputs, self._data = estimator, inputs, data
        self._context = estimator._init_callback_context(max_subtasks=None)
        self._has_begun = self.is_stopped = False

    def fit(self, som: SOM, X: Any, weights: Any, describe: Callable[[SOM], State]) -> State:
        """Fit `som`, and return what `describe` makes of it: the estimator's attributes."""
        self._describe = describe
        if hasattr(self._estimator, "_skl_callbacks"):
            som.set_callbacks(self)
        return describe(som.fit(X, sample_weight=weights).set_callbacks())

    def finish(self, state: State) -> None:
        """End the estimator's fit."""
        self._context.call_on_fit_task_end(**self._hook(lambda: state))

    def setup(self, estimator: SOM, context: Any) -> None:
        """Do nothing: the estimator sets up and tears down its own callbacks."""

    teardown = setup

    def on_fit_task_begin(self, estimator: SOM, context: Any, *, fitted_estimator: SOM) -> None:
        """Pass on the start of the first map, and of each epoch."""
        hook = self._hook(lambda: self._describe(fitted_estimator))
        if context.task_name == "epoch":
            self._epoch = self._context.subcontext("epoch").call_on_fit_task_begin(**hook)
        elif not self._has_begun:
            self._has_begun = True
            self._context.call_on_fit_task_begin(**hook)

    def on_fit_task_end(self, estimator: SOM, context: Any, *, fitted_estimator: SOM) -> bool:
        """Pass on the end of each epoch."""
        if context.task_name == "epoch":
            hook = self._hook(lambda: self._describe(fitted_estimator))
            self.is_stopped = bool(self._epoch.call_on_fit_task_end(**hook))
        return self.is_stopped

    def _hook(self, state: Callable[[], State]) -> dict[str, Any]:
        hook = self._data | {"estimator": self._estimator}
        return hook | {"reconstruction_attributes": lambda: self._inputs | state()}
