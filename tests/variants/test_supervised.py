import enum

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, make_friedman1
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from fastsom import SOM, SOMClassifier, SOMRegressor
from tests.cases import normal, peak_memory

RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
X = RNG.normal(size=(90, 3)) + 9 * np.eye(3)[Y]
Color = enum.Enum("Color", "RED GREEN BLUE")


def test_digits():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(SOMClassifier((15, 15)), *load_digits(return_X_y=True), cv=folds)
    assert scores.mean() >= 0.975


@pytest.mark.parametrize("grid", [(1, 1), (3, 3)])
def test_a_node_answers_its_majority(grid):
    model = SOMClassifier(grid).fit(np.ones((3, 2)), [7, 7, 3])
    assert model.predict([[1, 1]]).tolist() == [7]
    assert model.fit(np.ones((3, 2)), [7, 7, 3], [1, 1, 3]).predict([[1, 1]]).tolist() == [3]


@pytest.mark.parametrize("weight", [1, 4])
def test_the_target_is_a_layer_of_equal_variance(weight):
    one_hot = np.eye(3)[Y]
    factor = np.sqrt(weight * X.var(axis=0).sum() / one_hot.var(axis=0).sum())
    plain = SOM((3, 4), sigma=(2, 1)).fit(np.hstack([X, factor * one_hot]))
    model = SOMClassifier((3, 4), sigma=(2, 1), target_weight=weight).fit(X, Y)
    assert_allclose(model.codebook_, plain.codebook_[:, :3], atol=1e-9)
    assert_allclose(model.history_["quantization_error"], plain.history_["quantization_error"])
    votes = 0.5 * plain.codebook_[:, 3:] / factor
    np.add.at(votes, model.winners(X), one_hot)
    assert_allclose(model.node_proba_, votes / votes.sum(axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["b", "a", "c"]),
        np.array([-1, 5, 2**40]),
        np.array([True, False, True]),
        np.array([b"x", b"y", b"z"]),
        np.array(["2020-01-01", "2021-01-01", "2019-01-01"], "datetime64[D]"),
        np.array(list(Color), object),
        np.array([1, "one", 2], object),
    ],
    ids=str,
)
def test_labels_of_any_type(classes):
    model = SOMClassifier((4, 4)).fit(X, classes[Y])
    assert_array_equal(model.predict(X), classes[Y], strict=True)
    assert_array_equal(model.node_labels_[model.winners(X)], classes[Y])
    assert model.score(X, classes[Y]) == 1


IS_LABELLED = np.arange(90) < 9
NAMES = np.array(["a", "b", "c"], object)[Y]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("y", "params", "expected"),
    [
        (np.where(IS_LABELLED, Y, np.nan), {}, Y),
        (np.where(IS_LABELLED, Y, -1), {"unlabeled": -1}, Y),
        (np.where(IS_LABELLED, Y, None), {}, Y),
        (np.ma.masked_array(Y[::-1] * ~IS_LABELLED + Y * IS_LABELLED, ~IS_LABELLED), {}, Y),
        (np.where(IS_LABELLED, NAMES, np.nan).tolist(), {}, NAMES),
        (pd.Series(NAMES, dtype="string").where(IS_LABELLED), {}, NAMES),
        (pd.Series(NAMES, dtype="category").where(IS_LABELLED), {}, NAMES),
    ],
)
def test_unlabelled_rows(form, y, params, expected):
    model = SOMClassifier((4, 4), **params).fit(form(X), y)
    assert len(model.classes_) == 3
    assert_array_equal(model.predict(X), expected)
    assert model.score(X, y) == 1
    labelled_only = SOMClassifier((4, 4)).fit(X[:9], Y[:9])
    assert model.quantization_error(X) < labelled_only.quantization_error(X)


def test_a_feature_that_only_unlabelled_rows_have():
    gapped = np.column_stack([X, np.where(IS_LABELLED, np.nan, 50 + Y)])
    model = SOMClassifier((4, 4)).fit(gapped, np.where(IS_LABELLED, Y, np.nan))
    assert_array_equal(model.predict(gapped), Y)
    assert model.codebook_[:, 3].min() > 49


@pytest.mark.parametrize("params", [{}, {"neighborhood": None}, {"n_epochs": 0, "init_scale": 3}])
def test_every_row_gets_an_answer(params):
    model = SOMClassifier((9, 9), **params).fit(X[:10], Y[:10])
    shares = model.predict_proba(np.vstack([model.codebook_, np.full(3, np.nan)]))
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=1), 1)
    assert_allclose(shares[-1], [0.4, 0.3, 0.3])
    regressor = SOMRegressor((9, 9), **params).fit(X[:10], Y[:10])
    assert -1e-9 <= regressor.node_targets_.min() <= regressor.node_targets_.max() <= 2 + 1e-9
    assert_allclose(regressor.predict(np.full((1, 3), np.nan)), [0.9])


