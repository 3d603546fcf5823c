"""The minibatch rule."""

import numpy as np

from fastsom.training.batch import BatchRule


class Minibatch(BatchRule):
    """Each node takes the mean of a batch's stochastic steps, but never passes the batch's mean."""

    def _ratios(
        self, totals: np.ndarray, batch_weight: float, sigma: float, rate: float
    ) -> np.ndarray:
        masses = totals[:, -1]
        # The automatic rate is divided by the mean of h, or a large map would barely move.
        return np.minimum(
            1, rate * masses / (masses.mean() if self.plan.is_rate_auto else batch_weight)
        )
