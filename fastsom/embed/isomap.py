"""Isomap: classical scaling of the path lengths in the neighbour graph."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from fastsom.compat import Interval
from fastsom.embed.base import COUNT, Embedding, in_blocks
from fastsom.embed.geodesics import geodesics
from fastsom.embed.scaling import (
    LANDMARKS,
    REMOTE,
    Scaling,
    choose_landmarks,
    classical_scaling,
    typical,
)
from fastsom.parallel import Workers
from fastsom.search import Metric
from fastsom.search.frame import spaced_rows
from fastsom.search.neighbors import Space

_AUTO_LANDMARKS = 500
_MINKOWSKI = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}  # these are compiled


class Isomap(Embedding):
    """Positions whose distances are the lengths of shortest paths from neighbour to neighbour.

    If the neighbour graph has separate parts, they are joined at their closest rows, with a
    warning.

    Parameters
    ----------
    n_neighbors : int, default=5
    n_components : int, default=2
    n_landmarks : "auto", int or None, default="auto"
        The number of random rows that paths start from. None takes all rows, and "auto" does up to
        10,000 and then takes 500.
    metric : str or callable, default="minkowski"
        Any of `SOM`, or "precomputed". Sparse rows take "euclidean" and "cosine".
    p : float, default=2
        The power of "minkowski": 2 is Euclidean, and 1 Manhattan.
    metric_params : dict, optional
    random_state : int or RandomState, optional
        Seeds the landmarks.
    n_jobs : int, optional
        As for `SOM`.

    Attributes
    ----------
    embedding_ : ndarray, shape (n_samples, n_components)
    dist_matrix_ : ndarray, shape (n_samples, n_landmarks)
        The length of the shortest path from each row to each landmark.
    landmarks_ : ndarray of int, shape (n_landmarks,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str, shape (n_features,)
    """

    _parameter_constraints: ClassVar[dict[str, list]] = Embedding._parameter_constraints | {
        "n_neighbors": [COUNT],
        "n_landmarks": LANDMARKS,
        "p": [Interval(Real, 0, None, closed="right")],
        "random_state": ["random_state"],
    }
    _saved_private = ("_scaling",)
    _sparse_metrics = ("euclidean", "minkowski", "cosine", "precomputed")
    _scaling: tuple  # a `Scaling`, in the plain form that files hold

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        n_components: int = 2,
        n_landmarks: str | int | None = "auto",
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.n_landmarks = n_landmarks
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _checked_metric(self) -> Metric:
        name, params = self.metric, self.metric_params
        if name == "minkowski":
            params = {"p": self.p} | (params or {})
            if len(params) == 1 and params["p"] in _MINKOWSKI:
                name, params = _MINKOWSKI[params["p"]], None
        return Metric.checked(name, params, is_between_rows=True)

    def _graph_width(self, space: Space) -> int:
        return self.n_neighbors

    def _lay_out(self, space: Space) -> tuple[np.ndarray, None]:
        rng = check_random_state(self.random_state)
        rows = choose_landmarks(self.n_landmarks, _AUTO_LANDMARKS, len(space), rng)
        table = geodesics(space, self.n_neighbors, rows)
        square = table if len(rows) == len(space) else table[rows]
        scaling = classical_scaling(square, self.n_components, space.workers)
        self.dist_matrix_, self.landmarks_, self._scaling = table, rows, tuple(scaling)
        return scaling.place(table, space.workers), None

    def _place(self, reference: Space, queries: Any) -> np.ndarray:
        found = reference.nearest(queries, min(self.n_neighbors, len(reference)))
        out, scaling = np.empty((len(found.rows), self._n_features_out)), Scaling(*self._scaling)
        table = self.dist_matrix_
        longest = REMOTE * typical(spaced_rows(table, 15))
        first_steps = np.where(np.isinf(found.distances), np.inf, found.distances.clip(0, longest))
        first_steps = first_steps.astype(np.result_type(table, queries.dtype))

        def task(part: slice) -> None:
            paths = np.full((part.stop - part.start, table.shape[1]), np.inf, first_steps.dtype)
            for first_step, via in zip(first_steps[part].T, found.rows[part].T, strict=True):
                np.minimum(paths, first_step[:, None] + table[via], out=paths)
            out[part] = scaling.place(paths, Workers(1))

        in_blocks(task, (len(out), table.shape[1]), found.rows.shape[1], reference.workers)
        return self._pin(out, found)
