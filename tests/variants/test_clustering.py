import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import label
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import fastsom
from fastsom import SOM, Grid, SOMClustering
from fastsom.data import is_large

X, Y = make_blobs([900, 500, 300, 60, 25], 6, random_state=3)
NOISE = np.random.default_rng(0).normal(size=(700, 5))


def test_finds_large_and_small_clusters_and_numbers_them_by_size():
    model = SOMClustering(n_clusters=5).fit(X)
    assert_array_equal(model.labels_, Y)
    assert_array_equal(model.predict(X), Y)
    assert_array_equal(model.node_labels_[model.winners(X)], Y)


@pytest.mark.parametrize("count", [2, 3, 6, 12])
def test_chooses_the_count(count):
    blobs = make_blobs(1500, centers=12 * np.eye(12)[:count], random_state=0)[0]
    assert SOMClustering().fit(blobs).n_clusters_ == count


def test_outliers_among_few_rows_do_not_become_the_clusters():
    wine = load_wine()
    found = SOMClustering(n_clusters=3).fit_predict(scale(wine.data))
    assert adjusted_rand_score(wine.target, found) > 0.7


def test_outliers_beside_overlapping_groups_do_not_become_the_clusters():
    cancer, tailed = load_breast_cancer(), np.random.default_rng(0).standard_t(3, (3000, 5))
    kinds = np.arange(3000) % 3
    for rows, truth in (scale(cancer.data), cancer.target), (tailed + 6 * np.eye(5)[kinds], kinds):
        found = SOMClustering(n_clusters=truth.max() + 1).fit_predict(rows)
        assert adjusted_rand_score(truth, found) > 0.6
    assert SOMClustering().fit(rows).n_clusters_ == 3


@pytest.mark.parametrize("weight", [None, 1e-4])
@pytest.mark.parametrize(("sizes", "place"), [([3000, 60], 9), ([10_000, 30], 60)])
def test_a_rare_group_that_lies_apart_is_a_cluster(sizes, place, weight):
    rows, truth = make_blobs(sizes, centers=[(0, 0), (place, place)], random_state=0)
    assert_array_equal(SOMClustering(n_clusters=2).fit(rows, sample_weight=weight).labels_, truth)


def test_the_map_is_a_plain_one():
    params = {"sigma": (3, 1), "n_epochs": 7}
    ours, plain = SOMClustering((4, 4), **params).fit(X), SOM((4, 4), **params).fit(X)
    assert_array_equal(ours.codebook_, plain.codebook_)


@pytest.mark.parametrize("clusterer", [None, AgglomerativeClustering()])
@pytest.mark.parametrize("n_rows", [60, 700])
def test_along_the_grid_each_cluster_is_one_region(clusterer, n_rows):
    def count_regions(along_grid):
        unordered = {"init": "sample", "neighborhood": None, "random_state": 0}
        model = SOMClustering(n_clusters=6, clusterer=clusterer, along_grid=along_grid, **unordered)
        cells = model.fit(NOISE[:n_rows]).grid_.reshape(model.node_labels_)
        return sum(label(cells == group, np.ones((3, 3)))[1] for group in range(6))

    assert count_regions(True) == 6 < count_regions(False)


@pytest.mark.parametrize("form", ["file", "dask"])
@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3], ids=["plain", "weighted"])
def test_large_data_is_never_loaded(form, weights, tmp_path, monkeypatch):
    expected = SOMClustering(n_clusters=5).fit(X, sample_weight=weights)
    monkeypatch.setattr("fastsom.data.files.BLOCK_VALUES", 4000)
    monkeypatch.setattr(
        "fastsom.data.loaded", lambda X: pytest.fail("loaded") if is_large(X) else X
    )
    np.save(tmp_path / "X.npy", X)
    rows = np.load(tmp_path / "X.npy", mmap_mode="r") if form == "file" else da.from_array(X, 700)
    model = SOMClustering(n_clusters=5).fit(rows, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.node_labels_, expected.node_labels_)
    model.save(tmp_path / "map.som")
    assert_array_equal(fastsom.load(tmp_path / "map.som").predict(X), expected.labels_)


def test_along_a_graph():
    ring = Grid.from_graph(np.roll(np.eye(30), 1, axis=1))
    assert SOMClustering(ring, n_clusters=4, along_grid=True).fit(NOISE).n_clusters_ == 4


def test_any_clusterer(tmp_path):
    kmeans = KMeans(2)
    assert SOMClustering(clusterer=kmeans).fit(X).n_clusters_ == 2
    model = SOMClustering(clusterer=kmeans, n_clusters=4, random_state=0).fit(X)
    assert model.n_clusters_ == 4
    assert kmeans.n_clusters == 2
    model.save(tmp_path / "map.som")
    assert_array_equal(fastsom.load(tmp_path / "map.som").predict(X), model.labels_)
    noisy = SOMClustering(clusterer=DBSCAN(3, min_samples=40)).fit(X)
    assert_array_equal(noisy.labels_, np.where(Y == 4, -1, Y))


def test_fewer_distinct_rows_than_clusters():
    assert SOMClustering(n_clusters=3).fit_predict(np.ones((9, 2))).tolist() == [0] * 9
    assert SOMClustering(n_clusters=3).fit_predict([[0], [1], [1]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_clusters": 101}, "more than the map's 100 nodes"),
        ({"n_clusters": 3, "clusterer": DBSCAN()}, "DBSCAN takes no n_clusters"),
        ({"along_grid": True, "clusterer": KMeans()}, "connectivity"),
        ({"grid": (101, 100)}, "past the limit of 10,000"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        SOMClustering(**params).fit(np.zeros((11_000, 1)))
