"""The cmeans rule, which the field calls the batch map."""

from functools import cached_property

import numpy as np

from fastsom.training.batch import BatchRule
from fastsom.training.leave_one_out import LeaveOneOut


class CMeans(BatchRule):
    """Each node moves to the mean of the rows, weighted by its nearness to their winners."""

    _epoch = -1

    def _begin_epoch(self) -> None:
        self._epoch = max(self._epoch + 1, self.first_epoch)
        self._mass_so_far: np.ndarray | float = 0.0

    def _update(self, batch: np.ndarray | None, sigma: float, rate: float) -> float:
        """Leave one out, if the plan says so, in all but the first and the last two epochs."""
        nodes, plan = self.nodes, self.plan
        if not plan.leave_one_out or self._epoch >= plan.n_epochs - 2:
            return super()._update(batch, sigma, rate)
        if self._epoch == self.first_epoch:
            past = self.memory.setdefault("shares", [])
            self._shares = LeaveOneOut(nodes, self.weights, plan, past)
        winners = self._shares.winners()
        totals, error = nodes.totals(self.weights, None, winners)
        self._shares.remember(winners[0], sigma, rate, *self._move(totals, sigma, rate))
        return error

    @cached_property
    def _mass_floor(self) -> float | None:
        """One row's weight if ratios follow the running mass, so that no batch erases the last."""
        if not self.plan.is_rate_auto or self.plan.batch_size >= self._n_active:
            return None
        return self.plan.row_weight

    def _aim(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        plan, masses = self.plan, self.nodes.split(totals)[1]
        if self._mass_floor is not None:
            self._mass_so_far = self._mass_so_far + masses
            return totals, masses / np.maximum(self._mass_so_far, self._mass_floor)
        if plan.adjust_ratio > 0 and plan.neighborhood.last_ring > 0 and not masses.all():
            totals = self._aim_stuck_nodes(totals, np.flatnonzero(~masses.all(axis=1)), sigma)
        return totals, rate

    def _aim_stuck_nodes(self, totals: np.ndarray, stuck: np.ndarray, sigma: float) -> np.ndarray:
        """Give what has no mass a target towards the mean of its neighbours' targets."""
        totals, present = self.nodes.admit(totals, stuck)
        plan, (sums, masses) = self.plan, self.nodes.split(totals)
        targets = np.ones((len(sums), sums.shape[1] + 1))
        np.divide(sums, np.where(masses > 0, masses, 1), out=targets[:, :-1])
        targets[stuck, :-1] = np.where(masses[stuck] > 0, targets[stuck, :-1], present)
        spread = plan.grid._topology.spreader(plan.neighborhood, sigma, with_self=False)
        around = spread(targets, self.rows.workers)

        follow = stuck[around[stuck, -1] > 0]
        means, is_empty = around[follow, :-1] / around[follow, -1:], masses[follow] == 0
        aims = (1 - plan.adjust_ratio) * targets[follow, :-1] + plan.adjust_ratio * means
        sums[follow] = np.where(is_empty, aims, sums[follow])
        masses[follow] += is_empty
        return totals
