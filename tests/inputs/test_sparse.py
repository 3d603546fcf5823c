"""Sparse rows give the map and the winners of their dense form, without taking its memory."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM
from tests import naive
from tests.cases import (
    ALGORITHMS,
    COMPILED_METRICS,
    FLOATS,
    GRIDS,
    HARD,
    METRICS,
    STARTS,
    assert_close,
    assert_exact_search,
    assert_same_readings,
    documents,
    hard_data,
    line_of,
    normal,
    peak_memory,
    trained,
    with_holes,
)

COUNTS = np.maximum(np.round(2 * normal(40, 12)), 0) * (np.arange(40) % 9 > 0)[:, None]
COUNTS[:, [0, 11]] = 0


def scrambled(kind, X):
    """Each value in two parts, with a stored zero in every line, in no order."""
    lines = X if kind is sparse.csr_array else X.T
    indices = [[*np.flatnonzero(line)[::-1], 3, *np.flatnonzero(line)] for line in lines]
    if X.dtype == bool:
        data = [[*line[line != 0], 0, *line[line != 0]] for line in lines]
    else:
        data = [[*line[line != 0][::-1] - 1, 0, *(line[line != 0] > 0)] for line in lines]
    indptr = np.cumsum([0, *map(len, indices)])
    return kind((np.concatenate(data).astype(X.dtype), np.concatenate(indices), indptr), X.shape)


def with_arrays(change):
    X = sparse.csr_array(COUNTS)
    X.data, X.indices, X.indptr = map(change, (X.data, X.indices, X.indptr))
    return X


FORMS = {
    f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")(COUNTS)
    for name in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    for kind in ("array", "matrix")
} | {
    "scrambled": scrambled(sparse.csr_array, COUNTS),
    "scrambled-int": scrambled(sparse.csr_array, COUNTS.astype(np.int8)),
    "scrambled-bool": scrambled(sparse.csr_array, COUNTS > 0),
    "scrambled-csc": scrambled(sparse.csc_array, COUNTS),
    "scrambled-coo": scrambled(sparse.csr_array, COUNTS).tocoo(),
    "scrambled-coo-bool": scrambled(sparse.csr_array, COUNTS > 0).tocoo(),
    "uint8": sparse.csr_array((COUNTS * 30).astype(np.uint8)),
    "bool": sparse.csr_array(COUNTS > 0),
    "64-bit": with_arrays(lambda a: a.astype(np.int64) if a.dtype.kind == "i" else a),
    "read-only": with_arrays(lambda a: np.frombuffer(a.tobytes(), a.dtype)),
    "strided": with_arrays(lambda a: np.repeat(a, 2)[::2]),
}


def stored(X):
    """The bytes of what a matrix stores, without the flags that SciPy keeps about it."""
    names = "data", "indices", "indptr", "coords", "rows", "offsets", "_dict"
    return pickle.dumps([getattr(X, name, None) for name in names])


@pytest.mark.parametrize(("algorithm", "metric"), [("cmeans", "cosine"), ("stochastic", "l2")])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_any_form_gives_the_plain_map_and_stays_as_it_was(form, algorithm, metric):
    X = FORMS[form]
    before, plain = stored(X), sparse.csr_array(X.toarray().astype(float))
    params = {"algorithm": algorithm, "metric": metric, "n_epochs": 2, "random_state": 0}
    som, expected = (SOM((3, 4), **params).fit(rows).partial_fit(rows) for rows in (X, plain))
    assert_array_equal(som.codebook_, expected.codebook_)
    assert_same_readings(som, X, expected, plain)
    assert stored(X) == before


def assert_map_of_dense(X, grid=(4, 5), weights=None, tolerance=1e-7, **params):
    params = {"n_epochs": 4, "random_state": 0} | params
    som, expected = (SOM(grid, **params).fit(rows, None, weights) for rows in (X, X.toarray()))
    assert som.grid_ == expected.grid_
    assert som.codebook_.dtype == expected.codebook_.dtype
    assert_close(som.codebook_, expected.codebook_, tolerance)
    for name, values in som.history_.items():
        assert_close(values, expected.history_[name], tolerance)
    assert_array_equal(som.labels_, som.predict(X))
    assert_close(som.u_matrix(), expected.u_matrix(), tolerance)
    assert_same_readings(som, X, som, X.toarray(), tolerance)


def holey(n_rows, width):
    """Sparse rows, of which some are empty."""
    X = with_holes(0.3 + normal(n_rows, width) * np.linspace(2, 1, width), 0.5, 0)
    X[::17] = 0
    return sparse.csr_array(X)


@pytest.mark.parametrize("width", [11, 1100], ids=["narrow", "wide"])
@pytest.mark.parametrize("metric", [*COMPILED_METRICS, "seuclidean", "braycurtis"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.slow
def test_map_of_dense_data(algorithm, metric, width):
    assert_map_of_dense(holey(70, width), algorithm=algorithm, metric=metric)


@pytest.mark.parametrize("width", [11, 60], ids=["narrow", "wide"])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "params",
    [
        {"neighborhood": "geometric", "learning_rate": 0.5, "adjust_ratio": 1},
        {"neighborhood": "bubble", "sigma": 1, "learning_rate": 0.7},
        {"neighborhood": None},
        {"batch_size": 7},
        {"batch_size": 7, "learning_rate": 0.3, "sigma": 0.3},
        {"batch_size": 1, "algorithm": "minibatch", "learning_rate": 0.5},
        {"algorithm": "stochastic", "learning_rate": 0.9},
    ],
    ids=str,
)
@pytest.mark.slow
def test_map_of_dense_data_with_weights_batches_and_stuck_nodes(params, metric, width):
    X, weights = holey(25, width), np.arange(25) % 4 * 0.6
    start = normal(42, width, seed=1)
    assert_map_of_dense(X, (6, 7), weights, metric=metric, init=start, **params)


@pytest.mark.parametrize("weights", [None, np.arange(90) % 3], ids=["plain", "weighted"])
@pytest.mark.parametrize("metric", [*METRICS, "correlation", "manhattan"])
@pytest.mark.parametrize(
    ("init", "width"), [(s, d) for s in STARTS for d in (2, 30, 700) if s != "unit_grid" or d == 2]
)
@pytest.mark.slow
def test_start_of_dense_data(init, width, metric, weights):
    X = holey(90, width)
    params = {"init": init, "metric": metric, "n_epochs": 0, "random_state": 0}
    som, expected = (SOM(**params).fit(rows, None, weights) for rows in (X, X.toarray()))
    assert som.grid_ == expected.grid_
    assert_close(som.codebook_, expected.codebook_, 1e-6)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rule_in_float32(algorithm, metric):
    case, X, C = GRIDS["hex"], holey(30, 40).astype(np.float32), normal(20, 40).astype(np.float32)
    h = naive.pulls(case.geometry, "gaussian", 0.9)
    expected = naive.epoch(algorithm, X.toarray(), C, h, 0.3, np.ones(30), metric=metric)
    params = {"algorithm": algorithm, "metric": metric, "sigma": 0.9, "learning_rate": 0.3}
    after = trained(X, C, case.grid, **params)
    assert after.dtype == np.float32
    assert_close(after, expected, 1e-5)


@pytest.mark.parametrize("metric", [*METRICS, "tanimoto"])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e-100), (0, 1e140)])
def test_long_stochastic_run_does_not_drift(offset, scale, metric):
    """Each node shrinks by far more than a float can hold."""
    points = np.vstack([normal(6, 9), holey(3000, 9).toarray()])
    C, X = np.split(np.insert(points, 0, offset, axis=1) * scale, [6])
    params = {"algorithm": "stochastic", "metric": metric, "sigma": 1, "learning_rate": 0.6}
    after, expected = (trained(rows, C, (2, 3), **params) for rows in (sparse.csr_array(X), X))
    size = abs(expected).max(axis=0) + 1e-300
    assert_close(after / size, expected / size, 1e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("init", ["pca", "random_projection", "random", "sample"])
@pytest.mark.parametrize("X", [np.zeros((5, 3)), [[0, 2.0, 0]], [[0], [1.0], [3]]], ids=str)
def test_degenerate_data(X, init, algorithm):
    X = sparse.csr_array(X)
    som = SOM((2, 3), algorithm=algorithm, init=init, random_state=0).fit(X)
    assert np.isfinite(som.codebook_).all()
    assert_array_equal(som.labels_, naive.winners(X.toarray(), som.codebook_))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "tanimoto", "manhattan"])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_hard_data(name, metric, dtype):
    X, C = (part.astype(dtype) for part in hard_data(name, 50, 77, 9))
    for rows in X, with_holes(X, 0.6, 0):
        assert_exact_search(sparse.csr_array(rows), C, (2, 77), metric)
    # So few values in so many columns are searched without transposing the codebook.
    X, C = (np.pad(part, [(0, 0), (70, 70)]) for part in (X[:3], C))
    assert_exact_search(sparse.csr_array(X), C, (5,), metric)


@pytest.mark.parametrize("scale", [1e-320, 1e-162, 1e-150, 1e-60, 1e-15, 1e18, 1e60, 1e148])
def test_any_scale(scale):
    X, C = hard_data("plain", 50, 77, 9)
    assert_exact_search(sparse.csr_array(with_holes(X, 0.5, 0) * scale), C * scale, (2,))


@pytest.mark.parametrize("types", [FLOATS, FLOATS[::-1]], ids=["float32-rows", "float32-nodes"])
@pytest.mark.parametrize("name", ["far-from-origin", "nodes-a-bit-apart", "rows-midway"])
def test_mixed_precision(name, types):
    X, C = hard_data(name, 50, 300, 9)
    assert_exact_search(sparse.csr_array(X.astype(types[0])), C.astype(types[1]))


@pytest.mark.parametrize("name", HARD)
def test_stochastic_steps_take_the_exact_winner(name):
    X, C = hard_data(name, 10, 70, 5)
    params = {"algorithm": "stochastic", "neighborhood": None, "learning_rate": 1}
    for x, winner in zip(X, naive.winners(X, C), strict=True):
        expected = np.where(np.arange(70)[:, None] == winner, x, C)
        assert_array_equal(trained(sparse.csr_array([x]), C, (7, 10), **params), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("metric", "n_zeros"), [("cosine", 0), ("correlation", 9)])
def test_angles_ignore_lengths(metric, n_zeros, dtype):
    X, C = (part.astype(dtype) for part in hard_data("row-scales", 99, 77, 9))
    X, C = (np.pad(part, [(0, 0), (0, n_zeros)]) for part in (with_holes(X, 0.7, 0), C))
    distances, nodes = line_of(C, metric=metric).kneighbors(sparse.csr_array(X), 3)
    expected = naive.nearest(X, C, 3, metric)
    assert_close(distances, expected[0], 20 * np.finfo(dtype).eps)
    assert_array_equal(nodes, expected[1])


@pytest.mark.parametrize(
    "params",
    [
        *({"algorithm": algorithm} for algorithm in ALGORITHMS),
        *({"init": init} for init in ("random_projection", "random", "sample")),
        {"metric": "cosine", "n_epochs": 4},
        {"metric": "tanimoto"},
        {"metric": "manhattan"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_never_made_dense(params):
    X = documents(3000, 5000)[0]
    som = SOM((3, 4), **{"n_epochs": 1, "random_state": 0} | params)

    def job():
        som.fit(X, sample_weight=np.arange(3000) % 3).partial_fit(X)
        som.transform(X), som.kneighbors(X), som.impute(X)

    assert peak_memory(job) < 8 * 3000 * 5000 / 10


@pytest.mark.parametrize(
    ("metric", "init"), [("chebyshev", "pca"), ("correlation", "random"), ("seuclidean", "sample")]
)
@pytest.mark.slow
def test_other_metrics_hold_one_dense_block_at_a_time(metric, init, monkeypatch):
    X = documents(40_000, 300)[0]
    som = SOM((2, 2), metric=metric, init=init, n_epochs=1, random_state=0)
    expected = som.fit(X).codebook_
    monkeypatch.setattr("fastsom.search.densified._BLOCK_VALUES", 2**17)
    assert peak_memory(lambda: som.fit(X).transform(X)) < 8 * 40_000 * 300 / 2
    assert_close(som.codebook_, expected)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_thin_rows_under_correlation_give_the_map_of_dense_data(algorithm):
    X, weights = sparse.hstack([holey(70, 11), np.zeros((70, 11))]), np.arange(70) % 3
    assert_map_of_dense(X, weights=weights, algorithm=algorithm, metric="correlation")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", ["manhattan", "correlation", "braycurtis"])
def test_many_blocks_give_the_map_of_dense_data(metric, algorithm, monkeypatch):
    monkeypatch.setattr("fastsom.search.densified._BLOCK_VALUES", 80)
    weights = np.arange(70) % 3 * (np.arange(70) > 20)
    assert_map_of_dense(holey(70, 11), weights=weights, algorithm=algorithm, metric=metric)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "limit")])
def test_bad_values_are_refused_with_their_place(value, name):
    X = COUNTS.copy()
    X[19, 4] = value
    with pytest.raises(ValueError, match=f"{name}.* row 19, column 4"):
        SOM().fit(sparse.csc_array(X))


@pytest.mark.parametrize("index", [-1, 12])
def test_indices_outside_the_shape_are_refused(index):
    X = sparse.csr_array(COUNTS)
    X.indices[5] = index
    with pytest.raises(ValueError, match="indices"):
        SOM().fit(X)


def test_one_dimensional_array_is_refused():
    with pytest.raises(ValueError, match="Reshape your data"):
        SOM().fit(sparse.coo_array(np.ones(5)))
