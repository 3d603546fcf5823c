"""The few rows that lie so far from all others that they would wreck a map.

A node is a mean, and while the neighbourhood is wide every row is part of every node. So a single
mistyped value can drag the whole map away from the data.
"""

import operator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from fastsom.data.checks import as_weights
from fastsom.data.source import AS_GIVEN, Source, stack
from fastsom.search import EUCLIDEAN, Metric, Searcher, make_searcher
from fastsom.search.frame import median_row
from fastsom.search.searcher import as_dense
from fastsom.training.summary import Summary

_GAP = 3  # one row is remote at this many times the distance of the next; j rows at j times that
_LEAST_GROUP = 5
_LEAST_ROWS = 10
_ROWS_PER_REMOTE = 20
_MOST_REMOTE = 100
_CHUNK_ROWS = 2**16  # measured at a time, to take little memory
_MOST_ROUNDS = 5  # a value of 1e30 hides one of 9999 until it is gone


class Outline(NamedTuple):
    """Each block's middle, and how far from it the block's farthest rows lie.

    The first pass over a file can find these, before the data's mean is known. They nearly always
    show that no row is remote, which spares a pass.
    """

    blocks: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, source: Source) -> Self:
        """Go over the rows once."""
        return cls(source.reduce(_outline, operator.add))

    def may_have_remote(self, data: Summary) -> bool:
        """Return whether the greatest distances from the mean could have a gap."""
        centre, lows, highs = np.nan_to_num(data.observed_mean), [], []
        for middle, distances in self.blocks:
            shift = np.linalg.norm(middle - centre)
            if data.source.has_gaps:  # a row may have only the feature in which they differ most
                shift = abs(middle - centre).max() * np.sqrt(len(centre))
            lows.append((distances - shift).clip(0))
            highs.append(distances + shift)
        count = _most_remote(data) + 1
        high, low = (_greatest(np.concatenate(it), count) for it in (highs, lows))
        if _gaps(high, low).any() and data.n_active > count:  # the sample may raise the lows
            rows = make_searcher(EUCLIDEAN, data.sample, data.source.workers, data.source.has_gaps)
            sampled = _greatest(np.unique(_distances(centre, rows)), count)
            low[: len(sampled)] = np.maximum(low[: len(sampled)], sampled)
        return bool(_gaps(high, low).any())


def can_be_remote(metric: Metric) -> bool:
    """Return whether one value can count for more than its row."""
    return not (metric.is_unit or metric.is_binary)


def without_remote(data: Summary, metric: Metric) -> Summary:
    """Return `data` with no weight on its remote rows."""
    if not can_be_remote(metric) or data.n_samples < _LEAST_ROWS:
        return data
    count = _most_remote(data) + 1
    for _ in range(_MOST_ROUNDS):
        centre = np.nan_to_num(data.observed_mean)
        task = partial(_farthest, centre, count)
        found = data.source.searched_by(AS_GIVEN).reduce(task, np.append)
        distances = _greatest(found, count)
        limits = distances[:-1][_gaps(distances, distances)] / 2
        if len(limits):
            limits = limits[limits > _farthest_group(data, centre, limits[-1])]
        if len(limits) == 0:
            break
        limit = limits[-1]
        rest = data.of(data.source.keeping(partial(_is_within, centre, limit)))
        loses_column = (np.isnan(rest.observed_mean) != np.isnan(data.observed_mean)).any()
        if rest.n_distinct == 1 or loses_column:  # the far rows are all that there is to map
            break
        data = rest
    return data


def _most_remote(data: Summary) -> int:
    return int(np.clip(data.n_samples // _ROWS_PER_REMOTE, 1, _MOST_REMOTE))


def _greatest(distances: np.ndarray, count: int) -> np.ndarray:
    return np.sort(distances)[::-1][:count]


def _gaps(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Return which of some falling distances lie far beyond the next of the `inner` ones."""
    return outer[:-1] > _GAP * np.arange(1, len(outer)) * inner[1:]


def _outline(block: Searcher, weights: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
    rows = make_searcher(EUCLIDEAN, block.values, block.workers, block.has_gaps)
    X = block.values
    middle = X.mean(axis=0) if sparse.issparse(X) else median_row(X)
    return [(middle, _farthest(middle, _MOST_REMOTE + 1, rows, weights))]


def _farthest_group(data: Summary, centre: np.ndarray, limit: float) -> float:
    """Return how far out, beyond `limit`, several rows lie together, or 0. Those are no mistake."""
    source = data.source.searched_by(AS_GIVEN)
    parts = source.reduce(partial(_beyond, centre, limit), operator.add)
    rows, distances, repeats = map(stack, zip(*parts, strict=True))
    far = make_searcher(EUCLIDEAN, rows, source.workers, data.source.has_gaps)
    nodes = as_dense(rows)
    is_near = far.all_distances(np.where(np.isnan(nodes), centre, nodes)) < distances[:, None] / 2
    return float(distances[is_near @ repeats >= _LEAST_GROUP].max(initial=0))


def _beyond(
    centre: np.ndarray, limit: float, block: Searcher, weights: np.ndarray | None
) -> list[tuple]:
    distances, weights = _distances(centre, block), as_weights(weights, len(block))
    rows = np.flatnonzero((distances > limit) & (weights > 0))
    return [(block.take(rows), distances[rows], weights[rows].clip(1))]


def _distances(centre: np.ndarray, block: Searcher, rows: np.ndarray | None = None) -> np.ndarray:
    """Return each row's distance to `centre`, or 0 if it has nothing observed."""
    node = centre[None].astype(block.dtype)
    distances = block.distances(
        node, np.zeros((len(block if rows is None else rows), 1), np.int32), rows
    ).ravel()
    return np.nan_to_num(distances, copy=False) if block.has_gaps else distances


def _farthest(
    centre: np.ndarray, count: int, block: Searcher, weights: np.ndarray | None
) -> np.ndarray:
    """Return at least the `count` greatest distances, where a weight of 2 counts as two rows."""
    found = np.empty(0)
    for first in range(0, len(block), _CHUNK_ROWS):
        rows = np.arange(first, min(first + _CHUNK_ROWS, len(block)), dtype=np.int32)
        rows = rows if weights is None else rows[weights[rows] > 0]  # blank rows have none
        distances = _distances(centre, block, rows)
        far = np.argpartition(distances, max(len(rows) - count, 0))[-count:] if len(rows) else rows
        repeats = 1 if weights is None else weights[rows[far]].clip(1, count).astype(int)
        found = np.append(found, np.repeat(distances[far], repeats))
    return found


def _is_within(centre: np.ndarray, limit: float, block: Searcher) -> np.ndarray:
    return _distances(centre, block) <= limit
