"""t-distributed stochastic neighbour embedding."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state

from fastsom.compat import Interval, StrOptions
from fastsom.embed.base import NON_NEGATIVE, Embedding, check_start, in_blocks
from fastsom.embed.descent import Gradient, Momentum
from fastsom.embed.geodesics import geodesics
from fastsom.embed.scaling import (
    classical_layout,
    classical_scaling,
    spaced_landmarks,
    typical,
    without_remote,
)
from fastsom.parallel import Workers
from fastsom.search.neighbors import GraphSpace, Space
from fastsom.search.pca import less_mean, principal_axes

_AUTO_PERPLEXITY = 30.0
_EARLY_STEPS = 250
_STEPS_PER_CHECK = 50
_START_SPREAD = 1e-4
_START_REACH = 100  # typical distances from the middle; a far row must not squeeze the others
_PATH_NEIGHBORS = 15
_PLACING_PERPLEXITY = 5
_PLACING_STEPS = 30
_BISECTIONS = 24
_FAR_EXCESS = 2.0**60  # times the highest precision, it stays within float32


class TSNE(Embedding):
    """Positions at which each row's likely neighbours stay likely, under a Student-t kernel.

    Parameters
    ----------
    n_components : {1, 2, 3}, default=2
    perplexity : "auto" or float, default="auto"
        The effective number of neighbours. "auto" is 30, but at most a third of the other rows, or
        of a precomputed graph's neighbours. It also stands for a number that they cannot reach.
    early_exaggeration : float, default=12.0
        The factor on the neighbours' pull in the first 250 steps.
    learning_rate : "auto" or float, default="auto"
        "auto" is ``max(n_samples / early_exaggeration / 4, 50)``.
    max_iter : int, default=1000
        At least 250.
    n_iter_without_progress : int, default=300
    min_grad_norm : float, default=1e-7
        After the first 250 steps, stop when the divergence has not fallen for that many steps or
        the gradient is this short. Both are checked every 50 steps.
    init : {"pca", "random"} or array-like, default="pca"
        The start. With precomputed distances, "pca" is classical scaling.
    angle : float, default=0.5
        A group of points pushes as one if its diagonal is less than this times its distance.
        0 is exact, and takes quadratic time.
    metric : str or callable, default="euclidean"
        Any of `SOM`, or "precomputed". Sparse rows take "euclidean" and "cosine".
    metric_params : dict, optional
    random_state : int or RandomState, optional
        Seeds a random start.
    n_jobs : int, optional
        As for `SOM`.

    Attributes
    ----------
    embedding_ : ndarray, shape (n_samples, n_components)
    kl_divergence_ : float
        That of `embedding_`.
    learning_rate_ : float
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str, shape (n_features,)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Embedding._parameter_constraints | {
        "n_components": [Interval(Integral, 1, 3, closed="both")],
        "perplexity": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "early_exaggeration": [Interval(Real, 1, None, closed="left")],
        "learning_rate": [StrOptions({"auto"}), Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, _EARLY_STEPS, None, closed="left")],
        "n_iter_without_progress": [Interval(Integral, 0, None, closed="left")],
        "min_grad_norm": [NON_NEGATIVE],
        "init": [StrOptions({"pca", "random"}), "array-like"],
        "angle": [Interval(Real, 0, 1, closed="both")],
        "random_state": ["random_state"],
    }
    _sparse_metrics = ("euclidean", "cosine", "precomputed")

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: str | float = "auto",
        early_exaggeration: float = 12.0,
        learning_rate: str | float = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        init: str | ArrayLike = "pca",
        angle: float = 0.5,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.early_exaggeration = early_exaggeration
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.n_iter_without_progress = n_iter_without_progress
        self.min_grad_norm = min_grad_norm
        self.init = init
        self.angle = angle
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _perplexity(self, space: Space) -> float:
        """At the number of neighbours and above, all would count alike and the layout be noise."""
        n_known = space.n_known
        if isinstance(self.perplexity, str) or self.perplexity >= n_known:
            return min(max(n_known / 3, 1), _AUTO_PERPLEXITY)
        return self.perplexity

    def _graph_width(self, space: Space) -> int:
        return int(min(len(space) - 1, 3 * self._perplexity(space) + 1))

    def _lay_out(self, space: Space) -> tuple[np.ndarray, None]:
        axes = np.zeros((max(self.n_components, 2), len(space)), np.float32)
        start = self._start(space)
        axes[: start.shape[1]] = start.T
        gradient = Gradient(self._joint_probabilities(space), len(axes), self.angle, space.workers)
        auto_rate = max(len(space) / self.early_exaggeration / 4, 50)
        rate = auto_rate if isinstance(self.learning_rate, str) else self.learning_rate
        with np.errstate(over="ignore", invalid="ignore"):
            n_iter = self._descend(axes, gradient, rate)
        if not np.isfinite(gradient.divergence):
            raise ValueError("t-SNE diverged. Use a lower learning_rate or a smaller init.")
        self.kl_divergence_, self.learning_rate_, self.n_iter_ = gradient.divergence, rate, n_iter
        return axes[: self.n_components].T, None

    def _descend(self, axes: np.ndarray, gradient: Gradient, rate: float) -> int:
        """Move `axes` downhill, and return the number of steps."""
        momentum = Momentum(axes.shape, 0.5, rate)
        for _ in range(_EARLY_STEPS):
            axes += momentum.step(gradient(axes, self.early_exaggeration, False))
            # Without clear groups, exaggeration shrinks the layout until rounding erases it.
            axes -= axes.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
            if 0 < (size := np.abs(axes).max()) < _START_SPREAD:
                axes *= _START_SPREAD / size
        momentum, least, best_step = Momentum(axes.shape, 0.8, rate), np.inf, _EARLY_STEPS
        for step in range(_EARLY_STEPS, self.max_iter):
            is_check = step % _STEPS_PER_CHECK == 0 and step > _EARLY_STEPS
            slope = gradient(axes, 1, is_check)
            if is_check:
                if gradient.divergence < least:
                    least, best_step = gradient.divergence, step
                is_stuck = step - best_step > self.n_iter_without_progress
                if is_stuck or np.linalg.norm(slope) <= self.min_grad_norm:
                    return step
            axes += momentum.step(slope)
        gradient(axes, 1, True)
        return self.max_iter

    def _start(self, space: Space) -> np.ndarray:
        if not isinstance(self.init, str):
            return check_start(self.init, len(space), self.n_components)
        if self.init == "random":
            rng = check_random_state(self.random_state)
            return _START_SPREAD * rng.standard_normal((len(space), self.n_components))
        if isinstance(space, GraphSpace):
            start = _path_layout(space, self._graph_width(space), self.n_components)
        else:
            lay_out = classical_layout if space.metric.is_precomputed else _principal_layout
            start = lay_out(space, self.n_components)
        middle = np.median(start, axis=0)
        reach = _START_REACH * typical(np.abs(start - middle).max(axis=1))
        start = start.clip(middle - reach, middle + reach)
        return start / (start[:, 0].std() or 1) * _START_SPREAD

    def _joint_probabilities(self, space: Space) -> sparse.csr_array:
        found = space.graph(self._graph_width(space))
        shares = _neighbor_probabilities(found.distances, self._perplexity(space), space.workers)
        shares /= 2 * len(space)
        given = found.as_matrix(shares, len(space))
        given.sum_duplicates()
        return given + given.T

    def _place(self, reference: Space, queries: Any) -> np.ndarray:
        """Start each row at its nearest neighbour, and let its neighbours pull it to rest."""
        found = reference.nearest(queries, min(3 * _PLACING_PERPLEXITY, len(reference)))
        shares = _neighbor_probabilities(found.distances, _PLACING_PERPLEXITY, reference.workers)
        around = self.embedding_[found.rows].astype(np.float64)
        points = around[:, 0]
        for _ in range(_PLACING_STEPS):
            gaps = around - points[:, None]
            pulls = shares / (1 + np.einsum("ijk,ijk->ij", gaps, gaps))
            points = np.einsum("ij,ijk->ik", pulls / pulls.sum(axis=1, keepdims=True), around)
        return self._pin(points, found)


