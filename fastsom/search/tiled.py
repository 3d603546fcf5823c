"""The search of dense rows, which picks its path from the shapes and the data.

All paths give the same, exact result:

- a few rows are measured against each node in turn;
- a small map is scored in full, a block of rows at a time;
- a larger one gets a tree of balls and the rows are sorted, so that a block skips most nodes;
- wide, complete Euclidean rows are scored by sketches, while those leave few nodes to measure;
- other complete Euclidean rows get coarse scores, while those leave few close calls.
"""

from functools import cached_property

import numpy as np

from fastsom.kernels.coarse import MOST_FEATURES
from fastsom.kernels.distance import TANIMOTO, quick_tolerance, scan
from fastsom.kernels.jit import frozen
from fastsom.kernels.score import TILE
from fastsom.kernels.search import search_blocks
from fastsom.kernels.target import HAS_QUICK_PAIRS, LANES
from fastsom.kernels.tree import sort_rows
from fastsom.parallel import Workers, serial_blas
from fastsom.search.frame import Frame, Packing, Sketch, spaced_rows
from fastsom.search.index import Index, compact_order

_FEW_ROWS = 12
_FEW_PAIRS = 16_000
_WIDEST_BLOCK = 2**18  # features; past this, float32 scores are too coarse to shortlist
_NODES_FOR_TREE = 160
_ROWS_FOR_TREE = 1024
_FEATURES_FOR_COARSE = 8
_ROWS_FOR_COARSE = 1024
_NODES_PER_HINT = 3 * TILE
_SPAN_ROWS = 2**15
_LONGEST_SPAN = 4e6  # rough nanoseconds; longer ones, searched whole, would leave threads idle
_PROBE_ROWS = 2 * LANES


