"""The minibatch rule."""

import numpy as np

from fastsom.training.batch import BatchRule


class Minibatch(BatchRule):
    """Each node takes the mean of a batch's stochastic steps, but never passes the batch's mean."""

    def _aim(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        # The automatic rate is divided by the mean of h, or a large map would barely move.
        divisor = totals[:, -1].mean() if self.plan.is_rate_auto else batch_weight
        return totals, np.minimum(1, rate * self.nodes.split(totals)[1] / divisor)
