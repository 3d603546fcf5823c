"""The few rows that lie so far from all others that they would wreck a map.

A node is a mean, and while the neighbourhood is wide every row is part of every node. So a single
mistyped value can drag the whole map away from the data.
"""

import operator
from functools import partial

import numpy as np

from fastsom.data.checks import as_weights
from fastsom.data.source import AS_GIVEN, stack
from fastsom.search import EUCLIDEAN, Metric, Searcher, make_searcher
from fastsom.search.searcher import as_dense
from fastsom.training.summary import Summary

_GAP = 3  # one row is remote at this many times the distance of the next; j rows at j times that
_LEAST_GROUP = 5
_LEAST_ROWS = 10
_ROWS_PER_REMOTE = 20
_MOST_REMOTE = 100
_MOST_ROUNDS = 5  # a value of 1e30 hides one of 9999 until it is gone


def without_remote(data: Summary, metric: Metric) -> Summary:
    """Return `data` with no weight on its remote rows."""
    if metric.is_unit or metric.is_binary or data.n_samples < _LEAST_ROWS:
        return data  # no value counts for more than its row
    most = int(np.clip(data.n_samples // _ROWS_PER_REMOTE, 1, _MOST_REMOTE))
    for _ in range(_MOST_ROUNDS):
        centre = np.nan_to_num(data.observed_mean)
        task = partial(_farthest, centre, most + 1)
        found = data.source.searched_by(AS_GIVEN).reduce(task, np.append)
        distances = np.sort(found)[::-1][: most + 1]
        is_gap = distances[:-1] > _GAP * np.arange(1, len(distances)) * distances[1:]
        limits = distances[:-1][is_gap] / 2
        if len(limits):
            limits = limits[limits > _farthest_group(data, centre, limits[-1])]
        if len(limits) == 0:
            break
        limit = limits[-1]
        rest = Summary(data.source.keeping(partial(_is_within, centre, limit)))
        loses_column = (np.isnan(rest.observed_mean) != np.isnan(data.observed_mean)).any()
        if rest.n_distinct == 1 or loses_column:  # the far rows are all that there is to map
            break
        data = rest
    return data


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


def _distances(centre: np.ndarray, block: Searcher) -> np.ndarray:
    """Return each row's distance to `centre`, or 0 if it has nothing observed."""
    distances = block.distances(centre[None], np.zeros((len(block), 1), np.int32)).ravel()
    return np.nan_to_num(distances, copy=False) if block.has_gaps else distances


def _farthest(
    centre: np.ndarray, count: int, block: Searcher, weights: np.ndarray | None
) -> np.ndarray:
    """Return at least the `count` greatest distances, where a weight of 2 counts as two rows."""
    distances = _distances(centre, block)
    if weights is not None:
        distances, weights = distances[weights > 0], weights[weights > 0]
    if len(distances) == 0:
        return distances
    rows = np.argpartition(distances, max(len(distances) - count, 0))[-count:]
    repeats = 1 if weights is None else weights[rows].clip(1, count).astype(int)
    return np.repeat(distances[rows], repeats)


def _is_within(centre: np.ndarray, limit: float, block: Searcher) -> np.ndarray:
    return _distances(centre, block) <= limit
