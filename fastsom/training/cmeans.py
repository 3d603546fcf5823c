"""The cmeans rule, which the field calls the batch map, or batch SOM."""

from collections.abc import Iterator

import numpy as np

from fastsom.search.searcher import Totals
from fastsom.training.batch import blend, epochs_of_batches, spread
from fastsom.training.leave_one_out import LeaveOneOut
from fastsom.training.run import Run


def cmeans(run: Run) -> Iterator[float]:
    """Move each node to the mean of the rows, weighted by its nearness to their BMUs."""
    plan = run.plan
    shares = LeaveOneOut(run) if plan.leave_one_out else None
    # With several batches, the automatic rate keeps a running mean, so none erases the last.
    is_running_mean = plan.is_rate_auto and plan.batch_size < run.source.n_active
    for batches in epochs_of_batches(run):
        error, mass_so_far = 0.0, np.zeros(1)
        for batch in batches:
            source, rows, gain = chosen = run.next_rows(batch.rows, batch.spreader)
            is_whole = run.samples is None or chosen is run.samples.all_rows
            leaves_out = is_whole and run.n_epochs < plan.n_epochs - 2
            matches = shares.match() if shares and leaves_out else None
            totals = run.codebook.totals(source, None if matches else rows, matches)
            error += gain * totals.error
            totals = spread(run, totals, batch)
            if is_running_mean:
                mass_so_far = mass_so_far + totals.masses
                blend(run, totals, totals.masses / np.maximum(mass_so_far, plan.row_weight), batch)
                continue
            step = blend(run, _with_stuck_nodes(run, totals, batch.sigma), batch.rate, batch)
            if shares and matches:
                shares.remember(matches.nodes, batch, step)
        yield error


def _with_stuck_nodes(run: Run, totals: Totals, sigma: float) -> Totals:
    """Give each node that no row pulls a target towards the mean of its neighbours' targets."""
    plan = run.plan
    if plan.adjust_ratio == 0 or plan.neighborhood.last_ring == 0 or totals.masses.all():
        return totals
    stuck = np.flatnonzero(~totals.masses.all(axis=1))
    totals, present = run.codebook.admit(totals, stuck)
    sums, masses = totals.sums, totals.masses
    targets = np.ones((len(sums), sums.shape[1] + 1))
    np.divide(sums, np.where(masses > 0, masses, 1), out=targets[:, :-1])
    targets[stuck, :-1] = np.where(masses[stuck] > 0, targets[stuck, :-1], present)
    spreader = plan.grid._topology.spreader(plan.neighborhood, sigma, with_self=False)
    around = spreader(targets, run.source.workers)

    follow = stuck[around[stuck, -1] > 0]
    means, is_empty = around[follow, :-1] / around[follow, -1:], masses[follow] == 0
    aims = (1 - plan.adjust_ratio) * targets[follow, :-1] + plan.adjust_ratio * means
    sums[follow] = np.where(is_empty, aims, sums[follow])
    masses[follow] += is_empty
    return totals
