"""NaN means missing: in the search, in training, and for `impute`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer

from fastsom import SOM
from tests import naive
from tests.cases import (
    ALGORITHMS,
    COMPILED_METRICS,
    FLOATS,
    GRIDS,
    HARD,
    PATHS,
    STARTS,
    assert_close,
    assert_exact_search,
    hard_data,
    line_of,
    low_rank,
    normal,
    trained,
    with_holes,
)


def test_worked_winner():
    distances, nodes = line_of([[0, 0], [5, 5]]).kneighbors([[np.nan, 5]])
    assert_array_equal(nodes, [[1, 0]])
    assert_close(distances, [[0, 50**0.5]])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("path", ["scan", "exhaustive", "pruned-narrow", "pruned"])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.slow
def test_hard_data(name, path, dtype):
    X, C = (part.astype(dtype) for part in hard_data(name, *PATHS[path]))
    assert_exact_search(with_holes(X, 0.3), C, (3,))


@pytest.mark.parametrize("share", [0.001, 0.3, 0.98])
@pytest.mark.parametrize("name", ["plain", "9999-in-both", "1e37-in-nodes", "rows-midway"])
def test_wide_data(name, share):
    X, C = (part.astype(np.float32) for part in hard_data(name, *PATHS["sketched"]))
    assert_exact_search(with_holes(X, share), C, (2,))


@pytest.mark.parametrize("path", ["scan", "exhaustive", "pruned"])
@pytest.mark.parametrize("name", ["plain", "tight-clusters", "1e37-in-nodes", "decimal-ties"])
def test_new_rows_may_lack_whole_columns(name, path):
    X, C = hard_data(name, *PATHS[path])
    X[:, :3] = np.nan
    assert_exact_search(X, C, (2,))


@pytest.mark.parametrize("name", HARD)
def test_labels_are_exact_after_earlier_searches(name):
    X = with_holes(hard_data(name, 1031, 168, 4)[0].astype(np.float32), 0.2)
    som = SOM((15, 17), n_epochs=3, sigma=(3, 0.4), random_state=0).fit(X)
    assert np.isfinite(som.codebook_).all()
    assert_array_equal(som.labels_, naive.nearest(X, som.codebook_, 1)[1].ravel())


@pytest.mark.parametrize("name", HARD)
def test_stochastic_steps_take_the_exact_winner_and_move_what_was_observed(name):
    X, C = (part.astype(np.float32) for part in hard_data(name, 10, 70, 5))
    X[np.arange(10), np.arange(10) % 5] = np.nan
    params = {"algorithm": "stochastic", "neighborhood": None, "learning_rate": 1}
    for x, winner in zip(X, naive.winners(X, C), strict=True):
        after = line_of(C, **params).partial_fit([x]).codebook_
        may_move = (np.arange(70) == winner)[:, None] & ~np.isnan(x)
        assert_array_equal(after[~may_move], C[~may_move])


@pytest.mark.parametrize("adjust_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("name", GRIDS)
def test_a_node_is_stuck_feature_by_feature(name, adjust_ratio):
    case = GRIDS[name]
    X, C = 5 + with_holes(normal(7, 4), 0.4), 5 + normal(len(case.grid), 4, seed=1)
    h = naive.pulls(case.geometry, "bubble", 1)
    after = trained(X, C, case.grid, neighborhood="bubble", sigma=1, adjust_ratio=adjust_ratio)
    assert_close(after, naive.cmeans_step(X, C, h, 1, np.ones(7), adjust_ratio))


def test_cmeans_in_batches_keeps_a_running_mean_of_each_feature():
    case, X, start = GRIDS["rect"], with_holes(normal(41, 6), 0.3), normal(28, 6, seed=1)
    C, h, mass_so_far = start, naive.pulls(case.geometry, "gaussian", 1), 0
    for batch in np.split(X, [10, 20, 30, 40]):
        mass = naive.masses(batch, C, h, np.ones(len(batch)))
        mass_so_far += mass
        C = naive.cmeans_step(batch, C, h, mass / np.maximum(mass_so_far, 1), np.ones(len(batch)))
    assert_close(trained(X, start, case.grid, sigma=1, batch_size=10), C)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_order_of_columns_does_not_matter(algorithm):
    X, C = with_holes(low_rank(300, 4), 0.1), normal(20, 4)
    X[10:, 3] = np.nan
    params = {"algorithm": algorithm, "n_epochs": 3, "random_state": 0}
    after, flipped = (trained(X[:, ::s], C[:, ::s], (4, 5), **params) for s in (1, -1))
    assert_close(after, flipped[:, ::-1])


@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rows_with_nothing_observed_are_left_out(algorithm, init):
    X = with_holes(normal(80, 2), 0.3)
    is_blank = np.isnan(X).all(axis=1)
    som, expected = (
        SOM(algorithm=algorithm, init=init, n_epochs=3, random_state=0).fit(rows)
        for rows in (X, X[~is_blank])
    )
    assert np.isfinite(som.codebook_).all()
    assert_close(som.codebook_, expected.codebook_)
    assert_array_equal(som.labels_ == -1, is_blank)
    assert_array_equal(np.isnan(som.transform(X)).T, [is_blank, is_blank])
    assert_array_equal(np.isnan(som.score_samples(X)), is_blank)
    for measure in som.hits, som.quantization_error, som.topographic_error:
        assert_close(measure(X), measure(X[~is_blank]))
    assert_array_equal(som.predict(X[is_blank]), -1)


@pytest.mark.parametrize("init", ["pca", "random", "sample"])
def test_weights_equal_repeated_rows(init):
    X, weights = with_holes(low_rank(90, 5), 0.2), np.arange(90) % 4
    som = SOM(init=init, n_epochs=2, random_state=0)
    assert_close(som.fit(X, None, weights).codebook_, som.fit(X.repeat(weights, 0)).codebook_, 1e-7)


def test_positions_use_the_observed_features():
    case, X, C = GRIDS["hex"], with_holes(normal(60, 6), 0.3), normal(20, 6, seed=1)
    positions = SOM.from_codebook(C, case.grid).transform(X)
    assert_close(positions, naive.transform(X, C, case.geometry), 1e-6)


@pytest.mark.parametrize("weights", [None, np.arange(9) > 0], ids=["nowhere", "only-unweighted"])
def test_a_column_that_is_never_observed_is_refused(weights):
    X = normal(9, 3)
    X[0 if weights is None else 1 :, 1] = np.nan
    with pytest.raises(ValueError, match=r"[Cc]olumn 1"):
        SOM().fit(X, sample_weight=weights)


def test_a_column_that_is_observed_once_in_many_rows_is_learned():
    X = normal(60_000, 3)
    X[:, 1] = np.nan
    X[31_415, 1] = 7
    assert_close(SOM((3, 3), n_epochs=2).fit(X).codebook_[:, 1], 7)


def test_nothing_observed_at_all_is_refused():
    with pytest.raises(ValueError, match="only NaN"):
        SOM().fit(np.full((4, 2), np.nan))


def test_scipy_metrics_refuse_gaps():
    X = normal(20, 3)
    som = SOM((2, 2), metric="canberra").fit(X)
    for method in som.fit, som.partial_fit, som.predict, som.impute:
        with pytest.raises(ValueError, match=r"NaN.*canberra"):
            method(with_holes(X, 0.1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "tanimoto"])
def test_impute_is_a_soft_mean_of_nodes(metric, dtype):
    X = with_holes(low_rank(200, 6), 0.2).astype(dtype)
    X[0] = 1000 + X[0]
    som, given = SOM((4, 5), metric=metric, n_epochs=5).fit(X[1:]), X.copy()
    filled, softness = som.impute(X), som.history_["quantization_error"].min()
    assert filled.dtype == dtype
    training = X[1:] if metric == "euclidean" else None
    assert_close(filled, naive.impute(X, som.codebook_, softness, metric, training), 1e-4)
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    assert_array_equal(X, given)
    assert_array_equal(som.impute(X[5:6]), filled[5:6])


@pytest.mark.parametrize("metric", COMPILED_METRICS)
def test_impute_fills_every_gap(metric):
    X = np.array([[np.nan] * 3, [0, np.nan, 0], [4, 4, np.nan], [np.nan, np.nan, 2], [1, 2, 3]])
    untrained = line_of(normal(6, 3), metric=metric)
    for som in untrained, SOM((2, 3), metric=metric).fit(normal(30, 3)):
        for rows in X, X[:1], X[1:2], X[4:]:
            filled = som.impute(rows)
            assert np.isfinite(filled).all()
            assert not np.shares_memory(filled, rows)
        assert_close(som.impute(X)[0], som.codebook_.mean(axis=0))


@pytest.mark.parametrize(("metric", "offset"), [("cosine", 0), ("correlation", 5)])
def test_impute_returns_to_the_units_of_the_row(metric, offset):
    """The rows are multiples of two shapes, so each gap has one right value."""
    shapes = np.array([[1, 2, 3, 4, 5, 9], [8, 1, 7, 1, 2, 0.0]])
    X = shapes[np.arange(40) % 2] * np.exp(normal(40, 1)) + offset * normal(40, 1, seed=1)
    som = SOM((1, 2), metric=metric, neighborhood=None, init=shapes).fit(X)
    hidden = np.where(np.arange(6) == np.arange(40)[:, None] % 6, np.nan, X)
    assert_close(som.impute(hidden), X, 1e-4)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_impute_at_any_scale(scale):
    X = with_holes(low_rank(100, 5), 0.2)
    filled, expected = (SOM((3, 4), n_epochs=3).fit(X * s).impute(X * s) / s for s in (scale, 1))
    assert_close(filled, expected, 1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_impute_is_about_as_good_as_nearest_neighbors(algorithm):
    """Three overlapping species, with six correlated measurements."""
    X = 1.5 * normal(3, 6)[np.arange(345) % 3] + normal(345, 1, seed=1) + normal(345, 6, seed=2) / 2
    X /= X.std(axis=0)
    hidden = with_holes(X, 0.1)
    som = SOM((10, 10), algorithm=algorithm, random_state=0).fit(hidden)
    peer_error = np.linalg.norm(KNNImputer().fit_transform(hidden) - X)
    assert np.linalg.norm(som.impute(hidden) - X) < 1.05 * peer_error


def test_impute_on_wide_rows_is_as_good_as_the_winner_even_after_an_odd_chunk():
    X = load_digits().data
    hidden = with_holes(X[::4], 0.2)
    som = SOM((12, 12)).fit(np.delete(X, slice(0, None, 4), axis=0)).partial_fit(5 * X[:1])
    winners = np.where(np.isnan(hidden), som.codebook_[som.predict(hidden)], hidden)
    assert np.linalg.norm(som.impute(hidden) - X[::4]) < 1.03 * np.linalg.norm(winners - X[::4])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_gaps_in_whole_blocks_of_columns_barely_harm_the_map(algorithm):
    X = low_rank(800, 24)
    hidden = X + with_holes(np.zeros((800, 4)), 0.1).repeat(6, axis=1)
    som = SOM((8, 8), algorithm=algorithm, random_state=0)
    assert som.fit(hidden).quantization_error(X) < 1.05 * som.fit(X).quantization_error(X)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("share", [0, 0.2])
def test_impute_keeps_a_frames_names(library, share):
    X = with_holes(low_rank(30, 2), share)
    frame = library.DataFrame({"length": X[:, 0], "width": X[:, 1]})
    frame = frame.set_axis(range(100, 130)) if library is pd else frame
    filled = SOM((3, 3)).fit(frame).impute(frame)
    assert (type(filled), list(filled.columns)) == (type(frame), ["length", "width"])
    assert library is pl or filled.index.equals(frame.index)
    assert_array_equal(filled.to_numpy(), SOM((3, 3)).fit(X).impute(X))
