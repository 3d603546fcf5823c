"""Rows in a Dask array or data frame.

Each block is one task on one thread, so the active scheduler alone decides how many run at once.
A pass sends each block a function, which holds the codebook, and gets back one combined result.
"""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, NoReturn, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed
from scipy import sparse
from sklearn.base import BaseEstimator

from fastsom.data.blocks import Layout, by_block
from fastsom.data.checks import as_numbers, as_weights
from fastsom.data.memory import MemorySource
from fastsom.data.source import AS_GIVEN, Entry, Opener, Result, Source, as_only_result, places_at
from fastsom.parallel import Workers
from fastsom.search import Hints, Searcher
from fastsom.search.lookups import count_hits

_FAN_IN = 8


def open_dask(
    estimator: BaseEstimator,
    X: Any,
    sample_weight: Any,
    workers: Workers,
    reset: bool,
    opener: Opener,
) -> "DaskSource":
    """See `fastsom.data.open_source`. The weights stay with their blocks, and may be lazy too."""
    layout, (blocks, sizes) = Layout.of(estimator, _example(X), reset), _split(X)
    source = DaskSource(
        X, [None] * len(blocks), workers, opener, layout=layout, blocks=blocks, sizes=sizes
    )
    if sample_weight is None:
        return source
    return replace(source, given_weights=_weights_by_block(sample_weight, source))


class _Facts(NamedTuple):
    """What a first pass learns about a block."""

    n_rows: int = 0
    n_active: int = 0
    weight: float = 0.0
    has_gaps: bool = False


class _Notes:
    """A block's facts, and the hints from its last search, which stay on that search's worker.

    Tasks change the hints in place, which Dask does not expect. That is safe, because stale or lost
    hints make a search slower, and never change its result.
    """

    def __init__(self, facts: _Facts) -> None:
        self.facts, self.hints = facts, Hints.blank(0)

    def __reduce__(self) -> tuple:
        return _Notes, (self.facts,)


class _Job(NamedTuple):
    """A `task` for each block's `MemorySource`, with all that it takes to open one.

    It travels inside each call. As an input of its own, it would draw blocks to its worker.
    """

    task: Callable[..., Any]
    layout: Layout
    opener: Opener
    if_empty: Any = None

    def run(self, number: int, block: Any, weights: Any, notes: _Notes | None, *rest: Any) -> Any:
        """Return ``task(source, *rest)``."""
        n_rows = block.shape[0]
        if weights is not None and len(weights) != n_rows:
            raise ValueError(
                f"Block {number} has {n_rows:,} rows in X, but {len(weights):,} in sample_weight. "
                "Give both the same blocks."
            )
        if n_rows == 0:
            return self.if_empty
        try:
            weights = None if weights is None else as_weights(weights, n_rows)
            values, has_gaps = self.layout.check(
                block.tocsr() if hasattr(type(block), "tocsr") else block
            )
        except ValueError as error:
            raise ValueError(f"In block {number} of X: {error}") from None
        hints = None
        if notes is not None:  # a copy, since Dask may run a block's task twice at once
            is_known = len(notes.hints.bmus) == n_rows
            hints = Hints(notes.hints.bmus.copy(), notes.hints.axes)
            hints = hints if is_known else Hints.blank(n_rows)
        searcher = self.opener(values, Workers(1), has_gaps, hints)
        if hints is not None:
            hints.bmus[searcher.blank] = -1
        result = self.task(MemorySource.around(searcher, weights), *rest)
        if notes is not None and hints is not None:
            notes.hints = hints
        return result


