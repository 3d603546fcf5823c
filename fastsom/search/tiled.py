"""The search of dense rows, which picks its path from the shapes and the data.

All paths give the same, exact result:

- *scan*: a few rows are measured against each node in turn;
- *exhaustive*: a small map is scored in full, a block of rows at a time;
- *pruned*: a larger one gets a tree of balls and the rows are sorted, so a block skips most nodes;
- *sketched*: wide, complete Euclidean rows are scored by sketches, if those leave few nodes to
  measure;
- *coarse*: other complete Euclidean rows get int16 scores, while those leave few close calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastsom.kernels.coarse import MOST_FEATURES
from fastsom.kernels.distance import TANIMOTO, Shortlist, quick_tolerance, scan
from fastsom.kernels.jit import frozen
from fastsom.kernels.layout import Packing
from fastsom.kernels.ranking import Ranking
from fastsom.kernels.score import TILE
from fastsom.kernels.search import search_blocks
from fastsom.kernels.target import HAS_QUICK_PAIRS, LANES
from fastsom.kernels.tree import sort_rows
from fastsom.parallel import Workers, serial_blas
from fastsom.search.frame import Frame, Sketch, spaced_rows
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


@dataclass
class SketchChoice:
    """How far the choice of a sketch has come. A rank of 0 stands for none tried yet."""

    rank: int = 0
    sketch: Sketch | None = None


@dataclass
class Hints:
    """The last epoch's BMUs and sketch axes, which a search reads and then updates.

    They are for the training of one map. Stale ones slow a search, but never change its result.
    """

    bmus: np.ndarray
    choice: SketchChoice = field(default_factory=SketchChoice)

    @classmethod
    def blank(cls, n_rows: int) -> "Hints":
        """Return the hints of rows that have yet to be searched."""
        return cls(np.full(n_rows, -1, np.int32))

    def __getitem__(self, part: slice) -> "Hints":
        """Return a view for one block. All blocks share the sketch."""
        return Hints(self.bmus[part], self.choice)


class _Query(NamedTuple):
    """One search of `X`, which fills in rows of `found`."""

    X: np.ndarray
    codebook: np.ndarray
    metric: int | None
    found: np.ndarray

    def shortlist(self) -> Shortlist:
        """Return one thread's means of ranking."""
        tolerance = quick_tolerance(self.X.shape[1], self.codebook.dtype)
        return Shortlist(self.codebook, tolerance, Ranking.empty(self.found.shape[1]))

    def search(self, packing: Packing, index: Index, is_rough: bool) -> Callable[..., int]:
        """Return one thread's `search_blocks`, which still takes the rows and `found`."""
        scratch = index.make_scratch(1 if is_rough else self.found.shape[1])
        layout = packing, index.tiling, index.tree, scratch
        return partial(search_blocks, self.X, self.shortlist(), self.metric, *layout, is_rough)

    @property
    def ranking_cost(self) -> float:
        """The rough nanoseconds that a row spends on all its nearest nodes but the first."""
        k = self.found.shape[1]
        return (k - 1) * (200 + 2 * k)