class TiledSearch:
    """Searches of the same rows `X` in one codebook, or in many if `is_repeated`.

    `metric` is as in `fastsom.kernels.distance`.
    """

    def __init__(
        self, X: np.ndarray, metric: int | None, workers: Workers, is_repeated: bool
    ) -> None:
        self._X, self._metric, self._workers, self._is_repeated = X, metric, workers, is_repeated
        self._found = np.empty((0, 0), np.int32)
        self._rank = 31 if X.shape[1] < 256 else 63
        self._sketch: Sketch | None = None
        self._lessons: dict | None = None
        self._order, self._n_orders, self._rows_left_for_order = np.empty(0, np.intp), 0, 0

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray) -> np.ndarray:
        """Return each row's `k` nearest nodes, in an array that the next search overwrites.

        Only `rows` of the result are filled in. The codebook is at least as precise as they are.
        """
        n_rows, width = self._X.shape
        self._codebook = codebook
        self._tolerance = quick_tolerance(width, self._codebook.dtype)
        if self._found.shape[1] != k:
            self._found = np.full((n_rows, k), -1, np.int32)
        n_pairs = len(rows) * len(codebook) * (1 + width / 64)
        if len(rows) <= _FEW_ROWS or n_pairs <= _FEW_PAIRS or width > _WIDEST_BLOCK:
            self._scan(rows)
        else:
            has_hints = self._is_repeated and self._found[spaced_rows(rows, 61), 0].min() >= 0
            self._search_all(*self._choose_frame(rows), rows, has_hints, is_rough=False)
        if self._lessons is not None:
            no_rows = np.empty((0, width), self._X.dtype)
            self._lessons["sketch"] = self._rank, self._sketch and self._sketch.of(no_rows)
        return self._found

    def carry_on(self, winners: np.ndarray, lessons: dict) -> None:
        """See `fastsom.rows.Rows.carry_on`. The lessons are the sketch's rank and axes."""
        self._found, self._lessons = winners.reshape(-1, 1), lessons
        self._rank, sketch = lessons.get("sketch", (self._rank, None))
        self._sketch = sketch and sketch.of(self._X)

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._X, self._metric)

    @property
    def _ranking_cost(self) -> float:
        k = self._found.shape[1]
        return (k - 1) * (200 + 2 * k)

    def _exact(self) -> tuple:
        return self._codebook, self._tolerance, np.empty(self._found.shape[1])

    def _scan(self, rows: np.ndarray) -> None:
        def task(start: int, stop: int) -> None:
            scan(self._X, self._exact(), self._metric, rows[start:stop], self._found)

        cost = 4 * len(self._codebook) + 0.1 * self._codebook.size
        self._workers.run(task, len(rows), cost + self._ranking_cost)

    def _choose_frame(self, rows: np.ndarray) -> tuple[Packing, Index]:
        """Return the shortest sketch that leaves few nodes to measure, or else all features."""
        (n_rows, width), n_nodes, k = self._X.shape, len(self._codebook), self._found.shape[1]
        n_uses = 8 if self._is_repeated else 1
        most_rank = min(width / 3, n_nodes * n_uses / 4, n_rows * n_uses / 64, 1024)
        while self._rank < most_rank and self._metric is None:
            with serial_blas():
                if self._sketch is None:
                    like = self._X if self._is_repeated else self._codebook
                    self._sketch = Sketch(self._frame, like, self._rank, self._workers)
                index = self._index(self._sketch, len(rows))
                n_measured = self._probe(self._sketch, index) - 2 * k
                # Twice the rank would spare a third of the measured nodes, at this cost in nodes.
                if n_measured / 3 <= self._rank * (n_nodes / (8 * width) + 1 / n_uses):
                    return self._sketch.packing, index
            is_hopeless = n_measured > n_nodes / 4
            self._rank, self._sketch = width if is_hopeless else 2 * self._rank + 1, None
        index = self._index(self._frame, len(rows))
        pays = _FEATURES_FOR_COARSE <= width <= MOST_FEATURES and len(rows) >= _ROWS_FOR_COARSE
        if pays and HAS_QUICK_PAIRS and self._metric is None:
            index.allow_coarse_scores(self._workers)
        return self._frame.packing, index

    def _probe(self, sketch: Sketch, index: Index) -> float:
        """Return how many nodes a row must measure in full after this sketch, from a few rows."""
        X = frozen(spaced_rows(self._X, _PROBE_ROWS))
        found = np.zeros((len(X), self._found.shape[1]), np.int32)
        rows = np.arange(len(X), dtype=np.int32)
        return self._search(X, sketch.pack(X), index, False, rows, found) / len(X)

    def _index(self, frame: Frame | Sketch, n_rows: int) -> Index:
        points = frame.points(self._codebook)
        is_small = len(points) < max(_NODES_FOR_TREE, 8 * self._found.shape[1])
        has_tree = not is_small and n_rows >= _ROWS_FOR_TREE and self._metric != TANIMOTO
        order = self._compact_order(points, n_rows) if has_tree else np.arange(len(points))
        return Index(points, order, self._metric, frame.has_rest, has_tree, self._workers)

    def _compact_order(self, points: np.ndarray, n_rows: int) -> np.ndarray:
        """Once a map has unfolded its neighbours stay together, so an order lasts for a while."""
        if self._rows_left_for_order <= 0 or len(self._order) != len(points):
            self._order, self._n_orders = compact_order(points, self._workers), self._n_orders + 1
            self._rows_left_for_order = min(self._n_orders - 1, 4) * 8 * len(points)
        self._rows_left_for_order -= n_rows
        return self._order

    def _search_all(
        self, packing: Packing, index: Index, rows: np.ndarray, has_hints: bool, is_rough: bool
    ) -> None:
        def search(rows: np.ndarray) -> None:
            self._search(self._X, packing, index, is_rough, rows, self._found)

        cost = 20 + 0.025 * (0.3 if index.has_tree else 1) * index.tiling.tiles.size
        cost += 0 if is_rough else self._ranking_cost
        if index.has_tree:
            if not has_hints:
                self._find_hints(packing, index, rows)
            # Spans are sorted apart, each long enough to fill blocks with like rows.
            n_spans = max(1, len(rows) // max(_SPAN_ROWS, 32 * len(index.ranks)))
            count, size = self._workers.count, -(-len(rows) // n_spans)
            if n_spans >= 3 * count and size * cost < _LONGEST_SPAN:  # no second pass is needed
                size = -(-len(rows) // (n_spans - n_spans % count))
                self._workers.in_blocks(
                    lambda part: search(self._sorted(rows[part], index)), len(rows), size, cost
                )
                return
            given, rows = rows, np.empty_like(rows)

            def sort(part: slice) -> None:
                rows[part] = self._sorted(given[part], index)

            self._workers.in_blocks(sort, len(rows), size, 4)
        self._workers.run(lambda start, stop: search(rows[start:stop]), len(rows), cost)

    def _find_hints(self, packing: Packing, index: Index, rows: np.ndarray) -> None:
        few = index.order[::_NODES_PER_HINT].copy()
        has_tree = len(few) >= _NODES_FOR_TREE
        rough = Index(index.points, few, self._metric, False, has_tree, self._workers)
        if len(index.tiling.steps):
            rough.allow_coarse_scores(self._workers)
        self._search_all(packing, rough, rows, has_hints=False, is_rough=True)

    def _search(
        self,
        X: np.ndarray,
        packing: Packing,
        index: Index,
        is_rough: bool,
        rows: np.ndarray,
        found: np.ndarray,
    ) -> int:
        scratch = index.make_scratch(1 if is_rough else found.shape[1])
        arrays = tuple(packing), tuple(index.tiling), tuple(index.tree), scratch
        return search_blocks(X, self._exact(), self._metric, *arrays, is_rough, rows, found)

    def _sorted(self, rows: np.ndarray, index: Index) -> np.ndarray:
        """Return `rows` in the order of their hints in the tree."""
        counts, ordered = np.zeros(2 * len(index.ranks), np.uint32), np.empty_like(rows)
        sort_rows(rows, self._found, index.ranks, counts, ordered)
        return ordered
