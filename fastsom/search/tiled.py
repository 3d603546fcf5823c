"""The search of dense rows, which picks its path from the shapes and the data.

All paths give the same, exact result:

- *plain*: NumPy does small Euclidean jobs, as long as the kernels have yet to be compiled;
- *scan*: a few rows are measured against each node in turn;
- *exhaustive*: a small map is scored in full, a block of rows at a time;
- *pruned*: a larger one gets a tree of balls and the rows are sorted, so a block skips most nodes;
- *sketched*: wide, complete Euclidean rows are scored by sketches, if those leave few nodes to
  measure;
- *coarse*: complete Euclidean rows or their sketches get int16 scores, while those leave few close
  calls. Wide rows without a sketch get int8 scores, where the CPU is quick at those.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastsom.kernels.coarse import MOST_FEATURES
from fastsom.kernels.distance import EUCLIDEAN, TANIMOTO, Shortlist, quick_tolerance, scan
from fastsom.kernels.jit import is_compiled
from fastsom.kernels.layout import TILE, Packing, Scratch
from fastsom.kernels.ranking import Ranking
from fastsom.kernels.search import search_blocks
from fastsom.kernels.target import HAS_QUICK_PAIRS, LANES
from fastsom.kernels.tree import sort_rows
from fastsom.parallel import Workers, serial_blas
from fastsom.search.frame import Frame, spaced_rows
from fastsom.search.index import NO_TILING, NO_TREE, Index, compact_order
from fastsom.search.plain import is_patient, plain_nearest
from fastsom.search.sketch import LastAxes, Sketch, choose_scores

_FEW_ROWS = 12
_FEW_PAIRS = 16_000
_WIDEST_BLOCK = 2**18  # features; past this, float32 scores are too coarse to shortlist
_NODES_FOR_TREE = 160
_ROWS_FOR_TREE = 1024
_NODES_PER_FEATURE = 4  # with fewer, a tree saves less than sketching the rows for hints costs
TREE_WORK = 6e7  # multiply-adds of an exhaustive search; building a tree takes about as long
_FEATURES_FOR_COARSE = 8
_ROWS_FOR_COARSE = 1024
_NODES_PER_HINT = 3 * TILE
_SPIED_ROWS = 61  # these tell whether the rows have hints
_SPAN_ROWS = 2**15
_LONGEST_SPAN = 4e6  # rough nanoseconds; longer ones, searched whole, would leave threads idle


@dataclass
class Hints:
    """The last epoch's BMUs and sketch axes, which a search reads and then updates.

    They are for the training of one map. Stale ones slow a search, but never change its result.
    """

    bmus: np.ndarray
    axes: LastAxes = field(default_factory=LastAxes)

    @classmethod
    def blank(cls, n_rows: int) -> "Hints":
        """Return the hints of rows that have yet to be searched."""
        return cls(np.full(n_rows, -1, np.int32))

    def __getitem__(self, part: slice) -> "Hints":
        """Return a view for one block. All blocks share the axes."""
        return Hints(self.bmus[part], self.axes)


class _Query(NamedTuple):
    """One search of `X`, which fills in rows of `found`."""

    X: np.ndarray
    codebook: np.ndarray
    metric: int | None
    found: np.ndarray

    def shortlist(self, n_rows: int = 1) -> Shortlist:
        """Return one thread's means of ranking so many rows at once."""
        tolerance = quick_tolerance(self.X.shape[1], self.codebook.dtype)
        return Shortlist(self.codebook, tolerance, Ranking.empty(n_rows * self.found.shape[1]))

    def search(self, packing: Packing, index: Index, is_rough: bool) -> Callable[..., None]:
        """Return one thread's `search_blocks`, which still takes the rows and `found`."""
        k = 1 if is_rough else self.found.shape[1]
        scratch = Scratch.empty(packing, index.points.shape[1], len(index.tiling.tiles), k)
        layout = packing, index.tiling, index.tree, scratch
        return partial(search_blocks, self.shortlist(LANES), self.metric, *layout, is_rough)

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
        self._hints, self._last_axes = hints, LastAxes() if hints is None else hints.axes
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
        is_few = len(chosen) <= _FEW_ROWS or n_pairs <= _FEW_PAIRS or width > _WIDEST_BLOCK
        if self._waits_to_compile(query, len(chosen), is_few):
            with serial_blas():
                found[chosen] = plain_nearest(self._X[chosen], codebook, k)
        elif is_few:
            self._scan(query, chosen)
        else:
            is_hinted = found[spaced_rows(chosen, _SPIED_ROWS), 0] >= 0
            packing, index = self._lay_out(query, len(chosen), has_hints=is_hinted.mean() > 0.5)
            if index.has_tree and not is_hinted.all():
                new = chosen[found[chosen, 0] < 0] if is_hinted.any() else chosen
                self._find_hints(query, packing, index, new)
            self._workers.run(*self._tasks(query, packing, index, chosen, is_rough=False))

        if hints and k > 1:
            hints.bmus[:] = found[:, 0]
        if rows is not None:
            return found.take(rows, axis=0)
        return found.copy() if hints and k == 1 else found

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self._X, self._metric)

    def _waits_to_compile(self, query: _Query, n_rows: int, is_few: bool) -> bool:
        X, codebook, metric, found = query

        def has_kernel() -> bool:
            packing, shortlist, rows = self._frame.pack(X), query.shortlist(), found.ravel()
            if is_few and is_compiled(scan, X, shortlist, metric, rows, found):
                return True
            layout = packing, NO_TILING, NO_TREE, Scratch.empty(packing, 1)
            return is_compiled(search_blocks, shortlist, metric, *layout, False, rows, found)

        kind, is_repeated = (X.dtype, codebook.dtype, metric, is_few), self._hints is not None
        return metric in (None, EUCLIDEAN) and is_patient(
            kind, has_kernel, n_rows, codebook, is_repeated
        )

    def _scan(self, query: _Query, rows: np.ndarray) -> None:
        def task(start: int, stop: int) -> None:
            scan(query.X, query.shortlist(), query.metric, rows[start:stop], query.found)

        cost = 4 * len(query.codebook) + 0.1 * query.codebook.size
        self._workers.run(task, len(rows), cost + query.ranking_cost)

    def _lay_out(self, query: _Query, n_rows: int, has_hints: bool) -> tuple[Packing, Index]:
        """Return the rows and the nodes as points: sketched if that pays, or with all features."""
        (n_nodes, width), k = query.codebook.shape, query.found.shape[1]
        axes, in_bytes = None, False
        if self._metric is None:
            axes, in_bytes = choose_scores(
                self._frame, self._X, n_rows, query.codebook, k, self._last_axes
            )
        frame = self._frame if axes is None else Sketch(self._frame, axes, self._workers)
        points = frame.points(query.codebook)
        least_nodes = max(_NODES_FOR_TREE, 8 * k)
        if frame.has_rest and not has_hints:
            least_nodes = max(least_nodes, _NODES_PER_FEATURE * width)
        is_worth_it = (
            n_rows >= _ROWS_FOR_TREE and n_rows * n_nodes * (points.shape[1] + 16) >= TREE_WORK
        )
        has_tree = n_nodes >= least_nodes and is_worth_it and self._metric != TANIMOTO
        order = self._compact_order(points, n_rows) if has_tree else np.arange(n_nodes)
        index = Index(points, order, self._metric, frame.has_rest, has_tree, self._workers)
        pays = _FEATURES_FOR_COARSE <= points.shape[1] <= MOST_FEATURES
        if in_bytes:
            index.allow_byte_scores(self._workers)
        elif pays and n_rows >= _ROWS_FOR_COARSE and HAS_QUICK_PAIRS and self._metric is None:
            index.allow_coarse_scores(self._workers)
        return frame.pack(self._X), index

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
        cost = cost / (2 if len(index.tiling.steps) else 1) + 0.02 * packing.axes.size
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
