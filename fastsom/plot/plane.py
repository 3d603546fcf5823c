"""A flat view of the data's space, shared by rows and nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_array

from fastsom.plot import inputs
from fastsom.plot.inputs import Feature, Map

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
    rows = check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan", input_name="X")
    (n_rows, n_features), metric = rows.shape, getattr(som, "metric", None)
    if n_features != som.codebook_.shape[1]:
        raise ValueError(f"X has {n_features} features, but the map has {som.codebook_.shape[1]}.")
    chosen = np.random.default_rng(0).choice(n_rows, min(n_rows, _MAX_ROWS), replace=False)
    rows = rows[np.sort(chosen)].astype(np.float64)
    if metric == "correlation":
        rows = np.ma.masked_invalid(rows.toarray() if sparse.issparse(rows) else rows)
        rows = (rows - rows.mean(axis=1, keepdims=True)).filled(0)
    if metric in ("cosine", "correlation"):
        return normalize(_filled(rows, np.zeros(n_features)))
    return rows


def _filled(rows: Any, typical: np.ndarray) -> Any:
    """Replace NaN by each feature's `typical` value."""
    if not sparse.issparse(rows):
        return np.where(np.isnan(rows), typical, rows)
    rows.data = np.where(np.isnan(rows.data), typical[rows.indices], rows.data)
    return rows
