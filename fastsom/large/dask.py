"""Rows in a Dask array or data frame.

Each block is one task on one thread, so the active scheduler alone decides how many run at once.
A pass sends each block a function, which holds the codebook, and gets back one combined result.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.base import BaseEstimator

from fastsom.large.rows import LargeRows, Layout
from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.base import Result, count_hits
from fastsom.rows.blocks import by_group, without_blank
from fastsom.validation import as_numbers, as_weights

_FAN_IN = 8
_PICKED_VALUES = 2**24


class _Facts(NamedTuple):
    """What a first pass learns about a block."""

    n_rows: int = 0
    n_active: int = 0
    weight: float = 0.0
    has_gaps: bool = False


class _Notes:
    """A block's facts, and what its last search left, which stays on that search's worker.

    Tasks change the latter in place, which Dask does not expect. That is safe, because they are
    only hints: stale or lost ones make a search slower, and never change its result.
    """

    def __init__(self, facts: _Facts) -> None:
        self.facts, self.winners = facts, np.empty(0, np.int32)
        self.lessons: dict = {}

    def __reduce__(self) -> tuple:
        return _Notes, (self.facts,)


class _Job(NamedTuple):
    """A `task` for each block, with all that it takes to open one.

    It travels inside each call. As an input of its own, it would draw blocks to its worker.
    """

    task: Callable[..., Any]
    layout: Layout
    metric: Metric

    def run(self, number: int, block: Any, weights: Any, notes: _Notes | None, *rest: Any) -> Any:
        """Return ``task(rows, weights, *rest)``, or None for an empty block."""
        weights = None if weights is None else _checked_weights(weights, block.shape[0], number)
        if block.shape[0] == 0:
            return None
        block = block.tocsr() if hasattr(type(block), "tocsr") else block
        try:
            values, has_gaps = self.layout.check(block)
        except ValueError as error:
            raise ValueError(f"In block {number} of X: {error}") from None
        rows = make_rows(values, self.metric, Workers(1), has_gaps, notes is not None)
        if notes is None:
            return self.task(rows, without_blank(weights, rows), *rest)
        is_known = len(notes.winners) == len(rows)
        winners = notes.winners.copy() if is_known else np.full(len(rows), -1, np.int32)
        winners[rows.blank] = -1
        rows.carry_on(winners, notes.lessons)
        result = self.task(rows, without_blank(weights, rows), *rest)
        notes.winners = winners
        return result

    def run_or(self, empty: Any, number: int, block: Any) -> Any:
        """Return `run` without weights, or `empty`."""
        return self.run(number, block, None, None) if block.shape[0] else empty

    def take_notes(self, number: int, block: Any, weights: Any) -> _Notes:
        """Return notes of the facts that the task finds."""
        return _Notes(self.run(number, block, weights, None) or _Facts())


class DaskRows(LargeRows):
    """The rows of dense or sparse blocks, which may be empty, and whose sizes may be unknown."""

    def __init__(
        self,
        estimator: BaseEstimator,
        X: Any,
        metric: Metric,
        workers: Workers,
        reset: bool,
        is_repeated: bool,
    ) -> None:
        super().__init__(estimator, X, _example(X), metric, workers, reset)
        self._inputs, self._sizes = _split(X)
        self._weights: Sequence[Any] = [None] * len(self._inputs)
        self._is_repeated, self._block_size = is_repeated, max(1, _PICKED_VALUES // self.n_features)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @cached_property
    def has_gaps(self) -> bool:  # type: ignore[override]
        """See `Rows`."""
        return any(facts.has_gaps for facts in self._facts)

    def check_training(self, algorithm: str, batch_size: int | None, weights: Any) -> None:
        """See `LargeRows.check_training`."""
        if algorithm != "cmeans" or batch_size is not None:
            setting = f"algorithm={algorithm!r}" if batch_size is None else "batch_size"
            raise ValueError(
                f"{setting} moves the nodes after every few rows, which Dask's workers cannot do "
                "side by side. Use algorithm='cmeans' without a batch_size, or pass the blocks to "
                "partial_fit one by one."
            )
        super().check_training(algorithm, batch_size, weights)

    def weigh(self, sample_weight: Any) -> None:
        """Keep the weights with their blocks. They may be lazy too."""
        if sample_weight is None:
            return
        if not dask.is_dask_collection(sample_weight):
            sample_weight = as_numbers(sample_weight, "sample_weight")
            if sample_weight.ndim == 0:
                sample_weight = da.full(len(self), sample_weight)
        if sample_weight.ndim != 1:
            raise ValueError("sample_weight must have one dimension, with a weight for each row.")
        if isinstance(sample_weight, np.ndarray) or not _has_unknown_size(sample_weight):
            if len(sample_weight) != len(self):
                raise ValueError(
                    f"sample_weight has {len(sample_weight):,} entries, but X has {len(self):,} "
                    "rows. Pass a weight for each row."
                )
            sample_weight = da.asarray(sample_weight).rechunk((tuple(np.diff(self._firsts)),))
        self._weights = _split(sample_weight)[0]
        if len(self._weights) != len(self._inputs):
            raise ValueError(
                f"sample_weight has {len(self._weights)} blocks of unknown size, but X has "
                f"{len(self._inputs)}. Give both the same blocks."
            )
        for name in ("_notes", "_facts"):
            vars(self).pop(name, None)

    def count(self, weights: np.ndarray | None) -> int:
        """See `Rows.count`."""
        return sum(facts.n_active for facts in self._facts)

    def total_weight(self, weights: np.ndarray | None) -> float:
        """See `Rows.total_weight`."""
        return math.fsum(facts.weight for facts in self._facts)

    def per_row(
        self, task: Callable[[Rows], Any], shape: tuple[int, ...], dtype: DTypeLike
    ) -> da.Array:
        """Return a lazy array with the blocks of X."""
        return self._lazy(task, np.empty((0, *shape), dtype))

    def per_value(self, task: Callable[[Rows], Any]) -> da.Array:
        """See `LargeRows.per_value`."""
        empty = np.empty((0, self.n_features), self.dtype)
        if isinstance(self.values, da.Array) and hasattr(self.values._meta, "tocsr"):
            empty = sparse.csr_array(empty)
        return self._lazy(task, empty)

    def fold(
        self,
        task: Callable[..., Result],
        combine: Callable[[Result, Result], Result],
        weights: np.ndarray | None,
        *columns: np.ndarray,
    ) -> Result:
        """See `Rows.fold`. Results are combined in a tree whose shape depends on X alone."""
        run = delayed(self._job(task).run)
        notes = self._notes if self._is_repeated else [None] * len(self._inputs)
        own = self._weights if weights is None else self._cut(weights)
        inputs = zip(self._inputs, own, notes, *map(self._cut, columns), strict=True)
        calls = [run(number, *rest) for number, rest in enumerate(inputs)]
        combiner = delayed(partial(_combine, combine))
        while len(calls) > 1:
            calls = [combiner(*calls[at : at + _FAN_IN]) for at in range(0, len(calls), _FAN_IN)]
        if (result := calls[0].compute()) is None:
            raise ValueError("X has no rows. Pass at least one.")
        return result

    def labels_and_hits(
        self, codebook: np.ndarray, weights: np.ndarray | None
    ) -> tuple[da.Array, np.ndarray]:
        """See `LargeRows.labels_and_hits`. The labels are lazy, and heed no later change."""
        nodes = codebook.copy()
        labels = self.per_row(operator.methodcaller("winners", nodes), (), np.int32)
        return labels, self.fold(partial(count_hits, nodes), np.add, weights)

    def at_shares(self, shares: np.ndarray, weights: np.ndarray | None) -> Any:
        """See `Rows.at_shares`. Each block sends only the rows that fall to it."""
        masses = np.array([facts.weight for facts in self._facts])
        ends = np.cumsum(masses)
        marks = np.minimum(shares * ends[-1], np.nextafter(ends[-1], 0))
        numbers = np.searchsorted(ends, marks, side="right")
        shares = np.maximum(marks - (ends - masses)[numbers], 0) / masses[numbers]
        return self._pick(lambda rows, own, at: rows.at_shares(at, own), numbers, shares)

    def _read(self, rows: np.ndarray) -> Any:
        numbers = np.searchsorted(self._firsts, rows, side="right") - 1
        return self._pick(lambda rows, _, at: rows.take(at), numbers, rows - self._firsts[numbers])

    def _pick(self, task: Callable[..., Any], numbers: np.ndarray, places: np.ndarray) -> Any:
        """Return the rows that `task` takes from some `places` in the blocks of these `numbers`."""
        run, blocks, weights = delayed(self._job(task).run), self._inputs, self._weights

        def pick(members: dict[int, np.ndarray]) -> tuple:
            calls = [run(n, blocks[n], weights[n], None, places[at]) for n, at in members.items()]
            return dask.compute(*calls)

        return by_group(numbers, pick)

    @cached_property
    def _notes(self) -> Sequence[Delayed]:
        """Each block's notes, which take shape and stay where the block is."""
        take_notes, numbers = delayed(self._job(_survey).take_notes), range(len(self._inputs))
        return dask.persist(*map(take_notes, numbers, self._inputs, self._weights))

    @cached_property
    def _facts(self) -> Sequence[_Facts]:
        return [notes.facts for notes in dask.compute(*self._notes)]

    @cached_property
    def _firsts(self) -> np.ndarray:
        """Each block's first row, and then the number of rows."""
        is_known = not np.isnan(self._sizes).any()
        return np.cumsum([0, *(self._sizes if is_known else (f.n_rows for f in self._facts))])

    def _cut(self, column: np.ndarray) -> list[np.ndarray]:
        return np.split(column, self._firsts[1:-1])

    def _job(self, task: Callable[..., Any]) -> _Job:
        return _Job(task, self._layout, self.metric)

    def _lazy(self, task: Callable[[Rows], Any], empty: Any) -> da.Array:
        run, parts = delayed(self._job(lambda rows, _: task(rows)).run_or), []
        for number, (block, size) in enumerate(zip(self._inputs, self._sizes, strict=True)):
            part = run(empty, number, block)
            parts.append(da.from_delayed(part, (size, *empty.shape[1:]), meta=empty))
        return da.concatenate(parts)