@dataclass(eq=False)
class DaskSource(Source):
    """Dense or sparse blocks, which may be empty, and whose `sizes` may be NaN. See `Source`."""

    layout: Layout = field(kw_only=True)
    blocks: Sequence[Delayed] = field(kw_only=True)
    sizes: Sequence[float] = field(kw_only=True)

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @cached_property
    def firsts(self) -> np.ndarray:
        """Each block's first row, and then the number of rows."""
        is_known = not np.isnan(self.sizes).any()
        return np.cumsum([0, *(self.sizes if is_known else (it.n_rows for it in self._facts))])

    @property
    def n_features(self) -> int:
        return self.layout.n_features

    @property
    def dtype(self) -> np.dtype:
        return self.layout.dtype

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.values, da.Array) and hasattr(self.values._meta, "tocsr")

    @property
    def has_gaps(self) -> bool:
        return any(facts.has_gaps for facts in self._facts)

    @property
    def n_active(self) -> int:
        return sum(facts.n_active for facts in self._facts)

    @property
    def total_weight(self) -> float:
        return math.fsum(facts.weight for facts in self._facts)

    def keeping(self, is_kept: Callable[[Searcher], np.ndarray]) -> Self:
        def weigh(block: MemorySource) -> np.ndarray:
            return is_kept(block.searcher) * (1.0 if block.weights is None else block.weights)

        run = self.searched_by(AS_GIVEN)._delayed(weigh)
        inputs = enumerate(zip(self.blocks, self.given_weights, strict=True))
        weights = dask.persist(*(run(number, *both, None) for number, both in inputs))
        return replace(self, given_weights=weights)

    def in_any_order(self, setting: str) -> NoReturn:
        raise ValueError(
            f"{setting} moves the nodes after every few rows, which Dask's workers cannot do "
            "side by side. Use algorithm='cmeans' without a batch_size, or pass the blocks to "
            "partial_fit one by one."
        )

    def reduce(
        self,
        task: Callable[..., Result],
        combine: Callable[..., Any],
        *columns: np.ndarray,
    ) -> Result:
        """Results are combined in a tree whose shape depends on the blocks alone."""
        run = self._delayed(lambda block, *own: block.reduce(task, None, *own))
        cut = [np.split(column, self.firsts[1:-1]) for column in columns]
        is_first = self.is_repeated and "_notes" not in vars(self)
        notes = self._notes if self.is_repeated and not is_first else [None] * len(self.blocks)
        inputs = zip(self.blocks, self.given_weights, notes, *cut, strict=True)
        calls = [run(number, *rest) for number, rest in enumerate(inputs)]
        combiner = delayed(partial(_combine, combine))
        while len(calls) > 1:
            calls = [combiner(*calls[at : at + _FAN_IN]) for at in range(0, len(calls), _FAN_IN)]
        if is_first:  # the same pass takes the notes
            calls[0], *self._notes = dask.persist(calls[0], *self._note_takers())
        if (result := calls[0].compute()) is None:
            raise ValueError("X has no rows. Pass at least one.")
        return result

    def map_several(self, task: Callable[[Searcher], Sequence], entries: Sequence[Entry]) -> Any:
        return self._lazy(task, [np.empty((0, *it.shape), it.dtype) for it in entries])

    def map_values(self, task: Callable[[Searcher], Any]) -> da.Array:
        empty = np.empty((0, self.n_features), self.dtype)
        if self.is_sparse:
            empty = sparse.csr_array(empty)
        return self._lazy(partial(as_only_result, task), [empty])[0]

    def labels_and_hits(
        self, find_bmus: Callable[[Searcher], np.ndarray], n_nodes: int
    ) -> tuple[da.Array, np.ndarray]:
        hits = self.reduce(lambda it, weights: count_hits(find_bmus(it), weights, n_nodes), np.add)
        return self.map(find_bmus, Entry(np.int32)), hits

    def sample(self, shares: np.ndarray) -> Any:
        """Each block sends only the rows that fall to it."""
        masses = np.array([facts.weight for facts in self._facts])
        numbers = places_at(shares, ends := np.cumsum(masses))
        within = np.maximum(shares * ends[-1] - (ends - masses)[numbers], 0) / masses[numbers]
        return self._pick(MemorySource.sample, numbers, within)

    def take(self, rows: np.ndarray) -> Any:
        numbers = np.searchsorted(self.firsts, rows, side="right") - 1
        return self._pick(MemorySource.take, numbers, rows - self.firsts[numbers])

    def _pick(self, task: Callable[..., Any], numbers: np.ndarray, places: np.ndarray) -> Any:
        """Return the rows that `task` takes from some `places` in the blocks of these `numbers`."""
        run, blocks, weights = self._delayed(task), self.blocks, self.given_weights

        def pick(members: dict[int, np.ndarray]) -> tuple:
            calls = [run(n, blocks[n], weights[n], None, places[at]) for n, at in members.items()]
            return dask.compute(*calls)

        return by_block(numbers, pick)

    @cached_property
    def _notes(self) -> Sequence[Delayed]:
        """Each block's notes, which are made and stay where the block is."""
        return dask.persist(*self._note_takers())

    def _note_takers(self) -> list[Delayed]:
        run = self._delayed(_take_notes, if_empty=_Notes(_Facts()))
        inputs = enumerate(zip(self.blocks, self.given_weights, strict=True))
        return [run(number, *both, None) for number, both in inputs]

    @cached_property
    def _facts(self) -> Sequence[_Facts]:
        return [notes.facts for notes in dask.compute(*self._notes)]

    def _delayed(self, task: Callable[..., Any], if_empty: Any = None) -> Callable[..., Any]:
        return delayed(_Job(task, self.layout, self.opener, if_empty).run)

    def _lazy(self, task: Callable[[Searcher], Sequence], empties: list) -> list[da.Array]:
        task = copy.deepcopy(task)  # so that a later change to the map does not reach the result
        run = self._delayed(lambda block: task(block.searcher), if_empty=empties)
        results = [run(number, block, None, None) for number, block in enumerate(self.blocks)]

        def joined(at: int, empty: Any) -> da.Array:
            shapes = ((size, *empty.shape[1:]) for size in self.sizes)
            both = zip(results, shapes, strict=True)
            return da.concatenate(
                [da.from_delayed(it[at], shape, meta=empty) for it, shape in both]
            )

        return [joined(at, empty) for at, empty in enumerate(empties)]


def _take_notes(block: MemorySource) -> _Notes:
    return _Notes(_Facts(len(block), block.n_active, block.total_weight, block.has_gaps))


def _combine(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    present = [result for result in results if result is not None]
    return reduce(combine, present) if present else None


def _weights_by_block(sample_weight: Any, source: DaskSource) -> list[Delayed]:
    if not dask.is_dask_collection(sample_weight):
        sample_weight = as_numbers(sample_weight, "sample_weight")
        if sample_weight.ndim == 0:
            sample_weight = da.full(len(source), sample_weight)
    if sample_weight.ndim != 1:
        raise ValueError("sample_weight must have one dimension, with a weight for each row.")
    if isinstance(sample_weight, np.ndarray) or not _has_unknown_size(sample_weight):
        if len(sample_weight) != len(source):
            raise ValueError(
                f"sample_weight has {len(sample_weight):,} entries, but X has {len(source):,} "
                "rows. Pass a weight for each row."
            )
        sample_weight = da.asarray(sample_weight).rechunk((tuple(np.diff(source.firsts)),))
    weights = _split(sample_weight)[0]
    if len(weights) != len(source.blocks):
        raise ValueError(
            f"sample_weight has {len(weights)} blocks of unknown size, but X has "
            f"{len(source.blocks)}. Give both the same blocks."
        )
    return weights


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
