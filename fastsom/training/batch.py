"""What cmeans and minibatch share: batches, spreading their totals over the grid, and blending."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from fastsom.grid.topology import Spreader
from fastsom.search.searcher import Totals
from fastsom.training.run import Run


class Batch(NamedTuple):
    """The rows of one update, as `Source.totals` takes them, and its stage of the schedules."""

    rows: np.ndarray | None
    sigma: float
    rate: float
    spreader: Spreader | None  # None without a neighbourhood
    ends_epoch: bool


class Step(NamedTuple):
    """What an update made of each node: `kept` times itself, plus `gains` times its sum."""

    kept: np.ndarray
    gains: np.ndarray


def epochs_of_batches(run: Run) -> Iterator[Iterator[Batch]]:
    """Yield the batches of each epoch that is still to run."""
    plan = run.plan
    spreader = lru_cache(1)(
        partial(plan.grid._topology.spreader, plan.neighborhood, with_self=True)
    )

    def batches(sigmas: np.ndarray, rates: np.ndarray, members: list) -> Iterator[Batch]:
        for number, rows in enumerate(members):
            stage = number * len(sigmas) // len(members)
            spread = spreader(sigmas[stage]) if plan.neighborhood.last_ring > 0 else None
            yield Batch(rows, sigmas[stage], rates[stage], spread, number == len(members) - 1)

    return islice(map(batches, plan.sigmas, plan.rates, _rows_by_epoch(run)), run.n_epochs, None)


def spread(run: Run, totals: Totals, batch: Batch) -> Totals:
    """Give each node the totals of all BMUs, weighted by the neighbourhood function."""
    if batch.spreader is None:
        return totals
    return replace(totals, table=batch.spreader(totals.table, run.source.workers))


def blend(run: Run, totals: Totals, ratios: np.ndarray | float, batch: Batch) -> Step:
    """Move each node `ratios` of the way to the mean of its totals."""
    masses, inertia = totals.masses, run.plan.inertia
    ratios = np.where(masses > 0, ratios, 0.0)
    if inertia is not None:
        ratios = np.minimum(ratios, masses / np.maximum(masses + inertia[:, None], 1e-300))
    gains = ratios / np.where(masses > 0, masses, 1)
    lengths = run.codebook.blend(totals, 1 - ratios, gains, batch.ends_epoch)
    return Step((1 - ratios[:, 0]) / lengths, gains[:, 0] / lengths)


def _rows_by_epoch(run: Run) -> Iterator[list]:
    """Yield the rows of each batch, epoch by epoch from the first on."""
    size, n_active = run.plan.batch_size, run.source.n_active
    while size >= n_active:
        yield [run.source.full_batch]
    while run.plan.n_dealt > 1:
        yield _deal(run, run.plan.n_dealt)
    for order in run.orders():
        yield [order[first : first + size] for first in range(0, n_active, size)]


def _deal(run: Run, n_batches: int) -> list[np.ndarray]:
    """Deal short stretches of rows to the batches in turn, each round from a random batch on.

    Unlike a shuffle, this lets a batch be read in memory order.
    """
    source = run.source.in_any_order(run.plan.algorithm)
    n_active = source.n_active
    stretch = np.arange(min(1 + n_active // (1024 * n_batches), 64), dtype=np.int32)
    rounds = np.arange(0, n_active, n_batches * len(stretch), dtype=np.int32)[:, None]
    turns = run.rng.integers(n_batches, size=rounds.shape, dtype=np.int32)
    dealt = [
        (rounds + (turns + batch) % n_batches * len(stretch) + stretch).ravel()
        for batch in range(n_batches)
    ]
    dealt = [rows[: np.searchsorted(rows, np.int32(n_active))] for rows in dealt]
    return dealt if n_active == len(source) else [source.active[rows] for rows in dealt]
