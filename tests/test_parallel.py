"""Threads change no result, and leave the process as they found it."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from fastsom import SOM, Grid
from tests.cases import ALGORITHMS, FLOATS, METRICS, grid_cases, low_rank, run_alone, seeds


def everything(X, grid=(13, 14), weights=None, **params):
    """Fit, and return every result as one array."""
    som = SOM(grid, **{"n_epochs": 2, "random_state": 0} | params).fit(X, sample_weight=weights)
    results = [som.codebook_, som.labels_, *som.history_.values(), som.u_matrix(), som.score(X)]
    results += [som.transform(X), *som.kneighbors(X, min(2, len(som.grid_)))]
    return np.concatenate([np.ravel(result) for result in results])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "grid"),
    [((70_000, 3), (6, 7)), ((2500, 150), (13, 14)), ((1100, 30), Grid(60, 50, "hex", "both"))],
    ids=["many-rows", "wide-rows", "many-nodes"],
)
@pytest.mark.slow
def test_same_bits_for_any_n_jobs(shape, grid, dtype, algorithm):
    X = low_rank(*shape).astype(dtype)
    expected = everything(X, grid, algorithm=algorithm, n_jobs=1)
    for n_jobs in 2, 7:
        assert_array_equal(everything(X, grid, algorithm=algorithm, n_jobs=n_jobs), expected)


@settings(max_examples=15)
@given(
    case=grid_cases(),
    n_jobs=st.sampled_from([None, -1, -99, 3, 64]),
    params=st.fixed_dictionaries(
        {
            "metric": st.sampled_from(METRICS),
            "neighborhood": st.sampled_from(["gaussian", "geometric", "triangle"]),
            "batch_size": st.sampled_from([None, 9000]),
            "random_state": seeds,
        }
    ),
)
def test_same_bits_with_weights_on_any_grid(case, n_jobs, params):
    X, weights = low_rank(20_000, 24), np.arange(20_000) % 5 / 3
    expected = everything(X, case.grid, weights, n_jobs=1, **params)
    assert_array_equal(everything(X, case.grid, weights, n_jobs=n_jobs, **params), expected)


def test_fits_in_several_threads():
    def fit(seed):
        return everything(low_rank(3000, 110, seed), algorithm=ALGORITHMS[seed % 3], n_jobs=2)

    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(fit, range(6))), list(map(fit, range(6))))


def test_one_map_serves_several_threads():
    parts = np.split(low_rank(48_000, 8), 12)
    som = SOM((15, 15), n_epochs=2, n_jobs=2).fit(parts[0])
    with ThreadPoolExecutor(6) as pool:
        assert_array_equal(list(pool.map(som.transform, parts)), list(map(som.transform, parts)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_fit_after_fork():
    X = low_rank(20_000, 8)
    expected = everything(X, n_jobs=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(everything, [X], {"n_jobs": 2}).get(60), expected)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def check_overlapping_fits():
    """A schedule function holds each fit midway, so that the first to start is the first to end."""
    X = low_rank(300, 4)
    arrived, released = ([threading.Event(), threading.Event()] for _ in range(2))

    def fit(turn):
        def sigma(progress):
            arrived[turn].set()
            assert released[turn].wait(60)
            return 1.0

        SOM((3, 4), sigma=sigma, n_epochs=2).fit(X)

    with ThreadPoolExecutor(2) as pool:
        fits = []
        for turn in range(2):
            fits.append(pool.submit(fit, turn))
            assert arrived[turn].wait(60)
        for turn in range(2):
            released[turn].set()
            fits[turn].result()
    assert blas_threads() == {2}


def check_after_a_failed_fit():
    with pytest.raises(ValueError, match="unit_grid"):
        SOM(init="unit_grid").fit(low_rank(300, 4))
    assert blas_threads() == {2}

    def limited():
        with threadpool_limits(1, "blas"):
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}, "other threads can no longer set a limit"


@pytest.mark.skipif(joblib.cpu_count() < 2 or not blas_threads(), reason="needs a threaded BLAS")
@pytest.mark.parametrize("check", [check_overlapping_fits, check_after_a_failed_fit])
@pytest.mark.slow
def test_blas_is_left_as_it_was(check):
    """In a new process, as threadpoolctl may heed only the first thread that ever set a limit."""
    run_alone(check, OPENBLAS_NUM_THREADS="2", MKL_NUM_THREADS="2")
