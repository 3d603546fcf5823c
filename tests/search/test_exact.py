"""The winner is the least sum of squared differences in float64, whichever way it is found."""

from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastsom import SOM
from fastsom.search import tiled
from fastsom.search.sketch import Choice
from tests import naive
from tests.cases import (
    ALGORITHMS,
    FLOATS,
    HARD,
    PATHS,
    assert_close,
    assert_exact_search,
    hard_data,
    line_of,
    low_rank,
    normal,
    seeds,
    trained,
)

PRECISIONS = {
    "float32": (np.float32, np.float32),
    "float64": (np.float64, np.float64),
    "float32-rows": (np.float32, np.float64),
    "float32-nodes": (np.float64, np.float32),
}
TRAINING_PATHS = {"pruned": (1031, (15, 17), 3, normal), "sketched": (1027, (12, 14), 95, low_rank)}


@pytest.fixture
def taken(monkeypatch):
    """Returns the paths by which the searches so far have found their final results."""
    scan, tasks = Mock(wraps=tiled.scan), tiled.TiledSearch._tasks
    paths = set()

    def spy(search, query, packing, index, rows, is_rough):
        if not is_rough:
            is_sketched = index.points.shape[1] < query.X.shape[1]
            paths.add("sketched" if is_sketched else "pruned" if index.has_tree else "exhaustive")
            paths.update(["coarse"] * bool(len(index.tiling.steps)))
        return tasks(search, query, packing, index, rows, is_rough)

    monkeypatch.setattr(tiled, "scan", scan)
    monkeypatch.setattr(tiled, "is_patient", lambda *_: False)  # it would inspect the mock
    monkeypatch.setattr(tiled.TiledSearch, "_tasks", spy)
    return lambda: paths | ({"scan"} if scan.called else set())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("k", [1, 2, 7])
def test_each_named_path_is_taken(k, path, dtype, taken):
    X, C = (part.astype(dtype) for part in hard_data("plain", *PATHS[path]))
    line_of(C).kneighbors(X, k)
    assert taken() - {"coarse"} == {path.removesuffix("-narrow")}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_hard_data(name, path, dtype):
    X, C = hard_data(name, *PATHS[path])
    assert_exact_search(X.astype(dtype), C.astype(dtype))


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(
    "sizes", [(32, 503, 9), (32, 503, 64), (1061, 229, 13, low_rank)], ids=["odd", "even", "pruned"]
)
def test_coarse_scores(sizes, name, monkeypatch, taken):
    """A search always scores its first block coarsely, which is most of so few rows."""
    monkeypatch.setattr(tiled, "HAS_QUICK_PAIRS", True)
    monkeypatch.setattr(tiled, "_ROWS_FOR_COARSE", 1)
    assert_exact_search(*(part.astype(np.float32) for part in hard_data(name, *sizes)))
    assert "coarse" in taken()


@pytest.mark.parametrize("precision", ["float32-rows", "float32-nodes"])
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "name", ["far-from-origin", "1e37-in-nodes", "decimal-ties", "nodes-a-bit-apart", "rows-midway"]
)
@pytest.mark.slow
def test_mixed_precision(name, path, precision):
    (X, C), (row_type, node_type) = hard_data(name, *PATHS[path]), PRECISIONS[precision]
    assert_exact_search(X.astype(row_type), C.astype(node_type))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["9999-in-both", "rows-midway"])
