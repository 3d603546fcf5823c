"""What the rules and their defaults achieve."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from fastsom import SOM
from tests.cases import ALGORITHMS, four_clusters

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def digits():
    return load_digits().data


def test_default_map_of_digits(digits):
    som = SOM((15, 15)).fit(digits)
    assert som.quantization_error(digits) <= 17.4
    assert som.topographic_error(digits) <= 0.05


@pytest.mark.parametrize("algorithm", ["stochastic", "minibatch"])
def test_other_rules_come_near_cmeans(digits, algorithm):
    error = SOM((15, 15)).fit(digits).quantization_error(digits)
    som = SOM((15, 15), algorithm=algorithm, random_state=0).fit(digits)
    assert som.quantization_error(digits) <= 1.05 * error


@pytest.mark.parametrize(
    ("learning_rate", "first", "late"),
    [(0.1, 0.060, 0.0030), (1.0, 0.14, 0.07), ((0.1, 0.05), 0.060, 0.0012)],
)
def test_published_convergence(learning_rate, first, late):
    params = {"algorithm": "stochastic", "init": "unit_grid", "sigma": 0.5**0.5, "max_width": 2}
    params |= {"learning_rate": learning_rate, "schedule": "linear", "n_epochs": 100, "tol": 0}
    fits = (SOM((6, 6), random_state=seed, **params).fit(four_clusters(seed)) for seed in range(5))
    shifts = np.mean([som.history_["shift"] for som in fits], axis=0)
    assert shifts[0] == pytest.approx(first, rel=0.4)
    assert shifts[50:].mean() == pytest.approx(late, rel=0.4)


@pytest.mark.parametrize("init_scale", [0.1, 2])
def test_geometric_cmeans_spreads_out_within_fifty_epochs(init_scale):
    X = four_clusters() - 0.5
    params = {"neighborhood": "geometric", "learning_rate": 0.5, "adjust_ratio": 1, "n_epochs": 50}
    som = SOM((20, 20), init="random_projection", init_scale=init_scale, random_state=0, **params)
    spans = np.ptp(som.fit(X).codebook_, axis=0) / np.ptp(X, axis=0)
    assert ((spans > 0.85) & (spans < 1.3)).all()
    assert som.quantization_error(X) < 0.03


@pytest.mark.parametrize("algorithm", ["stochastic", "minibatch"])
def test_one_pass_over_many_rows_orders_a_random_map(algorithm):
    X = np.random.default_rng(0).random((40_000, 2))
    batch_size = 500 if algorithm == "minibatch" else None
    params = {"init": "random", "n_epochs": 1, "batch_size": batch_size, "random_state": 0}
    som = SOM((10, 10), algorithm=algorithm, **params).fit(X)
    assert som.topographic_error(X) < 0.05
    assert som.quantization_error(X) < 0.05  # an even grid has 0.038


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_500_by_500_map_trains(algorithm):
    X = np.random.default_rng(0).random((1100, 2), np.float32)
    params = {"sigma": (8, 2), "n_epochs": 2, "init_scale": 0.9, "random_state": 0}
    som = SOM((500, 500), algorithm=algorithm, **params).fit(X)
    assert np.isfinite(som.codebook_).all()
    assert som.quantization_error(X) < 0.9 * som.history_["quantization_error"][0]
