"""With automatic epochs, early ones read a sample. The map is as good as one from all rows."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastsom import SOM, GrowingSOM, SOMClustering
from fastsom.data import files
from fastsom.search.dense import DenseSearcher
from fastsom.training.run import Run
from tests import naive
from tests.cases import low_rank, normal, with_holes
from tests.large.cases import assert_same_map, blobs


@pytest.fixture
def rows_read(monkeypatch):
    """Lists how many rows each update adds up."""
    counts, totals = [], DenseSearcher.totals

    def spy(searcher, codebook, weights, rows=None, matches=None):
        counts.append(len(searcher if rows is None else rows))
        return totals(searcher, codebook, weights, rows, matches)

    monkeypatch.setattr(DenseSearcher, "totals", spy)
    return counts


def periodic(n_rows):
    X = blobs(n_rows)
    return X.reshape(8, -1, X.shape[1]).swapaxes(0, 1).reshape(X.shape)


@pytest.mark.parametrize("make", [blobs, periodic, lambda n: low_rank(n, 12)])
def test_samples_grow_and_the_map_is_as_good(make, rows_read):
    X = make(126_000)
    som = SOM((16, 16)).fit(X)
    assert rows_read == sorted(rows_read)
    assert rows_read[-1] == len(X)
    assert sum(rows_read) < 4 * len(X)
    assert_array_equal(som.labels_, som.predict(X))
    assert_allclose(som.history_["quantization_error"][-2:], som.quantization_error(X), 0.05)
    full = SOM((16, 16), n_epochs=30).fit(X)
    assert som.quantization_error(X) < 1.005 * full.quantization_error(X)
    assert som.topographic_error(X) < full.topographic_error(X) + 0.03


@pytest.mark.parametrize(
    "params",
    [
        {"n_epochs": 5},
        {"neighborhood": None},
        {"max_width": 0},
        {"sigma": 0.01},
        {"neighborhood": "geometric", "ring_decay": 0},
    ],
    ids=str,
)
def test_given_epochs_and_k_means_read_all_rows(params, rows_read):
    SOM((9, 9), **params).fit(normal(26_000, 3))
    assert set(rows_read) == {26_000}


@pytest.mark.parametrize("params", [{"grid": (3, 3)}, {"grid": (9, 9), "sigma": 3, "tol": 0.05}])
def test_a_map_at_rest_on_a_sample_still_reads_all_rows(params, rows_read):
    som = SOM(**{"tol": 0.01, "n_init": 1} | params).fit(X := blobs(100_000))
    assert som.n_epochs_ < 30
    assert rows_read.count(len(X)) == 1
    assert rows_read[-1] == len(X)


def test_the_last_epoch_is_the_naive_step_over_all_rows(monkeypatch):
    nodes, end_epoch = [], Run.end_epoch

    def spy(run, error):
        end_epoch(run, error)
        nodes.append(run.codebook.export())

    monkeypatch.setattr(Run, "end_epoch", spy)
    SOM((9, 9)).fit(X := normal(26_000, 2))
    pulls = naive.pulls(naive.full_lattice(9, 9, "rect", None), "gaussian", 0.6)
    assert_allclose(nodes[-1], naive.cmeans_step(X, nodes[-2], pulls, 1, np.ones(len(X))), 1e-9)


@pytest.mark.parametrize("n_rows", [300, 6000, 18_000, 30_000])
def test_weights_are_repeats(n_rows):
    X, weights = blobs(n_rows), np.arange(n_rows) % 4 * (100 if n_rows == 300 else 1)
    weighted = SOM((9, 9)).fit(X, sample_weight=weights)
    assert_allclose(weighted.codebook_, SOM((9, 9)).fit(X.repeat(weights, axis=0)).codebook_, 1e-8)


@pytest.mark.parametrize("share", [1e-3, 3e-4])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_group_keeps_its_nodes(share, seed):
    X, rng = normal(100_000, 8, seed=seed), np.random.default_rng(seed)
    rare = rng.choice(len(X), int(share * len(X)), replace=False)
    X[rare, 3] += 25
    som = SOM().fit(X)
    assert not np.isin(np.delete(som.labels_, rare), som.labels_[rare]).any()
    assert som.quantization_error(X[rare]) < 25 / 3


def test_sparse_rows_give_the_dense_map():
    X = with_holes(low_rank(26_000, 100), 0.9, 0)
    maps = [SOM((9, 9), leave_one_out=False).fit(it) for it in (X, sparse.csr_array(X))]
    assert_allclose(maps[0].codebook_, maps[1].codebook_, atol=1e-8)


def test_a_checkpoint_goes_on_to_the_same_bits(tmp_path, monkeypatch):
    X, end_epoch = blobs(40_000), Run.end_epoch

    def crash(run, error):
        if run.n_epochs == 12:
            raise KeyboardInterrupt
        end_epoch(run, error)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "end_epoch", crash)
        SOM((9, 9)).fit(X, checkpoint=tmp_path / "run.som")
    resumed = SOM((9, 9)).fit(X, checkpoint=tmp_path / "run.som")
    assert_array_equal(resumed.codebook_, SOM((9, 9)).fit(X).codebook_)


def test_a_grown_map_meets_its_threshold_on_all_rows():
    som = GrowingSOM(error_threshold=2.2).fit(X := normal(26_000, 10))
    assert 2.1 < som.quantization_error(X) <= 2.2
    assert_array_equal(som.labels_, som.predict(X))


def test_weights_are_repeats_for_leave_one_out():
    X = normal(100, 400)
    weighted = SOM((9, 9)).fit(X, sample_weight=np.full(100, 25))
    assert_allclose(weighted.codebook_, SOM((9, 9)).fit(X.repeat(25, axis=0)).codebook_, atol=1e-8)


def test_starts_know_a_column_that_the_pool_lacks():
    X = normal(100_000, 3)
    X[np.arange(len(X)) != 78, 2] = np.nan
    assert_allclose(SOM((3, 3), skip_remote=False).fit(X).codebook_[:, 2], X[78, 2])


def test_rows_too_wide_for_a_pool_are_read_in_every_epoch(rows_read, monkeypatch):
    monkeypatch.setattr("fastsom.training.sampling._MOST_VALUES", 20_000)
    SOM((9, 9)).fit(normal(26_000, 3))
    assert rows_read == [26_000] * 30


class CountedFile(np.memmap):
    n_read = 0

    def __getitem__(self, rows):
        CountedFile.n_read += len(part := np.asarray(self)[rows])
        return part


def counted(X, form, tmp_path):
    CountedFile.n_read = 0
    if form == "file":
        file = CountedFile(tmp_path / "rows", X.dtype, "w+", shape=X.shape)
        np.asarray(file)[:] = X
        return file

    def read(block):
        CountedFile.n_read += len(block)
        return block

    return da.from_array(X, (len(X) // 7, -1)).map_blocks(read, meta=X[:0])


@pytest.mark.parametrize("form", ["file", "dask"])
@pytest.mark.parametrize("n_rows", [3000, 60_000])
@pytest.mark.parametrize("kind", ["plain", "gaps", "weights", "cosine", "small"])
@pytest.mark.slow
def test_large_data_is_read_four_times_for_the_same_map(kind, n_rows, form, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", n_rows)
    X = with_holes(blobs(n_rows), 0.1) if kind == "gaps" else blobs(n_rows)
    weights = np.arange(n_rows) % 3 if kind == "weights" else None
    params = {"cosine": {"metric": "cosine"}, "small": {"grid": (3, 4)}}.get(kind, {})
    som = SOM(**params).fit(counted(X, form, tmp_path), sample_weight=weights)
    assert 2 * n_rows <= CountedFile.n_read <= 4 * n_rows + 1
    assert_same_map(som, SOM(**params).fit(X, sample_weight=weights))


@pytest.mark.slow
def test_a_clustering_reads_large_data_four_times(tmp_path):
    model = SOMClustering(n_clusters=7).fit(counted(X := blobs(30_000), "dask", tmp_path))
    assert_array_equal(model.labels_, SOMClustering(n_clusters=7).fit(X).labels_)
    assert CountedFile.n_read <= 4 * len(X)


@pytest.mark.parametrize("form", ["file", "dask"])
@pytest.mark.slow
def test_a_remote_row_in_large_data_is_skipped(form, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 30_000)
    X = blobs(30_000)
    X[12_345, 2] = 9999
    som = SOM().fit(counted(X, form, tmp_path))
    assert abs(som.codebook_).max() < 20
    assert_same_map(som, SOM().fit(X))


def test_gaps_hide_no_remote_row_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 500 * 58)
    X = 0.05 * normal(4000, 50)
    X[:, 0] += np.repeat([1, -1], 2000)
    X[100, 3], X[::500, 7] = 10, np.nan
    assert abs(SOM().fit(counted(X, "file", tmp_path)).codebook_[:, 3]).max() < 0.2


def test_leave_one_out_reads_a_small_file_four_times(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 60_000)
    som = SOM((5, 5), n_init=1).fit(counted(X := normal(600, 400), "file", tmp_path))
    assert CountedFile.n_read <= 4 * len(X) + 1
    assert_same_map(som, SOM((5, 5), n_init=1).fit(X))


def test_a_file_with_large_weights_gives_the_same_clusters(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 1200)
    X, weights = normal(600, 4), np.random.default_rng(0).uniform(500, 5000, 600)
    fits = [
        SOMClustering(n_clusters=3).fit(it, sample_weight=weights)
        for it in (X, counted(X, "file", tmp_path))
    ]
    assert_array_equal(fits[0].labels_, fits[1].labels_)
