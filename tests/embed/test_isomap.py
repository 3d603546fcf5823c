"""Isomap and its shortest paths."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn import manifold

from fastsom.embed import Isomap
from tests.cases import normal
from tests.embed.cases import column, misfit, sheet


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("n_rows", [101, 450])
def test_it_agrees_with_scikit_learn(n_rows, metric):
    X, new = sheet(n_rows), sheet(20, seed=1)
    ours, theirs = (cls(n_neighbors=8, metric=metric).fit(X) for cls in (Isomap, manifold.Isomap))
    assert_allclose(ours.dist_matrix_, theirs.dist_matrix_)
    assert misfit(*(np.vstack([m.embedding_, m.transform(new)]) for m in (ours, theirs))) < 1e-8


def test_landmarks_come_near_the_exact_layout():
    exact = Isomap(n_neighbors=8).fit(sheet(600))
    model = Isomap(n_neighbors=8, n_landmarks=50, random_state=0).fit(sheet(600))
    assert_allclose(model.dist_matrix_, exact.dist_matrix_[:, model.landmarks_])
    assert misfit(model.embedding_, exact.embedding_) < 0.05


def test_two_parts_are_joined_with_a_warning():
    X = column(0, 1, 2, 10, 11, 12)
    with pytest.warns(UserWarning, match="2 separate parts"):
        model = Isomap(n_neighbors=2).fit(X)
    assert model.dist_matrix_[0, -1] == 12
    assert_allclose(cdist(model.embedding_, model.embedding_), cdist(X, X), atol=1e-9)


@pytest.mark.filterwarnings("error")
def test_equal_rows_are_linked():
    X = column(0, 1, 2, 3, 3, 3)
    assert_allclose(Isomap(n_neighbors=2).fit(X).dist_matrix_, cdist(X, X))


def test_many_parts_are_joined_by_the_shortest_links():
    X = normal(200, 3)  # the links to the nearest neighbours are those of the spanning tree
    with pytest.warns(UserWarning, match=r"\d\d separate parts"):
        model = Isomap(n_neighbors=1).fit(X)
    tree = csgraph.minimum_spanning_tree(cdist(X, X))
    assert_allclose(model.dist_matrix_, csgraph.shortest_path(tree, directed=False))


@pytest.mark.parametrize("n_blank_columns", [0, 30])
def test_only_well_filled_sparse_rows_are_made_dense(monkeypatch, n_blank_columns):
    monkeypatch.setattr("fastsom.search.neighbors._DENSE_SHARE", 0.15)
    X = sparse.csr_array(np.pad(sheet(60), ((0, 0), (0, n_blank_columns))))
    model = Isomap(n_neighbors=9, metric="cosine").fit(X)
    assert sparse.issparse(model._reference) == bool(n_blank_columns)
    assert (model.transform(X) == model.embedding_).all()


def test_a_dask_frame_is_loaded():
    X = sheet(40)
    lazy, model = dd.from_pandas(pd.DataFrame(X), npartitions=2), Isomap(n_neighbors=9)
    assert_allclose(model.fit(lazy).transform(lazy), Isomap(n_neighbors=9).fit_transform(X))
