"""A flat view of the data's space, shared by rows and nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from fastsom.parallel import Workers
from fastsom.plot import inputs
from fastsom.plot.inputs import Feature, Map
from fastsom.rows import Metric
from fastsom.rows.layers import LAYERS, layers_of
from fastsom.validation import check_rows

_MAX_ROWS = 5000


class Plane:
    """Two features, or the leading principal plane of the rows, or without rows of the nodes.

    `points` holds a sample of the rows in it, and `titles` names its axes.
    """

    def __init__(
        self,
        som: Map,
        X: ArrayLike | None,
        features: Iterable[Feature] | None,
        feature_names: ArrayLike | None,
    ) -> None:
        names = inputs.name_features(som, feature_names)
        sample = som.codebook_[:0] if X is None else _sample(X, som)
        self._pca: PCA | None = None
        if features is not None or len(names) <= 2:
            chosen = range(len(names)) if features is None else features
            self._columns = inputs.find_features(chosen, names)
            if features is not None and len(self._columns) != 2:
                raise ValueError(f"features must be a pair, got {len(self._columns)} of them.")
            self.titles = [names[column] for column in self._columns] + [""] * (len(names) == 1)
        else:
            sample = _filled(sample, som.codebook_.mean(axis=0))
            basis = sample if sample.shape[0] > 2 else np.tile(som.codebook_, (3, 1))
            with np.errstate(invalid="ignore"):  # constant data has no shares of variance
                self._pca = PCA(2, random_state=0).fit(basis)
            self.titles = ["first principal axis", "second principal axis"]
        self.points = self.project(sample) if sample.shape[0] else np.empty((0, 2))

    def project(self, vectors: Any) -> np.ndarray:
        """Return the (x, y) of rows or nodes. With a single feature, y is 0."""
        if self._pca is not None:
            return np.asarray(self._pca.transform(vectors))
        points = vectors[:, self._columns]
        points = points.toarray() if sparse.issparse(points) else points
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))


def _sample(X: ArrayLike, som: Map) -> Any:
    """Return some of the rows as the map sees them: at unit length, if only direction counts."""
    rows, metric = check_rows(som, X, Workers(som.n_jobs), reset=False)[0], som._fitted_metric
    chosen = np.random.default_rng(0).choice(rows.shape[0], min(rows.shape[0], _MAX_ROWS), False)
    rows = rows[np.sort(chosen)].astype(np.float64)
    if metric.name != LAYERS:
        return _as_seen(rows, metric)
    layers = layers_of(metric)
    parts = [_as_seen(rows[:, layer.columns], layer.metric) for layer in layers]
    order = np.argsort(np.concatenate([layer.columns for layer in layers]))
    if sparse.issparse(rows):
        return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")[:, order]
    return np.hstack(parts)[:, order]


def _as_seen(rows: Any, metric: Metric) -> Any:
    if metric.name == "correlation":
        rows = np.ma.masked_invalid(rows.toarray() if sparse.issparse(rows) else rows)
        rows = (rows - rows.mean(axis=1, keepdims=True)).filled(0)
    return normalize(_filled(rows, np.zeros(rows.shape[1]))) if metric.is_unit else rows


def _filled(rows: Any, typical: np.ndarray) -> Any:
    """Replace NaN by each feature's `typical` value."""
    return rows if sparse.issparse(rows) else np.where(np.isnan(rows), typical, rows)
