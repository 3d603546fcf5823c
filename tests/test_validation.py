"""Bad input gets an error that names its cause, and costs no fitted map."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from fastsom import SOM
from tests.cases import normal

X = normal(40, 3)
ROW_METHODS = [
    *("predict", "transform", "kneighbors", "hits", "score", "score_samples"),
    *("quantization_error", "topographic_error"),
]


def with_cell(value):
    spoiled = X.copy()
    spoiled[17, 2] = value
    return spoiled


BAD_ROWS = {
    "0 sample": np.empty((0, 3)),
    "0 feature": np.empty((5, 0)),
    "Reshape your data": X[0],
    "dim 3": X[None],
    "infinity in row 17, column 2": with_cell(np.inf),
    "infinity": with_cell(-np.inf).astype(np.float32),
    "past the limit.*Rescale": with_cell(1e151),
    "Complex": X + 1j,
    "str_ values, not numbers": [["a", "b", "c"]],
}

BAD_PARAMS = [
    ({"grid": "big"}, "grid"),
    ({"grid": 10}, "grid"),
    ({"grid": (2, 3, 4)}, "grid must be a pair"),
    ({"grid": (0, 3)}, "rows must be"),
    ({"grid": (3, 2.5)}, "must be an integer"),
    ({"grid": (10**5, 10**5)}, "past the limit"),
    ({"algorithm": "batch"}, "algorithm.*cmeans"),
    ({"neighborhood": "mexican_hat"}, "neighborhood.*gaussian"),
    ({"sigma": 0}, "sigma"),
    ({"sigma": np.nan}, "sigma"),
    ({"sigma": np.inf}, "sigma"),
    ({"sigma": (3, -1)}, "sigma"),
    ({"sigma": (3, 2, 1)}, "sigma.*pair"),
    ({"sigma": ("a", "b")}, "sigma"),
    ({"sigma": (3, 0)}, "sigma.*schedule='linear'"),
    ({"sigma": lambda progress: 0.5 - progress}, "sigma function"),
    ({"sigma": lambda progress: None}, "sigma function"),
    ({"learning_rate": -0.1}, "learning_rate"),
    ({"learning_rate": 1.5}, "learning_rate.*from 0 to 1"),
    ({"learning_rate": (2, 0.1), "algorithm": "stochastic"}, "learning_rate.*from 0 to 1"),
    ({"learning_rate": lambda progress: np.nan}, "learning_rate function"),
    ({"schedule": "cosine"}, "schedule"),
    ({"max_width": -1}, "max_width"),
    ({"ring_decay": 2}, "ring_decay"),
    ({"adjust_ratio": 1.1}, "adjust_ratio"),
    ({"init": "k-means++"}, "init.*pca"),
    ({"init": "unit_grid"}, "exactly 2 features"),
    ({"init": np.ones((5, 3))}, r"init must have shape \(6, n_features\)"),
    ({"init": np.ones((3, 2, 3))}, r"\(2, 3, n_features\)"),
    ({"init": np.ones((6, 4))}, "init has 4 features"),
    ({"init": np.full((6, 3), np.inf)}, "init contains infinity"),
    ({"init_scale": 0}, "init_scale"),
    ({"metric": "no such metric"}, "metric"),
    ({"n_epochs": -1}, "n_epochs"),
    ({"n_epochs": 2.5}, "n_epochs"),
    ({"tol": -1}, "tol"),
    ({"batch_size": 0}, "batch_size"),
    ({"batch_size": 8, "algorithm": "stochastic"}, "batch_size.*minibatch"),
    ({"n_jobs": 0}, "n_jobs"),
]

BAD_WEIGHTS = {
    "Negative": np.linspace(-1, 1, 40),
    "zero": np.zeros(40),
    "shape": np.ones(39),
    "1D": np.ones((40, 2)),
    "NaN": np.full(40, np.nan),
    "infinity": np.full(40, np.inf),
    "too large": np.full(40, 1e308),
}


@pytest.fixture
def som():
    """A fitted map, which must still be the same after the test."""
    som = SOM((2, 3)).fit(X)
    codebook, labels = som.codebook_.copy(), som.labels_.copy()
    yield som
    assert_array_equal(som.codebook_, codebook)
    assert_array_equal(som.labels_, labels)
    assert_array_equal(som.set_params(n_jobs=None).predict(X), labels)


@pytest.mark.parametrize("message", BAD_ROWS)
def test_bad_rows(som, message):
    for method in ["fit", *ROW_METHODS]:
        with pytest.raises(ValueError, match=message):
            getattr(som, method)(BAD_ROWS[message])


@pytest.mark.parametrize("row", [0, 700_001, 999_999])
def test_infinity_is_found_anywhere_in_large_data(som, row):
    rows = np.zeros((1_000_000, 3), np.float32)
    rows[row, 2] = np.inf
    with pytest.raises(ValueError, match=f"infinity in row {row}, column 2"):
        som.fit(rows)


@pytest.mark.parametrize("method", ROW_METHODS)
def test_wrong_width(som, method):
    with pytest.raises(ValueError, match="2 features, but SOM is expecting 3"):
        getattr(som, method)(X[:, :2])


@pytest.mark.parametrize("method", [*ROW_METHODS, "inverse_transform", "u_matrix"])
def test_not_fitted(method):
    with pytest.raises(NotFittedError, match="Call 'fit'"):
        getattr(SOM(), method)(*[] if method == "u_matrix" else [X])


@pytest.mark.parametrize(("params", "message"), BAD_PARAMS, ids=[text for _, text in BAD_PARAMS])
def test_bad_parameters(som, params, message):
    with pytest.raises(ValueError, match=message):
        som.set_params(**params).fit(X + 1)


@pytest.mark.parametrize("message", BAD_WEIGHTS)
def test_bad_weights(som, message):
    for method in som.fit, som.score:
        with pytest.raises(ValueError, match=message):
            method(X + 1, sample_weight=BAD_WEIGHTS[message])


def test_failed_refit_on_other_features_keeps_the_old_width(som):
    with pytest.raises(ValueError, match="exactly 2 features"):
        som.set_params(init="unit_grid").fit(normal(9, 5))
    assert som.n_features_in_ == 3


def test_cosine_needs_a_row_with_a_direction(som):
    with pytest.raises(ValueError, match="no direction"):
        som.set_params(metric="cosine").fit(np.zeros((5, 3)))


@pytest.mark.parametrize("n_neighbors", [0, 7, 1.5, None])
def test_bad_neighbor_count(som, n_neighbors):
    with pytest.raises(ValueError, match=r"n_neighbors.*6 nodes"):
        som.kneighbors(X, n_neighbors)


@pytest.mark.parametrize(("points", "message"), [(X, "3 columns"), ([[np.inf, 0]], "infinity")])
def test_bad_positions(som, points, message):
    with pytest.raises(ValueError, match=message):
        som.inverse_transform(points)


@pytest.mark.parametrize(
    ("codebook", "grid", "message"),
    [
        (np.ones((5, 2)), (2, 3), "codebook must have shape"),
        (np.ones((3, 2, 2)), (2, 3), "codebook must have shape"),
        (np.full((6, 2), np.nan), (2, 3), "codebook contains NaN"),
        (np.ones((6, 2)), "auto", "grid must be a pair"),
    ],
)
def test_bad_codebook(codebook, grid, message):
    with pytest.raises(ValueError, match=message):
        SOM.from_codebook(codebook, grid)
