"""Threads for the serial, GIL-free kernels.

Numba's own ``parallel=True`` is avoided: depending on its threading layer it aborts under
concurrent callers or dies after ``fork``.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property, partial
from itertools import pairwise

import joblib
from threadpoolctl import ThreadpoolController

# Costs are rough nanoseconds of one core.
_SHORTEST_TASK = 2e5  # below this, waking a thread costs more than it saves
_LONGEST_TASK = 1e8  # Ctrl-C is seen only between tasks
_TASKS_PER_THREAD = 6  # evens out tasks that run longer than estimated
_MAX_THREADS = 1024


class _Process:
    """What all fits in one process share. A forked child starts afresh."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="fastsom")
        # threadpoolctl heeds only the thread that set a limit, so one thread sets and lifts it.
        self.blas_keeper = ThreadPoolExecutor(1, thread_name_prefix="fastsom-blas")
        self.blas_users = 0
        self.blas_limit = ExitStack()

    def count_blas_user(self, change: int) -> None:
        self.blas_users += change
        if self.blas_users == 0:
            self.blas_limit.close()
        elif self.blas_users == change:
            self.blas_limit.enter_context(_blas().limit(limits=1))

    @cached_property
    def n_cores(self) -> int:
        return joblib.cpu_count()


def _restart_after_fork() -> None:
    global _process
    _process.blas_limit.close()
    _process = _Process()


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread.

    Users are counted, because two overlapping limits would leave it at one thread for good.
    """
    process = _process
    entry = process.blas_keeper.submit(process.count_blas_user, 1)
    try:
        entry.result()
        yield
    finally:
        process.blas_keeper.submit(process.count_blas_user, -1).result()


class Workers:
    """The threads that one call may use, from scikit-learn's ``n_jobs``."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs = n_jobs

    @cached_property
    def count(self) -> int:
        """The number of threads, the caller's included."""
        if self._n_jobs is None:
            names = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
            caps = [os.environ.get(name, "").split(",")[0].strip() for name in names]
            return min([_process.n_cores, *(int(c) for c in caps if c.isdigit() and int(c) > 0)])
        if self._n_jobs < 0:
            return max(1, _process.n_cores + 1 + self._n_jobs)
        return min(self._n_jobs, _MAX_THREADS)

    def in_blocks(
        self, task: Callable[[slice], object], n_items: int, size: int, item_cost: float
    ) -> None:
        """Call `task` on each slice of `size` items, which does not depend on the thread count."""

        def run(start: int, stop: int) -> None:
            for first in range(start * size, stop * size, size):
                task(slice(first, min(first + size, n_items)))

        self.run(run, -(-n_items // size), min(size, n_items) * item_cost)

    def run(self, task: Callable[[int, int], object], n_items: int, item_cost: float) -> None:
        """Call ``task(start, stop)`` on slices that cover ``range(n_items)``.

        The slices depend on the thread count, so a task's results must not depend on them.
        """
        cost = n_items * item_cost
        if cost < 2 * _SHORTEST_TASK:
            task(0, n_items)
            return
        wanted = 1 if self.count == 1 else self.count * _TASKS_PER_THREAD
        n_tasks = max(min(wanted, int(cost / _SHORTEST_TASK)), math.ceil(cost / _LONGEST_TASK))
        n_tasks = min(n_tasks, n_items)
        ends = [number / n_tasks for number in range(n_tasks + 1)]
        if n_tasks >= wanted > 1:  # ever shorter tasks let all threads finish together
            ends = [1 - (1 - end) ** 1.7 for end in ends]
        edges = dict.fromkeys(round(end * n_items) for end in ends)
        # Only this queue holds the task, so a helper that is cancelled keeps no arrays alive.
        waiting = deque(partial(task, *span) for span in pairwise(edges))

        def work() -> None:
            while True:
                try:
                    call = waiting.popleft()
                except IndexError:
                    return
                call()

        helpers = [_process.pool.submit(work) for _ in range(min(self.count, n_tasks) - 1)]
        try:
            work()
        finally:
            waiting.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
