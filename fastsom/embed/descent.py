"""The gradient descent of t-SNE."""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from fastsom.kernels.forces import CELL_WIDTH, LEAF, attract, repel, summarize
from fastsom.kernels.tree import split_keys
from fastsom.kernels.vector import LANES, aligned_empty
from fastsom.parallel import Workers

_STEPS_PER_ORDER = 16  # a stale order makes the tree slower, never wrong
_LEAST_GAIN = 0.01


class Gradient:
    """The gradient of the Kullback-Leibler divergence from the joint `probabilities`."""

    def __init__(self, probabilities: sparse.csr_array, angle: float, workers: Workers) -> None:
        indptr, indices, data = probabilities.indptr, probabilities.indices, probabilities.data
        self._graph = indptr.astype(np.int64), indices.astype(np.uint32), data.astype(np.float32)
        self._entropy, self._angle, self._workers = -xlogy(data, data).sum(), angle, workers
        counts = [-(-probabilities.shape[0] // LEAF)]  # of cells, from the leaves up
        while counts[-1] > 1:
            counts.append(-(-counts[-1] // 4))
        self._firsts = np.cumsum([0, *counts])
        self._cells = np.zeros((sum(counts), CELL_WIDTH), np.float32)
        self._n_calls, self.divergence = 0, np.nan

    def __call__(self, axes: np.ndarray, exaggeration: float, with_cost: bool) -> np.ndarray:
        """Return the gradient at float32 (2 or 3, n_samples) `axes`; note the cost if asked."""
        n_axes, n_points = axes.shape
        if self._n_calls % _STEPS_PER_ORDER == 0:
            order = _tree_order(np.ascontiguousarray(axes.T))
            self._order = np.pad(order, (0, -n_points % LANES), "edge")
            self._places = order.argsort()
        self._n_calls += 1
        tree = tuple(axes.take(self._order, axis=1)), n_points, self._firsts, self._cells
        summarize(*tree)
        pushes, pulls = aligned_empty((4, len(self._order))), np.empty((4, n_points), np.float32)
        push = partial(repel, *tree, float(self._angle), pushes)
        pull = partial(attract, self._graph, tuple(axes), with_cost, pulls)

        def task(start: int, stop: int) -> None:
            push(start, stop)
            pull(start * LANES, min(stop * LANES, n_points))

        self._workers.run(task, len(self._order) // LANES, LANES * min(n_points, 150))
        total = max(pushes[3, :n_points].sum(dtype=np.float64) - n_points, 1e-6 * n_points)
        if with_cost:
            self.divergence = float(pulls[3].sum(dtype=np.float64) + np.log(total) - self._entropy)
        repulsion = pushes[:n_axes].take(self._places, axis=1) * np.float32(4 / total)
        return pulls[:n_axes] * np.float32(4 * exaggeration) - repulsion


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
