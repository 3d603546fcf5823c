"""The neighbour graph and the blocks of distances, against all pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from fastsom.parallel import Workers
from fastsom.search import Metric
from fastsom.search.neighbors import make_space
from tests import naive
from tests.cases import FLOATS, HARD, hard_data, normal


def space_of(X, metric="euclidean", n_jobs=None):
    return make_space(X, False, Metric.checked(metric, None, is_between_rows=True), Workers(n_jobs))


def all_squared(space, queries):
    out = np.empty((queries.shape[0], len(space)))
    space.in_blocks(queries, out.__setitem__)
    return out


def counts(n_rows=300, width=40):
    """Small integers, mostly zero, with many ties, equal rows and empty rows."""
    return np.random.default_rng(0).poisson(0.06, (n_rows, width)).astype(float)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [1, 7, 299])
def test_the_graph_leaves_out_the_row_itself_and_takes_the_lowest_on_a_tie(layout, k):
    squared = naive.squared_distances(counts(), counts())
    np.fill_diagonal(squared, np.inf)
    expected = squared.argsort(kind="stable")[:, :k]
    graph = space_of(layout(counts())).graph(k)
    assert_array_equal(graph.rows, expected)
    assert_allclose(graph.distances**2, np.take_along_axis(squared, expected, axis=1))


@pytest.mark.parametrize("name", HARD)
def test_hard_data_has_exact_sparse_neighbours_and_precise_distances(name):
    X, C = (np.ascontiguousarray(part) for part in hard_data(name, 40, 50, 6))
    squared = naive.squared_distances(X, C)
    space, queries = space_of(sparse.csr_array(C)), sparse.csr_array(X)
    assert_array_equal(space.nearest(queries, 5).rows, squared.argsort(kind="stable")[:, :5])
    assert_allclose(all_squared(space, queries), squared, rtol=1e-10)
    assert_allclose(all_squared(space_of(C), X), squared, rtol=1e-10)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("metric", ["cosine", "correlation", "chebyshev", "canberra", "seuclidean"])
def test_other_metrics_are_scipys(metric, dtype):
    X = normal(60, 5).astype(dtype)
    space = space_of(X, metric)
    table = cdist(X, X, metric, **space.metric.params)
    assert_allclose(space.metric.report(all_squared(space, space.values)), table, atol=1e-5)
    assert_array_equal(space.graph(4).rows, table.argsort()[:, 1:5])
    assert_allclose(space.graph(4).distances, np.sort(table)[:, 1:5], atol=1e-5)


def test_a_table_and_its_subsets_give_the_graph_of_the_rows():
    X, odd = normal(50, 3), np.arange(1, 50, 2)
    for table, rows in zip(
        space_of(cdist(X, X), "precomputed").subset(odd).graph(6),
        space_of(X[odd]).graph(6),
        strict=True,
    ):
        assert_allclose(table, rows)


def test_a_narrower_graph_needs_no_new_search(monkeypatch):
    space = space_of(normal(50, 3))
    wide = space.graph(9)
    monkeypatch.setattr(space, "nearest", None)
    assert_array_equal(space.graph(4).rows, wide.rows[:, :4])


def test_threads_change_no_bit():
    X = normal(700, 30)
    one, three = (all_squared(space_of(X, n_jobs=n_jobs), X) for n_jobs in (1, 3))
    assert_array_equal(one, three)
