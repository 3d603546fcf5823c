"""The codebooks that training starts from, and the automatic grid."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import ortho_group

from fastsom import SOM
from tests import naive
from tests.cases import ALGORITHMS, FLOATS, GRIDS, METRICS, STARTS, assert_close, low_rank, normal


def start(X, grid, **params):
    return SOM(grid, n_epochs=0, **{"random_state": 0} | params).fit(X).codebook_


@pytest.mark.parametrize("scale", [1.0, 0.1, 2.0])
@pytest.mark.parametrize("grid", [(3, 5), (6, 2)])
@pytest.mark.parametrize("shape", [(257, 2), (257, 6), (257, 200), (31, 200)])
def test_pca_sheet(shape, grid, scale):
    X = low_rank(*shape) + 50
    assert_close(start(X, grid, init_scale=scale), naive.pca_start(X, *grid, scale), 1e-7)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n_rows", [2000, 40_000])
@pytest.mark.parametrize("seed", range(3))
def test_pca_lies_on_the_leading_axes_of_data_far_from_the_origin(seed, n_rows, dtype):
    axes, centre = ortho_group.rvs(3, random_state=seed), np.array([1e4, -3e4, 2e4])
    X = (normal(n_rows, 3, seed=seed) * [10, 3, 0.1] @ axes + centre).astype(dtype)
    sheet = ((start(X, (5, 9)) - centre) @ axes.T).reshape(5, 9, 3)
    assert abs(sheet[..., 2]).max() < 0.05
    assert (abs(sheet[2, 4]) < [1.5, 0.5, 0.05]).all()
    # The 1st and the 99th percentile are 4.65 spreads apart.
    assert abs(sheet[2, -1, 0] - sheet[2, 0, 0]) == pytest.approx(46.5, rel=0.1)
    assert abs(sheet[-1, 4, 1] - sheet[0, 4, 1]) == pytest.approx(13.95, rel=0.1)


def test_pca_takes_the_whole_range_where_the_percentiles_meet():
    X = np.zeros((1000, 1))
    X[:2, 0] = -3, 5
    assert_close(start(X, (1, 5)).ravel(), [-3, -1, 1, 3, 5])


def test_random_projection_is_an_even_sheet_on_random_orthogonal_axes():
    X = normal(301, 5) + 9
    sheet = start(X, (3, 4), init="random_projection").reshape(3, 4, 5)
    down, across = sheet[1, 0] - sheet[0, 0], sheet[0, 1] - sheet[0, 0]
    assert_close(np.diff(sheet, axis=0) - down, 0)
    assert_close(np.diff(sheet, axis=1) - across, 0)
    assert_close(down @ across, 0)
    for axis in naive.unit([down, across]):
        span = np.percentile(X @ axis, [1, 99], method="inverted_cdf")
        assert_close([(sheet @ axis).min(), (sheet @ axis).max()], span)


def test_unit_grid():
    expected = [[0, 0], [0, 0.5], [0, 1], [1, 0], [1, 0.5], [1, 1]]
    assert_close(start(normal(9, 2), (2, 3), init="unit_grid"), expected)


@pytest.mark.parametrize("scale", [1.0, 0.25, 3.0])
def test_random_fills_the_scaled_box(scale):
    nodes = start([[0, 100], [2, 300]], (40, 40), init="random", init_scale=scale)
    shares = (nodes - [1, 200]) / [1, 100] / scale
    assert abs(shares).max() <= 1
    assert_close(np.quantile(shares, [0, 0.5, 1], axis=0), [[-1, -1], [0, 0], [1, 1]], 0.08)


@pytest.mark.parametrize("n_distinct", [5, 12, 30])
def test_sample_takes_distinct_rows_while_they_last(n_distinct):
    distinct = normal(n_distinct, 2)
    X = np.vstack([np.tile(distinct[0], (5000, 1)), distinct])
    nodes = set(map(tuple, start(X, (3, 4), init="sample")))
    assert nodes <= set(map(tuple, distinct))
    assert len(nodes) == min(12, n_distinct)


@pytest.mark.parametrize("init", ["random_projection", "random", "sample"])
def test_random_starts_follow_the_seed(init):
    first, again, other = (
        start(normal(99, 4), (3, 4), init=init, random_state=s) for s in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("name", ["rect", "hex", "holes"])
def test_given_start_may_be_laid_out_by_row_and_column(name):
    grid = GRIDS[name].grid
    C = normal(len(grid), 3)
    for given in C, C.tolist(), grid.reshape(C):
        assert_array_equal(start(normal(5, 3), grid, init=given), C)


DEGENERATE = {
    "one-feature": (normal(20, 1), (3, 4)),
    "one-sample": (normal(1, 2), (3, 4)),
    "one-value": (np.ones((1, 1)), "auto"),
    "two-samples": (normal(2, 200), "auto"),
    "constant": (np.full((20, 2), 7.0), (3, 4)),
    "constant-wide": (np.full((200, 150), 7, np.float32), "auto"),
    "on-a-line": (normal(20, 1) * [1, 2], "auto"),
    "one-node": (normal(20, 2), (1, 1)),
}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_input_gives_a_finite_map(name, algorithm, metric):
    X, grid = DEGENERATE[name]
    for init in (init for init in STARTS if init != "unit_grid" or X.shape[1] == 2):
        som = SOM(grid, algorithm=algorithm, init=init, metric=metric, n_epochs=2, random_state=0)
        som.fit(X)
        errors = [som.quantization_error(X), som.topographic_error(X)]
        for result in som.codebook_, som.transform(X), som.u_matrix(), errors:
            assert np.isfinite(result).all()


@pytest.mark.parametrize(
    ("n_rows", "spreads", "n_nodes", "ratio"),
    [
        (400, [1, 1], 100, 1),
        (10_000, [3, 2], 500, 1.5),
        (10_000, [1, 50], 500, 2),
        (400_000, [1, 1], 2500, 1),
    ],
)
def test_automatic_grid(n_rows, spreads, n_nodes, ratio):
    grid = SOM(n_epochs=0).fit(normal(n_rows, 2) * spreads).grid_
    assert len(grid) == pytest.approx(n_nodes, rel=0.1)
    assert len(grid) <= 2500
    assert max(grid.shape) / min(grid.shape) == pytest.approx(ratio, rel=0.12)
    assert max(grid.shape) <= 2 * min(grid.shape)
