"""A flat view of the data's space, shared by rows and nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.decomposition import PCA

from fastsom.data.source import AS_GIVEN
from fastsom.parallel import Workers
from fastsom.plot import inputs
from fastsom.plot.inputs import Feature, Map
from fastsom.search import Metric, search_rows
from fastsom.search.layers import layers_of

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
        names = inputs.named_nodes(som, feature_names)[1]
        sample = som.codebook_[:0] if X is None else _sample(X, som).astype(np.float64)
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
    metric, given = som._fitted_metric, som._source(X).searched_by(AS_GIVEN)
    if (count := given.n_active) == 0:
        return som.codebook_[:0]
    chosen = np.sort(np.random.default_rng(0).choice(count, min(count, _MAX_ROWS), False))
    rows = given.sample((chosen + 0.5) / count)
    if not metric.is_layered:
        return _as_seen(rows, metric)
    layers = layers_of(metric)
    parts = [_as_seen(rows[:, layer.columns], layer.metric) for layer in layers]
    order = np.argsort(np.concatenate([layer.columns for layer in layers]))
    if sparse.issparse(rows):
        return sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")[:, order]
    return np.hstack(parts)[:, order]


def _as_seen(rows: Any, metric: Metric) -> Any:
    if not (metric.is_unit or metric.is_binary):
        return rows
    rows = rows.sorted_indices() if sparse.issparse(rows) else np.ascontiguousarray(rows)
    has_gaps = not sparse.issparse(rows) and bool(np.isnan(rows).any())
    return search_rows(metric, rows, Workers(1), has_gaps).take(slice(None))


def _filled(rows: Any, typical: np.ndarray) -> Any:
    """Replace NaN by each feature's `typical` value."""
    return rows if sparse.issparse(rows) else np.where(np.isnan(rows), typical, rows)
