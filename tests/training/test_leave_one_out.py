"""A row's training winner is chosen among nodes that were made without it."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM
from fastsom.training import leave_one_out
from tests import naive
from tests.cases import (
    GRIDS,
    METRICS,
    assert_close,
    documents,
    grid_cases,
    low_rank,
    normal,
    seeds,
    trained,
    with_holes,
)

FORMS = {"dense": np.array, "sparse": sparse.csr_array}
WEIGHTS = {"plain": np.ones(40), "weighted": np.tile([0.3, 1, 2.5, 0.8], 10)}


def wide_data(n_nodes, seed=0):
    return with_holes(normal(40, 50, seed=seed), 0.5, 0), normal(n_nodes, 50, seed=seed + 1) / 9


def assert_naive_run(X, C, case, form, weights, alpha=1, metric="euclidean", tolerance=1e-9):
    sigmas = naive.schedule("exponential", 2, 0.7, 6)
    pulls = [naive.pulls(case.geometry, "gaussian", sigma) for sigma in sigmas]
    expected = naive.leave_one_out_fit(X, C, pulls, alpha, weights, metric)
    params = {"sigma": (2, 0.7), "n_epochs": 6, "learning_rate": alpha, "metric": metric}
    after = trained(FORMS[form](X), C, case.grid, weights, leave_one_out=True, **params)
    assert_close(after - C, expected - C, tolerance)
    return after, trained(X, C, case.grid, weights, leave_one_out=False, **params)


@pytest.mark.parametrize("alpha", [1, 0.4])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", ["rect", "hex-torus-holes", "ring", "graph"])
@pytest.mark.slow
def test_naive_form(name, metric, form, weights, alpha):
    X, C = wide_data(len(GRIDS[name].grid))
    after, plain = assert_naive_run(X, C, GRIDS[name], form, WEIGHTS[weights], alpha, metric)
    assert abs(after - plain).max() > 0.01


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-25), (0, 1e25)])
def test_any_offset_and_scale(offset, scale, form):
    X, C = (part * scale + offset for part in wide_data(28))
    after = trained(FORMS[form](X), C, (4, 7), leave_one_out=True, n_epochs=6)
    expected = trained(*wide_data(28), (4, 7), leave_one_out=True, n_epochs=6)
    assert_close((after - offset) / scale, expected, 1e-7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("metric", "offset"), [("cosine", 0), ("euclidean", 0), ("euclidean", 300)]
)
def test_float32(metric, offset, form):
    X, C = ((part + offset).astype(np.float32) for part in wide_data(28))
    assert_naive_run(X, C, GRIDS["rect"], form, np.ones(40), metric=metric, tolerance=2e-4)


@given(grid_cases(), st.sampled_from(METRICS), st.sampled_from(list(FORMS)), seeds)
def test_rows_without_weight_or_direction_change_nothing(case, metric, form, seed):
    X, C = wide_data(len(case.grid), seed)
    more = np.insert(X, [0, 9, 40], 0, axis=0)
    weights = np.insert(WEIGHTS["weighted"], [0, 9, 40], metric == "cosine")
    params = {"metric": metric, "leave_one_out": True, "n_epochs": 5}
    expected = trained(FORMS[form](X), C, case.grid, WEIGHTS["weighted"], **params)
    assert_close(trained(FORMS[form](more), C, case.grid, weights, **params), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("leave_one_out", [True, "auto"])
def test_weights_equal_repeated_rows(leave_one_out, metric):
    X, weights = documents(60, 1000, 30)[0], np.arange(60) % 4
    som = SOM((4, 5), metric=metric, leave_one_out=leave_one_out, n_epochs=8)
    expected = som.fit(X[np.arange(60).repeat(weights)]).codebook_
    assert_close(som.fit(X, sample_weight=weights).codebook_, expected, 1e-7)
    assert_array_equal(som.labels_, som.predict(X))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_rows", [1, 2])
@pytest.mark.parametrize("grid", [(1, 1), (3, 3)])
def test_nodes_made_of_one_row_stay_finite(grid, n_rows, metric):
    som = SOM(grid, metric=metric, leave_one_out=True, n_epochs=6).fit(normal(n_rows, 5))
    assert np.isfinite(som.codebook_).all()


@pytest.mark.parametrize("n_epochs", [0, 1, 2, 3])
def test_the_first_and_the_last_two_epochs_are_plain(n_epochs):
    X, C = wide_data(28)
    on, off = (trained(X, C, (4, 7), n_epochs=n_epochs, leave_one_out=f) for f in (True, False))
    assert_close(on, off)


@pytest.mark.parametrize(
    ("shape", "params", "is_on"),
    [
        ((40, 1000), {}, True),
        ((40, 1000), {"metric": "cosine"}, True),
        ((40, 999), {}, True),
        ((40, 150), {}, False),
        ((10_010, 1000), {}, False),
        ((40, 1000), {"neighborhood": None}, False),
        ((40, 1000), {"max_width": 0}, False),
        ((40, 1000), {"metric": "manhattan"}, False),
        ((40, 1000), {"batch_size": 9}, False),
        ((40, 1000), {"algorithm": "minibatch"}, False),
    ],
    ids=str,
)
def test_auto_follows_the_data_and_not_the_storage(shape, params, is_on):
    X, params = documents(*shape, 30, n_topics=40)[0], params | {"n_epochs": 5}
    C = normal(12, shape[1]) / 99
    for rows in X, X.toarray():
        auto, fixed = (trained(rows, C, (3, 4), leave_one_out=f, **params) for f in ("auto", is_on))
        assert_array_equal(auto, fixed)


def test_auto_is_off_for_a_smooth_field_however_wide():
    X, C = low_rank(60, 3000), low_rank(12, 3000, seed=5)
    auto, off = (trained(X, C, (3, 4), leave_one_out=it, n_epochs=5) for it in ("auto", False))
    assert_array_equal(auto, off)


@pytest.mark.parametrize(
    "params",
    [{"algorithm": "stochastic"}, {"algorithm": "minibatch"}, {"batch_size": 9}, {"metric": "l1"}],
    ids=str,
)
def test_refused_where_it_has_no_meaning(params):
    with pytest.raises(ValueError, match="leave_one_out"):
        SOM(leave_one_out=True, **params).fit(normal(40, 5))


def test_refused_for_gaps_and_chunks():
    som = SOM(leave_one_out=True)
    for method, share in (som.fit, 0.1), (som.partial_fit, 0):
        with pytest.raises(ValueError, match="leave_one_out"):
            method(with_holes(normal(40, 5), share))


def test_documents_are_sorted_by_topic_better():
    X, topics = documents(400, 4000, n_topics=20)

    def purity(leave_one_out):
        params = {"metric": "cosine", "init": "random", "random_state": 0}
        labels = SOM((8, 8), leave_one_out=leave_one_out, **params).fit_predict(X)
        return sum(np.bincount(topics[labels == node]).max() for node in set(labels)) / len(topics)

    assert purity(True) > purity(False) + 0.3


@pytest.mark.parametrize("alpha", [1, 0.4])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", ["rect", "hex-torus-holes", "graph"])
def test_a_large_map_tries_the_nearest_nodes_first(name, metric, alpha, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_NODES_FOR_SHORTLISTS", 0)
    monkeypatch.setattr(leave_one_out, "_SHORTLISTS", (2, 5))
    kernel = Mock(wraps=leave_one_out.win_among_nearest)
    monkeypatch.setattr(leave_one_out, "win_among_nearest", kernel)
    X, C = wide_data(len(GRIDS[name].grid))
    assert_naive_run(X, C, GRIDS[name], "dense", WEIGHTS["weighted"], alpha, metric)
    assert {call.args[3].shape[1] for call in kernel.call_args_list} == {2, 5}
