"""A fit as users watch it: the progress bar, and scikit-learn's callbacks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from fastsom.compat import FitTasks
from fastsom.training.run import Run

Describe = Callable[[Run], dict[str, Any]]  # the estimator's attributes, were the fit to end here
Watch = Callable[[Describe, Run], object]  # with its first argument given, it is an `on_epoch`


class Monitor:
    """The `Watch` of one fit. `has_rounds` says that the fit may train several times."""

    def __init__(self, tasks: FitTasks | None, verbose: bool, has_rounds: bool) -> None:
        self._tasks, self._verbose, self._has_rounds = tasks, verbose, has_rounds
        self._bar: Any = None

    @classmethod
    @contextmanager
    def of(cls, estimator: Any, *data: Any, has_rounds: bool = False) -> Iterator["Monitor"]:
        """Yield the monitor of a fit on `data`, which is X, y and sample_weight."""
        with FitTasks.of(estimator, *data) as tasks, ExitStack() as cleanup:
            monitor = cls(tasks, estimator.verbose, has_rounds)
            cleanup.callback(monitor._close_bar)
            yield monitor

    def __call__(self, describe: Describe, run: Run) -> bool:
        """Report on the run, and return whether a callback asks to stop."""
        if self._verbose:
            self._advance_bar(run)
        if self._tasks is None:
            return False
        state = partial(describe, run)
        self._tasks.begin_fit(state, None if self._has_rounds else run.plan.n_epochs)
        is_stopped = self._tasks.end_epoch(state)
        if not (is_stopped or run.is_done):
            self._tasks.begin_epoch(state)
        return is_stopped

    def finish(self, state: dict[str, Any]) -> dict[str, Any]:
        """Show the callbacks the fitted attributes, and return those."""
        if self._tasks:
            self._tasks.end_fit(lambda: state)
        return state

    def _advance_bar(self, run: Run) -> None:
        if self._bar is None:
            from tqdm import tqdm  # slow to import

            self._bar = tqdm(
                total=run.plan.n_epochs, initial=run.n_epochs, desc="SOM", unit="epoch"
            )
        else:
            error = run.history["quantization_error"][-1]
            self._bar.set_postfix(quantization_error=error, refresh=False)
            self._bar.update()
        if run.is_done:
            self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
