"""A file from which an interrupted fit goes on to the same map."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastsom.storage import SaveMixin, load
from fastsom.storage.atomic import FilePath
from fastsom.storage.unsaved import Unsaved
from fastsom.training.loop import Run
from fastsom.training.summary import Summary

_FREE_PARAMS = ("n_jobs", "verbose")  # these do not change the map


class Checkpoint:
    """The progress of one `run`, kept as the attribute `checkpoint_` of a saved map.

    `rng` is the run's generator, which it has yet to draw from.
    """

    def __init__(self, path: FilePath, run: Run, data: Summary, rng: np.random.Generator) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, got {path!r}.")
        self._path, self._run, self._rng = path, run, rng
        self._origin: dict[str, Any] = {
            "sizes": [data.n_active, data.n_features, data.rows.dtype.name],
            "statistics": np.append(data.mean, [data.spread, data.total_weight]),
            "means": data.means_of_all(),
            "schedules": np.array([run.plan.sigmas, run.plan.rates]),
            "rng": rng.bit_generator.state,
        }

    def resume(self, params: Mapping[str, Any]) -> None:
        """Bring the run to where the file left it, if there is one. Refuse that of another fit."""
        if not os.path.exists(self._path):
            return
        saved = load(self._path, **({"metric": m} if callable(m := params["metric"]) else {}))
        if difference := self._difference(saved, params):
            raise ValueError(
                f"{self._path} {difference}. To start afresh, delete it or choose another path."
            )
        self._rng.bit_generator.state = self._origin["rng"] = saved.checkpoint_["origin"]["rng"]
        self._run.restore(saved.checkpoint_["run"])

    def write(self, som: SaveMixin) -> None:
        """Add the run's progress to a map of its present nodes, and save that."""
        vars(som)["checkpoint_"] = {"origin": self._origin, "run": self._run.state()}
        som.save(self._path)

    def _difference(self, saved: Any, params: Mapping[str, Any]) -> str | None:
        if not hasattr(saved, "checkpoint_"):
            return "is a saved estimator, not a checkpoint"
        for name, value in saved.get_params(deep=False).items():
            if name not in _FREE_PARAMS and not _is_same(value, params[name]):
                return f"is the checkpoint of a fit with another {name}"
        ours, theirs = self._origin, saved.checkpoint_["origin"]
        # The same rows in other blocks, or on another machine, may differ by rounding.
        slack = 1e-9 * (np.abs(ours["statistics"]) + ours["statistics"][-2])
        means = ours["means"], theirs.get("means", ours["means"])
        if not (
            ours["sizes"] == theirs["sizes"]
            and (abs(ours["statistics"] - theirs["statistics"]) <= slack).all()
            and (abs(means[0] - means[1]) <= 1e-11 * means[0][1]).all()
        ):
            return "is the checkpoint of a fit on other data or weights"
        if saved.grid_ != self._run.plan.grid:
            return f"is the checkpoint of a fit with another grid, {saved.grid_}"
        schedules = ours["schedules"], theirs["schedules"]
        if schedules[0].shape != schedules[1].shape or not np.allclose(*schedules, 1e-9, 0):
            return "is the checkpoint of a fit with another sigma or learning_rate"
        return None


def _is_same(saved: Any, given: Any) -> bool:
    """Compare a parameter with its saved form. Functions and generators cannot be told apart."""
    if isinstance(saved, Unsaved | np.random.RandomState):
        return callable(given) or isinstance(given, np.random.RandomState)
    if isinstance(saved, dict) and isinstance(given, dict):
        return saved.keys() == given.keys() and all(_is_same(saved[k], given[k]) for k in saved)
    if isinstance(saved, np.ndarray | tuple | list) or np.ndim(given) > 0:
        return np.array_equal(saved, given)
    return bool(saved == given)
