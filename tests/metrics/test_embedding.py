"""The measures of any embedding."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import manifold
from sklearn.datasets import load_digits

from fastsom import SOM, Grid
from fastsom.metrics import continuity, neighbors_kept, trustworthiness
from tests.cases import normal

MEASURES = (neighbors_kept, trustworthiness, continuity)
X = normal(300, 12) * (normal(300, 12, seed=1) > -0.8)
Y = X[:, :2] + 0.3 * normal(300, 2, seed=2)


@pytest.mark.parametrize("k", [1, 5, 149])
@pytest.mark.parametrize(
    ("layout", "metric"),
    [
        *((np.asarray, metric) for metric in ("euclidean", "cosine", "manhattan")),
        *((sparse.csc_matrix, metric) for metric in ("euclidean", "cosine")),
        (lambda X: cdist(X, X), "precomputed"),
    ],
)
def test_trustworthiness_is_scikit_learns(layout, metric, k):
    expected = manifold.trustworthiness(layout(X), Y, n_neighbors=k, metric=metric)
    assert trustworthiness(layout(X), Y, k, metric=metric) == pytest.approx(expected, abs=1e-12)


def test_continuity_is_trustworthiness_the_other_way_round():
    assert continuity(X, Y, 7) == pytest.approx(manifold.trustworthiness(Y, X, n_neighbors=7))


def test_neighbors_kept_counts_shared_neighbours():
    before, after = cdist(X, X, "cosine").argsort()[:, 1:11], cdist(Y, Y).argsort()[:, 1:11]
    shared = [len(set(a) & set(b)) for a, b in zip(before, after, strict=True)]
    assert neighbors_kept(X, Y, metric="cosine") == pytest.approx(np.mean(shared) / 10)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_copy_is_perfect_even_with_ties(measure):
    points = np.round(Y)
    assert measure(points, 2 * points) == 1


@pytest.mark.parametrize("measure", MEASURES)
def test_rows_without_a_position_are_left_out(measure):
    holed, blank = Y.copy(), X.copy()
    holed[:9], blank[:9] = np.nan, 0
    expected = measure(X[9:], Y[9:], metric="cosine")
    assert measure(blank, holed, metric="cosine") == expected
    assert measure(cdist(X, X, "cosine"), holed, metric="precomputed") == expected


@pytest.mark.parametrize("measure", MEASURES)
def test_memory_is_far_below_all_pairs_and_below_dense_rows(measure):
    wide = sparse.random_array((6000, 50_000), density=2e-4, rng=0, format="csr")
    measure(wide[:600], normal(600, 2))
    tracemalloc.start()
    measure(wide, normal(6000, 2), n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X, Y[1:]), {}, "a row for each of the 300"),
        ((X, Y, 150), {}, "less than half of the 300 rows"),
        ((X, Y, 0), {}, "n_neighbors must be"),
        ((X, Y, 2.5), {}, "n_neighbors must be"),
        ((X, Y * np.inf), {}, "Y contains infinity"),
        ((X, Y * np.nan), {}, "Every row of Y"),
        ((np.where(X > 2, np.nan, X), Y), {}, "X contains NaN"),
        ((X * 0, Y), {"metric": "cosine"}, "Row 0 of X has no direction"),
        ((sparse.csr_array(X), Y), {"metric": "chebyshev"}, "Sparse X takes"),
        ((abs(X), Y), {"metric": "precomputed"}, "square table"),
        ((-cdist(X, X), Y), {"metric": "precomputed"}, "Negative values"),
        ((X, Y), {"metric": "nearness"}, "must be one of"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        trustworthiness(*arguments, **options)


def test_a_map_of_digits_keeps_its_neighbours():
    digits = load_digits().data
    assert neighbors_kept(digits, SOM((15, 15)).fit_transform(digits)) >= 0.43


def test_a_map_keeps_its_neighbours_across_the_seam():
    turns = 2 * np.pi * np.arange(24) / 24
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    som = SOM.from_codebook(ring, Grid(1, 24, wrap="cols"))
    assert neighbors_kept(ring, som.transform(ring), 2) == 46 / 48
    for measure in (neighbors_kept, trustworthiness, continuity):
        assert measure(ring, som, 2) == 1
