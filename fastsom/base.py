"""What a fitted map can do with rows."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from operator import methodcaller
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsom import readout
from fastsom.grid import Grid
from fastsom.impute import fill_gaps
from fastsom.large import LargeRows, open_rows, open_weights
from fastsom.large.rows import LazyLabels
from fastsom.parallel import Workers
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.base import count_hits
from fastsom.storage import SaveMixin
from fastsom.storage.maps import check_map
from fastsom.validation import NO_USABLE_ROW, check_positions, framed_like

State = dict[str, Any]  # fitted attributes by name


class FitPredictMixin:
    """Gives `fit_predict` to a map whose `labels_` are nodes."""

    def fit_predict(
        self: Any, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Train the map and return `labels_`. The parameters are those of `fit`.

        Returns
        -------
        ndarray of int, shape (n_samples,)
        """
        return self.fit(X, y, sample_weight).labels_


class FittedMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SaveMixin, BaseEstimator):
    """The measures and lookups of an estimator that has a `codebook_` and a `grid_`.

    `X` may also be a memory map, a Zarr or HDF5 array, or a Dask array or data frame, which are
    read block by block. On Dask, a result with an entry for each row is a lazy Dask array.
    """

    codebook_: np.ndarray
    grid_: Grid
    labels_: Any = LazyLabels()
    n_jobs: int | None
    history_: dict[str, np.ndarray]
    # As fitted, so that set_params cannot part a codebook from its metric.
    _metric: str | Callable[..., float]
    _metric_params: dict[str, Any]
    _saved_private: ClassVar[tuple[str, ...]] = ("_metric", "_metric_params")
    _n_features_out = 2

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the winner of each row: its nearest node, and the lowest of several.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
            -1 for a row that has no winner.
        """
        rows = self._rows(X)
        return rows.per_row(methodcaller("winners", self._codebook_for(rows)), (), np.int32)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return each row's continuous position on the map.

        It is a mean of the positions of the winner and the nodes that touch it, weighted by how
        near each is to the row, and taken across the seam where the grid wraps.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, 2)
            (x, y) in the units of ``grid_.positions``. NaN for a row that has no winner.
        """
        rows = self._rows(X)
        task = partial(readout.place, self._codebook_for(rows), self.grid_._topology)
        return rows.per_row(task, (2,), rows.dtype)

    def kneighbors(self, X: ArrayLike, n_neighbors: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest nodes of each row, nearest first, and the lowest first on a tie.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        n_neighbors : int, default=2

        Returns
        -------
        distances : ndarray, shape (n_samples, n_neighbors)
            NaN for a row that has no winner.
        nodes : ndarray of int, shape (n_samples, n_neighbors)
            -1 for a row that has no winner.
        """
        rows = self._rows(X)
        if not isinstance(n_neighbors, Integral) or not 1 <= n_neighbors <= len(self.grid_):
            raise ValueError(
                f"n_neighbors must be an integer from 1 to the map's {len(self.grid_)} nodes, "
                f"got {n_neighbors!r}."
            )
        task = partial(
            readout.nearest_with_distances, self._codebook_for(rows), k := int(n_neighbors)
        )
        if rows.is_held:
            return task(rows)
        both = rows.per_row(lambda rows: np.stack(task(rows), axis=1), (2, k), np.float64)
        return both[:, 0], both[:, 1].astype(np.int32)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Interpolate the codebook at positions on the map.

        The interpolation is bilinear on a rectangle, barycentric between hexagons, and by inverse
        squared distance on a graph. A position off the map takes the value at the edge.

        Parameters
        ----------
        X : array-like, shape (n_samples, 2)
            Positions (x, y), as `transform` returns them.

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            NaN where the position is NaN.
        """
        check_is_fitted(self)
        points = check_positions(X, "X")
        weights = self.grid_._topology.interpolation(np.clip(np.nan_to_num(points), -1e15, 1e15))
        weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        values = weights.astype(self.codebook_.dtype) @ self.codebook_
        values[np.isnan(points).any(axis=1)] = np.nan
        return values

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return minus each row's distance to its winner: the lower, the more of an outlier.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,)
            NaN for a row that has no winner.
        """
        rows = self._rows(X)
        task = partial(readout.nearest_with_distances, self._codebook_for(rows), 1)
        return rows.per_row(lambda rows: -task(rows)[0].ravel(), (), np.float64)

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the quantization error, so that higher is better.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        float
        """
        return -self.quantization_error(X, sample_weight)

    def quantization_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean distance to the winner, over the rows that have one.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        float
        """
        rows = self._rows(X)
        return mean_over(partial(readout.errors, self.codebook_), rows, sample_weight)

    def topographic_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose two nearest nodes do not touch.

        Eight nodes touch on a rectangle and six on hex, across the seam where the grid wraps.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)
        sample_weight : array-like, shape (n_samples,), optional

        Returns
        -------
        float
            0 on a map of one node.
        """
        rows = self._rows(X)
        return mean_over(
            partial(readout.tears, self.codebook_, self.grid_._topology), rows, sample_weight
        )

    def hits(self, X: ArrayLike) -> np.ndarray:
        """Count the rows that each node wins.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_nodes,)
        """
        return self._hits(X, None).astype(np.intp, copy=False)

    def u_matrix(self) -> np.ndarray:
        """Return each node's mean distance to the nodes of its first ring.

        Returns
        -------
        ndarray, shape (n_nodes,)
            0 for a node without neighbours.
        """
        check_is_fitted(self)
        ring = self.grid_._topology.link(1)[0]
        nodes = make_rows(self.codebook_, self._fitted_metric, Workers(self.n_jobs))
        distances = nodes.distances(self.codebook_, np.ascontiguousarray(ring))
        return np.nansum(distances, axis=1) / np.maximum((ring >= 0).sum(axis=1), 1)

    def impute(self, X: ArrayLike) -> Any:
        """Return a copy of `X` with its missing values filled in from the map.

        A row takes the mean of all nodes, weighted by ``exp(-(distance / e)**2 * sqrt(d) / 3.5)``
        for d features, where e is the least quantization error of the last epochs. A row with
        nothing observed takes their plain mean.
        Under cosine and correlation, the mean is scaled to the row's observed values.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            A frame comes back as a frame of floats. Sparse input has no missing values, and comes
            back as a CSR array. For a large file this is a memory map of a temporary file.
        """
        check_is_fitted(self)
        metric, workers = self._fitted_metric, Workers(self.n_jobs)
        rows = open_rows(self, X, Metric("euclidean"), workers, reset=False)  # values as given
        error = self._typical_error(X) if not rows.is_held or rows.has_gaps else 0.0
        task = partial(fill_gaps, self._codebook_for(rows), metric, error)
        return rows.per_value(task) if isinstance(rows, LargeRows) else framed_like(X, task(rows))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "codebook_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> State:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name != LazyLabels.KEY}

    def _check_state(self) -> None:
        if self.__sklearn_is_fitted__():
            check_map(self)

    def _adopt(self, state: State) -> Self:
        """Take on a whole result in one step, which an interrupt cannot cut in two."""
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        kept.pop(LazyLabels.KEY, None)
        self.__dict__ = kept | state
        return self

    @property
    def _fitted_metric(self) -> Metric:
        return Metric(self._metric, self._metric_params)

    def _rows(self, X: ArrayLike) -> Rows:
        if not hasattr(self, "codebook_"):  # far quicker than the full check
            check_is_fitted(self)
        return open_rows(self, X, self._fitted_metric, Workers(self.n_jobs), reset=False)

    def _hits(self, X: ArrayLike, sample_weight: Any) -> np.ndarray:
        """Return the weight that each node wins."""
        rows = self._rows(X)
        weights = None if sample_weight is None else open_weights(sample_weight, rows)
        return rows.fold(partial(count_hits, self.codebook_), np.add, weights)

    def _codebook_for(self, rows: Rows) -> np.ndarray:
        """Return the codebook, as a copy if the result may be lazy."""
        return self.codebook_ if rows.is_held else self.codebook_.copy()

    def _typical_error(self, X: ArrayLike) -> float:
        """Return the error at which training ended, or for a map not trained here that of `X`."""
        if len(errors := self.history_["quantization_error"]):
            return errors[-8:].min()  # the last may be that of a few odd rows
        rows = self._rows(X)
        task = partial(readout.errors, self.codebook_)
        return mean_over(task, rows, None) if rows.count(None) else 0.0


def input_state(estimator: BaseEstimator) -> State:
    """Return what an estimator has noted of its data's columns."""
    names = ("n_features_in_", "feature_names_in_")
    return {name: value for name, value in vars(estimator).items() if name in names}


def mean_over(measure: Callable[[Rows], np.ndarray], rows: Rows, sample_weight: Any) -> float:
    """Return the weighted mean of a `measure` of each row."""

    def task(rows: Rows, weights: np.ndarray | None) -> np.ndarray:
        values = measure(rows)
        if weights is not None:  # a row that does not count may be infinitely far
            values = np.where(weights > 0, values, 0) * weights
        return np.array([values.sum(), rows.total_weight(weights)])

    sums: np.ndarray = rows.fold(task, np.add, open_weights(sample_weight, rows))
    total, weight = sums
    if weight == 0:
        raise ValueError(NO_USABLE_ROW)
    return float(total / weight)
