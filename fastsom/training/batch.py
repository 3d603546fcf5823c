"""What cmeans and minibatch share: search a batch, add it up, spread the sums, blend."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from fastsom.kernels.reduce import blend
from fastsom.training.reduction import sum_rows
from fastsom.training.rule import Rule


class BatchRule(Rule):
    """A rule that moves each node part of the way to its neighbourhood's mean in a batch."""

    def epochs(self) -> Iterator[float]:
        """Run the plan, yielding after each epoch the weighted sum of its winners' distances."""
        plan, rows, topology = self.plan, self.rows, self.plan.grid._topology
        spread, spread_sigma = None, None
        for sigmas, rates, batches in zip(plan.sigmas, plan.rates, self._batches(), strict=False):
            self._begin_epoch()
            epoch_error = 0.0
            for number, batch in enumerate(batches):
                stage = number * len(sigmas) // len(batches)
                if sigmas[stage] != spread_sigma and plan.neighborhood.last_ring > 0:
                    spread_sigma = sigmas[stage]
                    spread = topology.spreader(plan.neighborhood, spread_sigma, with_self=True)
                totals, error = sum_rows(rows, self.weights, self.codebook, batch)
                batch_weight = totals[:, -1].sum()
                totals = totals if spread is None else spread(totals, rows.workers)
                ratios = self._ratios(totals, batch_weight, sigmas[stage], rates[stage])
                task = partial(blend, self.codebook, totals, ratios, rows.is_cosine)
                rows.workers.run(task, len(totals), 5 + totals.shape[1])
                epoch_error += error
            yield epoch_error

    @property
    def _n_active(self) -> int:
        return len(self.rows) if self.weights is None else int(np.count_nonzero(self.weights))

    def _batches(self) -> Iterator[list[np.ndarray] | list[None]]:
        """Yield each epoch's batches of rows; None stands for all rows."""
        size, n_active = self.plan.batch_size, self._n_active
        while size >= n_active:
            yield [None]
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
        return hands if self.weights is None else [self._active[hand] for hand in hands]

    def _begin_epoch(self) -> None:
        """Forget what holds for one epoch only."""

    @abstractmethod
    def _ratios(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> np.ndarray:
        """Return how far each node moves towards the mean in its `totals`, which may be changed."""
