"""The cmeans rule, which the field calls the batch map."""

from functools import cached_property

import numpy as np

from fastsom.training.batch import BatchRule


class CMeans(BatchRule):
    """Each node moves to the mean of the rows, weighted by its nearness to their winners."""

    def _begin_epoch(self) -> None:
        self._mass_so_far = np.zeros(len(self.codebook))

    @cached_property
    def _mass_floor(self) -> float | None:
        """One row's weight if ratios follow the running mass, so that no batch erases the last."""
        if not self.plan.is_rate_auto or self.plan.batch_size >= self._n_active:
            return None
        return 1.0 if self.weights is None else self.weights.sum() / self._n_active

    def _ratios(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> np.ndarray:
        if self._mass_floor is not None:
            self._mass_so_far += totals[:, -1]
            return totals[:, -1] / np.maximum(self._mass_so_far, self._mass_floor)
        if self.plan.adjust_ratio > 0 and self.plan.neighborhood.last_ring > 0:
            self._aim_stuck_nodes(totals, sigma)
        return np.full(len(totals), rate)

    def _aim_stuck_nodes(self, totals: np.ndarray, sigma: float) -> None:
        """Give each node without mass a target towards the mean of its neighbours' targets."""
        plan, is_stuck = self.plan, totals[:, -1] == 0
        if not is_stuck.any():
            return
        targets = totals / np.where(is_stuck, 1, totals[:, -1])[:, None]
        targets[is_stuck, :-1], targets[is_stuck, -1] = self.codebook[is_stuck], 1
        spread = plan.grid._topology.spreader(plan.neighborhood, sigma, with_self=False)
        around = spread(targets, self.rows.workers)
        follows = is_stuck & (around[:, -1] > 0)
        means = around[follows] / around[follows, -1:]
        totals[follows] = (1 - plan.adjust_ratio) * targets[follows] + plan.adjust_ratio * means
