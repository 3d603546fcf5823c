"""Epochs over a sample of the rows.

While the neighbourhood is wide, a node is the mean of a large share of the data, which a sample
gives as well. So the samples grow as the neighbourhood narrows, and the last epoch reads all rows.
All samples come from one *pool* in memory, which takes a single pass over a file.
"""

from typing import NamedTuple

import numpy as np

from fastsom.data import MemorySource, Source
from fastsom.data.source import places_at
from fastsom.grid.topology import Spreader
from fastsom.parallel import Workers
from fastsom.training.plan import LARGE_MAP, MOST_UNSAMPLED, Plan
from fastsom.training.settings import Settings
from fastsom.training.summary import Summary

_LEAST_ROWS, _LEAST_POOL = 2048, 8192
# The noise in a node's mean grows with the features, so wider rows need more for each node.
_LOG_WIDTHS, _ROWS_PER_NODE = np.log([3, 32, 400]), (20, 32, 56)
_LEAST_SHARE, _MOST_SHARE = 0.25, 0.7  # of the rows
_AMPLE_ROWS = 2**15  # the most for a map of few nodes, where small groups would else go unseen
_MOST_VALUES = 10**8
_NARROW_MASS = 2.3  # the sum of h at the default last sigma, where the whole pool is read


class Rows(NamedTuple):
    """What `Source.totals` reads in one update, and the weight that each of its rows stands for."""

    source: Source
    members: np.ndarray | None
    gain: float = 1.0


def pool_size(source: Source, settings: Settings, n_nodes: int) -> int:
    """Return the size of the largest sample, or 0 if every epoch reads the source."""
    if not settings.takes_samples or (settings.metric.is_centred and source.is_sparse):
        return 0  # centred rows would be dense
    n_rows, room = source.n_samples, _MOST_VALUES // (1 if source.is_sparse else source.n_features)
    if n_rows <= MOST_UNSAMPLED:  # the pool then only spares reading a file in each epoch
        return MOST_UNSAMPLED if n_rows <= room else 0
    if min(max(n_nodes * _ROWS_PER_NODE[0], _LEAST_POOL), n_rows) > room:
        return 0
    needed = n_nodes * np.interp(np.log(source.n_features), _LOG_WIDTHS, _ROWS_PER_NODE)
    ample = min(_LEAST_SHARE * n_rows, max(1.5 * needed, _AMPLE_ROWS))
    if n_nodes < LARGE_MAP:  # it comes to rest on the pool, and so needs more
        ample = _AMPLE_ROWS
    wanted = max(min(needed, _MOST_SHARE * n_rows), ample)
    return int(max(min(wanted, room), _LEAST_POOL))


class Samples:
    """The rows for each epoch of a full-batch run, from a summary's pool.

    For the trial of a start, the pool stands in for all rows.
    """

    def __init__(self, data: Summary, plan: Plan, is_trial: bool) -> None:
        self._pool, self._plan, self._total_weight = data.pool, plan, data.total_weight
        self._most = int(min(data.pool_size, data.n_samples))
        is_whole = data.n_samples <= data.pool_size
        if plan.leave_one_out:  # its memory has an entry for each of the source's rows
            is_whole = is_whole and len(data.pool) == len(data.source)
        source = data.pool if is_whole or is_trial else data.source
        self.all_rows = Rows(source, source.full_batch, data.total_weight / source.total_weight)

    def for_epoch(self, number: int, spreader: Spreader) -> Rows:
        """Return enough rows for an epoch that spreads its totals so."""
        pool, most = self._pool, self._most
        if not self._plan.is_sampled:
            return self.all_rows
        mass = spreader(np.ones((len(self._plan.grid), 1)), Workers(1)).mean()
        size = max(int(most * _NARROW_MASS / mass), _LEAST_ROWS)
        # Few rows of a small sample were in the last one, so there is none to leave out.
        if self._plan.leave_one_out and 4 * size > most:
            return self.all_rows
        if 1.2 * size > most:  # picking rows would save next to nothing
            return Rows(pool, pool.full_batch, self._total_weight / pool.total_weight)
        edges = np.arange(size + 1) * most // size
        steps = np.random.default_rng(number).random(size) * np.diff(edges)
        members = edges[:-1].astype(np.int32) + steps.astype(np.int32)
        if pool.weights is None:
            return Rows(pool, members, self._total_weight / size)
        members = places_at((members + 0.5) / most, np.cumsum(pool.weights))
        drawn = MemorySource.around(pool.searcher, np.bincount(members, minlength=len(pool)) * 1.0)
        return Rows(drawn, drawn.active, self._total_weight / size)
