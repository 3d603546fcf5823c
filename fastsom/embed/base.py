"""What the embedding estimators share: checks, the rows that they keep, and saving."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsom.compat import Interval, check_columns
from fastsom.data import loaded
from fastsom.data.checks import as_numbers, check_rows, check_values
from fastsom.parallel import Workers, serial_blas
from fastsom.search import Metric
from fastsom.search.neighbors import (
    DenseSpace,
    GraphSpace,
    Neighbors,
    Space,
    SparseSpace,
    TableSpace,
    make_space,
    prepare,
)
from fastsom.som import SOM
from fastsom.storage import SaveMixin
from fastsom.storage.migrate import MigratingEstimator

COUNT = Interval(Integral, 1, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_BLOCK_VALUES = 2**24  # of new rows in a transform
_CACHED_VALUES = 2**16


class Embedding(
    SaveMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, MigratingEstimator, ABC
):
    """Lays out rows, and places new ones by their distances to the *reference* rows it keeps."""

    _parameter_constraints: ClassVar[dict[str, list]] = {
        "n_components": [COUNT],
        **{key: SOM._parameter_constraints[key] for key in ("metric", "metric_params", "n_jobs")},
    }
    _saved_private: ClassVar[tuple[str, ...]] = (
        "_metric",
        "_metric_params",
        "_reference",
        "_reference_rows",
    )
    _sparse_metrics: ClassVar[tuple[str, ...]] = ("euclidean", "cosine")
    n_components: int
    metric: str | Callable[..., float]
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    embedding_: np.ndarray

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Lay out the rows. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            Or (n_samples, n_samples) distances, if the metric is "precomputed". `Isomap` and `TSNE`
            also take a sparse graph of the distances to each row's neighbours.
        y : ignored

        Returns
        -------
        self
        """
        self._validate_params()
        draft, workers = copy.copy(self), Workers(self.n_jobs)
        draft._fit(open_space(draft, loaded(X), self._checked_metric(), workers))
        self.__dict__ = draft.__dict__
        return self

    def fit_transform(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        """Lay out the rows and return `embedding_`. The parameters are those of `fit`.

        Returns
        -------
        ndarray, shape (n_samples, n_components)
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Place new rows, each on its own, without moving the fitted ones.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
            Or their distances to the training rows, if the metric is "precomputed".

        Returns
        -------
        ndarray, shape (n_samples, n_components)
        """
        check_is_fitted(self)
        self._check_state()  # users may have replaced attributes, and kernels trust them
        metric = Metric(self._metric, self._metric_params, is_between_rows=True)
        X, workers, reference = loaded(X), Workers(self.n_jobs), self._reference
        values, has_gaps = check_rows(BaseEstimator(), X, workers, True, 0, metric.is_precomputed)
        is_sparse = sparse.issparse(values if metric.is_precomputed else reference)
        values = prepare(
            sparse.csr_array(values) if is_sparse else values, has_gaps, metric, workers
        )
        check_columns(self, X, reset=False)
        space: Space
        if not metric.is_precomputed:
            space = (SparseSpace if is_sparse else DenseSpace)(reference, metric, workers)
        elif is_sparse:
            space = GraphSpace(reference, metric, workers)
        else:
            space = TableSpace(reference, metric, workers, self._reference_rows)
        out = np.empty((values.shape[0], self._n_features_out), values.dtype)
        size = len(out) if is_sparse else max(1, _BLOCK_VALUES // values.shape[1])
        with serial_blas():
            for first in range(0, len(out), size):
                block = values[first : first + size]
                block = block.toarray() if sparse.issparse(block) and not is_sparse else block
                out[first : first + size] = self._place(space, block)
        return out

    @abstractmethod
    def _lay_out(self, space: Space) -> tuple[np.ndarray, np.ndarray | None]:
        """Set the fitted attributes; return the layout, and the reference rows or None for all."""

    @abstractmethod
    def _place(self, reference: Space, queries: Any) -> np.ndarray:
        """Return the positions of new rows."""

    def _checked_metric(self) -> Metric:
        return Metric.checked(self.metric, self.metric_params, is_between_rows=True)

    def _graph_width(self, space: Space) -> int:
        """Return the number of neighbours of each row that a fit needs."""
        return 0

    def _fit(self, space: Space) -> None:
        if len(space) < 2:
            raise ValueError("An embedding needs at least 2 rows, but X has 1 sample.")
        if self._graph_width(space) >= len(space):
            raise ValueError(
                f"n_neighbors={self._graph_width(space)} needs more than the {len(space)} "
                "samples of X. Use fewer neighbours."
            )
        with serial_blas():
            layout, rows = self._lay_out(space)
        self.embedding_ = np.ascontiguousarray(layout, space.values.dtype)
        self._metric, self._metric_params = space.metric.name, dict(space.metric.params)
        self._reference_rows = rows = np.arange(len(space)) if rows is None else rows
        is_table = space.metric.is_precomputed
        self._reference = np.empty((len(rows), 0)) if is_table else space.values[rows]

    def _pin(self, positions: np.ndarray, found: Neighbors) -> np.ndarray:
        """Give the queries that equal a training row its position."""
        is_known = found.distances[:, 0] == 0
        positions[is_known] = self.embedding_[found.rows[is_known, 0]]
        return positions

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "embedding_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_table = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_table
        tags.input_tags.sparse = self.metric in self._sparse_metrics
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_state(self) -> None:
        if not self.__sklearn_is_fitted__():
            return
        rows, reference, layout = self._reference_rows, self._reference, self.embedding_
        width = 0 if self._metric == "precomputed" else self.n_features_in_
        are_floats = all(part.dtype in (np.float32, np.float64) for part in (reference, layout))
        if not are_floats or layout.ndim != 2 or reference.shape != (len(rows), width):
            raise ValueError("embedding_ and the rows kept for transform do not match.")
        if not 0 <= rows.min() <= rows.max() < len(layout):
            raise ValueError("embedding_ lacks some of the rows kept for transform.")
        if sparse.issparse(reference):
            sparse.csr_array(reference).check_format()
        check_values(reference, "The data kept for transform", Workers(1))


def open_space(estimator: BaseEstimator, X: Any, metric: Metric, workers: Workers) -> Space:
    """Return the space of the rows `X`, whose columns the estimator records."""
    # In a graph, a stored zero is the distance to an equal row.
    checked = check_rows(estimator, X, workers, reset=True, keeps_zeros=metric.is_precomputed)
    return make_space(*checked, metric, workers)


def check_start(init: Any, n_samples: int, n_components: int) -> np.ndarray:
    """Return a float64 copy of a start that the user gave."""
    start = np.array(as_numbers(init, "init"), np.float64)
    if start.shape != (n_samples, n_components) or not np.isfinite(start).all():
        raise ValueError(
            f"init must be finite and of shape ({n_samples}, {n_components}), got {start.shape}."
        )
    return start


def in_blocks(
    task: Callable[[slice], object],
    table_shape: tuple[int, ...],
    value_cost: float,
    workers: Workers,
) -> None:
    """Call `task` on threads, with slices of a table's rows that fit the cache.

    The slices do not depend on the thread count. `value_cost` is in rough nanoseconds.
    """
    n_rows, width = table_shape
    workers.in_blocks(task, n_rows, max(1, _CACHED_VALUES // width), value_cost * width)


def power_of_two(size: float) -> float:
    """Return a unit a little above `size`, by which values can be divided without rounding."""
    return 2.0 ** int(np.frexp(size)[1])
