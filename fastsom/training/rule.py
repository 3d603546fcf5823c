"""What the update rules share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from fastsom.search import Rows
from fastsom.training.plan import Plan

_ORDERS_AT_ONCE = 2**16  # entries; small data draws the orders of many epochs in one call


class Rule(ABC):
    """Moves `codebook`, which is float64 whatever the data is, one epoch at a time."""

    def __init__(
        self,
        rows: Rows,
        weights: np.ndarray | None,
        codebook: np.ndarray,
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.weights, self.codebook, self.plan = rows, weights, codebook, plan
        self._rng = rng

    @abstractmethod
    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""

    def _orders(self) -> Iterator[np.ndarray]:
        """Yield the rows that have weight, in each epoch's order."""
        active = np.arange(len(self.rows), dtype=np.int32)
        active = active if self.weights is None else active[self.weights > 0]
        while not self.plan.shuffle:
            yield active
        count = max(1, min(_ORDERS_AT_ONCE // len(active), self.plan.n_epochs))
        while True:
            orders = np.tile(active, (count, 1))
            yield from self._rng.permuted(orders, axis=1, out=orders)
