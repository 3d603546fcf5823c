"""What cmeans and minibatch share: search a batch, add it up, spread the sums, blend."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np

from fastsom.grid.topology import Spreader
from fastsom.training.rule import Rule


class BatchRule(Rule):
    """A rule that moves each node part of the way to its neighbourhood's mean in a batch."""

    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""
        plan = self.plan
        epochs = zip(plan.sigmas, plan.rates, self._batches(), strict=False)
        for sigmas, rates, batches in islice(epochs, self.first_epoch, None):
            self._begin_epoch()
            self._n_batches_left = len(batches)
            stages = [number * len(sigmas) // len(batches) for number in range(len(batches))]
            yield sum(
                self._update(batch, sigmas[at], rates[at])
                for batch, at in zip(batches, stages, strict=True)
            )

    def _update(self, batch: np.ndarray | None, sigma: float, rate: float) -> float:
        totals, error = self.nodes.totals(self.weights, batch, None)
        self._move(totals, sigma, rate)
        return error

    def _move(self, totals: np.ndarray, sigma: float, rate: float) -> tuple[np.ndarray, np.ndarray]:
        """Update the nodes. Returns how much of itself and of its spread sum each now holds."""
        batch_weight = totals[:, -1].sum()
        if self.plan.neighborhood.last_ring > 0:
            totals = self._spreader(sigma)(totals, self.rows.workers)
        totals, ratios = self._aim(totals, batch_weight, sigma, rate)
        masses = self.nodes.split(totals)[1]
        ratios = np.where(masses > 0, ratios, 0.0)
        if self.plan.inertia is not None:
            ratios = np.minimum(
                ratios, masses / np.maximum(masses + self.plan.inertia[:, None], 1e-300)
            )
        gains = ratios / np.where(masses > 0, masses, 1)
        self._n_batches_left -= 1
        lengths = self.nodes.blend(totals, 1 - ratios, gains, self._n_batches_left == 0)
        return (1 - ratios[:, 0]) / lengths, gains[:, 0] / lengths

    @cached_property
    def _spreader(self) -> Callable[[float], Spreader]:
        spreader = partial(
            self.plan.grid._topology.spreader, self.plan.neighborhood, with_self=True
        )
        return lru_cache(maxsize=1)(spreader)

    @property
    def _n_active(self) -> int:
        return self.rows.count(self.weights)

    def _batches(self) -> Iterator[list[np.ndarray] | list[None]]:
        """Yield each epoch's batches of rows; None stands for all rows."""
        size, n_active = self.plan.batch_size, self._n_active
        while size >= n_active:
            is_whole = 2 * n_active > len(self.rows) or not self.rows.is_held
            yield [None] if is_whole else [self._active]
        while self.plan.n_dealt > 1:
            yield self._deal(self.plan.n_dealt)
        for order in self._orders():
            yield [order[first : first + size] for first in range(0, n_active, size)]

    def _deal(self, n_batches: int) -> list[np.ndarray]:
        """Deal the rows in short runs, each round from a random batch on.

        Unlike a shuffle, this lets a batch be read in memory order.
        """
        n_active = self._n_active
        run = np.arange(min(1 + n_active // (1024 * n_batches), 64), dtype=np.int32)
        rounds = np.arange(0, n_active, n_batches * len(run), dtype=np.int32)[:, None]
        turns = self._rng.integers(n_batches, size=rounds.shape, dtype=np.int32)
        hands = [
            (rounds + (turns + batch) % n_batches * len(run) + run).ravel()
            for batch in range(n_batches)
        ]
        hands = [hand[: np.searchsorted(hand, np.int32(n_active))] for hand in hands]
        return hands if n_active == len(self.rows) else [self._active[hand] for hand in hands]

    def _begin_epoch(self) -> None:
        """Forget what holds for one epoch only."""

    @abstractmethod
    def _aim(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the spread totals whose means are the targets, and how far nodes go to them."""
