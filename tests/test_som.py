"""The estimator among scikit-learn's tools, and the input that it takes."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsom import SOM, Grid
from tests.cases import ALGORITHMS, FLOATS, GRIDS, METRICS, normal

X = normal(150, 3)


@parametrize_with_checks([SOM()])
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_pipeline():
    pipeline = make_pipeline(StandardScaler(), SOM((4, 5))).set_output(transform="pandas").fit(X)
    scaled = StandardScaler().fit_transform(X)
    assert_array_equal(pipeline.predict(X), SOM((4, 5)).fit_predict(scaled))
    assert list(pipeline.transform(X).columns) == ["som0", "som1"]


def test_grid_search_prefers_the_lower_error():
    grids = [(1, 2), Grid(5, 6, "hex"), (2, 2)]
    assert GridSearchCV(SOM(), {"grid": grids}, cv=2).fit(X).best_estimator_.grid_ == grids[1]


@pytest.mark.parametrize("name", GRIDS)
def test_clone_and_pickle(name):
    som = SOM(GRIDS[name].grid, algorithm="stochastic", n_epochs=2, random_state=0).fit(X)
    positions, stored = som.transform(X), pickle.dumps(som)
    assert b"numba" not in stored
    assert not hasattr(clone(som), "codebook_")
    for twin in pickle.loads(stored), clone(som).fit(X):
        assert_array_equal(twin.transform(X), positions)


def test_a_fitted_map_does_not_hold_the_data():
    X = normal(5000, 50)
    assert len(pickle.dumps(SOM((3, 4), n_epochs=1).fit(X))) < X.nbytes / 20


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8", "u1", "?", "O", ">f8"])
def test_only_float32_gives_float32(dtype, algorithm):
    X = np.random.default_rng(0).integers(0, 2 if dtype == "?" else 255, (60, 5)).astype(dtype)
    som = SOM((3, 4), algorithm=algorithm, n_epochs=2, random_state=0).fit(X)
    expected = np.float32 if dtype == "f4" else np.float64
    assert som.codebook_.dtype == som.transform(X).dtype == expected
    assert_array_equal(som.codebook_, clone(som).fit(X.astype(expected)).codebook_)


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


CONTAINERS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_does_not_matter(name):
    expected, rows = SOM((4, 5)).fit(X), CONTAINERS[name](X)
    som = SOM((4, 5)).fit(rows)
    assert_array_equal(som.codebook_, expected.codebook_)
    assert_array_equal(som.transform(rows), expected.transform(X))


def test_feature_names_follow_the_last_fit():
    frame = pd.DataFrame(X, columns=list("abc"))
    som = SOM((2, 3)).fit(frame)
    assert list(som.feature_names_in_) == list("abc")
    with pytest.raises(ValueError, match="same order"):
        som.predict(frame[list("cba")])
    assert not hasattr(som.fit(X), "feature_names_in_")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_callers_arrays_are_not_changed(algorithm, metric, dtype):
    originals = [array.astype(dtype) for array in (X, normal(12, 3), np.arange(150) % 3 + 1)]
    originals[0][7] = 0
    rows, start, weights = arrays = [array.copy() for array in originals]
    som = SOM((3, 4), algorithm=algorithm, metric=metric, init=start, n_epochs=2)
    som.fit(rows, sample_weight=weights).transform(rows)
    som.score(rows, sample_weight=weights)
    for array, original in zip(arrays, originals, strict=True):
        assert_array_equal(array, original)
        assert array.flags.writeable


def test_later_calls_leave_earlier_results_alone():
    som = SOM((4, 5)).fit(X)
    results = [som.labels_, som.codebook_, som.predict(X), *som.kneighbors(X)]
    copies = [result.copy() for result in results]
    som.fit(-2 * X[::-1]).predict(X)
    for result, expected in zip(results, copies, strict=True):
        assert_array_equal(result, expected)


def test_a_fitted_map_keeps_its_metric_until_the_next_fit():
    som = SOM((4, 5)).fit(X)
    assert_array_equal(som.set_params(metric="cosine").predict(X), som.labels_)


@pytest.mark.parametrize("algorithm", ["stochastic", "minibatch"])
def test_seed_decides_the_order(algorithm):
    batch_size = 20 if algorithm == "minibatch" else None
    som = SOM((4, 5), algorithm=algorithm, batch_size=batch_size, n_epochs=2)
    seeds = 0, np.random.RandomState(0), 1
    first, again, other = (som.set_params(random_state=seed).fit(X).codebook_ for seed in seeds)
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_table_of_rows_by_nodes_or_nodes_by_nodes(algorithm):
    X = normal(10_000, 3)
    som = SOM((100, 100), algorithm=algorithm, sigma=(9, 1), n_epochs=2, n_jobs=2)

    def use(rows):
        som.fit(rows).transform(rows)
        som.topographic_error(rows)
        som.u_matrix()

    use(X[:1100])  # so that compiling is not counted
    tracemalloc.start()
    try:
        use(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert X.nbytes < peak < len(X) * len(som.grid_) / 4
