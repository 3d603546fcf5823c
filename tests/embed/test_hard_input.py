"""Few rows, rounded tables, neighbour graphs, far cells, and scikit-learn's names."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors, kneighbors_graph, radius_neighbors_graph

from fastsom import SOM, LayeredSOM, metrics
from fastsom.embed import MDS, TSNE, Isomap
from tests.cases import FLOATS, normal
from tests.embed.cases import misfit, sheet

pytestmark = pytest.mark.slow

X = sheet(300)
DIGITS = load_digits().data[:300]


@pytest.mark.parametrize("perplexity", ["auto", 30, 500])
@pytest.mark.parametrize("n_rows", [6, 12, 24, 31])
def test_tsne_of_few_rows_keeps_their_groups(n_rows, perplexity):
    groups = np.arange(n_rows) % 3
    Y = TSNE(perplexity=perplexity).fit_transform(20 * np.eye(3, 10)[groups] + normal(n_rows, 10))
    assert_array_equal(groups[cdist(Y, Y).argsort()[:, 1]], groups)


@pytest.mark.parametrize("model", [MDS(), Isomap(n_neighbors=9), TSNE(max_iter=250)], ids=repr)
def test_a_table_may_be_rounded_below_zero_but_not_have_gaps(model):
    table = 1 - cosine_similarity(normal(60, 50))
    assert table.min() < 0
    model.set_params(metric="precomputed")
    assert_array_equal(model.fit_transform(table), model.fit_transform(table.clip(0)))
    assert_array_equal(model.transform(table), model.transform(table.clip(0)))
    with pytest.raises(ValueError, match="Negative"):
        model.fit(table - 0.01)
    table[3, 4] = table[4, 3] = np.nan
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match=r"distance is unknown.*sparse matrix"):
            call(table)


@pytest.mark.parametrize("include_self", [False, True])
def test_isomap_of_a_graph_is_that_of_the_rows(include_self):
    rows, new = np.vstack([X, X[:5]]), sheet(20, seed=1)  # equal rows are stored zeros
    graph = kneighbors_graph(rows, 12, mode="distance", include_self=include_self)
    ours, expected = Isomap(n_neighbors=8, metric="precomputed"), Isomap(n_neighbors=8).fit(rows)
    assert_allclose(ours.fit(graph).dist_matrix_, expected.dist_matrix_, atol=1e-7)
    queries = NearestNeighbors(n_neighbors=9).fit(rows).kneighbors_graph(new, mode="distance")
    assert misfit(ours.transform(queries), expected.transform(new)) < 1e-6


@pytest.mark.parametrize(
    "graph",
    [
        kneighbors_graph(X, 40, mode="distance"),
        kneighbors_graph(X, 14, mode="distance"),
        radius_neighbors_graph(X, 0.6, mode="distance"),
    ],
    ids=["wide", "narrow", "ragged"],
)
def test_tsne_of_a_graph_keeps_the_neighbours(graph):
    Y = TSNE(metric="precomputed", max_iter=500).fit_transform(graph)
    assert metrics.trustworthiness(X, Y) > 0.99


def test_a_graph_in_parts():
    graph = kneighbors_graph(rows := np.vstack([X, X + 50]), 10, mode="distance")
    Y = TSNE(metric="precomputed", max_iter=500).fit_transform(graph)
    assert metrics.trustworthiness(rows, Y) > 0.99
    with pytest.raises(ValueError, match="2 separate parts"):
        Isomap(n_neighbors=10, metric="precomputed").fit(graph)


def test_what_needs_all_distances_refuses_a_graph():
    graph, Y = kneighbors_graph(X, 10, mode="distance"), X[:, :2]
    assert metrics.neighbors_kept(graph, Y, metric="precomputed") == metrics.neighbors_kept(X, Y)
    with pytest.raises(ValueError, match="fewer than n_neighbors=11"):
        metrics.neighbors_kept(graph, Y, 11, metric="precomputed")
    with pytest.raises(ValueError, match="neighbour graph"):
        metrics.trustworthiness(graph, Y, metric="precomputed")
    with pytest.raises(ValueError, match="neighbour graph"):
        MDS(metric="precomputed").fit(graph)
    with pytest.raises(ValueError, match=r"Row 0 .* no neighbour"):
        TSNE(metric="precomputed").fit(sparse.csr_array((30, 30)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [999_999, 1e12, 9.97e36])
@pytest.mark.parametrize(
    ("model", "least"), [(MDS(), 0.2), (Isomap(n_neighbors=12), 0.25), (TSNE(), 0.7)]
)
def test_one_far_cell_leaves_the_other_rows_a_layout(model, least, value, dtype):
    rows = DIGITS.astype(dtype)
    rows[0, 20] = value
    Y = model.fit_transform(rows)
    assert np.isfinite(Y).all()
    assert Y[1:, 1].std() > 3
    assert metrics.neighbors_kept(rows[1:], Y[1:]) > least
    again = model.transform(rows * 1.001)
    assert np.isfinite(again).all()
    assert metrics.neighbors_kept(rows[1:], again[1:]) > least


@pytest.mark.parametrize("measure", [metrics.neighbors_kept, metrics.trustworthiness])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("metric", ["cosine", "manhattan", "mahalanobis"])
def test_a_map_is_judged_in_its_own_metric(metric, form, measure):
    rows = X * np.exp(normal(300, 1))
    som = SOM(metric=metric).fit(rows)
    assert measure(form(rows), som) == pytest.approx(measure(rows, som, metric=metric), abs=1e-3)
    assert measure(rows, som) != measure(rows, som, metric="euclidean")


def test_a_layered_map_is_judged_with_its_balance():
    rows, layers = X * [1, 1, 1000], {"a": [0, 1], "b": [2]}
    som = LayeredSOM(layers=layers).fit(rows)
    balanced = rows * np.sqrt([som.layer_factors_[name] for name in "aab"])
    assert metrics.neighbors_kept(rows, som) == metrics.neighbors_kept(
        balanced, som.transform(rows)
    )


@pytest.mark.parametrize("p", [1, 2, 3])
def test_isomap_takes_scikit_learns_p(p):
    ours, theirs = (cls(n_neighbors=8, p=p).fit(X) for cls in (Isomap, manifold.Isomap))
    assert_allclose(ours.dist_matrix_, theirs.dist_matrix_)


def test_mds_takes_scikit_learns_names():
    start, model = normal(300, 2), MDS(max_iter=5, normalized_stress="auto", metric_mds=True)
    expected = MDS(max_iter=5, init=start, normalized_stress=False).fit(X)
    assert_array_equal(model.fit_transform(X, init=start), expected.embedding_)
    assert (model.stress_, model.init) == (expected.stress_, "classical_mds")
    with pytest.raises(ValueError, match="metric_mds"):
        MDS(metric_mds=False).fit(X)
