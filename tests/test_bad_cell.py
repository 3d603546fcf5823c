"""One mistyped value changes no estimator's answers for the other rows."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs

import fastsom
from fastsom import SOM, SOMClassifier, SOMRegressor
from tests.cases import FLOATS, assert_close, normal, with_holes

X, Y = make_blobs(240, 6, centers=4, random_state=0)
MODELS = [
    SOM(),
    SOM((3, 4)),
    SOM(algorithm="minibatch", metric="manhattan", shuffle=False),
    fastsom.SOMClustering(),
    fastsom.SOMOutlierDetector(),
    fastsom.GrowingSOM(),
    fastsom.LayeredSOM(layers={"a": range(2), "b": range(2, 6)}),
    SOMClassifier(),
    SOMRegressor(),
]


def test_every_map_is_covered():
    kinds = {getattr(fastsom, name) for name in fastsom.__all__ if "SOM" in name}
    assert kinds == set(map(type, MODELS))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: "".join(repr(model).split()))
@pytest.mark.slow
@settings(max_examples=6)
@given(
    row=st.integers(0, 239),
    column=st.integers(0, 5),
    value=st.sampled_from([9999, -9999, 1e30, 9.97e36]),
    dtype=st.sampled_from(FLOATS),
    has_gaps=st.booleans(),
)
def test_it_is_as_if_the_row_had_no_weight(model, row, column, value, dtype, has_gaps):
    clean = with_holes(X, 0.05 * has_gaps).astype(dtype)
    dirty, weights = clean.copy(), np.arange(240) != row
    dirty[row, column] = value
    found, expected = clone(model).fit(dirty, Y), clone(model).fit(clean, Y, weights)
    others = with_holes(clean, 0.1, seed=1)[weights]
    for method in "predict", "impute", "score_samples":
        assert_close(getattr(found, method)(others), getattr(expected, method)(others), 1e-4)
    assert np.isfinite(found.predict(dirty)).all()


def spoilt(*values):
    rows = X.copy()
    rows[np.arange(len(values)), np.arange(len(values)) % 6] = values
    return rows


@pytest.mark.parametrize("form", [sparse.csr_array, lambda rows: da.from_array(rows, (70, 6))])
def test_several_of_any_size_in_any_form(form):
    expected = SOM((9, 9)).fit(X[5:]).codebook_
    assert_close(
        SOM((9, 9)).fit(form(spoilt(1e30, 9999, -9999, 1e12, 9999))).codebook_, expected, 1e-6
    )


def test_in_a_chunk_of_a_stream():
    som = SOM((4, 4), random_state=0).partial_fit(spoilt(9999)).partial_fit(spoilt(0, 1e30))
    assert np.abs(som.codebook_).max() < np.abs(X).max()


def test_in_a_layer_of_small_units():
    model, units = clone(MODELS[6]), np.array([1e-3, 1e-3, 1e6, 1e6, 1e6, 1e6])
    expected = clone(model).fit(X[1:] * units).layer_factors_
    assert model.fit(spoilt(9999) * units).layer_factors_ == pytest.approx(expected)


def test_in_the_target():
    y = np.append(1e30, X[1:, 0])
    assert SOMRegressor().fit(X, y).score(X[1:], y[1:]) > 0.95


def test_what_is_not_skipped():
    iris = load_iris().data
    assert_array_equal(SOM().fit(iris).codebook_, SOM(skip_remote=False).fit(iris).codebook_)
    for params in {"skip_remote": False}, {"neighborhood": None}, {"init": X[:12]}:
        assert SOM((3, 4), **params).fit(spoilt(9999)).codebook_.max() > 1000
    assert SOM((1, 2)).fit(np.eye(50, 1)).codebook_.max() > 0.5  # the one row that differs
    rare = np.append([7, 7], Y[2:])
    rows = np.vstack([X[:2] + 500, X[2:]])
    assert_array_equal(SOMClassifier().fit(rows, rare).predict(rows[:2]), 7)


@pytest.mark.parametrize("distance", [100, 1e6])
def test_rows_that_lie_far_out_together_are_a_group(distance):
    rows = normal(5000, 4)
    rows[:10] += distance
    rows[10, 0] = 1e30
    labels = fastsom.SOMClustering(n_clusters=2).fit_predict(rows)
    assert_array_equal(np.delete(labels, 10), np.arange(4999) < 10)


def test_rare_large_targets_are_learnt():
    rows, y = normal(1000, 3), 0.1 * normal(1000, seed=1)
    y[rows[:, 0].argsort()[-8:]] = 100
    default, plain = (SOMRegressor(skip_remote=it).fit(rows, y) for it in ("auto", False))
    assert_array_equal(default.predict(rows), plain.predict(rows))


def test_many_cells_in_different_columns():
    rows = normal(2000, 30)
    rows[np.arange(20), np.arange(20)] = 9999
    assert np.abs(SOM().fit(rows).codebook_).max() < 5