@pytest.mark.parametrize(
    "sizes",
    [(2051, 163, 101, normal), (4099, 263, 259, low_rank)],
    ids=["even-variance", "long-sketch"],
)
@pytest.mark.slow
def test_other_wide_data(sizes, name, dtype):
    X, C = hard_data(name, *sizes)
    assert_exact_search(X.astype(dtype), C.astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("length", [1, 1e-3], ids=["long-nodes", "short-nodes"])
@pytest.mark.slow
def test_any_axes_and_nodes_near_the_centre(length, name, dtype, monkeypatch):
    """A sketch is forced on data that it may not suit, and short nodes get the tightest bounds."""
    X, C = hard_data(name, 300, 170, 131, low_rank)
    C = np.median(X, axis=0) + length * (C - np.median(X, axis=0))
    axes = np.linalg.svd(low_rank(300, 131))[2][:12].T
    monkeypatch.setattr(tiled, "choose_scores", lambda *_: Choice(axes))
    monkeypatch.setattr(tiled, "HAS_QUICK_PAIRS", True)
    monkeypatch.setattr(tiled, "_ROWS_FOR_COARSE", 1)
    monkeypatch.setattr(tiled, "_ROWS_FOR_TREE", 1)
    monkeypatch.setattr(tiled, "_NODES_PER_FEATURE", 0)
    assert_exact_search(X.astype(dtype), C.astype(dtype), (1, 2, 5))


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(
    "sizes",
    [(70, 503, 64), (70, 260, 131), (1061, 229, 13, low_rank)],
    ids=["even", "odd", "pruned"],
)
def test_byte_scores(sizes, name, monkeypatch):
    monkeypatch.setattr(tiled, "choose_scores", lambda *_: Choice(in_bytes=True))
    assert_exact_search(*(part.astype(np.float32) for part in hard_data(name, *sizes)))


def test_bytes_serve_wide_rows_that_no_sketch_suits(monkeypatch):
    monkeypatch.setattr("fastsom.search.sketch.QUAD_LANES", 8)
    monkeypatch.setattr(tiled.Index, "allow_byte_scores", allow := Mock())
    line_of(normal(600, 200, seed=1)).predict(normal(300, 200))
    assert allow.called


@settings(max_examples=120)
@given(
    name=st.sampled_from(list(HARD)),
    n_rows=st.sampled_from([1, 12, 13, 31, 32, 33, 97, 513, 1023, 1024, 1025, 1057]),
    n_nodes=st.integers(1, 40) | st.integers(155, 330),
    width=st.integers(1, 35),
    k=st.integers(2, 45),
    precision=st.sampled_from(list(PRECISIONS.values())),
    seed=seeds,
)
def test_any_sizes(name, n_rows, n_nodes, width, k, precision, seed):
    X, C = hard_data(name, n_rows, n_nodes, width, seed=seed)
    assert_exact_search(X.astype(precision[0]), C.astype(precision[1]), (1, k))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("scale", [1e-320, 1e-162, 1e-150, 1e-60, 1e60, 1e148])
@pytest.mark.slow
def test_scales_past_float32(scale, path):
    X, C = hard_data("plain", *PATHS[path])
    assert_exact_search(X * scale, C * scale, (2,))


@pytest.mark.parametrize("path", PATHS)
def test_all_nodes_in_order(path):
    X, C = hard_data("integer-ties", *PATHS[path])
    assert_exact_search(X, C, (len(C),))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("path", TRAINING_PATHS)
@pytest.mark.slow
def test_labels_are_exact_after_earlier_searches(path, name, dtype, taken):
    n_rows, grid, width, make = TRAINING_PATHS[path]
    X = hard_data(name, n_rows, 168, width, make)[0].astype(dtype)
    som = SOM(grid, n_epochs=3, sigma=(3, 0.4), init="sample", random_state=0).fit(X)
    assert name != "plain" or path in taken()
    assert np.isfinite(som.codebook_).all()
    assert_array_equal(som.labels_, naive.winners(X, som.codebook_))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_labels_are_exact_for_a_given_start(name, dtype):
    X, C = (part.astype(dtype) for part in hard_data(name, 1027, 168, 95, low_rank))
    som = SOM((12, 14), init=C, n_epochs=0).fit(X)
    assert_array_equal(som.labels_, naive.winners(X, C))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_stochastic_steps_take_the_exact_winner(name, dtype):
    """With no neighbours and a full step, the winner alone moves, onto the row."""
    X, C = (part.astype(dtype) for part in hard_data(name, 20, 70, 5))
    for x, winner in zip(X, naive.winners(X, C), strict=True):
        after = trained([x], C, (7, 10), algorithm="stochastic", neighborhood=None, learning_rate=1)
        assert set(np.flatnonzero((after != C).any(axis=1))) <= {winner}
        assert abs(after[winner] - x).max() <= 1e-6 * max(abs(x).max(), abs(C[winner]).max())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("width", [3, 110])
def test_labels_cover_rows_without_weight(algorithm, width):
    X, weights = low_rank(1500, width), np.arange(1500) % 3
    batch_size = None if algorithm == "stochastic" else 600
    som = SOM((13, 14), algorithm=algorithm, n_epochs=2, batch_size=batch_size, random_state=0)
    som.fit(X, sample_weight=weights)
    assert_array_equal(som.labels_, naive.winners(X, som.codebook_))


@pytest.mark.parametrize("n_jobs", [1, 2], ids=["sorted-as-searched", "sorted-first"])
def test_many_rows(n_jobs):
    X = normal(100_001, 2).astype(np.float32)
    som = SOM((13, 13), n_epochs=2, n_jobs=n_jobs).fit(X)
    expected = naive.winners(X, som.codebook_)
    assert_array_equal(som.labels_, expected)
    assert_array_equal(som.predict(X), expected)


def test_very_wide_rows():
    X, C = (part.astype(np.float32) for part in hard_data("rows-midway", 40, 9, 5003))
    assert_exact_search(X, C)


@pytest.mark.parametrize("n_repeats", [1, 5000])
@pytest.mark.parametrize("first", [10_000, 2**24 - 1, -10_001])
def test_neighbouring_float32_integers_are_told_apart(first, n_repeats):
    C = np.array([[first], [first + 1]], np.float32)
    assert_array_equal(line_of(C).predict(np.tile(C, (n_repeats, 1))), [0, 1] * n_repeats)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_labels_pass_65535(algorithm):
    C = np.indices((260, 260), np.float32).reshape(2, -1).T
    nodes = np.arange(len(C) - 2100, len(C))
    params = {"init": C, "n_epochs": 1, "neighborhood": None, "random_state": 0}
    som = SOM((260, 260), algorithm=algorithm, **params).fit(C[nodes] + 0.25)
    assert_array_equal(som.labels_, nodes)
    assert_array_equal(som.predict(C[nodes]), nodes)
    assert_array_equal(som.predict(C[-1:]), nodes[-1:])
    assert_array_equal(som.kneighbors(C[nodes], 2)[1][:, 0], nodes)
    assert_array_equal(np.flatnonzero(som.hits(C[nodes])), nodes)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_cosine_neighbors(dtype, path):
    X, C = (part.astype(dtype) for part in hard_data("row-scales", *PATHS[path]))
    distances, nodes = line_of(C, metric="cosine").kneighbors(X, 3)
    all_distances, tolerance = naive.distance_matrix(X, C, "cosine"), 20 * np.finfo(dtype).eps
    assert_close(distances, np.sort(all_distances)[:, :3], tolerance)
    assert_close(distances, np.take_along_axis(all_distances, nodes, axis=1), tolerance)


@pytest.mark.parametrize("path", PATHS)
def test_cosine_gives_a_zero_row_no_winner(path):
    X, C = hard_data("plain", *PATHS[path])
    is_zero = np.arange(len(X)) % 97 == 0
    X[is_zero] = 0
    som = line_of(C, metric="cosine")
    distances, nodes = som.kneighbors(X, 2)
    assert_array_equal(nodes[~is_zero], naive.nearest(X[~is_zero], C, 2, "cosine")[1])
    assert (nodes[is_zero] == -1).all()
    assert_array_equal(som.predict(X), nodes[:, 0])
    for result in distances, som.transform(X), som.score_samples(X)[:, None]:
        assert_array_equal(np.isnan(result).all(axis=1), is_zero)
    assert_array_equal(som.hits(X), som.hits(X[~is_zero]))
    assert_close(som.quantization_error(X), som.quantization_error(X[~is_zero]))
    assert_close(som.topographic_error(X), som.topographic_error(X[~is_zero]))
    assert_array_equal(som.predict(X[is_zero]), -1)
