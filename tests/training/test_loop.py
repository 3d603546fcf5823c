"""Schedules, history, stopping, callbacks and the progress bar."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fastsom import SOM
from tests import naive
from tests.cases import (
    ALGORITHMS,
    FLOATS,
    METRICS,
    NEIGHBORHOODS,
    Watcher,
    assert_close,
    low_rank,
    needs_callbacks,
    normal,
)

X = normal(120, 3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("n_epochs", [1, 2, 7])
@pytest.mark.parametrize("schedule", ["exponential", "linear", "inverse"])
def test_pairs_follow_the_schedule(schedule, n_epochs, algorithm):
    params = {"sigma": (4, 0.5), "learning_rate": (0.2, 0.8), "n_epochs": n_epochs, "tol": 0}
    history = SOM((3, 4), algorithm=algorithm, schedule=schedule, **params).fit(X).history_
    assert_close(history["sigma"], naive.schedule(schedule, 4, 0.5, n_epochs))
    assert_close(history["learning_rate"], naive.schedule(schedule, 0.2, 0.8, n_epochs))


def test_constants_and_functions_of_progress():
    som = SOM((3, 4), sigma=lambda p: 3 - 2 * p**2, learning_rate=0.7, n_epochs=3, tol=0).fit(X)
    assert_close(som.history_["sigma"], [3, 2.5, 1])
    assert_close(som.history_["learning_rate"], [0.7] * 3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_linear_schedule_may_end_at_zero(algorithm):
    params = {"algorithm": algorithm, "schedule": "linear", "n_epochs": 3, "random_state": 0}
    assert SOM((3, 4), learning_rate=(0.5, 0), **params).fit(X).history_["shift"][-1] == 0
    for neighborhood in NEIGHBORHOODS:
        som = SOM((3, 4), sigma=(2, 0), neighborhood=neighborhood, **params).fit(X)
        assert np.isfinite(som.codebook_).all()


@pytest.mark.parametrize("neighborhood", ["geometric", None])
def test_an_unused_sigma_is_recorded_as_zero(neighborhood):
    assert_array_equal(SOM(neighborhood=neighborhood, n_epochs=2).fit(X).history_["sigma"], [0, 0])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n_rows", [120, 5000])
@pytest.mark.parametrize("n_epochs", [0, 1, 2])
def test_few_epochs_give_finite_nodes_and_current_labels(n_epochs, n_rows, dtype, algorithm):
    X = normal(n_rows, 3).astype(dtype)
    som = SOM((9, 11), algorithm=algorithm, sigma=(5, 1), n_epochs=n_epochs, random_state=0).fit(X)
    assert np.isfinite(som.codebook_).all()
    assert_array_equal(som.labels_, som.predict(X))
    assert som.n_epochs_ == n_epochs
    names = ["shift", "quantization_error", "sigma", "learning_rate"]
    assert {name: len(row) for name, row in som.history_.items()} == dict.fromkeys(names, n_epochs)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ["cmeans", "minibatch"])
@needs_callbacks
def test_history_describes_each_epoch(algorithm, metric):
    weights, watcher = np.arange(len(X)) % 3, Watcher()
    som = SOM((3, 4), algorithm=algorithm, metric=metric, n_epochs=4, tol=0, random_state=0)
    start = clone(som).set_params(n_epochs=0).fit(X, sample_weight=weights).codebook_
    som.set_callbacks(watcher).fit(X, sample_weight=weights)
    after = [snapshot.codebook_ for snapshot in watcher.snapshots]
    before = [start, *after[:-1]]
    errors = [naive.quantization_error(X, C, metric, weights) for C in before]
    assert_close(som.history_["quantization_error"], errors)
    assert_close(som.history_["shift"], list(map(naive.shift, before, after)))


def test_stochastic_history_measures_each_row_before_its_step():
    params = {"algorithm": "stochastic", "learning_rate": 0.5, "shuffle": False, "n_epochs": 1}
    history = SOM((1, 1), init=[[0.0]], **params).fit([[4.0], [8.0]]).history_
    assert_close(history["quantization_error"], [(4 + 6) / 2])
    assert_close(history["shift"], [5])


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("params", [{"sigma": 1}, {"neighborhood": "geometric"}], ids=str)
def test_run_stops_at_the_first_small_shift(params, scale):
    som = SOM((3, 4), learning_rate=0.5, n_epochs=60, tol=0, **params).fit(X * scale)
    assert som.n_epochs_ == 60
    is_small = som.history_["shift"] < 0.01 * scale * np.sqrt(X.var(axis=0).sum())
    assert is_small.any()
    assert som.set_params(tol=0.01).fit(X * scale).n_epochs_ == is_small.argmax() + 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_run_goes_on_while_sigma_shrinks(algorithm):
    som = SOM((3, 4), algorithm=algorithm, sigma=(3, 1), n_epochs=11, tol=1e9)
    assert som.fit(X).n_epochs_ == 11
    assert som.set_params(sigma=lambda p: max(1, 3 - 4 * p)).fit(X).n_epochs_ == 6


def test_zero_tolerance_runs_every_epoch_of_a_map_at_rest():
    som = SOM((1, 1), sigma=1, n_epochs=5, tol=0).fit(X)
    assert_array_equal(som.history_["shift"][1:], [0] * 4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@needs_callbacks
def test_callbacks_see_each_epoch_and_change_nothing(algorithm):
    watcher, som = Watcher(), SOM((3, 4), algorithm=algorithm, n_epochs=3, random_state=0)
    expected = clone(som).fit(X).codebook_
    som.set_callbacks(watcher).fit(X)
    epochs = ["begin epoch", "end epoch"] * 3
    assert watcher.events == ["setup", "begin fit", *epochs, "end fit", "teardown"]
    assert [snapshot.n_epochs_ for snapshot in watcher.snapshots] == [1, 2, 3]
    assert_array_equal(som.codebook_, expected)
    assert_array_equal(watcher.snapshots[-1].predict(X), som.labels_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@needs_callbacks
def test_a_callback_can_end_the_run(algorithm):
    watcher = Watcher(lambda n_epochs: n_epochs == 2)
    som = SOM((3, 4), algorithm=algorithm, n_epochs=9).set_callbacks(watcher).fit(X)
    assert som.n_epochs_ == len(som.history_["shift"]) == 2
    assert_array_equal(som.codebook_, watcher.snapshots[-1].codebook_)
    assert_array_equal(som.labels_, som.predict(X))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@needs_callbacks
def test_an_interrupted_fit_leaves_the_estimator_as_it_was(algorithm):
    def interrupt(n_epochs):
        raise KeyboardInterrupt

    fresh, fitted = SOM(algorithm=algorithm), SOM(algorithm=algorithm).fit(X)
    codebook, labels, watcher = fitted.codebook_.copy(), fitted.labels_.copy(), Watcher(interrupt)
    for som in fresh, fitted:
        with pytest.raises(KeyboardInterrupt):
            som.set_callbacks(watcher).fit(normal(500, 7))
    assert watcher.events.count("teardown") == 2
    assert not [name for name in vars(fresh) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_array_equal(fitted.codebook_, codebook)
    assert_array_equal(fitted.labels_, labels)
    assert_array_equal(fitted.predict(X), labels)


def test_progress_bar_shows_only_when_asked(capsys):
    SOM((3, 4), n_epochs=7).fit(X)
    assert capsys.readouterr() == ("", "")
    SOM((3, 4), n_epochs=7, verbose=True).fit(X)
    assert "7/7" in capsys.readouterr().err


def test_one_automatic_update_improves_on_the_start():
    X = low_rank(300, 4)
    start, once = (SOM((8, 10), n_epochs=count).fit(X) for count in (0, 1))
    assert once.history_["sigma"].tolist() == [0.6]
    assert once.quantization_error(X) < start.quantization_error(X)


def test_a_number_for_a_grid_is_told_the_form():
    with pytest.raises(ValueError, match=r"\(rows, cols\)"):
        SOM(10).fit(low_rank(30, 4))
