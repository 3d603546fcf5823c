"""Dense rows under a SciPy metric that is Euclidean after a linear map, such as Mahalanobis."""

import numpy as np

from fastsom.limits import MAX_MAGNITUDE, MAX_SQUARED_MAGNITUDE
from fastsom.parallel import Workers, serial_blas
from fastsom.rows.base import Measure
from fastsom.rows.dense import DenseRows
from fastsom.rows.metric import Metric
from fastsom.rows.scipy_metric import ScipyRows
from fastsom.search.frame import Frame

_CLOSE_CALL = 1e-9  # of a mapped row's length plus its distance


class WhitenedRows(ScipyRows):
    """The search runs on a mapped float64 copy of the rows, and leaves close calls to SciPy."""

    def __init__(
        self,
        X: np.ndarray,
        metric: Metric,
        workers: Workers,
        has_gaps: bool = False,
        is_repeated: bool = False,
    ) -> None:
        super().__init__(X, metric, workers, has_gaps)
        if metric.name == "sqeuclidean" and float(max(X.max(), -X.min())) > MAX_SQUARED_MAGNITUDE:
            raise ValueError(
                f"X has values past the limit of {MAX_SQUARED_MAGNITUDE:g} for 'sqeuclidean'. "
                "Rescale the data, or use 'euclidean', which has the same winners."
            )
        self._is_repeated = is_repeated
        self._mapped_for: Metric | None = None  # a fit sets the metric's scale later

    def nearest(self, codebook: np.ndarray, k: int, rows: np.ndarray | None = None) -> np.ndarray:
        """See `Rows.nearest`."""
        if k == len(codebook) or not self._can_map():
            return super().nearest(codebook, k, rows)
        nodes, rows = self._whiten(codebook), self.placeable if rows is None else rows
        found = self._white.nearest(nodes, k + 1, rows)
        distances = self._white.distances(nodes, found)[rows]
        margins = _CLOSE_CALL * (self._lengths[rows] + distances[:, -1])
        close = rows[~(np.diff(distances).min(axis=1) > margins) | (margins > MAX_MAGNITUDE**0.5)]
        nearest = found[:, :k].copy()
        nearest[close] = super().nearest(codebook, k, close)[close]
        return nearest

    def measurer(self, codebook: np.ndarray) -> Measure:
        """See `Rows.measurer`."""
        if not self._can_map():
            return super().measurer(codebook)
        euclidean = self._white.measurer(self._whiten(codebook))

        def measure(first: int, nodes: np.ndarray, out: np.ndarray) -> None:
            euclidean(first, nodes, out)
            if self.metric.name == "sqeuclidean":
                out *= out

        return measure

    def _can_map(self) -> bool:
        """Map the rows for the present metric, unless its parameters allow no map."""
        if self._mapped_for is not self.metric:
            self._mapped_for, self._factor = self.metric, _factor_of(self.metric)
            if self._factor is not None:
                self._centre = Frame(self.values, None).centre.astype(np.float64)
                X, euclidean = self._whiten(self.values), Metric("euclidean")
                self._white = DenseRows(X, euclidean, self.workers, False, self._is_repeated)
                self._lengths = np.sqrt(np.einsum("ij,ij->i", X, X))
        return self._factor is not None

    def _whiten(self, X: np.ndarray) -> np.ndarray:
        assert self._factor is not None
        X = X - self._centre
        with serial_blas(), np.errstate(over="ignore"):
            X = X @ self._factor if self._factor.ndim == 2 else np.multiply(X, self._factor, out=X)
        return np.clip(X, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=X)


def _factor_of(metric: Metric) -> np.ndarray | None:
    """Return the matrix or the scales that rows are multiplied by, if there are real ones."""
    params = {name: np.asarray(value, np.float64) for name, value in metric.params.items()}
    with np.errstate(all="ignore"):
        if "VI" not in params:
            factor = np.sqrt(1 / params["V"] if "V" in params else params.get("w", np.ones(1)))
            return factor if (factor < MAX_MAGNITUDE).all() else None
        scales = np.sqrt(np.diag(params["VI"]))  # or small features would be lost in rounding
        scales[scales == 0] = 1
        balanced = (params["VI"] + params["VI"].T) / 2 / np.outer(scales, scales)
    if not (scales < MAX_MAGNITUDE).all() or not np.isfinite(balanced).all():
        return None
    with serial_blas():
        values, axes = np.linalg.eigh(balanced)
    is_real = values[0] >= -1e-12 * values[-1]
    return scales[:, None] * axes * np.sqrt(values.clip(0)) if is_real else None
