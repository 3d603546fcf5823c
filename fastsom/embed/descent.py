"""The gradient descent of t-SNE."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import entr

from fastsom.kernels.forces import CELL_WIDTH, LEAF, attract, log_spreads, repel, summarize
from fastsom.kernels.sparse import Csr
from fastsom.kernels.tree import split_keys
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.parallel import Workers

_VISITS_PER_ORDER = 50  # what ordering a point costs, in visits of a cell
_LEAST_GAIN = 0.01


class Gradient:
    """The gradient of the Kullback-Leibler divergence from the joint `probabilities`."""

    def __init__(
        self, probabilities: sparse.csr_array, n_axes: int, angle: float, workers: Workers
    ) -> None:
        n_points = probabilities.shape[0]
        weights = probabilities.data.astype(np.float32, copy=False)
        offsets = np.pad(probabilities.indices.astype(np.int32, copy=False), (0, LANES))
        offsets *= n_axes
        self._graph = Csr(
            probabilities.indptr.astype(np.int64), offsets, np.pad(weights, (0, LANES))
        )
        self._points = np.zeros((n_points + 1, n_axes), np.float32)
        self._entropy = entr(weights).sum(dtype=np.float64)
        self._tree, self._workers = _Tree(n_points, float(angle), workers), workers
        self._row_cost, self.divergence = len(weights) / n_points, np.nan

    def __call__(self, axes: np.ndarray, exaggeration: float, with_cost: bool) -> np.ndarray:
        """Return the gradient at float32 (n_axes, n_samples) `axes`; note the cost if asked."""
        n_axes, n_points = axes.shape
        for column, axis in zip(self._points.T, axes, strict=True):
            column[:-1] = axis
        pulls = np.empty((3, n_points), np.float32)
        pull = partial(attract, self._graph, tuple(axes), self._points, pulls)
        pushes, total = self._tree.push(axes, pull)
        if with_cost:
            logs = np.empty(n_points)
            task = partial(log_spreads, self._graph, self._points, logs)
            self._workers.run(task, n_points, 5 * self._row_cost)
            self.divergence = float(logs.sum() + np.log(total) - self._entropy)
        return pulls[:n_axes] * np.float32(4 * exaggeration) - pushes * np.float32(4 / total)


class _Tree:
    """The pushes between all points, which are kept in an order that puts near ones together.

    A stale order makes the tree slower, never wrong. It is renewed once the visits that it has
    added since it was fresh would have paid for that.
    """

    def __init__(self, n_points: int, angle: float, workers: Workers) -> None:
        counts = [-(-n_points // LEAF)]  # of cells, from the leaves up
        while counts[-1] > 1:
            counts.append(-(-counts[-1] // 4))
        self._firsts, self._angle, self._workers = np.cumsum([0, *counts]), angle, workers
        self._cells = np.zeros((sum(counts), CELL_WIDTH), np.float32)
        self._least_visits = self._wasted_visits = np.inf

    def push(
        self, axes: np.ndarray, also: Callable[[int, int], object]
    ) -> tuple[np.ndarray, float]:
        """Return the pushes and the sum of similarities. Call `also` on slices of the points."""
        n_axes, n_points = axes.shape
        if self._wasted_visits > _VISITS_PER_ORDER * n_points:
            order = _tree_order(np.ascontiguousarray(axes.T))
            self._order = np.pad(order, (0, -n_points % LANES), "edge")
            self._places = order.argsort()
            self._least_visits, self._wasted_visits = np.inf, 0
        tree = tuple(axes.take(self._order, axis=1)), n_points, self._firsts, self._cells
        summarize(*tree)
        pushes, visits = aligned_empty((4, len(self._order))), []

        def task(start: int, stop: int) -> None:
            visits.append(repel(*tree, self._angle, pushes, start, stop))
            also(start * LANES, min(stop * LANES, n_points))

        row_cost = min(n_points, 150) if self._angle else n_points / 4
        self._workers.run(task, len(self._order) // LANES, LANES * row_cost)
        self._least_visits = min(self._least_visits, sum(visits))
        self._wasted_visits += sum(visits) - self._least_visits
        total = max(pushes[3, :n_points].sum(dtype=np.float64) - n_points, 1e-6 * n_points)
        return pushes[:n_axes].take(self._places, axis=1), total


class Momentum:
    """Steps with inertia, and with a gain for each coordinate that grows while its way holds."""

    def __init__(self, shape: tuple[int, ...], inertia: float, rate: float) -> None:
        self._step, self._gains = np.zeros(shape, np.float32), np.ones(shape, np.float32)
        self._inertia, self._rate = inertia, float(rate)

    def step(self, gradient: np.ndarray) -> np.ndarray:
        """Return the next move."""
        holds = self._step * gradient < 0
        self._gains = np.maximum(np.where(holds, self._gains + 0.2, self._gains * 0.8), _LEAST_GAIN)
        self._step = self._inertia * self._step - self._rate * self._gains * gradient
        return self._step


def _tree_order(points: np.ndarray) -> np.ndarray:
    """Order the points so that each run of a power of two is compact."""
    order, keys = np.arange(len(points)), np.empty(len(points))
    for level in range(((len(points) - 1) // LEAF).bit_length(), 0, -1):
        split_keys(points, order, LEAF << level, keys)
        order = order[np.argsort(keys)]
    return order
