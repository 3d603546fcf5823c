"""Rule, metric, grid, kind of input and weights: each mix is the naive form, or is refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM
from tests import naive
from tests.cases import (
    ALGORITHMS,
    COMPILED_METRICS,
    assert_close,
    assert_same_readings,
    documents,
    grid_cases,
    low_rank,
    neighborhoods,
    normal,
    peak_memory,
    seeds,
    with_holes,
)

# What stands in a quarter of the cells, and the container.
KINDS = {
    "array": (0, np.array),
    "sparse": (0, sparse.coo_array),
    "polars": (0, pl.DataFrame),
    "gaps": (np.nan, np.array),
    "masked": (np.nan, np.ma.masked_invalid),
    "nullable": (np.nan, lambda X: pd.DataFrame(X, dtype="Float64")),
    "sparse-gaps": (np.nan, sparse.csr_array),
}
WEIGHTS = {"none": None, "counts": (np.arange(14) + 1) % 3, "real": np.linspace(1.7, 0.2, 14)}


def lopsided(x, c):
    return abs(x - c).sum() + np.maximum(x - c, 0).sum()


@pytest.mark.parametrize("metric", [*COMPILED_METRICS, "sqeuclidean", lopsided])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@settings(max_examples=30)
@given(
    case=grid_cases(),
    pulls=neighborhoods,
    kind=st.sampled_from(list(KINDS)),
    weighting=st.sampled_from(list(WEIGHTS)),
    width=st.sampled_from([8, 11, 37]),
    batch_size=st.sampled_from([None, 5]),
    seed=seeds,
)
@pytest.mark.slow
def test_any_mix(algorithm, metric, case, pulls, kind, weighting, width, batch_size, seed):
    (hole, contain), weights = KINDS[kind], WEIGHTS[weighting]
    X, C = np.split(normal(14 + len(case.grid), width, seed=seed), [14])
    X[1:], X[6] = with_holes(X[1:], 0.25, hole, seed), hole
    batch_size = None if algorithm == "stochastic" else batch_size
    params = {"algorithm": algorithm, "metric": metric, "batch_size": batch_size, **pulls}
    som = SOM(case.grid, init=C, learning_rate=0.4, n_epochs=2, shuffle=False, tol=0, **params)
    if kind == "sparse-gaps" or (np.isnan(hole) and metric not in COMPILED_METRICS):
        with pytest.raises(ValueError, match="contains NaN"):
            som.fit(contain(X), sample_weight=weights)
        return

    h = naive.pulls(case.geometry, **pulls)
    all_weights = np.ones(14) if weights is None else weights
    for _ in range(2):
        C = naive.epoch(algorithm, X, C, h, 0.4, all_weights, batch_size, metric)
    assert_close(som.fit(contain(X), sample_weight=weights).codebook_, C)

    distances = naive.nearest(X, C, min(3, len(C)), metric)[0]
    found, nodes = som.kneighbors(contain(X), distances.shape[1])
    assert_close(found, distances)
    assert_close(found, np.take_along_axis(naive.distance_matrix(X, C, metric), nodes, axis=1))
    assert_array_equal(som.labels_, nodes[:, 0])
    assert_array_equal(np.isnan(som.transform(contain(X))[:, 0]), som.labels_ < 0)
    error = np.ma.average(np.ma.masked_invalid(distances[:, 0]), weights=weights)
    assert_close(som.quantization_error(contain(X), weights), error)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("kind", "metric"),
    [
        *(("sparse", metric) for metric in ("euclidean", "cosine", "tanimoto")),
        *(("gaps", metric) for metric in ("euclidean", "correlation")),
        *(("array", metric) for metric in ("manhattan", "seuclidean")),
    ],
)
@pytest.mark.slow
def test_same_bits_for_any_number_of_threads(kind, metric, algorithm):
    X = documents(3000, 2500, 30)[0] if kind == "sparse" else low_rank(6000, 20)
    X = with_holes(X, 0.1) if kind == "gaps" else X
    n_epochs = 4 if algorithm == "cmeans" else 1  # enough to leave one out
    params = {"algorithm": algorithm, "metric": metric, "n_epochs": n_epochs, "random_state": 0}
    one, many = (
        SOM((9, 10), n_jobs=n_jobs, **params).fit(X, None, np.arange(X.shape[0]) % 3)
        for n_jobs in (1, 3)
    )
    for name, values in one.history_.items():
        assert_array_equal(values, many.history_[name])
    assert_array_equal(one.partial_fit(X[:200]).codebook_, many.partial_fit(X[:200]).codebook_)
    assert_same_readings(one, X[:1500], many, X[:1500])


def one_value_in(shape):
    return sparse.coo_array(([1.0], ([0], [0])), shape)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("grid", "X"),
    [
        ((10**6, 10**6), np.eye(2)),
        ((4000, 4000), np.eye(200)),
        ((100, 100), one_value_in((3, 10**8))),
        ("auto", one_value_in((250_000, 10**6))),
        ("auto", one_value_in((3, 2**40))),
        ("auto", one_value_in((2**40, 3))),
        ("auto", np.broadcast_to(1.0, (2**40, 3))),
    ],
    ids=["nodes", "codebook", "wide", "wide-auto", "columns", "sparse-rows", "rows"],
)
def test_limits_are_refused_before_memory_is_taken(grid, X, method):
    def job():
        with pytest.raises(ValueError, match="past the limit"):
            getattr(SOM(grid), method)(X)

    assert peak_memory(job) < 10**7
