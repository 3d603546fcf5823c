"""Even samples of weighted rows, which do not depend on where the rows live."""

import operator
from typing import Any, NamedTuple

import numpy as np

from fastsom.data.memory import MemorySource
from fastsom.data.source import Source, places_at, stack
from fastsom.search import Searcher


class Request(NamedTuple):
    """A sample's size, and whether a row that is drawn twice may come once, with a weight of 2."""

    size: int
    merges: bool = False


def even_samples(source: Source, *requests: Request) -> list[MemorySource]:
    """Return each sample, or all active rows where those are fewer, in a single pass.

    A weight of 2 gives the same sample as the row given twice.
    """
    sizes = [request.size for request in requests]

    def held(values: Any, weights: np.ndarray | None = None) -> MemorySource:
        weights = None if weights is None or (weights == 1).all() else weights
        return MemorySource(values, weights, source.workers, has_nan=source.has_gaps)

    if source.n_active > max(sizes):
        rows = source.sample(np.concatenate(list(map(_even_shares, sizes))))
        return [
            held(rows[stop - size : stop])
            for size, stop in zip(sizes, np.cumsum(sizes), strict=True)
        ]
    parts, part_weights = zip(*source.reduce(_with_weights, operator.add), strict=True)
    values, weights = stack(parts), np.concatenate(part_weights)

    def draw(size: int, merges: bool) -> MemorySource:
        if source.n_samples <= size:
            return held(values, weights)
        rows = places_at(_even_shares(size), weights.cumsum())
        if not merges:
            return held(values[rows])
        rows, counts = np.unique(rows, return_counts=True)
        return held(values[rows], counts * 1.0)

    return [draw(*request) for request in requests]


def active_rows(block: Searcher, weights: np.ndarray | None) -> Any:
    """Return `Searcher.take` of the rows that have weight."""
    return block.take(slice(None) if weights is None else np.flatnonzero(weights))


def _even_shares(size: int) -> np.ndarray:
    """Return a random share from each of `size` equal parts, which no period in the rows upsets."""
    return (np.arange(size) + np.random.default_rng(0).random(size)) / size


def _with_weights(block: Searcher, weights: np.ndarray | None) -> list[tuple[Any, np.ndarray]]:
    kept = np.ones(len(block)) if weights is None else weights[weights > 0]
    return [(active_rows(block, weights), kept)]