def test_several_outputs_count_alike_in_any_units():
    points = RNG.random((1500, 2))
    outputs = np.column_stack([np.sin(3 * points[:, 0]), points.prod(axis=1)])
    model = SOMRegressor((15, 15)).fit(points[:1000], outputs[:1000])
    assert model.score(points[1000:], outputs[1000:]) > 0.96
    rescaled = SOMRegressor((15, 15)).fit(points[:1000], outputs[:1000] * [1e6, 1] + 7)
    assert_allclose(rescaled.predict(points), model.predict(points) * [1e6, 1] + 7)
    outputs[:1000][RNG.random((1000, 2)) < 0.5] = np.nan
    assert model.fit(points[:1000], outputs[:1000]).score(points[1000:], outputs[1000:]) > 0.93


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_target(form):
    model = SOMRegressor((3, 3), sigma=1).fit(form(X), np.full(90, 0.1))
    assert_allclose(model.predict(X), 0.1)
    assert_allclose(model.codebook_, SOM((3, 3), sigma=1).fit(X).codebook_)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (SOMClassifier, [None] * 90, "missing"),
        (SOMClassifier, X[:, 0], "continuous"),
        (SOMClassifier, Y[:5], "inconsistent"),
        (SOMRegressor, np.column_stack([Y, Y * np.nan]), "missing"),
        (SOMRegressor, np.where(Y, Y, np.inf), "y contains infinity in row 0"),
    ],
)
def test_refusals(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y)


@pytest.mark.parametrize(
    ("dtype", "classes"), [("Int64", [1, 2**53 + 1]), ("boolean", [False, True])]
)
def test_nullable_labels_keep_their_type(dtype, classes):
    labels = pd.Series([classes[0], None, classes[1]], dtype=dtype)
    model = SOMClassifier((1, 2)).fit([[0.0], [0.1], [5.0]], labels)
    assert repr(model.predict([[0.0], [5.0]]).tolist()) == repr(classes)


def test_the_regressors_score_passes_over_unknown_targets():
    rows = np.random.default_rng(0).random((60, 2))
    model, weights, holed = SOMRegressor((3, 3)).fit(rows, rows), 1 + rows[:, 0], rows.copy()
    predicted = model.predict(rows)
    assert model.score(rows, rows) == pytest.approx(r2_score(rows, predicted))
    holed[:20, 0] = holed[20:, 1] = np.nan
    first = r2_score(rows[20:, 0], predicted[20:, 0], sample_weight=weights[20:])
    second = r2_score(rows[:20, 1], predicted[:20, 1], sample_weight=weights[:20])
    assert model.score(rows, holed, weights) == pytest.approx((first + second) / 2)
    with pytest.raises(ValueError, match="nothing can be scored"):
        model.score(rows, rows * np.nan)


@pytest.mark.parametrize("n_unlabelled", [0, 10_000])
def test_many_classes_take_one_table_of_rows_by_classes(n_unlabelled):
    labels = np.where(np.arange(30_000) < n_unlabelled, np.nan, np.arange(30_000) % 400)
    rows, model = normal(30_000, 4), SOMClassifier((4, 4), n_epochs=1)
    assert peak_memory(lambda: model.fit(rows, labels)) < 1.5 * 8 * 30_000 * 400


def test_the_automatic_grid_has_room_for_many_small_classes():
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    seen, new = rng.uniform(-10, 10, (40, 20))[classes] + rng.normal(size=(2, 200, 20))
    assert SOMClassifier().fit(seen, classes).score(new, classes) > 0.97


def test_the_regressor_beats_ten_nearest_neighbors():
    rows, y = make_friedman1(1500, noise=1, random_state=0)
    models = SOMRegressor(), KNeighborsRegressor(10)
    ours, theirs = (it.fit(rows[:1000], y[:1000]).score(rows[1000:], y[1000:]) for it in models)
    assert ours > theirs


def test_a_prediction_is_a_blend_of_nodes_and_a_ridge_slope():
    rows, y = make_friedman1(300, noise=1, random_state=0)
    model = SOMRegressor((5, 6)).fit(rows, y)
    distances, nodes = model.kneighbors(rows, 8)
    excess = distances**2 - distances[:, :1] ** 2
    shares = np.exp(-2 * excess / excess.mean(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    blend = (shares * model.node_targets_[nodes]).sum(axis=1)
    departures = rows - np.einsum("ik,ikj->ij", shares, model.codebook_[nodes])
    ridge = Ridge((distances[:, 0] ** 2).sum() * (0.03 / 10 + 1 / 300), fit_intercept=False)
    expected = blend + ridge.fit(departures, y - blend).predict(departures)
    assert_allclose(model.predict(rows), expected.clip(y.min(), y.max()), 1e-7)
    assert y.min() <= model.predict(1e6 * rows).min() <= model.predict(1e6 * rows).max() <= y.max()
