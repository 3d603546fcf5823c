"""Every metric chooses the winners that its definition gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastsom import SOM, load
from tests import naive
from tests.cases import (
    ALGORITHMS,
    COMPILED_METRICS,
    FLOATS,
    GRIDS,
    HARD,
    PATHS,
    assert_close,
    assert_exact_search,
    hard_data,
    line_of,
    normal,
    trained,
    with_holes,
)

EXACT = "manhattan", "chebyshev", "tanimoto"
X, C = abs(normal(60, 5)), abs(normal(12, 5, seed=1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", EXACT)
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_hard_data(name, metric, dtype):
    for path in "scan", "exhaustive":
        X, C = (part.astype(dtype) for part in hard_data(name, *PATHS[path]))
        assert_exact_search(X, C, (3,), metric)
        assert_exact_search(with_holes(X, 0.3), C, (3,), metric)


@pytest.mark.parametrize("metric", EXACT)
@pytest.mark.parametrize("path", ["pruned-narrow", "pruned", "sketched"])
@pytest.mark.parametrize("name", ["9999-in-both", "decimal-ties", "nodes-a-bit-apart"])
@pytest.mark.slow
def test_sizes_at_which_a_search_prunes(name, path, metric):
    X, C = (part.astype(np.float32) for part in hard_data(name, *PATHS[path]))
    assert_exact_search(X, C, (2,), metric)


@pytest.mark.parametrize("metric", ["euclidean", *EXACT])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_so_many_neighbors_that_all_nodes_are_sorted(name, metric):
    X, C = (part.astype(np.float32) for part in hard_data(name, 30, 64, 7))
    assert_exact_search(with_holes(X, 0.1), C, (40, 64), metric)


@pytest.mark.parametrize("metric", EXACT)
@pytest.mark.parametrize("scale", [1e-150, 1e-60, 1e60, 1e148])
def test_scales_past_float32(scale, metric):
    X, C = hard_data("plain", *PATHS["exhaustive"])
    assert_exact_search(X * scale, C * scale, (2,), metric)


@pytest.mark.parametrize("metric", EXACT)
@pytest.mark.parametrize("name", HARD)
def test_stochastic_steps_take_the_exact_winner(name, metric):
    X, C = (part.astype(np.float32) for part in hard_data(name, 8, 70, 5))
    params = {"algorithm": "stochastic", "neighborhood": None, "learning_rate": 1, "metric": metric}
    for x, winner in zip(X, naive.winners(X, C, metric), strict=True):
        after = trained([x], C, (7, 10), **params)
        assert set(np.flatnonzero((after != C).any(axis=1))) <= {winner}
        assert abs(after[winner] - x).max() <= 1e-6 * max(abs(x).max(), abs(C[winner]).max())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("share", [0, 0.2], ids=["complete", "gaps"])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("path", ["scan", "exhaustive", "pruned"])
@pytest.mark.parametrize("name", ["plain", "far-from-origin", "row-scales", "1e37-in-both"])
def test_angles(name, path, metric, share, dtype):
    """Rows are rounded to unit length first, so winners are as near as rounding can tell."""
    X, C = (part.astype(dtype) for part in hard_data(name, *PATHS[path]))
    X = with_holes(X, share)
    distances, nodes = line_of(C, metric=metric).kneighbors(X, 3)
    expected, tolerance = naive.distance_matrix(X, C, metric), 200 * np.finfo(dtype).eps
    tolerance += 1e-9 * (name == "far-from-origin")  # a float64 mean near 1e6 is no finer
    assert_close(distances, np.sort(expected)[:, :3], tolerance)
    assert_close(distances, np.take_along_axis(expected, nodes, axis=1), tolerance)


@pytest.mark.parametrize("metric", COMPILED_METRICS)
def test_distances_are_the_usual_ones(metric):
    products = X @ C.T
    if metric == "tanimoto":
        expected = 1 - products / ((X**2).sum(axis=1)[:, None] + (C**2).sum(axis=1) - products)
    else:
        expected = cdist(X, C, metric.replace("manhattan", "cityblock"))
    assert_close(line_of(C, metric=metric).kneighbors(X, 12)[0], np.sort(expected))


@pytest.mark.parametrize("metric", [*COMPILED_METRICS, "canberra"])
def test_one_metric_serves_every_measure(metric):
    case, nodes = GRIDS["hex"], abs(normal(20, 5, seed=1))
    som = SOM.from_codebook(nodes, case.grid, metric=metric).set_params(metric="sqeuclidean")
    assert_close(som.quantization_error(X), naive.quantization_error(X, nodes, metric))
    assert_close(som.topographic_error(X), naive.topographic_error(X, nodes, case.geometry, metric))
    assert_close(som.u_matrix(), naive.u_matrix(nodes, case.geometry, metric))
    offsets = som.transform(X) - case.grid.positions[naive.nearest(X, nodes, 1, metric)[1].ravel()]
    assert np.linalg.norm(offsets, axis=1).max() < 1


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_correlation_ignores_offsets_and_constant_rows(dtype, algorithm):
    moved = np.insert(X * (1 + X[::-1, :1]) + 3 * X[::-1, 1:2], [0, 30], [[0.1], [0]], axis=0)
    som = SOM((3, 4), algorithm=algorithm, metric="correlation", n_epochs=3, random_state=0)
    expected, labels = som.fit(X.astype(dtype)).codebook_, som.labels_
    assert_close(som.fit(moved.astype(dtype)).codebook_, expected, 1e-4)
    assert_close(som.codebook_, naive.as_seen(som.codebook_, "correlation"), 1e-6)
    assert_array_equal(som.labels_, np.insert(labels, [0, 30], -1))


def test_tanimoto_between_zeros_is_zero():
    rows = np.array([[0, 0], [1, 0]])
    for form in np.array, sparse.csr_array:
        assert_close(line_of(rows, metric="tanimoto").kneighbors(form(rows))[0], [[0, 1], [0, 1]])


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *((name, {}) for name in ("braycurtis", "canberra", "jensenshannon", "sqeuclidean")),
        ("minkowski", {"p": 3, "w": [1, 2, 0, 1, 5]}),
        ("seuclidean", {"V": np.arange(1.0, 6)}),
        ("minkowski", {"w": [1, 2, 0, 1, 5]}),
        ("mahalanobis", {"VI": np.eye(5) + 0.5}),
        ("mahalanobis", {"VI": np.eye(5) + np.eye(5, k=1)}),
        (lambda x, c: abs(x - c).sum() + 3 * np.maximum(x - c, 0).sum(), {}),
        (lambda x, c, power: (abs(x - c) ** power).sum(), {"power": 0.5}),
    ],
)
def test_scipy_names_and_functions(metric, params):
    expected = cdist(X, C, metric, **params)
    som = line_of(C, metric=metric, metric_params=params)
    for rows in X, sparse.csr_array(X):
        distances, nodes = som.kneighbors(rows, 4)
        assert_array_equal(nodes, expected.argsort()[:, :4])
        assert_close(distances, np.sort(expected)[:, :4])


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(
    ("metric", "params"),
    [("seuclidean", {"V": np.full(7, 0.3)}), ("mahalanobis", {"VI": np.eye(7) + 0.3})],
)
def test_scipy_decides_close_calls_of_metrics_that_are_euclidean_underneath(metric, params, name):
    X, C = hard_data(name, *PATHS["exhaustive"])
    expected = cdist(X, C, metric, **params).argsort(kind="stable")[:, :2]
    assert_array_equal(line_of(C, metric=metric, metric_params=params).kneighbors(X)[1], expected)


def test_a_scale_without_a_real_root_is_left_to_scipy():
    params = {"VI": np.diag([1, 1, 1, 1, -1e-4])}
    som = line_of(C, metric="mahalanobis", metric_params=params)
    assert_close(-som.score_samples(X), cdist(X, C, "mahalanobis", **params).min(axis=1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("metric", "same"),
    [
        ("l2", "euclidean"),
        ("l1", "manhattan"),
        ("cityblock", "manhattan"),
        ("minkowski", "euclidean"),
        (lambda x, c: abs(x - c).max(), "chebyshev"),
    ],
)
def test_other_names_give_the_same_map(metric, same, algorithm):
    params = {"algorithm": algorithm, "n_epochs": 3, "random_state": 0}
    som, expected = (SOM((3, 4), metric=name, **params).fit(X) for name in (metric, same))
    assert_close(som.codebook_, expected.codebook_)
    assert_close(som.history_["quantization_error"], expected.history_["quantization_error"])


@pytest.mark.parametrize("name", ["cos", "Cosine", "se", "Mahalanobis", "jacc", "test_cosine", ""])
def test_scipys_short_and_loose_spellings_are_refused(name):
    """SciPy takes them, but they would miss the unit length, the fixed scale or the yes/no rows."""
    with pytest.raises(ValueError, match="'metric' parameter must be one of"):
        SOM(metric=name).fit(X)


def test_an_undefined_distance_is_zero_between_equals_and_else_infinite():
    som = line_of([[1, 1], [0, 0]], metric="jensenshannon")
    distances, nodes = som.kneighbors([[0, 0], [2, 2]])
    assert_array_equal(distances, [[0, np.inf], [0, np.inf]])
    assert_array_equal(nodes, [[1, 0], [0, 1]])


@pytest.mark.parametrize("n_rows", [60, 30_000])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_are_fixed_by_the_training_data(metric, n_rows, tmp_path):
    rows = normal(n_rows, 5) @ normal(5, 5, seed=2) * [1, 1e-4, 1e4, 1, 5]
    covariance = np.cov(rows.T)
    scale = {"V": np.diag(covariance)} if metric[0] == "s" else {"VI": np.linalg.inv(covariance)}
    som = SOM((3, 4), metric=metric, n_epochs=1).fit(rows).partial_fit(rows[:9] * 2)
    som.save(tmp_path / "map.som")
    expected = cdist(rows[:5], som.codebook_, metric, **scale).min(axis=1)
    for fitted in som, load(tmp_path / "map.som"):
        assert_close(-fitted.score_samples(rows[:5]), expected, 1e-6 if n_rows == 60 else 0.03)
        assert_close(fitted.score_samples(rows[:1]), fitted.score_samples(rows[:5])[:1])
    assert som.metric_params is None


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_heed_weights_and_bear_degenerate_data(metric):
    som, weights = SOM((3, 4), metric=metric, n_epochs=2), np.arange(60) % 3
    expected = som.fit(X.repeat(weights, axis=0)).score_samples(X)
    assert_close(som.fit(X, sample_weight=weights).score_samples(X), expected, 1e-7)
    for rows in np.column_stack([X, X[:, 0], np.full(60, 0.1)]), X[:3], X[:1]:
        assert np.isfinite(som.fit(rows).score_samples(rows)).all()


@pytest.mark.parametrize("scale", [1e-100, 1e100])
@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_scales_are_estimated_at_any_scale(metric, scale):
    som = SOM((3, 4), metric=metric, n_epochs=2)
    assert_close(som.fit(X * scale).score_samples(X * scale), som.fit(X).score_samples(X), 1e-7)


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("manhattan", {"w": np.ones(5)}, "takes no metric_params"),
        ("minkowski", {"q": 3}, "metric_params"),
        ("minkowski", {"p": -1}, "metric_params"),
        ("minkowski", {"w": [1, 2]}, "metric_params"),
        ("seuclidean", {"V": [1.0, 2]}, "metric_params"),
        ("mahalanobis", {"VI": np.eye(2)}, "metric_params"),
        (lambda x, c: -x @ c, None, "negative distance"),
    ],
)
def test_bad_metrics(metric, params, message):
    with pytest.raises(ValueError, match=message):
        SOM((3, 4), metric=metric, metric_params=params).fit(X)


def test_squared_distances_have_a_lower_limit():
    som = SOM((3, 4), metric="sqeuclidean", n_epochs=2)
    assert_close(som.fit(X * 1e69).score(X * 1e69) / 1e138, som.fit(X).score(X))
    with pytest.raises(ValueError, match="past the limit"):
        som.fit(X * 1e80)


def test_a_given_codebook_needs_a_given_scale():
    with pytest.raises(ValueError, match=r"metric_params={'VI'"):
        line_of(C, metric="mahalanobis")
