import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import label
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import fastsom
from fastsom import SOM, Grid, GrowingSOM, LayeredSOM, SOMClustering, metrics
from fastsom.data import is_large
from tests.io.fixtures import RELEASED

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
@pytest.mark.slow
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
    noisy = SOMClustering((10, 10), clusterer=DBSCAN(3, min_samples=40), n_epochs=30).fit(X)
    assert_array_equal(noisy.labels_, np.where(Y == 4, -1, Y))


def test_fewer_distinct_rows_than_clusters():
    assert SOMClustering(n_clusters=3).fit_predict(np.ones((9, 2))).tolist() == [0] * 9
    assert SOMClustering(n_clusters=3).fit_predict([[0], [1], [1]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"grid": (10, 10), "n_clusters": 101}, "more than the map's 100 nodes"),
        ({"n_clusters": 3, "clusterer": DBSCAN()}, "DBSCAN takes no n_clusters"),
        ({"along_grid": True, "clusterer": KMeans()}, "connectivity"),
        ({"grid": (101, 100)}, "past the limit of 10,000"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        SOMClustering(**params).fit(np.arange(11_000.0)[:, None])


@pytest.mark.parametrize(
    "data",
    [
        make_moons(900, noise=0.06, random_state=0),
        make_circles(900, noise=0.04, factor=0.5, random_state=0),
    ],
    ids=["moons", "rings"],
)
@pytest.mark.parametrize("n_clusters", [2, "auto"])
def test_clusters_may_have_any_shape(data, n_clusters):
    assert (
        adjusted_rand_score(data[1], SOMClustering(n_clusters=n_clusters).fit_predict(data[0])) == 1
    )


@pytest.mark.parametrize("along_grid", [False, True])
def test_wide_noisy_answers_are_clustered_better_than_by_ward(along_grid):
    rng = np.random.default_rng(0)
    groups, usual = rng.integers(5, size=1500), rng.integers(4, size=(5, 30))
    answers = np.where(
        rng.random((1500, 30)) < 0.35, usual[groups], rng.integers(4, size=(1500, 30))
    )
    rows = np.eye(4)[answers].reshape(1500, -1)
    models = SOMClustering(n_clusters=5, along_grid=along_grid), AgglomerativeClustering(5)
    ours, ward = (adjusted_rand_score(groups, it.fit_predict(rows)) for it in models)
    assert ours > ward + 0.1


@pytest.mark.parametrize("width", [3, 8, 50])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
@pytest.mark.slow
def test_noise_is_one_cluster(draw, width):
    model = SOMClustering().fit(getattr(np.random.default_rng(0), draw)((2000, width)))
    assert model.n_clusters_ == max(model.cut_scores_, key=model.cut_scores_.get) == 1


@pytest.mark.parametrize("width", [4, 20])
def test_auto_keeps_a_population_of_one_in_five_hundred(width):
    rows, truth = make_blobs([6000, 3000, 1000, 20], centers=10 * np.eye(4, width), random_state=0)
    assert_array_equal(SOMClustering().fit_predict(rows), truth)


def test_scattered_outliers_do_not_add_up_to_a_cluster():
    rows, truth = make_blobs([1000, 1000], centers=5 * np.eye(2, 20), random_state=0)
    rows[:12] += 22 * np.eye(20)[5:17]
    found = SOMClustering(n_clusters=2).fit_predict(rows)
    assert adjusted_rand_score(truth[12:], found[12:]) > 0.98


def test_a_sample_of_many_rows_labels_them_all(monkeypatch):
    monkeypatch.setattr("fastsom.variants.clustering._SAMPLE_ROWS", (900, 900))
    assert_array_equal(SOMClustering(n_clusters=5).fit_predict(X), Y)


@pytest.mark.parametrize(
    "params", [{}, {"along_grid": True}, {"clusterer": KMeans(random_state=0)}]
)
@pytest.mark.slow
def test_recut_equals_a_new_fit(params):
    model = SOMClustering(n_clusters=5, **params).fit(X)
    before = model.labels_.copy()
    for count in (1, 3, 9) if "clusterer" in params else (1, 3, 9, "auto"):
        recut, fresh = model.recut(count), SOMClustering(n_clusters=count, **params).fit(X)
        assert (recut.n_clusters, recut.n_clusters_) == (count, fresh.n_clusters_)
        assert_array_equal(recut.labels_, fresh.labels_)
        assert_array_equal(recut.predict(X), fresh.labels_)
    assert_array_equal(model.labels_, before)
    with pytest.raises(ValueError, match="n_clusters"):
        model.recut(0)


def test_recut_after_saving_and_on_dask(tmp_path):
    model, lazy = SOMClustering().fit(X), SOMClustering().fit(da.from_array(X, 700))
    model.save(tmp_path / "map.som")
    loaded = fastsom.load(tmp_path / "map.som")
    assert loaded.cut_scores_ == model.cut_scores_
    for other in loaded, lazy:
        assert_array_equal(other.recut(3).labels_, model.recut(3).labels_)
    with pytest.raises(ValueError, match="from_map"):
        fastsom.load(RELEASED / "0.1.0" / "clustering.som").recut(2)


@pytest.mark.parametrize(
    "som",
    [
        SOM(),
        SOM(metric="manhattan"),
        GrowingSOM(max_nodes=150),
        LayeredSOM(layers={"a": range(3), "b": range(3, 6)}, layer_metrics={"b": "manhattan"}),
    ],
    ids=["plain", "manhattan", "grown", "layered"],
)
def test_from_map(som, tmp_path):
    nodes = som.fit(X).codebook_.copy()
    model = SOMClustering.from_map(som, X, n_clusters=5)
    assert_array_equal(model.labels_, Y)
    assert_array_equal(model.winners(X), som.labels_)
    model.save(tmp_path / "map.som")
    assert_array_equal(fastsom.load(tmp_path / "map.som").recut(5).predict(X), Y)
    model.codebook_[:] = 0
    assert_array_equal(som.codebook_, nodes)


@pytest.mark.slow
def test_stability_tells_real_clusters_from_forced_ones():
    real = metrics.stability(SOMClustering(n_clusters=5).fit(X), X, 4)
    forced = metrics.stability(SOMClustering(n_clusters=5), NOISE, 4)
    assert real.overall > 0.99 and forced.overall < 0.5
    assert real.per_cluster.shape == forced.per_cluster.shape == (5,)
    assert real.per_cluster.min() > 0.95 and forced.per_cluster.max() < 0.7


@pytest.mark.parametrize("weight", [3, 10, 1000])
@pytest.mark.slow
def test_repeats_are_no_evidence_of_clusters(weight):
    assert SOMClustering().fit(NOISE[:300], sample_weight=weight).n_clusters_ == 1
    assert SOMClustering().fit(X, sample_weight=weight).n_clusters_ == 5


@pytest.mark.parametrize("count", [2, 3])
def test_groups_of_equal_rows(count):
    assert SOMClustering().fit(np.repeat(np.eye(count), 50, axis=0)).n_clusters_ == count


def test_from_map_heeds_skip_remote():
    rows = np.vstack([NOISE, np.full((3, 5), 1e4)])
    som = SOM((5, 5), skip_remote=False).fit(rows)
    maps = [
        SOMClustering.from_map(som, rows, clusterer=KMeans(2), skip_remote=it)
        for it in (False, True)
    ]
    assert [np.bincount(it.labels_).min() == 3 for it in maps] == [True, False]
