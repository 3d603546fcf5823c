"""The mesh, its snapshots and the history."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone

from fastsom import SOM, Grid, plot
from tests.plot.cases import GRIDS, random_map

X = np.random.default_rng(0).random((100, 2))


def rows_and_nodes(ax):
    return [line.get_xydata() for line in ax.lines]


@pytest.mark.parametrize(
    ("name", "n_links"),
    [("wide", 32), ("tall hex", 44), ("torus", 40), ("holed", 8), ("graph", 8), ("one node", 0)],
)
def test_the_mesh_has_each_link_once(name, n_links):
    som = random_map(GRIDS[name])
    ax = plot.mesh(som, features=[2, 0])
    assert sum(map(len, ax.collections[0].get_segments())) == 2 * n_links
    assert_array_equal(rows_and_nodes(ax)[1], som.codebook_[:, [2, 0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("feature 2", "feature 0")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_principal_plane_keeps_flat_data_as_it_is(form):
    rows = X @ np.linalg.qr(np.random.default_rng(1).random((6, 2)))[0].T + 3
    som = SOM((3, 4)).fit(rows)
    seen = np.vstack(rows_and_nodes(plot.mesh(som, form(rows))))
    assert_allclose(pdist(seen), pdist(np.vstack([rows, som.codebook_])), atol=1e-6)


def test_missing_values_do_not_hide_rows_from_the_plane():
    rows = np.random.default_rng(0).random((20, 3))
    rows[::3, 1] = np.nan
    given = rows.copy()
    assert np.isfinite(rows_and_nodes(plot.mesh(random_map(Grid(2, 2)), given))[0]).all()
    assert_array_equal(given, rows)
    with pytest.raises(ValueError, match="Only dense X may have missing values"):
        plot.mesh(random_map(Grid(2, 2)), sparse.csr_array(rows))


def test_cosine_rows_are_scaled_like_the_nodes():
    rows, _ = rows_and_nodes(plot.mesh(SOM((1, 5), metric="cosine").fit(X), 100 * X))
    assert_allclose(rows, X / np.hypot(*X.T)[:, None])


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (9, 1)])
def test_tiny_data_has_a_mesh(shape):
    rows = np.random.default_rng(0).random(shape)
    assert np.isfinite(rows_and_nodes(plot.mesh(SOM((1, 1)).fit(rows), rows))[1]).all()


def test_snapshots_are_those_of_one_run():
    som = SOM((4, 4), sigma=1, init="random", n_epochs=6, tol=0, random_state=0)
    axes = plot.snapshots(som, X, epochs=[0, 2, 99])
    assert [ax.get_title() for ax in axes] == ["start", "epoch 2", "epoch 6"]
    for ax, epoch in zip(axes, [0, 2, 6], strict=True):
        expected = clone(som).set_params(n_epochs=epoch).fit(X).codebook_
        assert_allclose(rows_and_nodes(ax)[1], expected)
    assert len({ax.axis() for ax in axes}) == 1
    assert not hasattr(som, "codebook_")
    assert [ax.get_title() for ax in plot.snapshots(som, X)][-2:] == ["epoch 3", "epoch 6"]


def test_history_shows_each_series():
    som = SOM((3, 3), n_epochs=5, tol=0).fit(X)
    for ax, series in zip(plot.history(som), som.history_.values(), strict=True):
        assert_array_equal(ax.lines[0].get_xydata().T, [np.arange(1, 6), series])
