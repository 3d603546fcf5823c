"""What the update rules share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastsom.training.nodes import Nodes
from fastsom.training.plan import Plan

_ORDERS_AT_ONCE = 2**16  # entries; small data draws the orders of many epochs in one call


class Rule(ABC):
    """Moves `nodes`, one epoch at a time.

    A resumed run begins at `first_epoch`, after drawing the orders of the earlier ones. All else
    that an epoch needs from earlier ones, besides the nodes, belongs in `memory`, which is saved.
    """

    def __init__(
        self, nodes: Nodes, weights: np.ndarray | None, plan: Plan, rng: np.random.Generator
    ) -> None:
        self.nodes, self.rows, self.weights, self.plan = nodes, nodes.rows, weights, plan
        self._rng, self.first_epoch = rng, 0
        self.memory: dict[str, Any] = {}

    @abstractmethod
    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""

    @cached_property
    def _active(self) -> np.ndarray:
        """The rows that have weight."""
        rows = self.rows.placeable
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def _orders(self) -> Iterator[np.ndarray]:
        """Yield the rows that have weight, in each epoch's order."""
        while not self.plan.shuffle:
            yield self._active
        count = max(1, min(_ORDERS_AT_ONCE // len(self._active), self.plan.n_epochs))
        while True:
            yield from self.rows.shuffled(self._active, count, self._rng)
