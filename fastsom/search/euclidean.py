"""The Euclidean search of dense rows, which picks its path from the shapes and the data.

All paths give the same, exact result:

- a few rows are measured against each node in turn;
- a small map is scored in full, a block of rows at a time;
- a larger one is cut into patches and the rows are sorted, so that a block skips most patches;
- wide rows are scored by their sketches, as long as those leave few nodes to measure.
"""

import math
from functools import cached_property

import numpy as np

from fastsom.kernels.distance import quick_tolerance, scan
from fastsom.kernels.jit import frozen
from fastsom.kernels.patches import sort_rows
from fastsom.kernels.search import TILE, search_blocks
from fastsom.kernels.vector import LANES
from fastsom.parallel import Workers, serial_blas
from fastsom.search.frame import Frame, Sketch, spaced_rows
from fastsom.search.index import Index

_FEW_ROWS = 12
_FEW_PAIRS = 16_000
_WIDEST_BLOCK = 2**18  # features; past this, float32 scores are too coarse to shortlist
_NODES_TO_PRUNE = 160
_ROWS_TO_PRUNE = 512
_PROBE_ROWS = 4 * LANES


class EuclideanSearch:
    """Searches of the same rows `X` in one codebook, or in many if `is_repeated`."""

    def __init__(self, X: np.ndarray, workers: Workers, is_repeated: bool = False) -> None:
        self._X, self._workers, self._is_repeated = frozen(X), workers, is_repeated
        self._found = np.empty((0, 0), np.int32)
        self._rank = 0  # of the sketch; 0 until it is chosen, and the width if there is none
        self._sketch: Sketch | None = None

    def nearest(
        self, codebook: np.ndarray, k: int = 1, rows: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each row's `k` nearest nodes, in an array that the next search overwrites.

        If `rows` is given, only those rows of the result are filled in.
        """
        X = self._X
        codebook = frozen(codebook.astype(np.result_type(X, codebook), copy=False))
        if self._found.shape[1] != k:
            self._found = np.full((len(X), k), -1, np.int32)
        rows = np.arange(len(X), dtype=np.int32) if rows is None else rows
        n_pairs = len(rows) * len(codebook)
        if (
            len(rows) <= _FEW_ROWS
            or n_pairs * (1 + X.shape[1] / 64) <= _FEW_PAIRS
            or X.shape[1] > _WIDEST_BLOCK
        ):
            self._scan(codebook, rows)
            return self._found

        frame, index = self._choose_frame(codebook, rows)
        if len(index.centres) > 1:
            rows = self._sort(frame, index, rows)
        share = 1.0 if len(index.centres) == 1 else 0.3

        def task(start: int, stop: int) -> None:
            self._search(codebook, frame, index, rows[start:stop], self._found)

        self._workers.run(task, len(rows), 20 + 0.025 * share * index.tiles.tiles.size)
        return self._found

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._X)

    def _scan(self, codebook: np.ndarray, rows: np.ndarray) -> None:
        tolerance, k = quick_tolerance(codebook.shape[1], codebook.dtype), self._found.shape[1]

        def task(start: int, stop: int) -> None:
            scan(self._X, rows[start:stop], codebook, tolerance, np.empty(k), self._found)

        self._workers.run(task, len(rows), 4 * len(codebook) + 0.1 * codebook.size)

    def _search(
        self,
        codebook: np.ndarray,
        frame: Frame | Sketch,
        index: Index,
        rows: np.ndarray,
        out: np.ndarray,
    ) -> int:
        tolerance = quick_tolerance(codebook.shape[1], codebook.dtype)
        arrays = tuple(frame.packing), tuple(index.tiles), index.make_scratch(out.shape[1])
        return search_blocks(self._X, codebook, tolerance, *arrays, rows, out)

    def _index(self, frame: Frame | Sketch, codebook: np.ndarray, n_rows: int) -> Index:
        n_nodes, k, tiles_per_patch = len(codebook), self._found.shape[1], None
        if n_nodes >= max(_NODES_TO_PRUNE, 8 * k) and n_rows >= max(
            _ROWS_TO_PRUNE, math.sqrt(n_nodes) * 8
        ):
            tiles_per_patch = max(round(math.sqrt(n_nodes) / 16), -(-k // TILE))
        return Index(frame.points(codebook), frame.has_rest, tiles_per_patch)

    def _choose_frame(self, codebook: np.ndarray, rows: np.ndarray) -> tuple[Frame | Sketch, Index]:
        """Return the shortest sketch that leaves few nodes to measure, or else all features."""
        (n_rows, width), n_nodes, k = self._X.shape, len(codebook), self._found.shape[1]
        self._rank = self._rank or (31 if width < 256 else 63)
        n_uses = 8 if self._is_repeated else 1
        while (
            3 * self._rank < width
            and n_nodes * n_uses > 4 * self._rank
            and n_rows * n_uses > 64 * self._rank
        ):
            with serial_blas():
                if self._sketch is None:
                    like = self._X if self._is_repeated else codebook
                    self._sketch = Sketch(self._frame, like, self._rank, self._workers)
                index = self._index(self._sketch, codebook, len(rows))
            probe = spaced_rows(rows, _PROBE_ROWS).copy()
            n_measured = self._search(codebook, self._sketch, index, probe, self._found)
            if n_measured / len(probe) <= 2 * k + 8 + n_nodes / 50:
                return self._sketch, index
            self._rank, self._sketch = 2 * self._rank + 1, None
        return self._frame, self._index(self._frame, codebook, len(rows))

    def _sort(self, frame: Frame | Sketch, index: Index, rows: np.ndarray) -> np.ndarray:
        """Order the rows by where they won last time, or else by their nearest patch."""
        hints = self._found
        if self._is_repeated and self._is_searched(rows):
            keys = np.empty(len(index.order), np.int32)
            keys[index.order] = np.arange(len(keys))
        else:
            source, centre, scale, _, _ = frame.packing
            centres = (index.centres / np.float64(scale) + centre).astype(source.dtype)
            hints = EuclideanSearch(source, self._workers).nearest(centres, 1, rows)
            keys = np.arange(len(centres), dtype=np.int32)

        # Spans are sorted apart, each long enough to fill blocks with like rows.
        n_spans = max(1, len(rows) // max(32_768, 32 * len(index.order)))
        ordered = np.empty_like(rows)

        def task(start: int, stop: int) -> None:
            for span in range(start, stop):
                part = slice(span * len(rows) // n_spans, (span + 1) * len(rows) // n_spans)
                sort_rows(rows[part], hints, keys, np.zeros(len(keys), np.int32), ordered[part])

        self._workers.run(task, n_spans, 4 * len(rows) / n_spans)
        return ordered

    def _is_searched(self, rows: np.ndarray) -> bool:
        return bool(self._found[rows[1 :: 1 + len(rows) // 61], 0].min() >= 0)
