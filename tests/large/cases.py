"""Data and comparisons for the tests of large data."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs


def blobs(n_rows=3000, width=6, dtype=np.float64):
    """Return clusters one after the other, so that no block is like the whole."""
    X, y = make_blobs(n_rows, width, centers=7, random_state=0)
    return X[np.argsort(y, kind="stable")].astype(dtype)


def holed(X):
    """Return X with NaN only in its last tenth, and some rows there that have nothing else."""
    X = X.copy()
    tail = X[-len(X) // 10 :]
    tail[np.random.default_rng(0).random(tail.shape) < 0.2] = np.nan
    tail[5:9] = np.nan
    return X


def weights_for(X):
    weights = np.random.default_rng(1).integers(0, 4, X.shape[0]) / 2
    weights[: X.shape[0] // 2] = 0  # whole blocks, and most of the rows
    return weights


def assert_same_map(som, expected):
    tolerance = 1e-9 if expected.codebook_.dtype == np.float64 else 1e-5
    assert som.codebook_.dtype == expected.codebook_.dtype
    assert som.grid_ == expected.grid_
    assert_allclose(som.codebook_, expected.codebook_, tolerance, tolerance)
    assert_array_equal(np.asarray(som.labels_), expected.labels_)
    for name, values in expected.history_.items():
        assert_allclose(som.history_[name], values, 100 * tolerance, tolerance)


def assert_same_lookups(som, large, X, weights=None):
    for name in ("predict", "transform", "score_samples", "hits", "impute"):
        found, expected = (getattr(som, name)(data) for data in (large, X))
        found = found.compute() if hasattr(found, "compute") else found
        assert sparse.issparse(found) == sparse.issparse(expected)
        if sparse.issparse(found):
            found, expected = found.toarray(), expected.toarray()
        assert found.dtype == expected.dtype
        assert_allclose(found, expected, 1e-5, 1e-6, err_msg=name)
    for found, expected in zip(som.kneighbors(large, 3), som.kneighbors(X, 3), strict=True):
        assert found.dtype == expected.dtype
        assert_allclose(np.asarray(found), expected, 1e-6)
    for name in ("quantization_error", "topographic_error"):
        assert_allclose(getattr(som, name)(large, weights), getattr(som, name)(X, weights), 1e-9)
