"""What a fitted map says about rows and about itself."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fastsom import SOM, Grid
from tests import naive
from tests.cases import FLOATS, GRIDS, METRICS, assert_close, grid_cases, normal, seeds


@pytest.mark.parametrize("shape", [(2, 3), (3, 2), (1, 6), (6, 1)])
def test_nodes_are_numbered_row_by_row(shape):
    nodes = np.arange(6.0)[:, None]
    for C in nodes, nodes.reshape(*shape, 1):
        som = SOM.from_codebook(C, shape)
        for node, (row, column) in enumerate(np.ndindex(shape)):
            assert som.predict([[node]]) == node
            assert_array_equal(som.grid_.positions[node], [column, row])
            assert_array_equal(som.transform([[node]]).round(), [[column, row]])
            assert som.grid_.reshape(som.hits([[node]]))[row, column] == 1
            assert_close(som.inverse_transform([[column, row]]), [[node]])


@given(grid_cases(), st.sampled_from(METRICS), seeds)
def test_measures(case, metric, seed):
    assume(len(case.grid) > 1)
    X, C = np.split(normal(60 + len(case.grid), 3, seed=seed), [60])
    som, (distances, nodes) = (
        SOM.from_codebook(C, case.grid, metric=metric),
        naive.nearest(X, C, 1, metric),
    )
    assert_close(som.quantization_error(X), distances.mean())
    assert_close(som.score(X), -distances.mean())
    assert_close(som.score_samples(X), -distances[:, 0])
    assert_close(som.topographic_error(X), naive.topographic_error(X, C, case.geometry, metric))
    assert_close(som.u_matrix(), np.nan_to_num(naive.u_matrix(C, case.geometry, metric)))
    assert_array_equal(som.hits(X), np.bincount(nodes[:, 0], minlength=len(C)))


def test_weighted_measures_equal_repeated_rows():
    som, X, weights = (
        SOM.from_codebook(normal(20, 2), (4, 5)),
        normal(50, 2, seed=1),
        np.arange(50) % 4,
    )
    for measure in som.quantization_error, som.topographic_error, som.score:
        assert_close(measure(X, sample_weight=weights), measure(np.repeat(X, weights, axis=0)))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", GRIDS)
def test_transform(name, metric):
    grid, geometry = GRIDS[name].grid, GRIDS[name].geometry
    X, C = np.split(normal(200 + len(grid), 3), [200])
    project = naive.unit if metric == "cosine" else np.array
    expected = naive.transform(project(X), project(C), geometry)
    half_cell = [0.5, 0.75**0.5 / 2 if grid.lattice == "hex" else 0.5]
    for axis in np.flatnonzero(np.isfinite(geometry.periods)):
        folded = (expected[:, axis] + half_cell[axis]) % geometry.periods[axis]
        expected[:, axis] = folded - half_cell[axis]
    assert_close(SOM.from_codebook(C, grid, metric=metric).transform(X), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_measures_scale_with_the_data(scale, dtype):
    X, C = normal(900, 3), normal(20, 3, seed=1)
    plain, scaled = (
        SOM.from_codebook(C, (4, 5)),
        SOM.from_codebook((C * scale).astype(dtype), (4, 5)),
    )
    rows = (X * scale).astype(dtype)
    assert_close(scaled.transform(rows), plain.transform(X), 1e-4)
    assert_close(scaled.u_matrix() / scale, plain.u_matrix(), 1e-5)
    assert_close(scaled.quantization_error(rows) / scale, plain.quantization_error(X), 1e-5)


def test_transform_is_finite_when_all_nodes_tie():
    assert np.isfinite(SOM.from_codebook(np.ones((6, 2)), (2, 3)).transform([[1, 1], [5, 0]])).all()


@pytest.mark.parametrize("name", GRIDS)
def test_inverse_transform_passes_through_the_nodes(name):
    grid = GRIDS[name].grid
    C = normal(len(grid), 3)
    assert_close(SOM.from_codebook(C, grid).inverse_transform(grid.positions), C, 1e-7)


@pytest.mark.parametrize("name", GRIDS)
def test_inverse_transform_stays_among_the_nodes_anywhere(name):
    grid = GRIDS[name].grid
    C = np.column_stack([normal(len(grid)), np.full(len(grid), 7)])
    points = np.vstack([normal(500, 2) * 5, [[1e30, -1e30], [1e300, 0]]])
    values = SOM.from_codebook(C, grid).inverse_transform(points)
    assert ((values >= C.min(axis=0) - 1e-9) & (values <= C.max(axis=0) + 1e-9)).all()


@pytest.mark.parametrize("lattice", ["rect", "hex"])
def test_inverse_transform_reproduces_a_flat_sheet(lattice):
    grid, tilt = Grid(5, 7, lattice), normal(2, 3)
    points = np.random.default_rng(0).uniform([0.5, 0], [6, 3.4], (200, 2))
    som = SOM.from_codebook(grid.positions @ tilt, grid)
    assert_close(som.inverse_transform(points), points @ tilt)


def test_inverse_transform_at_edges_and_seams():
    C, points = [[0.0], [1.0], [2.0], [9.0]], [[3.5, 0], [-0.5, 0], [5, 3], [np.nan, 0]]
    line, ring = SOM.from_codebook(C, (1, 4)), SOM.from_codebook(C, Grid(1, 4, wrap="cols"))
    assert_close(line.inverse_transform(points).ravel(), [9, 0, 9, np.nan])
    assert_close(ring.inverse_transform(points).ravel(), [4.5, 4.5, 1, np.nan])


def test_from_codebook_copies_and_has_no_history():
    C = normal(6, 2)
    som = SOM.from_codebook(C, (2, 3), n_jobs=1)
    C[:] = 0
    assert_array_equal(som.codebook_, normal(6, 2))
    assert (som.grid_, som.n_jobs, som.n_features_in_, som.n_epochs_) == (Grid(2, 3), 1, 2, 0)
    assert len(som.history_["shift"]) == 0
