"""What a fitted map can do with rows."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fastsom.data import Source, open_source
from fastsom.data.checks import check_positions, framed_like
from fastsom.data.maps import check_map, searchable_codebook
from fastsom.data.source import AS_GIVEN, Entry, mean_over
from fastsom.grid import Grid
from fastsom.parallel import Workers
from fastsom.search import Metric, lookups, make_searcher, search_rows
from fastsom.search.impute import fill_gaps, scatter_for_gaps
from fastsom.search.scatter import Scatter
from fastsom.storage import SaveMixin
from fastsom.storage.classes import private_state
from fastsom.storage.migrate import MigratingEstimator
from fastsom.training.run import HISTORY, History, Run

State = dict[str, Any]  # fitted attributes by name

LAZY = "_lazy_"  # begins the names of Dask arrays, which are neither saved nor pickled
_LAZY_LABELS = f"{LAZY}labels"


class _LazyLabels:
    """Shows as `labels_` a Dask array, which is kept under another name so that it is not saved."""

    def __get__(self, som: Any, owner: type) -> Any:
        if som is None or _LAZY_LABELS not in vars(som):
            raise AttributeError(f"{owner.__name__!r} object has no attribute 'labels_'")
        return vars(som)[_LAZY_LABELS]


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


class FittedMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SaveMixin, MigratingEstimator):
    """The measures and lookups of an estimator that has a `codebook_` and a `grid_`.

    `X` may also be a memory map, a Zarr or HDF5 array, or a Dask array or data frame, which are
    read block by block. On Dask, a result with an entry for each row is a lazy Dask array.
    """

    codebook_: np.ndarray
    grid_: Grid
    labels_: Any = _LazyLabels()
    n_jobs: int | None
    history_: dict[str, np.ndarray]
    # As fitted, so that set_params cannot part a codebook from its metric.
    _metric: str | Callable[..., float]
    _metric_params: dict[str, Any]
    _scatter: tuple | None  # a `Scatter`, in the plain form that files hold
    _saved_private: ClassVar[tuple[str, ...]] = ("_metric", "_metric_params", "_scatter")
    _n_features_out = 2

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's winner, or best matching unit (BMU): its nearest node.

        Of equally near nodes, the lowest wins.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_samples,)
            -1 for a row that has no winner.
        """
        return self._source(X).map(partial(lookups.bmus, self._codebook()), Entry(np.int32))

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
        source, task = self._source(X), partial(lookups.positions, self._codebook(), self.grid_)
        return source.map(task, Entry(source.dtype, (2,)))

    def kneighbors(self, X: ArrayLike, n_neighbors: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest nodes of each row: its BMU first, and the lowest first on a tie.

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
        source = self._source(X)
        if not isinstance(n_neighbors, Integral) or not 1 <= n_neighbors <= len(self.grid_):
            raise ValueError(
                f"n_neighbors must be an integer from 1 to the map's {len(self.grid_)} nodes, "
                f"got {n_neighbors!r}."
            )
        k = int(n_neighbors)
        task = partial(lookups.nearest_nodes, self._codebook(), k)
        distances, nodes = source.map_several(task, [Entry(float, (k,)), Entry(np.int32, (k,))])
        return distances, nodes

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
        codebook, points = self._codebook(), check_positions(X, "X")
        weights = self.grid_._topology.interpolation(np.clip(np.nan_to_num(points), -1e15, 1e15))
        weights.data /= np.repeat(weights.sum(axis=1), np.diff(weights.indptr))
        values = weights.astype(codebook.dtype) @ codebook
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
        task = partial(lookups.quantization_errors, self._codebook())
        errors = self._source(X).map(task, Entry(np.float64))
        errors *= -1
        return errors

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
        task = partial(lookups.quantization_errors, self._codebook())
        return mean_over(task, self._source(X, sample_weight))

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
        task = partial(lookups.topographic_errors, self._codebook(), self.grid_)
        return mean_over(task, self._source(X, sample_weight))

    def hits(self, X: ArrayLike) -> np.ndarray:
        """Count the rows that each node wins.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray of int, shape (n_nodes,)
        """
        counts = self._source(X).reduce(partial(lookups.hits, self._codebook()), np.add)
        return counts.astype(np.intp, copy=False)

    def u_matrix(self) -> np.ndarray:
        """Return each node's mean distance to the nodes of its first ring.

        Returns
        -------
        ndarray, shape (n_nodes,)
            0 for a node without neighbours.
        """
        codebook, ring = self._codebook(), self.grid_._topology.link(1)[0]
        nodes = make_searcher(self._fitted_metric, codebook, Workers(self.n_jobs))
        distances = nodes.distances(codebook, np.ascontiguousarray(ring))
        return np.nansum(distances, axis=1) / np.maximum((ring >= 0).sum(axis=1), 1)

    def impute(self, X: ArrayLike) -> Any:
        """Return a copy of `X` with its missing values filled in from the map.

        A row takes the mean of all nodes, weighted by ``exp(-(distance / e)**2 * sqrt(d) / 3.5)``
        for d features, where e is the least quantization error of the last epochs. A row with
        nothing observed takes their plain mean. Under cosine and correlation, the mean is scaled to
        the row's observed values.

        A Euclidean map of up to 256 features has 6 for the 3.5. It then shifts the missing values
        by what the observed ones imply, from how features moved together around the nodes.

        Parameters
        ----------
        X : array-like or sparse matrix, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_features)
            A frame comes back as a frame of floats. Sparse input has no missing values, and comes
            back as a CSR array. For a large file this is a memory map of a temporary file.
        """
        codebook, metric = self._codebook(), self._fitted_metric
        source = self._source(X).searched_by(AS_GIVEN)
        if len(errors := self.history_["quantization_error"]):
            error = errors[-8:].min()  # the last may be that of a few odd rows
        elif source.has_gaps and (rows := self._source(X)).n_active:  # it was not trained here
            error = mean_over(partial(lookups.quantization_errors, codebook), rows)
        else:
            error = 0.0
        task = partial(fill_gaps, codebook, metric, error, self._fitted_scatter)
        return framed_like(X, source.map_values(task))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "codebook_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> State:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if not name.startswith(LAZY)}

    def _check_state(self) -> None:
        if not self.__sklearn_is_fitted__():
            return
        for name in ("grid_", "n_features_in_", *sorted(private_state(type(self)))):
            if not hasattr(self, name):
                raise ValueError(f"The map has a codebook_ but no {name}.")
        check_map(self)
        _ = self._fitted_scatter

    def _adopt(self, state: State) -> Self:
        """Take on a whole result in one step, which an interrupt cannot cut in two."""
        stale = [name for name in vars(self) if name.endswith("_") or name.startswith(LAZY)]
        self.__dict__ = {name: it for name, it in vars(self).items() if name not in stale} | state
        return self

    @property
    def _fitted_metric(self) -> Metric:
        return Metric(self._metric, self._metric_params)

    @property
    def _fitted_scatter(self) -> Scatter | None:
        return Scatter(*self._scatter).checked(self.n_features_in_) if self._scatter else None

    def _codebook(self) -> np.ndarray:
        """Return the nodes for a search. They are checked each time, since users may edit them."""
        if not hasattr(self, "codebook_"):  # far quicker than the full check
            check_is_fitted(self)
        return searchable_codebook(self, self._fitted_metric)

    def _source(self, X: ArrayLike, sample_weight: Any = None) -> Source:
        """Return checked rows, to be searched under the map's metric."""
        if not hasattr(self, "codebook_"):
            check_is_fitted(self)
        opener = partial(search_rows, self._fitted_metric)
        return open_source(self, X, sample_weight, Workers(self.n_jobs), False, opener)


def map_state(
    codebook: np.ndarray, grid: Grid, metric: Metric, history: History | None = None
) -> State:
    """Return the attributes that a map's lookups need."""
    history = history or {name: np.empty(0) for name in HISTORY}
    return {
        "codebook_": codebook,
        "grid_": grid,
        "history_": history,
        "n_epochs_": len(history["shift"]),
        "n_features_in_": codebook.shape[1],
        "_metric": metric.name,
        "_metric_params": dict(metric.params),
        "_scatter": None,
    }


def run_state(run: Run) -> State:
    """Return the `map_state` of a run as it stands."""
    nodes, metric = run.codebook.export(), run.codebook.metric
    state = map_state(nodes, run.plan.grid, metric, run.history)
    if (rows := run.scatter_rows) is not None:
        state["_scatter"] = tuple(scatter_for_gaps(nodes, rows.searcher, rows.weights))
    return state


def labels_state(labels: Any) -> State:
    """Return the attribute that holds `labels`, lazy or not."""
    return {"labels_" if isinstance(labels, np.ndarray) else _LAZY_LABELS: labels}


def input_state(estimator: BaseEstimator) -> State:
    """Return what an estimator has noted of its data's columns."""
    names = ("n_features_in_", "feature_names_in_")
    return {name: value for name, value in vars(estimator).items() if name in names}
