"""Locally linear embedding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import manifold

from fastsom.embed import LocallyLinearEmbedding
from tests.embed.cases import misfit, sheet


@pytest.mark.parametrize("n_rows", [120, 500])
def test_it_agrees_with_scikit_learn(n_rows):
    X, new = sheet(n_rows), sheet(20, seed=1)
    ours = LocallyLinearEmbedding(n_neighbors=10, random_state=0).fit(X)
    theirs = manifold.LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense").fit(X)
    assert misfit(*(np.vstack([m.embedding_, m.transform(new)]) for m in (ours, theirs))) < 1e-4
    assert ours.reconstruction_error_ == pytest.approx(theirs.reconstruction_error_, rel=1e-4)


def test_neither_of_two_equal_rows_is_its_own_neighbour():
    X = sheet(60)
    X[1] = X[0]
    weights = LocallyLinearEmbedding(n_neighbors=8).fit(X).weights_.toarray()
    assert not weights.diagonal().any()
    assert weights[0, 1] == pytest.approx(weights[1, 0])
    assert list(np.count_nonzero(weights[:2], axis=1)) == [8, 8]
    assert weights[0, 1] > 0
    assert_allclose(weights.sum(axis=1), 1)


@pytest.mark.parametrize("n_groups", [2, 3, 4, 7])
def test_closed_groups_get_a_warning_and_the_least_error(n_groups):
    X = np.vstack([sheet(110, seed) + 100 * seed for seed in range(n_groups)])
    with pytest.warns(UserWarning, match=f"{n_groups} groups of rows"):
        model = LocallyLinearEmbedding(n_neighbors=10, n_components=3, random_state=0).fit(X)
    least = np.linalg.svd(np.eye(len(X)) - model.weights_, compute_uv=False)[-4:]
    assert model.reconstruction_error_ == pytest.approx((least**2).sum(), rel=1e-5, abs=1e-20)
    assert_allclose(model.embedding_.T @ model.embedding_, np.eye(3), atol=1e-9)
    assert_allclose(model.embedding_.sum(axis=0), 0, atol=1e-9)
