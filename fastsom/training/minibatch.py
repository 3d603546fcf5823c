"""The minibatch rule."""

from collections.abc import Iterator

import numpy as np

from fastsom.training.batch import blend, epochs_of_batches, spread
from fastsom.training.run import Run


def minibatch(run: Run) -> Iterator[float]:
    """Move each node by the mean of a batch's stochastic steps, but never past the batch's mean."""
    for batches in epochs_of_batches(run):
        error = 0.0
        for batch in batches:
            totals = run.codebook.totals(run.source, batch.rows, None)
            batch_weight, error = totals.table[:, -1].sum(), error + totals.error
            totals = spread(run, totals, batch)
            # The automatic rate is divided by the mean of h, or a large map would barely move.
            divisor = totals.table[:, -1].mean() if run.plan.is_rate_auto else batch_weight
            blend(run, totals, np.minimum(1, batch.rate * totals.masses / divisor), batch)
        yield error
