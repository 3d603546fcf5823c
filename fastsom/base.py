"""What a fitted map can do with rows."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from fastsom.grid import Grid
from fastsom.parallel import Workers
from fastsom.readout import soft_nodes
from fastsom.rows import Metric, Rows, make_rows
from fastsom.rows.unit import unit_rows
from fastsom.storage import SaveMixin
from fastsom.validation import check_rows, check_weights


class FittedMap(SaveMixin, BaseEstimator):
    """The measures and lookups of an estimator that has a `codebook_` and a `grid_`."""

    codebook_: np.ndarray
    grid_: Grid
    n_jobs: int | None
    history_: dict[str, np.ndarray]
    # As fitted, so that set_params cannot part a codebook from its metric.
    _metric: str | Callable[..., float]
    _metric_params: dict[str, Any]
    _saved_private: ClassVar[tuple[str, ...]] = ("_metric", "_metric_params")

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
        return self._rows(X).winners(self.codebook_)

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
        nodes = rows.nearest(self.codebook_, int(n_neighbors))
        distances = rows.distances(self.codebook_, nodes)
        # The order is exact and the distances are rounded, so close ones could seem out of order.
        return np.maximum.accumulate(distances, axis=1, out=distances), nodes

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
        points = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
        if points.shape[1] != 2:
            raise ValueError(
                f"inverse_transform takes positions (x, y), but X has {points.shape[1]} columns."
            )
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
        return -self.kneighbors(X, 1)[0].ravel()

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
        weights = check_weights(sample_weight, rows)
        distances = rows.distances(self.codebook_, rows.nearest(self.codebook_, 1)).ravel()
        distances[rows.blank] = 0
        return float(np.average(distances, weights=weights))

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
        weights = check_weights(sample_weight, rows)
        if len(self.grid_) == 1:
            return 0.0
        first, second = rows.nearest(self.codebook_, 2).T
        return float(np.average(~self.grid_._topology.touching[first, second], weights=weights))

    def hits(self, X: ArrayLike) -> np.ndarray:
        """Count the rows that each node wins.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_nodes,)
        """
        return np.bincount(self.predict(X) + 1, minlength=len(self.grid_) + 1)[1:]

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

        A row takes the mean of all nodes, weighted by ``exp(-(distance / e)**2)``, where e is the
        quantization error of the last epoch. A row with nothing observed takes their plain mean.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            Sparse input has no missing values, and comes back as a CSR array.
        """
        check_is_fitted(self)
        metric, workers = self._fitted_metric, Workers(self.n_jobs)
        values, has_gaps = check_rows(self, X, workers, reset=False)
        out = values.copy()
        if not has_gaps:
            return out
        incomplete = np.flatnonzero(np.isnan(out).any(axis=1))
        given = out[incomplete]
        rows = make_rows(given, metric, workers, has_gaps=True)
        errors = list(self.history_["quantization_error"])
        if len(errors) == 0:  # not trained here, so the rows themselves set the scale
            errors = [self.quantization_error(X) if len(rows.blank) < len(out) else 0.0]
        estimates = soft_nodes(
            rows, self.codebook_, 2 * errors[-1] if metric.is_unit else errors[-1] ** 2
        )
        if metric.is_unit:
            centres, lengths = unit_rows(given, metric, workers)[1].T[:, :, None]
            estimates = (
                np.nan_to_num(centres)
                + np.where(np.isnan(given).all(axis=1)[:, None], 1, lengths) * estimates
            )
        out[incomplete] = np.where(np.isnan(given), estimates, given)
        return out

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "codebook_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @property
    def _fitted_metric(self) -> Metric:
        return Metric(self._metric, self._metric_params)

    def _rows(self, X: ArrayLike) -> Rows:
        if not hasattr(self, "codebook_"):  # far quicker than the full check
            check_is_fitted(self)
        workers = Workers(self.n_jobs)
        values, has_gaps = check_rows(self, X, workers, reset=False)
        return make_rows(values, self._fitted_metric, workers, has_gaps)
