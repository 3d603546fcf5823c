"""Dask arrays and frames on a cluster of processes, against the same rows in memory."""

import os
import pickle
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastsom import SOM, load, metrics
from fastsom.training.run import Run
from tests.large.cases import assert_same_lookups, assert_same_map, blobs, holed, weights_for

pytestmark = pytest.mark.slow

X = blobs()
UNEVEN = (0, 700, 1, 0, 1299, 1000, 0)


@pytest.fixture(scope="module")
def client():
    # The scheduler serves HTTP even without a dashboard: on loopback too, and on any free port.
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        patch.dict(os.environ),  # a cluster sets OMP_NUM_THREADS in this process too
        # Or Dask itself may copy a block to an idle worker, depending on timing.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client), client.as_current():
        yield client


def fit(X, weights=None, **params):
    return SOM(**{"grid": (5, 6), "n_epochs": 3, "random_state": 0} | params).fit(X, None, weights)


def blocked(X, sizes=UNEVEN):
    return da.from_array(X, (sizes, *X.shape[1:]), asarray=False)


def unsized(X):
    """Return X in blocks of unknown size."""
    whole = da.from_array(np.concatenate([X[:500], X]), (400, *X.shape[1:]))
    return whole[da.arange(len(whole), chunks=400) >= 500]


def frame(X):
    table = pd.DataFrame(X).add_prefix("marker ")
    parts = np.split(np.arange(len(X)), np.cumsum(UNEVEN[:-1]))
    return dd.from_map(table.take, parts, meta=table[:0]), table


def test_uneven_and_empty_blocks(on_cluster):
    data = holed(X)
    large, weights = blocked(data).persist(), weights_for(data)
    som = fit(large, weights, grid="auto")
    assert_same_map(som, fit(data, weights, grid="auto"))
    assert isinstance(som.labels_, da.Array)
    assert_same_lookups(som, large, data, weights)


def test_a_frame_with_an_empty_partition(on_cluster):
    large, table = frame(X.astype(np.float32))
    som = fit(large, abs(large["marker 0"]))
    assert_same_map(som, fit(table, abs(table["marker 0"])))
    assert list(som.feature_names_in_) == list(table)
    assert_allclose(som.transform(large).compute(), som.transform(table))
    with pytest.raises(ValueError, match="feature names"):
        som.predict(large[list(table)[::-1]])


def test_sparse_blocks(on_cluster):
    data = sparse.csr_matrix(sparse.random_array((len(X), 1000), density=0.03, rng=0))
    params = {"metric": "cosine", "n_epochs": 4}
    som = fit(large := blocked(data), **params)
    assert_same_map(som, fit(data, leave_one_out=True, **params))
    assert_array_equal(som.hits(large), som.hits(data))


def test_rows_stay_on_their_workers(on_cluster):
    def received():
        count = on_cluster.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(count.values())

    large = da.random.default_rng(0).random((200_000, 20), chunks=(20_000, 20)).persist()
    wait(large)
    before = received()
    fit(large)
    assert received() - before < large.nbytes / large.npartitions


def test_a_worker_killed_in_mid_fit(on_cluster, monkeypatch):
    def end_epoch(run, error, end_epoch=Run.end_epoch):
        if run.n_epochs == 1:
            held = on_cluster.has_what()
            victim = max(held, key=lambda address: len(held[address]))
            killed.append(victim)
            psutil.Process(on_cluster.run(os.getpid)[victim]).kill()
        end_epoch(run, error)

    expected, killed, large = fit(X, n_epochs=5), [], blocked(X, 300).persist()
    monkeypatch.setattr(Run, "end_epoch", end_epoch)
    assert_same_map(fit(large, n_epochs=5), expected)
    assert killed[0] not in on_cluster.nthreads()