class TiledSearch:
    """Searches of the same rows `X`: in one codebook, or with `hints` in many.

    `metric` is as in `fastsom.kernels.distance`, and `placeable` are the rows that have a BMU.
    """

    def __init__(
        self,
        X: np.ndarray,
        placeable: np.ndarray,
        metric: int | None,
        workers: Workers,
        hints: Hints | None,
    ) -> None:
        self._X, self._placeable, self._metric, self._workers = X, placeable, metric, workers
        self._hints, self._choice = hints, SketchChoice() if hints is None else hints.choice
        self._sketched: tuple[Sketch, Packing] | None = None
        self._order, self._n_orders, self._rows_left_for_order = np.empty(0, np.intp), 0, 0

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None) -> np.ndarray:
        """See `Searcher.nearest`. The codebook is at least as precise as the rows."""
        (n_rows, width), hints = self._X.shape, self._hints
        chosen = self._placeable if rows is None else rows
        if hints and k == 1:  # the hints are updated in place, so a batch costs only its own rows
            found = hints.bmus.reshape(-1, 1)
        else:
            found = np.full((n_rows, k), -1, np.int32)
            if hints:
                found[:, 0] = hints.bmus
        query = _Query(self._X, codebook, self._metric, found)

        n_pairs = len(chosen) * len(codebook) * (1 + width / 64)
        if len(chosen) <= _FEW_ROWS or n_pairs <= _FEW_PAIRS or width > _WIDEST_BLOCK:
            self._scan(query, chosen)
        else:
            packing, index = self._choose_frame(query, len(chosen))
            if index.has_tree and found[spaced_rows(chosen, 61), 0].min() < 0:
                self._find_hints(query, packing, index, chosen)
            self._workers.run(*self._tasks(query, packing, index, chosen, is_rough=False))

        if hints and k > 1:
            hints.bmus[:] = found[:, 0]
        if rows is not None:
            return found.take(rows, axis=0)
        return found.copy() if hints and k == 1 else found

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._X, self._metric)

    def _scan(self, query: _Query, rows: np.ndarray) -> None:
        def task(start: int, stop: int) -> None:
            scan(query.X, query.shortlist(), query.metric, rows[start:stop], query.found)

        cost = 4 * len(query.codebook) + 0.1 * query.codebook.size
        self._workers.run(task, len(rows), cost + query.ranking_cost)

    def _choose_frame(self, query: _Query, n_searched: int) -> tuple[Packing, Index]:
        """Return the shortest sketch that leaves few nodes to measure, or else all features."""
        (n_rows, width), n_nodes, k = self._X.shape, len(query.codebook), query.found.shape[1]
        n_uses, choice = 8 if self._hints else 1, self._choice
        choice.rank = choice.rank or (31 if width < 256 else 63)
        most_rank = min(width / 3, n_nodes * n_uses / 4, n_rows * n_uses / 64, 1024)
        while choice.rank < most_rank and self._metric is None:
            with serial_blas():
                if choice.sketch is None:
                    like = self._X if self._hints else query.codebook
                    choice.sketch = Sketch(self._frame, like, choice.rank, self._workers)
                index = self._index(query, choice.sketch, n_searched)
                n_measured = self._probe(query, choice.sketch, index) - 2 * k
                # Twice the rank would spare a third of the measured nodes, at this cost in nodes.
                if n_measured / 3 <= choice.rank * (n_nodes / (8 * width) + 1 / n_uses):
                    if self._sketched is None or self._sketched[0] is not choice.sketch:
                        self._sketched = choice.sketch, choice.sketch.pack(self._X)
                    return self._sketched[1], index
            is_hopeless = n_measured > n_nodes / 4
            choice.rank = width if is_hopeless else 2 * choice.rank + 1
            choice.sketch = self._sketched = None
        index = self._index(query, self._frame, n_searched)
        pays = _FEATURES_FOR_COARSE <= width <= MOST_FEATURES and n_searched >= _ROWS_FOR_COARSE
        if pays and HAS_QUICK_PAIRS and self._metric is None:
            index.allow_coarse_scores(self._workers)
        return self._frame.pack(self._X), index

    def _probe(self, query: _Query, sketch: Sketch, index: Index) -> float:
        """Return how many nodes a row must measure in full after this sketch, from a few rows."""
        X = frozen(spaced_rows(self._X, _PROBE_ROWS))
        probe = query._replace(X=X, found=np.zeros((len(X), query.found.shape[1]), np.int32))
        search = probe.search(sketch.pack(X), index, is_rough=False)
        return search(np.arange(len(X), dtype=np.int32), probe.found) / len(X)

    def _index(self, query: _Query, frame: Frame | Sketch, n_rows: int) -> Index:
        points = frame.points(query.codebook)
        is_small = len(points) < max(_NODES_FOR_TREE, 8 * query.found.shape[1])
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

    def _find_hints(self, query: _Query, packing: Packing, index: Index, rows: np.ndarray) -> None:
        """Give each row a near node to start from, by a rough search of a few of the nodes."""
        few = index.order[::_NODES_PER_HINT].copy()
        has_tree = len(few) >= _NODES_FOR_TREE
        rough = Index(index.points, few, self._metric, False, has_tree, self._workers)
        if len(index.tiling.steps):
            rough.allow_coarse_scores(self._workers)
        if has_tree:
            self._find_hints(query, packing, rough, rows)
        self._workers.run(*self._tasks(query, packing, rough, rows, is_rough=True))

    def _tasks(
        self, query: _Query, packing: Packing, index: Index, rows: np.ndarray, is_rough: bool
    ) -> tuple:
        """Return the arguments of `Workers.run` that search `rows`.

        With a tree, the rows are sorted by their hints, in spans that each fill many blocks with
        like rows. If spans are many and short, each is sorted by the task that searches it.
        """
        cost = 20 + 0.025 * (0.3 if index.has_tree else 1) * index.tiling.tiles.size
        cost += 0 if is_rough else query.ranking_cost
        if index.has_tree:
            n_spans = max(1, len(rows) // max(_SPAN_ROWS, 32 * len(index.ranks)))
            count, size = self._workers.count, -(-len(rows) // n_spans)
            if n_spans >= 3 * count and size * cost < _LONGEST_SPAN:
                size = -(-len(rows) // (n_spans - n_spans % count))

                def sort_and_search(start: int, stop: int) -> None:
                    for first in range(start * size, stop * size, size):
                        span = _sorted(rows[first : first + size], query.found, index)
                        query.search(packing, index, is_rough)(span, query.found)

                return sort_and_search, -(-len(rows) // size), size * cost
            given, rows = rows, np.empty_like(rows)

            def sort(part: slice) -> None:
                rows[part] = _sorted(given[part], query.found, index)

            self._workers.in_blocks(sort, len(rows), size, 4)

        def search(start: int, stop: int) -> None:
            query.search(packing, index, is_rough)(rows[start:stop], query.found)

        return search, len(rows), cost


def _sorted(rows: np.ndarray, hints: np.ndarray, index: Index) -> np.ndarray:
    """Return `rows` in the order of their hints in the tree."""
    counts, ordered = np.zeros(2 * len(index.ranks), np.uint32), np.empty_like(rows)
    sort_rows(rows, hints, index.ranks, counts, ordered)
    return ordered
