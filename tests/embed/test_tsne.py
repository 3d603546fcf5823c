"""t-SNE and its forces."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.spatial.distance import cdist, pdist
from scipy.special import rel_entr
from sklearn import manifold
from sklearn.datasets import load_digits

from fastsom.embed import TSNE, descent
from fastsom.embed.descent import Gradient
from fastsom.embed.tsne import _neighbor_probabilities
from fastsom.metrics import neighbors_kept
from fastsom.parallel import Workers
from tests.cases import normal

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("angle", "tolerance"), [(0, 1e-4), (0.5, 0.02)])
@pytest.mark.parametrize("n_axes", [2, 3])
@pytest.mark.parametrize("n_points", [3, 8, 33, 129, 1000])
@pytest.mark.parametrize("size", [1e-4, 10])
def test_the_gradient_is_that_of_all_pairs(size, n_points, n_axes, angle, tolerance):
    Y = (size * normal(n_points, n_axes)).astype(np.float32)
    P = np.triu(np.random.default_rng(0).random((n_points, n_points)) ** 9, 1)
    P *= np.quantile(P, 0.99) <= P
    P = (P + P.T) / (2 * P.sum())
    kernel = 1 / (1 + cdist(Y, Y, "sqeuclidean")) - np.eye(n_points)
    Q, gaps = kernel / kernel.sum(), Y[:, None] - Y
    pull, push = (4 * np.einsum("ij,ijk->ki", table * kernel, gaps) for table in (P, Q))
    gradient = Gradient(sparse.csr_array(P), n_axes, angle, Workers())
    error = gradient(Y.T.copy(), 3, True) - (3 * pull - push)
    assert np.linalg.norm(error) < tolerance * np.linalg.norm(push)
    assert gradient.divergence == pytest.approx(rel_entr(P, Q).sum(), abs=tolerance)


@pytest.mark.parametrize("perplexity", [1.5, 5, 30, 80])
@pytest.mark.parametrize("outlier", [10, 1e9])
def test_probabilities_are_gaussian_with_the_perplexity(perplexity, outlier):
    distances = np.sort(np.abs(normal(50, 91)))
    distances[:, -1] = outlier
    shares = _neighbor_probabilities(distances, perplexity, Workers())
    assert_allclose(np.exp(stats.entropy(shares, axis=1)), perplexity, rtol=1e-3)
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    slopes = np.diff(np.log(shares[:, :3].clip(1e-20))) / np.diff(distances[:, :3] ** 2)
    assert np.median(slopes[:, 1] / slopes[:, 0]) == pytest.approx(1, rel=0.01)


def test_the_tree_is_ordered_anew_only_once_points_have_mixed(monkeypatch):
    orders, tree_order = [], descent._tree_order
    monkeypatch.setattr(descent, "_tree_order", lambda Y: orders.append(Y) or tree_order(Y))
    gradient = Gradient(sparse.eye_array(8000, k=1, format="csr"), 2, 0.5, Workers())
    for seed in (0, 1):
        for _ in range(4):
            gradient((10 * normal(2, 8000, seed=seed)).astype(np.float32), 1, False)
        assert len(orders) == 1 + seed


def test_it_is_as_good_as_scikit_learns():
    X = load_digits().data[:300]
    ours, theirs = TSNE(max_iter=500).fit(X), manifold.TSNE(max_iter=500, random_state=0).fit(X)
    assert neighbors_kept(X, ours.embedding_) > 0.97 * neighbors_kept(X, theirs.embedding_)
    assert ours.kl_divergence_ == pytest.approx(theirs.kl_divergence_, rel=0.1)


def test_more_components_keep_more_neighbours():
    X = load_digits().data[:300]
    layouts = [TSNE(count, max_iter=500).fit_transform(X) for count in (1, 2, 3)]
    assert [layout.shape[1] for layout in layouts] == [1, 2, 3]
    assert 0.5 < neighbors_kept(X, layouts[0]) < neighbors_kept(X, layouts[1])
    assert neighbors_kept(X, layouts[1]) < neighbors_kept(X, layouts[2])


def test_data_without_groups_does_not_collapse():
    X = normal(1500, 30)
    layout = TSNE(max_iter=500, init=1 + 1e-4 * normal(1500, 2, seed=1)).fit_transform(X)
    assert neighbors_kept(X, layout) > 0.1


@pytest.mark.parametrize("X", [np.repeat(normal(4, 5), 50, axis=0), np.ones((200, 5))])
def test_repeated_and_constant_rows_are_finite_in_little_memory(X):
    TSNE(max_iter=250).fit(X)
    tracemalloc.start()
    model = TSNE().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.kl_divergence_)
    assert peak < 5e6
    if np.ptp(X):
        groups = model.embedding_.reshape(4, 50, 2)
        assert pdist(groups.mean(axis=1)).min() > 5 * groups.std(axis=1).max()


@pytest.mark.parametrize("n_rows", [2, 3, 9])
def test_a_few_rows_are_finite(n_rows):
    assert np.isfinite(TSNE().fit_transform(normal(n_rows, 4))).all()


def test_a_short_gradient_stops_the_run():
    assert TSNE(min_grad_norm=1).fit(normal(50, 4)).n_iter_ == 300
