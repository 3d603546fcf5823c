"""The state of one training run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastsom.data import MemorySource, Source
from fastsom.grid.topology import Spreader
from fastsom.training.codebook import Codebook
from fastsom.training.plan import Plan
from fastsom.training.sampling import Rows, Samples

History = dict[str, np.ndarray]

HISTORY = ("shift", "quantization_error", "sigma", "learning_rate")
_ORDERS_AT_ONCE = 2**16  # entries; small data draws the orders of many epochs in one call


@dataclass
class Run:
    """What an update rule reads and moves, and what `on_epoch` is shown.

    A resumed run draws the row orders of its earlier epochs again. All else that a rule needs from
    them, besides the codebook, belongs in `memory`, which a checkpoint holds.
    """

    source: Source
    codebook: Codebook
    plan: Plan
    rng: np.random.Generator
    samples: Samples | None = None  # if early epochs read only some of the rows
    scatter_rows: MemorySource | None = None  # a few, if the map is to keep their `Scatter`
    shifts: list[float] = field(default_factory=list)
    error_sums: list[float] = field(default_factory=list)
    memory: dict[str, Any] = field(default_factory=dict)
    is_stopped: bool = False  # by `on_epoch`

    @property
    def n_epochs(self) -> int:
        """The number of epochs run so far."""
        return len(self.shifts)

    @property
    def is_done(self) -> bool:
        """Whether the epochs are used up, or the nodes have come to rest at the last sigma."""
        lag = self.plan.is_sampled  # one more epoch then reads all rows
        return self.n_epochs >= self.plan.n_epochs or self._was_at_rest(self.n_epochs - lag)

    @property
    def all_rows(self) -> Source:
        """The source, or a copy of it in memory."""
        return self.source if self.samples is None else self.samples.all_rows.source

    def next_rows(self, members: np.ndarray | None, spreader: Spreader | None) -> Rows:
        """Return what an update reads: its `members`, unless the run has `samples`."""
        if self.samples is None or spreader is None:
            return Rows(self.source, members)
        is_last = self.n_epochs + 1 == self.plan.n_epochs or self._was_at_rest(self.n_epochs)
        return self.samples.all_rows if is_last else self.samples.for_epoch(self.n_epochs, spreader)

    def _was_at_rest(self, n_epochs: int) -> bool:
        is_steady = n_epochs > self.plan.first_steady_epoch
        return is_steady and self.shifts[n_epochs - 1] < self.plan.least_shift

    @property
    def history(self) -> History:
        """One entry for each epoch so far; sigma and the learning rate as the epoch began."""
        errors = np.array(self.error_sums) / self.source.total_weight
        sigmas, rates = self.plan.sigmas[: self.n_epochs, 0], self.plan.rates[: self.n_epochs, 0]
        return dict(zip(HISTORY, map(np.array, (self.shifts, errors, sigmas, rates)), strict=True))

    def end_epoch(self, error_sum: float) -> None:
        """Record an epoch, with the weighted sum of its rows' distances to their BMUs."""
        self.error_sums.append(error_sum)
        self.shifts.append(self.codebook.end_epoch())

    def orders(self) -> Iterator[np.ndarray]:
        """Yield the active rows in each epoch's order, from the first epoch on."""
        source = self.source.in_any_order(self.plan.algorithm)
        while not self.plan.shuffle:
            yield source.active
        count = max(1, min(_ORDERS_AT_ONCE // source.n_active, self.plan.n_epochs))
        while True:
            yield from source.shuffled(count, self.rng)

    def labels_and_hits(self) -> tuple[Any, np.ndarray]:
        """Return each row's BMU, and the weight that each node wins."""
        return self.source.labels_and_hits(self.codebook.bmu_finder(), len(self.plan.grid))
