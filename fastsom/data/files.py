"""Rows in a memory map, a Zarr array or an HDF5 dataset."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastsom.data.blocks import Layout, by_block
from fastsom.data.checks import as_weights
from fastsom.data.source import Entry, IndexedSource, Opener, Result, without_blank
from fastsom.limits import MAX_ROWS
from fastsom.parallel import Workers
from fastsom.search import Hints, Searcher
from fastsom.search.searcher import Part

BLOCK_VALUES = 2**24
_WORK_VALUES = 8  # for each row of a block, in hints, orders and distances
_RUNS_PER_WINDOW = 32


def open_file(
    estimator: BaseEstimator,
    X: Any,
    sample_weight: Any,
    workers: Workers,
    reset: bool,
    opener: Opener,
) -> "FileSource":
    """See `fastsom.data.open_source`."""
    layout, n_rows = Layout.of(estimator, X[:1], reset), X.shape[0]
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"X has {n_rows:,} rows, past the limit of {MAX_ROWS:,} for a file. "
            "Pass it as a Dask array."
        )
    weights = None if sample_weight is None else as_weights(sample_weight, n_rows)
    return FileSource(X, weights, workers, opener, layout=layout)


class _Survey(NamedTuple):
    """What any pass over all blocks learns on its way."""

    blank: np.ndarray
    has_gaps: bool


@dataclass(eq=False)
class FileSource(IndexedSource):
    """An array that is quick to read only in runs of neighbouring rows. See `Source`."""

    layout: Layout = field(kw_only=True)

    def __post_init__(self) -> None:
        size = max(1, BLOCK_VALUES // (self.n_features + _WORK_VALUES))
        self._run_size = max(1, size // _RUNS_PER_WINDOW)
        # Blocks end where the file's chunks do, or those would be unpacked twice.
        chunk = (getattr(self.values, "chunks", None) or (1,))[0]
        self._block_size = size if chunk > 2 * size else max(chunk, size - size % chunk)
        self._hints = Hints.blank(len(self)) if self.is_repeated else None
        self._survey: _Survey | None = None
        self._run = lru_cache(2 * _RUNS_PER_WINDOW)(partial(_read_run, self.values, self._run_size))

    @property
    def dtype(self) -> np.dtype:
        return self.layout.dtype

    @property
    def blank(self) -> np.ndarray:
        return self._surveyed().blank

    @property
    def has_gaps(self) -> bool:
        return self._surveyed().has_gaps

    def reduce(
        self,
        task: Callable[..., Result],
        combine: Callable[..., Any],
        *columns: np.ndarray,
    ) -> Result:
        def run(part: slice, block: Searcher) -> Result:
            weights = without_blank(self._weights_of(part), block.blank, len(block))
            return task(block, weights, *(column[part] for column in columns))

        return reduce(combine, starmap(run, self._blocks()))

    def map_several(self, task: Callable[[Searcher], Sequence], entries: Sequence[Entry]) -> Any:
        outputs = [np.empty((len(self), *entry.shape), entry.dtype) for entry in entries]
        for part, block in self._blocks():
            for output, result in zip(outputs, task(block), strict=True):
                output[part] = result
        return outputs

    def map_values(self, task: Callable[[Searcher], Any]) -> np.ndarray:
        """Return a memory map of a temporary file, which lasts as long as the map does."""
        with tempfile.TemporaryFile() as file:
            out = np.memmap(file, self.dtype, "w+", shape=(len(self), self.n_features))
            # Unlike the map, the file reports a full disk as an error.
            file.seek(0)
            for _, block in self._blocks():
                file.write(task(block).data)
        return out

    def take(self, rows: np.ndarray) -> Any:
        return self._picked(rows).take(slice(None))

    def parts(self, rows: np.ndarray) -> Iterator[Part]:
        for first in range(0, len(rows), self._block_size):
            block = self._picked(members := rows[first : first + self._block_size])
            yield Part(block, self._weights_of(members), block.placeable)

    def shuffled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Deal runs of rows into windows at random, and shuffle within each window."""
        rows = self.active
        firsts = np.arange(self._run_size, len(self), self._run_size, dtype=rows.dtype)
        runs = np.split(rows, np.searchsorted(rows, firsts))
        n_windows = -(-len(runs) // _RUNS_PER_WINDOW)
        orders = np.empty((count, len(rows)), np.int32)
        for order in orders:
            # One run from each stretch of the file, so that sorted data fills every window alike.
            stretches = np.arange(n_windows * _RUNS_PER_WINDOW).reshape(-1, n_windows)
            first = 0
            for window in rng.permuted(stretches, axis=1).T:
                members = np.concatenate([runs[run] for run in window if run < len(runs)])
                order[first : first + len(members)] = rng.permutation(members)
                first += len(members)
        return orders

    def _surveyed(self) -> _Survey:
        if self._survey is None:
            deque(self._blocks(), maxlen=0)
        assert self._survey is not None
        return self._survey

    def _weights_of(self, rows: slice | np.ndarray) -> np.ndarray | None:
        return None if self.given_weights is None else self.given_weights[rows]

    def _blocks(self) -> Iterator[tuple[slice, Searcher]]:
        """Yield each block while a thread reads and checks the next."""
        size = self._block_size
        parts = [slice(first, min(first + size, len(self))) for first in range(0, len(self), size)]
        blanks, any_gaps = [], False
        with ThreadPoolExecutor(1, thread_name_prefix="fastsom-reader") as reader:
            coming = reader.submit(self._checked, parts[0])
            for at, part in enumerate(parts):
                values, has_gaps = coming.result()
                if at + 1 < len(parts):
                    coming = reader.submit(self._checked, parts[at + 1])
                hints = self._hints[part] if self._hints else None
                block = self.opener(values, self.workers, has_gaps, hints)
                blanks.append(part.start + block.blank)
                any_gaps |= block.has_gaps
                yield part, block
        self._survey = _Survey(np.concatenate(blanks), any_gaps)

    def _checked(self, part: slice) -> tuple[np.ndarray, bool]:
        return self.layout.check(self.values[part], part.start)

    def _picked(self, rows: np.ndarray) -> Searcher:
        """Return the searcher of some rows, which a pass through the blocks has checked."""
        values = np.ascontiguousarray(self._read(rows), self.dtype)
        return self.opener(values, self.workers, bool(np.isnan(values.min())), None)

    def _read(self, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.values, np.ndarray):
            return self.values[rows]
        size = self._run_size
        read: Callable[[int], np.ndarray] = self._run
        if np.count_nonzero(np.bincount(rows // size)) > 2 * _RUNS_PER_WINDOW:
            size, read = self._block_size, partial(_read_run, self.values, self._block_size)

        def pick(members: dict[int, np.ndarray]) -> Iterator[np.ndarray]:
            return (read(run)[rows[at] - run * size] for run, at in members.items())

        return by_block(rows // size, pick)


def _read_run(X: Any, size: int, number: int) -> np.ndarray:
    return X[number * size : (number + 1) * size]