def _survey(rows: Rows, weights: np.ndarray | None) -> _Facts:
    return _Facts(len(rows), rows.count(weights), rows.total_weight(weights), rows.has_gaps)


def _combine(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(combine, present) if present else None


def _example(X: Any) -> Any:
    """Return a row or two of made-up values, with the columns and the types of `X`."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions. Reshape it.")
    if not isinstance(X, da.Array):
        from dask.dataframe.utils import meta_nonempty  # needs pandas

        return meta_nonempty(X._meta)
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns. Call X.compute_chunk_sizes() first.")
    return np.zeros((1, X.shape[1]), X.dtype)


def _has_unknown_size(X: Any) -> bool:
    return not isinstance(X, da.Array) or math.isnan(X.shape[0])


def _split(X: Any) -> tuple[list[Delayed], tuple[float, ...]]:
    """Return blocks of whole rows, and their sizes or NaN."""
    if not isinstance(X, da.Array):
        blocks = X.to_delayed()
        return blocks, (math.nan,) * len(blocks)
    if X.ndim == 2 and X.numblocks[1] > 1:
        X = X.rechunk({1: -1} if _has_unknown_size(X) else {0: "auto", 1: -1})
    return list(X.to_delayed().ravel()), X.chunks[0]


def _checked_weights(weights: Any, n_rows: int, number: int) -> np.ndarray:
    if len(weights) != n_rows:
        raise ValueError(
            f"Block {number} has {n_rows:,} rows in X, but {len(weights):,} in sample_weight. "
            "Give both the same blocks."
        )
    try:
        return as_weights(weights, n_rows)
    except ValueError as error:
        raise ValueError(f"In block {number}: {error}") from None
