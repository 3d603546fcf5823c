"""All that fastsom takes from scikit-learn's private modules, or that differs between versions."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NoReturn

import narwhals
import sklearn
from scipy.sparse.linalg import eigsh
from sklearn.utils._param_validation import HasMethods, Interval, Options, StrOptions
from sklearn.utils.validation import validate_data

__all__ = [
    "EIGSH_SEED",
    "CallbackSupportMixin",
    "FitTasks",
    "HasMethods",
    "Interval",
    "Options",
    "StrOptions",
    "check_columns",
]

_HAS_CALLBACKS = find_spec("sklearn.callback") is not None  # which came with 1.9

# From SciPy 1.17 on, ARPACK restarts from fresh entropy unless it is given a seed.
EIGSH_SEED = {"rng": 0} if "rng" in inspect.signature(eigsh).parameters else {}

if _HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin
    from sklearn.callback._callback_support import callback_management_context
else:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Stands in for the mixin that came with scikit-learn 1.9."""

        def set_callbacks(self, *callbacks: Any) -> NoReturn:
            """Refuse callbacks, which this scikit-learn does not have."""
            raise ImportError(
                f"set_callbacks needs scikit-learn 1.9 or later, but {sklearn.__version__} is "
                "installed. Upgrade it, or follow the fit with verbose=True."
            )


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Record (`reset`) or compare the width of `X`, and the names of its columns."""
    if not _HAS_CALLBACKS and narwhals.dependencies.is_into_dataframe(X):
        # Before 1.9, names are read through a protocol that polars has since dropped.
        frame = narwhals.from_native(X)
        names = SimpleNamespace(column_names=lambda: frame.columns)
        X = SimpleNamespace(shape=X.shape, __dataframe__=lambda: names)
    validate_data(estimator, X, reset=reset, skip_check_array=True)


class FitTasks:
    """One fit as an estimator's callbacks see it: a task, with a subtask for each epoch.

    Each method takes a function that returns the fitted attributes as they then stand.
    """

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any) -> None:
        self._estimator, self._data = estimator, {"X": X, "y": y}
        self._metadata = {"sample_weight": sample_weight}
        self._fit: Any = None
        self._epoch: Any = None

    @classmethod
    @contextmanager
    def of(cls, estimator: Any, *data: Any) -> Iterator["FitTasks | None"]:
        """Yield the tasks, or None without callbacks. Tear the callbacks down in any case."""
        if not hasattr(estimator, "_skl_callbacks"):
            yield None
            return
        with callback_management_context(estimator):
            yield cls(estimator, *data)

    def begin_fit(self, state: Callable[[], dict], n_epochs: int | None) -> None:
        """Set the callbacks up, unless the fit has begun. `n_epochs` is None if it is unknown."""
        if self._fit is None:
            self._fit = self._estimator._init_callback_context(max_subtasks=n_epochs)
            self._call(self._fit, "on_fit_task_begin", state)

    def begin_epoch(self, state: Callable[[], dict]) -> None:
        """Announce an epoch."""
        self._epoch = self._fit.subcontext("epoch")
        self._call(self._epoch, "on_fit_task_begin", state)

    def end_epoch(self, state: Callable[[], dict]) -> bool:
        """End the announced epoch, if there is one. Return whether a callback asks to stop."""
        epoch, self._epoch = self._epoch, None
        return epoch is not None and bool(self._call(epoch, "on_fit_task_end", state))

    def end_fit(self, state: Callable[[], dict]) -> None:
        """End the whole fit."""
        self._call(self._fit, "on_fit_task_end", state)

    def _call(self, task: Any, hook: str, state: Callable[[], dict]) -> Any:
        metadata, callbacks = self._metadata, self._estimator._skl_callbacks
        # From 1.10 on, metadata is routed to callbacks, and it is an error if none asked for it.
        is_routed = sklearn.get_config()["enable_metadata_routing"]
        if is_routed and hasattr(callbacks, "get_metadata_routing"):
            wanted = callbacks.get_metadata_routing().consumes(hook, metadata)
            metadata = {name: metadata[name] for name in wanted}
        return getattr(task, f"call_{hook}")(
            estimator=self._estimator,
            metadata=metadata,
            reconstruction_attributes=state,
            **self._data,
        )
