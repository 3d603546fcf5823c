"""A run as users watch it: scikit-learn's callbacks, and the progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastsom.training.loop import Run


def run_watched(run: Run, estimator: Any, after_epoch: Callable[[], None], **hook: Any) -> None:
    """Run the epochs, each as one task for the callbacks, any of which may end the run.

    `hook` is what the callbacks may ask for.
    """
    hook["estimator"] = estimator
    context = estimator._init_callback_context(max_subtasks=run.plan.n_epochs)
    is_watched = hasattr(estimator, "_skl_callbacks")
    context.call_on_fit_task_begin(**hook)
    with _progress_bar(run, estimator.verbose) as advance:
        while not run.is_done:
            task = is_watched and context.subcontext("epoch").call_on_fit_task_begin(**hook)
            run.run_epoch()
            after_epoch()
            advance()
            if task and task.call_on_fit_task_end(**hook):
                break
    context.call_on_fit_task_end(**hook)


@contextmanager
def _progress_bar(run: Run, is_shown: bool | int) -> Iterator[Callable[[], None]]:
    if not is_shown:
        yield lambda: None
        return
    from tqdm import tqdm  # slow to import

    with tqdm(total=run.plan.n_epochs, initial=run.n_epochs, desc="SOM", unit="epoch") as bar:

        def advance() -> None:
            bar.set_postfix(quantization_error=run.history["quantization_error"][-1], refresh=False)
            bar.update()

        yield advance
