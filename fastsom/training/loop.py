"""The epoch loop: history and early stopping around any update rule."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastsom.training.cmeans import CMeans
from fastsom.training.minibatch import Minibatch
from fastsom.training.nodes import Nodes
from fastsom.training.plan import Plan
from fastsom.training.rule import Rule
from fastsom.training.stochastic import Stochastic

RULES: dict[str, type[Rule]] = {"cmeans": CMeans, "stochastic": Stochastic, "minibatch": Minibatch}


class Run:
    """One training run, which moves `nodes` in place."""

    HISTORY = ("shift", "quantization_error", "sigma", "learning_rate")

    def __init__(
        self, nodes: Nodes, weights: np.ndarray | None, plan: Plan, rng: np.random.Generator
    ) -> None:
        self.nodes, self.plan = nodes, plan
        self._rule = RULES[plan.algorithm](nodes, weights, plan, rng)
        self._errors: Iterator[float] = self._rule.epochs()
        self._total_weight = nodes.rows.total_weight(weights)
        self._shifts: list[float] = []
        self._error_sums: list[float] = []
        changing = np.flatnonzero((plan.sigmas != plan.sigmas[-1:, -1:]).any(axis=1))
        self._first_steady_epoch = changing[-1] + 1 if len(changing) else 0

    @property
    def n_epochs(self) -> int:
        """The number of epochs run so far."""
        return len(self._shifts)

    @property
    def is_done(self) -> bool:
        """Whether the epochs are used up, or the nodes have come to rest at the last sigma."""
        done = len(self._shifts)
        if done >= self.plan.n_epochs:
            return True
        return done > self._first_steady_epoch and self._shifts[-1] < self.plan.least_shift

    @property
    def history(self) -> dict[str, np.ndarray]:
        """One entry for each epoch so far; sigma and the learning rate as the epoch began."""
        errors = np.array(self._error_sums) / self._total_weight
        sigmas, rates = self.plan.sigmas[: self.n_epochs, 0], self.plan.rates[: self.n_epochs, 0]
        return dict(
            zip(self.HISTORY, map(np.array, (self._shifts, errors, sigmas, rates)), strict=True)
        )

    def run_epoch(self) -> None:
        """Run the next epoch."""
        self._error_sums.append(next(self._errors))
        self._shifts.append(self.nodes.shift())

    def state(self) -> dict[str, Any]:
        """Return all that the epochs so far have changed, with the nodes at full precision."""
        past = {"shifts": self._shifts, "error_sums": self._error_sums}
        return past | {"nodes": self.nodes.values, "memory": self._rule.memory}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from the `state` of a run that began as this one does. No epoch may have run."""
        self.nodes.restore(state["nodes"])
        self._shifts, self._error_sums = list(state["shifts"]), list(state["error_sums"])
        self._rule.first_epoch, self._rule.memory = self.n_epochs, dict(state["memory"])
