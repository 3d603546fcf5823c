"""The measures of a map, against their definitions."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsom import SOM, Grid, metrics
from tests import naive
from tests.cases import GRIDS, normal, peak_memory

LINE = SOM.from_codebook([[0.0], [10.0], [20.0]], (1, 3))


@pytest.mark.parametrize("sigma", [0.1, 0.7, 1e9])
@pytest.mark.parametrize("name", GRIDS)
def test_distortion_weighs_all_nodes(name, sigma):
    grid, geometry = GRIDS[name].grid, GRIDS[name].geometry
    X, C, weights = normal(40, 3), normal(len(grid), 3, seed=1), np.arange(40.0)
    pulls = naive.pulls(geometry, "gaussian", sigma)[naive.winners(X, C)]
    expected = np.average((pulls * naive.squared_distances(X, C)).sum(axis=1), weights=weights)
    som = SOM.from_codebook(C, grid)
    for rows in (X, sparse.csr_array(X)):
        assert metrics.distortion(som, rows, sigma, weights) == pytest.approx(expected)


@pytest.mark.parametrize("is_graph", [False, True])
def test_a_wide_distortion_takes_no_table_of_all_pairs(is_graph):
    grid = Grid.from_graph(Grid(60, 60)._topology.touching) if is_graph else Grid(60, 60)
    som, X = SOM.from_codebook(normal(3600, 10), grid), normal(100, 10, seed=1)
    assert peak_memory(lambda: metrics.distortion(som, X, sigma=15)) < 5e6


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("name", GRIDS)
def test_topographic_product_follows_its_definition(name, has_ties):
    grid, geometry = GRIDS[name].grid, GRIDS[name].geometry
    C = np.argsort(normal(len(grid), 1), axis=0) * 1.0 if has_ties else normal(len(grid), 3)
    som, in_data = SOM.from_codebook(C, grid), naive.distance_matrix(C, C)
    on_grid, logs = np.sqrt(geometry.squared.round(9)), []
    if np.isinf(on_grid).any():
        with pytest.raises(ValueError, match="without a path"):
            metrics.topographic_product(som)
        return
    for V, A in zip(in_data, on_grid, strict=True):
        by_grid, by_data = np.lexsort((V, A))[1:], np.lexsort((A, V))[1:]
        ratios = V[by_grid] / V[by_data] * A[by_grid] / A[by_data]
        logs += [np.log(ratios[:k].prod()) / (2 * k) for k in range(1, len(grid))]
    assert metrics.topographic_product(som) == pytest.approx(np.mean(logs or 0), abs=1e-12)


def test_topographic_product_tells_too_few_dimensions_from_too_many():
    square, grid = np.random.default_rng(0).random((2000, 2)), Grid(6, 6, "hex")
    assert metrics.topographic_product(SOM.from_codebook(grid.positions, grid)) == pytest.approx(0)
    assert metrics.topographic_product(SOM((1, 36)).fit(square)) < -0.03
    assert metrics.topographic_product(SOM((6, 6)).fit(square[:, :1])) > 0.03
    assert metrics.topographic_product(SOM.from_codebook(np.ones((36, 2)), grid)) == 0


def test_rows_without_a_winner_are_left_out():
    X = np.array([[3], [np.nan], [1], [21], [-2], [18]])
    assert [list(rows) for rows in metrics.rows_per_node(LINE, X)] == [[2, 4, 0], [], [3, 5]]
    assert metrics.purity(LINE, X, list("abbcac")) == 4 / 5
    assert metrics.distortion(LINE, X) == metrics.distortion(LINE, np.delete(X, 1, axis=0))


def test_top_features_stand_out_from_the_other_nodes():
    C = [[0, 7, 30, 0.2], [1, 7, 0, 0], [0, 7, 60, 0]]
    som = SOM.from_codebook(C, (1, 3))
    assert_array_equal(metrics.top_features(som, 1), [[3], [0], [2]])
    assert_array_equal(metrics.top_features(som, 9, standardize=False)[2], [2, 1, 3, 0])


@pytest.mark.parametrize("count", [3, 50])
@pytest.mark.parametrize(
    ("width", "metric", "is_scaled"),
    [(60, "euclidean", True), (60, "cosine", False), (1000, "euclidean", False)],
)
def test_top_features_of_text_are_not_standardized(width, metric, is_scaled, count):
    som = SOM.from_codebook(normal(70, width) * np.arange(1, width + 1), (7, 10), metric=metric)
    scores = (som.codebook_.mean(axis=0) - som.codebook_) / (
        som.codebook_.std(axis=0) if is_scaled else 1
    )
    assert_array_equal(metrics.top_features(som, count), scores.argsort()[:, :count])


def test_rows_on_dask_give_the_same_results():
    X = np.array([[3], [np.nan], [1], [21], [-2], [18]])
    lazy = da.from_array(X, 4)
    assert [list(rows) for rows in metrics.rows_per_node(LINE, lazy)] == [[2, 4, 0], [], [3, 5]]
    assert metrics.purity(LINE, lazy, list("abbcac")) == 4 / 5
    assert metrics.distortion(LINE, lazy) == pytest.approx(metrics.distortion(LINE, X))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="sigma must be"):
        metrics.distortion(LINE, [[0]], 0)
    with pytest.raises(ValueError, match="one entry for each of the 1 rows"):
        metrics.purity(LINE, [[0]], [1, 2])
    with pytest.raises(ValueError, match="No row of X"):
        metrics.purity(LINE, [[np.nan]], [1])
    with pytest.raises(ValueError, match="n_features must be"):
        metrics.top_features(LINE, 0)
    with pytest.raises(NotFittedError):
        metrics.topographic_product(SOM())


@pytest.mark.parametrize("unknown", [None, np.nan, pd.NA])
def test_purity_leaves_out_rows_without_a_label(unknown):
    som = SOM.from_codebook([[0.0], [9.0]], (1, 2))
    assert metrics.purity(som, [[0]] * 4 + [[9]], ["a", unknown, unknown, "b", "b"]) == 2 / 3
    with pytest.raises(ValueError, match="has a label"):
        metrics.purity(som, [[0]], [unknown])


def test_a_pipeline_stands_for_its_map():
    X = normal(20, 2) * [1, 50]
    pipeline = make_pipeline(StandardScaler(), SOM((2, 2))).fit(X)
    som, seen = pipeline[-1], pipeline[0].transform(X)
    assert metrics.distortion(pipeline, X) == metrics.distortion(som, seen)
    assert metrics.purity(pipeline, X, X[:, 0] > 0) == metrics.purity(som, seen, X[:, 0] > 0)
    assert metrics.neighbors_kept(X, pipeline, 3) == metrics.neighbors_kept(seen, som, 3)
    assert metrics.topographic_product(pipeline) == metrics.topographic_product(som)
    assert_array_equal(metrics.rows_per_node(pipeline, X)[0], metrics.rows_per_node(som, seen)[0])
    assert_array_equal(metrics.top_features(pipeline), metrics.top_features(som))
    with pytest.raises(TypeError, match="ends in one, got StandardScaler"):
        metrics.distortion(pipeline[:1], X)