@pytest.mark.parametrize(
    ("make", "data", "params"),
    [
        (unsized, holed(X), {"metric": "correlation", "init": "random"}),
        (unsized, X, {"metric": "mahalanobis", "init": "sample"}),
        (lambda X: da.from_array(X, (250, 4)), (10 * X).astype(np.int16), {}),
        (blocked, sparse.csr_array(np.where(X > 3, X, 0)), {"init": "random"}),
        (unsized, X, {"leave_one_out": True, "n_epochs": 5}),
        (blocked, sparse.csr_array(np.where(X > 3, X, 0)), {"metric": "manhattan"}),
    ],
)
def test_other_forms_on_the_default_scheduler(make, data, params):
    assert_same_map(som := fit(make(data), **params), fit(data, **params))
    assert_same_lookups(som, make(data), data, weights_for(data))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_start_comes_from_a_sample_of_all_blocks(is_weighted):
    data = holed(blobs(30_000))
    weights = weights_for(data) if is_weighted else None
    som = fit(unsized(data), unsized(weights) if is_weighted else None, n_epochs=0)
    assert_same_map(som, fit(data, weights, n_epochs=0))


def test_the_bits_do_not_depend_on_the_scheduler(on_cluster):
    large = blocked(X, 150)
    expected = fit(large).codebook_
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(fit(large).codebook_, expected)


def test_each_task_takes_one_thread():
    source = fit(X, n_jobs=4)._source(blocked(X))
    assert source.reduce(lambda block, _: [block.workers.count], list.__add__) == [1] * 4


def test_results_for_each_row_are_lazy_and_keep_their_map():
    som = fit(large := blocked(X))
    expected = som.predict(X)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        calls = som.predict, som.transform, som.score_samples, som.impute
        results = [*(call(large) for call in calls), *som.kneighbors(large)]
    assert all(isinstance(result, da.Array) and len(result) == len(X) for result in results)
    som.codebook_[:] = 0
    assert_array_equal(results[0].compute(), expected)
    assert_array_equal(som.labels_.compute(), expected)


def test_files_and_pickles_leave_lazy_labels_out(tmp_path):
    (som := fit(blocked(X))).save(tmp_path / "map.som")
    expected = fit(X).partial_fit(X[:500])
    for twin in (load(tmp_path / "map.som"), pickle.loads(pickle.dumps(som))):
        assert not hasattr(twin, "labels_")
        assert_same_map(twin.partial_fit(blocked(X)[:500]), expected)
    assert isinstance(som.labels_, da.Array)
    assert not hasattr(clone(som), "labels_")
    assert isinstance(som.fit(X).labels_, np.ndarray)


def test_a_fit_in_memory_can_take_over_from_a_checkpoint(tmp_path):
    som = SOM((5, 6), n_epochs=3).fit(unsized(X), checkpoint=tmp_path / "map.som")
    assert_array_equal(clone(som).fit(X, checkpoint=tmp_path / "map.som").codebook_, som.codebook_)


def test_further_measures():
    som, data = fit(X), holed(X)
    assert_allclose(metrics.distortion(som, unsized(data), 1.0), metrics.distortion(som, data, 1.0))


@pytest.mark.parametrize(
    ("large", "weights", "params", "message"),
    [
        (blocked(X), None, {"algorithm": "stochastic"}, "Use algorithm='cmeans'"),
        (blocked(X), None, {"algorithm": "minibatch"}, "Use algorithm='cmeans'"),
        (blocked(X), None, {"batch_size": 100}, "without a batch_size"),
        (blocked(X) * np.inf, None, {}, r"block \d of X: X contains infinity"),
        (blocked(X) * np.nan, None, {}, "No row of X"),
        (unsized(X[:0]), None, {}, "X has no rows"),
        (blocked(X)[:, 0], None, {}, "rows and columns"),
        (blocked(X).map_blocks(lambda block: block[:, :4]), None, {}, "X claims 6"),
        (frame(X)[0].assign(name="cell"), None, {}, "Column 'name'"),
        (blocked(X), np.ones(5), {}, "has 5 entries"),
        (blocked(X), -np.ones(len(X)), {}, "negative"),
        (blocked(X), np.zeros(len(X)), {}, "No row of X"),
        (blocked(X), unsized(np.ones(len(X))), {}, "the same blocks"),
    ],
)
def test_refusals(large, weights, params, message):
    with pytest.raises(ValueError, match=message):
        fit(large, weights, **params)
