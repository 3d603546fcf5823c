"""A file from which an interrupted fit goes on to the same map."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastsom.data.checks import check_values
from fastsom.data.fingerprint import fingerprint
from fastsom.storage import SaveMixin, load
from fastsom.storage.atomic import FilePath
from fastsom.storage.unsaved import Unsaved
from fastsom.training.loop import OnEpoch
from fastsom.training.run import Run
from fastsom.training.summary import Summary

_FREE_PARAMS = ("n_jobs", "verbose")  # these do not change the map


class Checkpoint:
    """An `on_epoch` that resumes the run from `path` if that exists, and saves it at each call.

    The file is the map that `as_map` makes of the run, with the further attribute `checkpoint_`.
    `params` are that map's parameters. Each call ends in `then`, another `on_epoch`.
    """

    def __init__(
        self,
        path: FilePath,
        params: Mapping[str, Any],
        as_map: Callable[[Run], SaveMixin],
        then: OnEpoch,
    ) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, got {path!r}.")
        self._path, self._params, self._as_map, self._then = path, params, as_map, then
        self._origin: dict[str, Any] = {}  # what tells this fit from others

    def __call__(self, run: Run) -> object:
        """Save the run. So a path that cannot be written fails before the first epoch."""
        if not self._origin:
            self._origin = {
                "sizes": [run.source.n_active, run.source.n_features, run.source.dtype.name],
                "fingerprint": fingerprint(run.source),
                "schedules": np.array([run.plan.sigmas, run.plan.rates]),
                "rng": run.rng.bit_generator.state,
            }
            if os.path.exists(self._path):
                self._resume(run)
        state = {"shifts": run.shifts, "error_sums": run.error_sums, "memory": run.memory}
        som = self._as_map(run)
        vars(som)["checkpoint_"] = {
            "origin": self._origin,
            "run": state | {"nodes": run.codebook.values},
        }
        som.save(self._path)
        return self._then(run)

    def _resume(self, run: Run) -> None:
        metric = self._params["metric"]
        saved = load(self._path, **({"metric": metric} if callable(metric) else {}))
        if difference := self._difference(saved, run):
            raise ValueError(
                f"{self._path} {difference}. To start afresh, delete it or choose another path."
            )
        state = saved.checkpoint_["run"]
        check_values(state["nodes"], f"The codebook in {self._path}", run.source.workers)
        run.rng.bit_generator.state = self._origin["rng"] = saved.checkpoint_["origin"]["rng"]
        run.codebook.restore(state["nodes"])
        run.shifts, run.error_sums = list(state["shifts"]), list(state["error_sums"])
        run.memory = dict(state["memory"])

    def _difference(self, saved: Any, run: Run) -> str | None:
        if not hasattr(saved, "checkpoint_"):
            return "is a saved estimator, not a checkpoint"
        for name, value in saved.get_params(deep=False).items():
            if name not in _FREE_PARAMS and not _is_same(value, self._params[name]):
                return f"is the checkpoint of a fit with another {name}"
        if saved._metric_params.keys() != run.codebook.metric.params.keys():
            return "is the checkpoint of a fit with other metric_params"
        ours, theirs = self._origin, saved.checkpoint_["origin"]
        if ours["sizes"] != theirs["sizes"] or not _is_same_data(ours, theirs, run):
            return "is the checkpoint of a fit on other data or weights"
        if saved.grid_ != run.plan.grid:
            return f"is the checkpoint of a fit with another grid, {saved.grid_}"
        schedules = ours["schedules"], theirs["schedules"]
        if schedules[0].shape != schedules[1].shape or not np.allclose(*schedules, 1e-9, 0):
            return "is the checkpoint of a fit with another sigma or learning_rate"
        return None


def _is_same_data(ours: dict[str, Any], theirs: dict[str, Any], run: Run) -> bool:
    if "fingerprint" in theirs:
        return ours["fingerprint"] == theirs["fingerprint"]
    # Format version 1 knew its data by statistics, which other blocks may round differently.
    data = Summary(run.source)
    statistics, means = np.append(data.mean, [data.spread, data.total_weight]), data.means_of_all()
    is_near = abs(statistics - theirs["statistics"]) <= 1e-9 * (abs(statistics) + data.spread)
    return bool(is_near.all() and (abs(means - theirs["means"]) <= 1e-11 * means[1]).all())


def _is_same(saved: Any, given: Any) -> bool:
    """Compare a parameter with its saved form. Functions and generators cannot be told apart."""
    if isinstance(saved, Unsaved | np.random.RandomState):
        return callable(given) or isinstance(given, np.random.RandomState)
    if isinstance(saved, dict) and isinstance(given, dict):
        return saved.keys() == given.keys() and all(_is_same(saved[k], given[k]) for k in saved)
    if isinstance(saved, np.ndarray | tuple | list) or np.ndim(given) > 0:
        return np.array_equal(saved, given)
    return bool(saved == given)