def _neighbor_probabilities(distances: np.ndarray, perplexity: float, workers: Workers) -> Any:
    """Return a gaussian over each row's sorted `distances`, as wide as gives the `perplexity`."""
    out = np.empty(distances.shape, np.float32)

    def task(part: slice) -> None:
        block = distances[part] ** 2
        block -= block[:, :1]
        # The unit is each row's middle neighbour, so that one far row cannot erase the others.
        n_zeros, n_finite = (block == 0).sum(axis=1), np.isfinite(block).sum(axis=1)
        middles = np.minimum((n_zeros + n_finite) // 2, n_finite - 1)
        units = np.take_along_axis(block, middles[:, None], axis=1)
        units[units == 0] = 1
        excess = np.minimum(block / units, _FAR_EXCESS).astype(np.float32)
        exponents = np.zeros(len(block), np.float32)  # of the precision, from -64 to 64
        for halving in range(_BISECTIONS):
            scores = np.maximum(excess * -np.exp2(exponents)[:, None], -60)
            shares = np.exp(scores)
            totals = shares.sum(axis=1)
            entropies = np.log(totals) - np.einsum("ij,ij->i", shares, scores) / totals
            exponents += np.sign(entropies - np.log(perplexity)) * 32 / 2**halving
        shares[(scores <= -60) | np.isinf(block)] = 0
        out[part] = shares / shares.sum(axis=1, keepdims=True)

    in_blocks(task, distances.shape, 3 * _BISECTIONS, workers)
    return out


def _path_layout(space: Space, k: int, n_components: int) -> np.ndarray:
    """Return the classical scaling of the paths in a graph, whose parts lie far apart."""
    landmarks = spaced_landmarks(len(space))
    table = geodesics(space, min(k, _PATH_NEIGHBORS), landmarks, joins_parts=False)
    np.minimum(table, 2 * table.max(where=np.isfinite(table), initial=0), out=table)
    scaling = classical_scaling(table[landmarks], n_components, space.workers)
    return scaling.place(table, space.workers)


def _principal_layout(space: Space, n_components: int) -> np.ndarray:
    """Return the rows on their principal axes. Remote ones, which would hide those, are at 0."""
    rows, out = without_remote(space, np.arange(len(space))), np.zeros((len(space), n_components))
    values = space.values[rows].astype(np.float64, copy=False)
    if sparse.issparse(values):
        values /= abs(values).max() or 1
        centred = less_mean(values, values.mean(axis=0))
    else:
        centred = values
        centred -= values[0].copy()  # equal rows give exact zeros
        centred -= values.mean(axis=0)
        centred /= max(centred.max(), -centred.min()) or 1
    axes = principal_axes(centred, n_components, space.workers)
    out[rows, : axes.shape[1]] = centred @ axes
    return out
