"""A weight of 2 is the row given twice, and 0 the row left out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsom import SOM
from tests.cases import ALGORITHMS, METRICS, STARTS, assert_close, low_rank, normal


def assert_same_fit(som, other):
    assert som.grid_ == other.grid_
    assert_close(som.codebook_, other.codebook_, 1e-7)
    for name, values in som.history_.items():
        assert_close(values, other.history_[name], 1e-7)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("n_rows", [150, 12_000, 25_000], ids=["few", "many-if-repeated", "many"])
def test_weights_equal_repeated_rows(n_rows, init, metric):
    X = 0.5 + low_rank(n_rows, 2 if init == "unit_grid" else 4) / 20
    weights = np.random.default_rng(0).integers(4, size=n_rows)
    X[weights == 0] *= 1000
    params = {"init": init, "metric": metric, "n_epochs": 2, "sigma": (2, 1), "random_state": 0}
    weighted = SOM(**params).fit(X, sample_weight=weights)
    assert_same_fit(weighted, SOM(**params).fit(np.repeat(X, weights, axis=0)))


def test_weights_equal_repeated_rows_with_every_default():
    X, weights = normal(90, 3), np.arange(90) % 4
    assert_same_fit(SOM().fit(X, sample_weight=weights), SOM().fit(np.repeat(X, weights, axis=0)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_rows", [90, 3000])
def test_rows_without_weight_are_left_out(n_rows, algorithm):
    X, is_kept = normal(n_rows, 3), np.arange(n_rows) % 3 > 0
    X[~is_kept] = 1e30
    weighted, plain = (SOM(algorithm=algorithm, n_epochs=3, random_state=0) for _ in range(2))
    assert_same_fit(weighted.fit(X, sample_weight=is_kept), plain.fit(X[is_kept]))


@pytest.mark.parametrize("algorithm", ["cmeans", "minibatch"])
@pytest.mark.parametrize("factor", [1e-100, 0.01, 7])
def test_the_unit_of_weights_does_not_matter_to_a_mean(factor, algorithm):
    X, weights = normal(90, 3), np.linspace(1, 2, 90)
    params = {"algorithm": algorithm, "batch_size": 40, "n_epochs": 3, "random_state": 0}
    fits = (SOM((4, 5), **params).fit(X, sample_weight=weights * f) for f in (1, factor))
    assert_same_fit(*fits)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_of_weights_does_not_matter_to_automatic_stochastic_steps(factor, method):
    X, weights = normal(90, 3), np.linspace(1, 2, 90)
    params = {"algorithm": "stochastic", "init": X[:20], "n_epochs": 3, "random_state": 0}
    fits = (getattr(SOM((4, 5), **params), method)(X, None, weights * f) for f in (1, factor))
    assert_close(*(som.codebook_ for som in fits), 1e-7)


def test_large_weights_do_not_blow_up_the_automatic_grid():
    som = SOM(n_epochs=0).fit(normal(100, 3), sample_weight=np.full(100, 1e6))
    assert 180 <= len(som.grid_) <= 220


def test_fit_predict_and_fit_transform_pass_the_weights_on():
    X, weights = normal(90, 3), np.arange(90) % 4
    som = SOM().fit(X, sample_weight=weights)
    assert_array_equal(SOM().fit_predict(X, sample_weight=weights), som.labels_)
    assert_array_equal(SOM().fit_transform(X, sample_weight=weights), som.transform(X))
