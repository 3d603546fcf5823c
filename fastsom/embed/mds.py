"""Metric multidimensional scaling by stress majorization (SMACOF)."""

import copy
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from fastsom.compat import Options, StrOptions
from fastsom.embed.base import COUNT, NON_NEGATIVE, Embedding, check_start, power_of_two
from fastsom.embed.scaling import (
    LANDMARKS,
    choose_landmarks,
    classical_layout,
    distance_table,
    without_remote,
)
from fastsom.kernels.jit import frozen
from fastsom.kernels.stress import majorize
from fastsom.parallel import Workers
from fastsom.search.neighbors import Space

_AUTO_LANDMARKS = 1000
_PLACING_STEPS = 300
_PLACING_PRECISION = 1e-5  # of the layout's size
_FAR = 1e12  # times the layout's size


class MDS(Embedding):
    """Multidimensional scaling: positions whose distances are those of the rows.

    It minimises the stress, the sum over pairs of ``(|y_i - y_j| - distance_ij)**2``.

    Parameters
    ----------
    n_components : int, default=2
    metric_mds : True
        Non-metric MDS is not offered.
    n_init : int, default=1
        The number of random starts, of which the least stress is kept.
    init : {"classical_mds", "random"} or array-like, default="classical_mds"
        The start. An array has the shape of `embedding_`.
    max_iter : int, default=300
    eps : float, default=1e-6
        Stop once the stress falls by less than this times the layout's sum of squared distances.
    normalized_stress : "auto" or bool, default="auto"
        Whether `stress_` is Kruskal's stress-1: the root of the stress over that sum. "auto" is
        False.
    n_landmarks : "auto", int or None, default="auto"
        The number of random rows to lay out. The others are placed as by `transform`. None takes
        all rows, and "auto" does up to 10,000 and then takes 1,000.
    metric : str or callable, default="euclidean"
        Any of `SOM`, or "precomputed". Sparse rows take "euclidean" and "cosine".
    metric_params : dict, optional
    random_state : int or RandomState, optional
        Seeds the landmarks and random starts.
    n_jobs : int, optional
        As for `SOM`.

    Attributes
    ----------
    embedding_ : ndarray, shape (n_samples, n_components)
    stress_ : float
        That of `embedding_`, over the pairs with at least one landmark.
    n_iter_ : int
    landmarks_ : ndarray of int, shape (n_landmarks,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, shape (n_features,)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Embedding._parameter_constraints | {
        "n_init": [COUNT],
        "init": [StrOptions({"classical_mds", "random"}), "array-like"],
        "max_iter": [COUNT],
        "eps": [NON_NEGATIVE],
        "normalized_stress": [StrOptions({"auto"}), "boolean"],
        "metric_mds": [Options(bool, {True})],
        "n_landmarks": LANDMARKS,
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric_mds: bool = True,
        n_init: int = 1,
        init: str | ArrayLike = "classical_mds",
        max_iter: int = 300,
        eps: float = 1e-6,
        normalized_stress: str | bool = "auto",
        n_landmarks: str | int | None = "auto",
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric_mds = metric_mds
        self.n_init = n_init
        self.init = init
        self.max_iter = max_iter
        self.eps = eps
        self.normalized_stress = normalized_stress
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None, init: ArrayLike | None = None) -> Self:
        """Lay out the rows. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            Or (n_samples, n_samples) distances, if the metric is "precomputed".
        y : ignored
        init : array-like, shape (n_samples, n_components), optional
            The start of this fit, in place of the parameter.

        Returns
        -------
        self
        """
        draft = copy.copy(self).set_params(init=self.init if init is None else init)
        self.__dict__ = vars(Embedding.fit(draft, X)) | {"init": self.init}
        return self

    def fit_transform(
        self, X: ArrayLike, y: Any = None, init: ArrayLike | None = None
    ) -> np.ndarray:
        """Lay out the rows and return `embedding_`. The parameters are those of `fit`.

        Returns
        -------
        ndarray, shape (n_samples, n_components)
        """
        return self.fit(X, init=init).embedding_.copy()

    def _lay_out(self, space: Space) -> tuple[np.ndarray, np.ndarray]:
        rng, dtype = check_random_state(self.random_state), space.values.dtype
        rows = choose_landmarks(self.n_landmarks, _AUTO_LANDMARKS, len(space), rng)
        rows = without_remote(space, rows)  # they are placed like new rows
        landmarks = space if len(rows) == len(space) else space.subset(rows)
        # In this unit no square overflows, and the data's scale changes nothing.
        unit = distance_table(landmarks, landmarks.values[:1], np.float64).max() or 1.0
        table = distance_table(landmarks, landmarks.values, dtype, unit)
        if space.metric.is_precomputed:
            _check_symmetric(table)
        if not isinstance(self.init, str):
            starts = [check_start(self.init, len(space), self.n_components)[rows] / unit]
        elif self.init == "random":
            starts = list(rng.uniform(size=(self.n_init, len(rows), self.n_components)))
        else:
            starts = [classical_layout(landmarks, self.n_components) / unit]
        runs = (_smacof(table, start, self.max_iter, self.eps, space.workers) for start in starts)
        best = min(runs, key=lambda run: run.sums[0])

        layout, sums = np.empty((len(space), self.n_components), dtype), best.sums * unit**2
        layout[rows] = best.layout * unit
        if len(others := np.delete(np.arange(len(space)), rows)):
            layout[others], other_sums = _place(landmarks, layout[rows], space.values[others])
            sums += other_sums
        stress, size = sums
        is_normalized = self.normalized_stress and self.normalized_stress != "auto"
        self.stress_ = float(np.sqrt(stress / (size or 1)) if is_normalized else stress)
        self.n_iter_, self.landmarks_ = best.n_iter, rows
        return layout, rows

    def _place(self, reference: Space, queries: Any) -> np.ndarray:
        return _place(reference, self.embedding_[self._reference_rows], queries)[0]


class _Run(NamedTuple):
    layout: np.ndarray
    sums: np.ndarray  # over pairs: the stress, and the squared distances
    n_iter: int


def _smacof(
    table: np.ndarray, start: np.ndarray, n_steps: int, eps: float, workers: Workers
) -> _Run:
    centred, sums = start - start.mean(axis=0), np.empty((len(table), 2))
    # A step takes no notice of the layout's size.
    points = np.ascontiguousarray(centred / (np.abs(centred).max() or 1), table.dtype)

    def task(first: int, stop: int) -> None:
        part, scratch = slice(first, stop), np.empty(len(table), table.dtype)
        majorize(table[part], anchors, 1, 0.0, scratch, points[part], sums[part])

    last_stress = np.inf
    for n_iter in range(n_steps + 1):  # each step measures the layout that it leaves
        anchors = frozen(points.T.copy())
        workers.run(task, len(table), len(table))
        stress, size = totals = sums.sum(axis=0) / 2
        if n_iter > 1 and last_stress - stress <= eps * size:
            break
        last_stress = stress
    return _Run(anchors.T.astype(np.float64), totals, n_iter)


def _place(landmarks: Space, layout: np.ndarray, queries: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of least stress towards the landmarks, and the sums of `_Run`."""
    unit = power_of_two(np.abs(layout).max())
    anchors = frozen(np.divide(layout.T, unit, dtype=np.float64).astype(layout.dtype))
    points, sums = np.empty((queries.shape[0], len(anchors))), np.empty((queries.shape[0], 2))

    def task(part: slice, squared: np.ndarray) -> None:
        wanted = landmarks.metric.report(squared) / unit
        starts, is_known = anchors.T[wanted.argmin(axis=1)], wanted.min(axis=1) == 0
        # So far out only the direction counts, and float32 squares stay finite.
        zoom = np.maximum(wanted.max(axis=1, keepdims=True) / _FAR, 1)
        table, scratch = (wanted / zoom).astype(layout.dtype), np.empty_like(anchors[0])
        moved = starts.copy()
        majorize(table, anchors, _PLACING_STEPS, _PLACING_PRECISION, scratch, moved, sums[part])
        moved = np.where(is_known[:, None], starts, moved)
        points[part] = zoom * moved
        majorize(table, anchors, 1, 0.0, scratch, moved, sums[part])  # only to measure
        sums[part] *= zoom**2

    landmarks.in_blocks(queries, task, pair_cost=_PLACING_STEPS / 3)
    return points * unit, sums.sum(axis=0) * unit**2


def _check_symmetric(table: np.ndarray) -> None:
    for row, distances in enumerate(table):
        if distances[row] > 1e-5 or np.abs(distances[row:] - table[row:, row]).max() > 1e-5:
            raise ValueError(
                "A precomputed X must be symmetric with zeros on its diagonal. If it holds "
                "distances, pass (X + X.T) / 2; if similarities, turn them into distances first."
            )
