"""Rows in a memory map, a Zarr array or an HDF5 dataset."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from fastsom.large.rows import LargeRows
from fastsom.limits import MAX_ROWS
from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.base import count_wins
from fastsom.rows.blocks import by_group
from fastsom.validation import check_weights

BLOCK_VALUES = 2**24
_WORK_VALUES = 8  # for each row of a block, in hints, orders and distances
_RUNS_PER_WINDOW = 32


class FileRows(LargeRows):
    """The rows of an array that is quick to read only in runs of neighbouring rows."""

    def __init__(
        self,
        estimator: BaseEstimator,
        X: Any,
        metric: Metric,
        workers: Workers,
        reset: bool,
        is_repeated: bool,
    ) -> None:
        super().__init__(estimator, X, X[:1], metric, workers, reset)
        if len(self) > MAX_ROWS:
            raise ValueError(
                f"X has {len(self):,} rows, past the limit of {MAX_ROWS:,} for a file. "
                "Pass it as a Dask array."
            )
        size = max(1, BLOCK_VALUES // (self.n_features + _WORK_VALUES))
        self._run_size = max(1, size // _RUNS_PER_WINDOW)
        # Blocks end where the file's chunks do, or those would be unpacked twice.
        chunk = (getattr(X, "chunks", None) or (1,))[0]
        self._block_size = size if chunk > 2 * size else max(chunk, size - size % chunk)
        self._hints = np.full(len(self), -1, np.int32) if is_repeated else None
        self._lessons: dict = {}
        self._run = lru_cache(2 * _RUNS_PER_WINDOW)(partial(_read_run, X, self._run_size))

    def weigh(self, sample_weight: Any) -> np.ndarray | None:
        """See `LargeRows.weigh`."""
        return None if sample_weight is None else check_weights(sample_weight, self)

    def per_value(self, task: Callable[[Rows], Any]) -> np.ndarray:
        """Return a memory map of a temporary file, which lasts as long as the map does."""
        with tempfile.TemporaryFile() as file:
            out = np.memmap(file, self.dtype, "w+", shape=(len(self), self.n_features))
            # Unlike the map, the file reports a full disk as an error.
            file.seek(0)
            for _, block in self._blocks():
                file.write(task(block).data)
        return out

    def labels_and_hits(
        self, codebook: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """See `LargeRows.labels_and_hits`. The labels take the place of the hints."""

        def task(block: Rows, own: np.ndarray | None, labels: np.ndarray) -> np.ndarray:
            labels[:] = block.winners(codebook)
            return count_wins(labels, own, len(codebook)) * 1.0

        labels = np.empty(len(self), np.int32) if self._hints is None else self._hints
        return labels, self.fold(task, np.add, weights, labels)

    def shuffled(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Deal runs of rows into windows at random, and shuffle within each window."""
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

    def _blocks(self) -> Iterator[tuple[slice, Rows]]:
        """Yield each block while a thread reads and checks the next."""
        parts = self._parts()
        with ThreadPoolExecutor(1, thread_name_prefix="fastsom-reader") as reader:
            coming = reader.submit(self._checked, parts[0])
            for at, part in enumerate(parts):
                values, has_gaps = coming.result()
                if at + 1 < len(parts):
                    coming = reader.submit(self._checked, parts[at + 1])
                is_repeated = self._hints is not None
                block = make_rows(values, self.metric, self.workers, has_gaps, is_repeated)
                if self._hints is not None:
                    block.carry_on(self._hints[part], self._lessons)
                yield part, block

    def _checked(self, part: slice) -> tuple[np.ndarray, bool]:
        return self._layout.check(self.values[part], part.start)

    def _read(self, rows: np.ndarray) -> np.ndarray:
        """Pick rows, which a pass through the blocks has checked, out of whole runs."""
        if isinstance(self.values, np.ndarray):
            return np.ascontiguousarray(self.values[rows], self.dtype)
        size = self._run_size
        read: Callable[[int], np.ndarray] = self._run
        if np.count_nonzero(np.bincount(rows // size)) > 2 * _RUNS_PER_WINDOW:
            size, read = self._block_size, partial(_read_run, self.values, self._block_size)

        def pick(members: dict[int, np.ndarray]) -> list[np.ndarray]:
            return [read(run)[rows[at] - run * size] for run, at in members.items()]

        return np.ascontiguousarray(by_group(rows // size, pick), self.dtype)


def _read_run(X: Any, size: int, number: int) -> np.ndarray:
    return X[number * size : (number + 1) * size]
