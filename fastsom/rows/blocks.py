"""Rows that kernels can read only a block at a time."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastsom.parallel import Workers
from fastsom.rows.base import Measure, Result, Rows
from fastsom.rows.metric import Metric

_BLOCK_VALUES = 2**24

Totals = tuple[np.ndarray, float]


class BlockRows(Rows):
    """The rows of `X`, of which `load` turns a block into `Rows` of its own.

    All else follows from `per_row` and `fold`, which go through the blocks in order, and from
    `_read`, which picks rows. What only a pass over the rows can tell is found on first use.
    """

    def __init__(
        self, X: Any, metric: Metric, workers: Workers, load: Callable[[Any, Metric], Rows]
    ) -> None:
        self.values, self.metric, self.workers, self._load = X, metric, workers, load
        self.n_features, self.dtype = X.shape[1], X.dtype
        self._block_size = max(1, _BLOCK_VALUES // X.shape[1])

    @property
    def blank(self) -> np.ndarray:  # type: ignore[override]
        """See `Rows`."""
        return self._survey[0]

    @property
    def has_gaps(self) -> bool:  # type: ignore[override]
        """See `Rows`."""
        return self._survey[1]

    def per_row(self, task: Callable[[Rows], Any], shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """See `Rows.per_row`."""
        return self.fill(np.empty((len(self), *shape), dtype), task)

    def fill(self, out: np.ndarray, task: Callable[[Rows], Any]) -> np.ndarray:
        """Write `per_row` to `out`, and return that."""
        for part, block in self._blocks():
            out[part] = task(block)
        return out

    def fold(
        self,
        task: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        weights: np.ndarray | None,
        *columns: np.ndarray,
    ) -> Result:
        """See `Rows.fold`."""

        def results() -> Iterator[Result]:
            for part, block in self._blocks():
                own = without_blank(None if weights is None else weights[part], block)
                yield task(block, own, *(column[part] for column in columns))

        return reduce(combine, results())

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        if rows is None:
            return np.asarray(self.per_row(lambda rows: rows.nearest(codebook, k), (k,), np.int32))
        found = np.full((len(self), k), -1, np.int32)
        for members, block in self._picked(rows):
            found[members] = block.nearest(codebook, k)
        return found

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            for rows, block in self._picked(np.arange(first, first + len(nodes))):
                part = slice(rows[0] - first, rows[-1] + 1 - first)
                block.measurer(codebook)(0, nodes[part], out[part])

        return measure

    def distances(self, codebook: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """See `Rows.distances`."""
        return np.concatenate(self.gather(lambda rows, own: rows.distances(codebook, own), nodes))

    def gather(self, task: Callable[..., Result], *columns: np.ndarray) -> list[Result]:
        """Return ``task(rows, *columns)`` of each block."""
        return self.fold(lambda rows, _, *own: [task(rows, *own)], operator.add, None, *columns)

    def totals(
        self, codebook: np.ndarray, weights: np.ndarray | None, batch: np.ndarray | None
    ) -> Totals:
        """See `Rows.totals`."""
        task = partial(_totals, codebook, self.has_gaps)
        if batch is None:
            return self.fold(task, add_totals, weights)
        parts = self.in_memory(batch, weights)
        return reduce(add_totals, (task(block, own) for block, own, _ in parts))

    def take(self, rows: np.ndarray | slice) -> Any:
        """See `Rows.take`."""
        values = self._read(
            np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        )
        return self._load(values, self.metric).values if self.metric.is_unit else values

    def in_memory(
        self, rows: np.ndarray, weights: np.ndarray | None
    ) -> Iterator[tuple[Rows, np.ndarray | None, np.ndarray]]:
        """See `Rows.in_memory`."""
        for members, block in self._picked(rows):
            yield block, None if weights is None else weights[members], block.placeable

    @cached_property
    def _survey(self) -> tuple[np.ndarray, bool]:
        """The blank rows, and whether there are gaps."""
        if sparse.issparse(self.values) and not self.metric.is_unit:
            return np.empty(0, np.intp), False
        facts = self.gather(lambda rows: (len(rows), rows.blank, rows.has_gaps))
        sizes, blanks, gaps = zip(*facts, strict=True)
        firsts = np.cumsum([0, *sizes[:-1]])
        return np.concatenate(list(map(np.add, firsts, blanks))), any(gaps)

    @property
    def _values_per_row(self) -> float:
        return self.n_features

    def _read(self, rows: np.ndarray) -> Any:
        """Return the values of some rows, as `load` takes them."""
        return self.values[rows]

    def _parts(self) -> list[slice]:
        size = self._block_size
        return [slice(first, min(first + size, len(self))) for first in range(0, len(self), size)]

    def _blocks(self) -> Iterator[tuple[slice, Rows]]:
        for part in self._parts():
            yield part, self._load(self.values[part], self.metric)

    def _picked(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Rows]]:
        for first in range(0, len(rows), self._block_size):
            members = rows[first : first + self._block_size]
            yield members, self._load(self._read(members), self.metric)


def without_blank(weights: np.ndarray | None, block: Rows) -> np.ndarray | None:
    """Return a block's weights, with zero for its blank rows."""
    if len(block.blank) == 0:
        return weights
    weights = np.ones(len(block)) if weights is None else weights.copy()
    weights[block.blank] = 0
    return weights


def stack(parts: Sequence[Any]) -> Any:
    """Put arrays of rows one below the other. The result is sparse if all are."""
    if len(parts) == 1:
        return parts[0]
    if all(map(sparse.issparse, parts)):
        return sparse.vstack(parts, format="csr")
    return np.concatenate([part.toarray() if sparse.issparse(part) else part for part in parts])


def by_group(groups: np.ndarray, pick: Callable[[dict[int, np.ndarray]], Sequence[Any]]) -> Any:
    """Return a row for each entry of `groups`, fetched group by group.

    `pick` gets the entries' positions by ascending group, and returns each group's rows.
    """
    order = np.argsort(groups, kind="stable")
    numbers, firsts = np.unique(groups[order], return_index=True)
    members = dict(zip(numbers.tolist(), np.split(order, firsts[1:]), strict=True))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return stack(pick(members))[places]


def _totals(codebook: np.ndarray, has_gaps: bool, block: Rows, weights: Any) -> Totals:
    totals, error = block.totals(codebook, weights, None)
    if has_gaps and not block.has_gaps:  # here each feature has the node's whole mass
        totals = np.hstack([totals, np.repeat(totals[:, -1:], block.n_features, axis=1)])
    return totals, error


def add_totals(first: Totals, second: Totals) -> Totals:
    """Add up two results of `Rows.totals`."""
    return first[0] + second[0], first[1] + second[1]
