"""Memory maps, Zarr and HDF5, against the same rows in memory."""

import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack
from unittest.mock import Mock

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from fastsom import SOM, load, metrics
from fastsom.data import files, is_large
from fastsom.search import tiled
from tests.large.cases import assert_same_lookups, assert_same_map, blobs, holed, weights_for

pytestmark = pytest.mark.slow

KINDS = ("memmap", "zarr", "hdf5")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 6000)


@pytest.fixture
def store(tmp_path):
    def write(X, kind="memmap", chunk=130):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        if kind == "memmap":
            np.save(path, X)
            return np.load(path, mmap_mode="r")
        chunks = (chunk, *X.shape[1:])
        if kind == "zarr":
            return zarr.create_array(path, data=X, chunks=chunks)
        hdf5 = open_files.enter_context(pytest.importorskip("h5py").File(path, "w"))
        return hdf5.create_dataset("X", data=X, chunks=chunks)

    with ExitStack() as open_files:
        yield write


def fit(X, weights=None, **params):
    return SOM(**{"grid": (5, 6), "n_epochs": 4, "random_state": 0} | params).fit(X, None, weights)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("X", [blobs(dtype=np.float32), holed(blobs())], ids=["whole", "holed"])
def test_fit_and_lookups_equal_those_in_memory(store, kind, X):
    large = store(X, kind)
    assert is_large(large)
    # A narrower end leaves nodes that are equal but for rounding, and either may win.
    params = {"grid": "auto", "sigma": (10, 1)}
    assert_same_map(som := fit(large, **params), fit(X, **params))
    assert_same_lookups(som, large, X, weights_for(X))


@pytest.mark.parametrize("kind", ["memmap", "hdf5"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_start_comes_from_the_same_sample_of_many_rows(store, kind, is_weighted):
    X = holed(blobs(30_000))
    weights = weights_for(X) if is_weighted else None
    assert_same_map(fit(store(X, kind), weights, n_epochs=1), fit(X, weights, n_epochs=1))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "params",
    [
        {"metric": "cosine"},
        {"metric": "correlation", "init": "sample"},
        {"metric": "manhattan", "init": "random"},
        {"algorithm": "minibatch", "grid": (3, 3)},
        {"algorithm": "minibatch", "batch_size": 700, "shuffle": False},
        {"algorithm": "stochastic", "shuffle": False},
        {"batch_size": 500, "shuffle": False},
    ],
    ids=str,
)
def test_rules_metrics_and_starts(store, params, is_weighted):
    # Sorted rows in unshuffled batches would pile up nodes, between which rounding decides.
    X = holed(np.random.default_rng(0).permutation(blobs()))
    weights, large = weights_for(X) if is_weighted else None, store(X, "hdf5")
    assert_same_map(som := fit(large, weights, **params), fit(X, weights, **params))
    if "metric" in params:
        assert_same_lookups(som, large, X, weights)


def test_wide_blocks_are_sketched(store, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 2**17)
    rng = np.random.default_rng(0)
    X = blobs(4000, 8) @ rng.normal(size=(8, 120)) + 0.01 * rng.normal(size=(4000, 120))
    expected = fit(X, grid=(14, 14), sigma=1.5)
    monkeypatch.setattr(tiled, "Sketch", sketch := Mock(wraps=tiled.Sketch))
    assert_same_map(fit(store(X), grid=(14, 14), sigma=1.5), expected)
    assert sketch.called


def test_leave_one_out(store):
    X = np.random.default_rng(0).random((60, 1000)) ** 9
    X[40] = 0
    params = {"metric": "cosine", "n_epochs": 6, "learning_rate": 0.8}
    assert_same_map(fit(store(X), **params), fit(X, leave_one_out=True, **params))


def test_a_metric_that_takes_its_scale_from_the_data(store):
    X = blobs()
    assert_same_map(fit(store(X), metric="mahalanobis"), fit(X, metric="mahalanobis"))


@pytest.mark.parametrize("dtype", ["int16", "uint8", "float16", ">f4", "bool"])
@pytest.mark.parametrize("kind", ["memmap", "hdf5"])
def test_other_types_are_converted_block_by_block(store, kind, dtype):
    X = blobs()
    X = (X > 0 if dtype == "bool" else np.abs(X) * 10).astype(dtype)
    assert_same_map(fit(store(X, kind), n_epochs=2), fit(X, n_epochs=2))


def test_a_file_in_column_order(store):
    X = blobs()
    assert_same_map(fit(store(np.asfortranarray(X))), fit(X))


@pytest.mark.parametrize("algorithm", ["stochastic", "minibatch", "cmeans"])
def test_shuffled_rules_learn_sorted_data_as_well_as_in_memory(store, algorithm):
    X = blobs(8000)
    params = {"algorithm": algorithm, "batch_size": None if algorithm == "stochastic" else 200}
    mapped, chunked, held = (fit(data, **params) for data in (store(X), store(X, "hdf5"), X))
    assert_same_map(chunked, mapped)
    assert mapped.quantization_error(X) < 1.05 * held.quantization_error(X)


def test_a_shuffle_takes_each_row_once_and_mixes_the_whole_file(store):
    X = blobs(8000)
    source, active = (
        fit(X)._source(store(X), weights := np.arange(8000) % 7),
        np.flatnonzero(weights),
    )
    first, second = source.shuffled(2, np.random.default_rng(0))
    assert_array_equal(np.sort(first), active)
    assert (first != second).mean() > 0.9
    assert all(np.ptp(part) > 6000 for part in np.array_split(first, 40))


def test_rare_values_reach_the_start(store):
    X = np.zeros((30_000, 3))
    X[:, 2] = np.nan
    X[[11, 14_001, 29_998]] = [[1, 2, 5], [3, 4, 6], [5, 6, 7]]
    som = fit(store(X), grid=(2, 2), init="sample", n_epochs=0)
    assert_array_equal(np.unique(som.codebook_[:, 0]), [0, 1, 3, 5])
    X[:, 2] = np.nan
    with pytest.raises(ValueError, match="Column 2 of X is NaN in every row"):
        fit(store(X))


@pytest.mark.parametrize("kind", KINDS)
def test_bad_files_are_refused(store, kind):
    X = blobs()
    som = fit(X)
    X[2990, 4] = np.inf
    for call in (fit, som.predict, som.quantization_error):
        with pytest.raises(ValueError, match="infinity in row 2990, column 4"):
            call(store(X, kind))
    with pytest.raises(ValueError, match="X has 5 features"):
        som.transform(store(X[:, :5], kind))
    with pytest.raises(ValueError, match="dim 3"):
        fit(store(X.reshape(-1, 2, 3), kind))
    for call in (fit, som.quantization_error):
        with pytest.raises(ValueError, match="No row of X can be used"):
            call(store(X * np.nan, kind))
    assert not any(thread.name.startswith("fastsom-reader") for thread in threading.enumerate())


def test_too_many_rows_are_refused_before_any_is_read():
    with pytest.raises(ValueError, match="past the limit"):
        fit(zarr.zeros((2**31, 2), chunks=(1000, 2)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_file_gives_the_very_same_bits(store, kind):
    X = blobs(500)
    expected = fit(X, algorithm="stochastic").codebook_
    assert_array_equal(fit(store(X, kind), algorithm="stochastic").codebook_, expected)


def test_the_map_goes_on_as_after_a_fit_in_memory(store, tmp_path):
    X = holed(blobs())
    fit(large := store(X)).save(tmp_path / "map.som")
    som, expected = load(tmp_path / "map.som").partial_fit(large), fit(X).partial_fit(X)
    assert_same_map(som, expected)
    assert_allclose(metrics.distortion(som, large, 1.0), metrics.distortion(som, X, 1.0))


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("memmap", {"metric": "cosine", "init": "random"}),
        ("hdf5", {"algorithm": "stochastic", "init": "sample"}),
        ("zarr", {}),
    ],
)
def test_nothing_loads_the_whole(store, monkeypatch, kind, params):
    def use(large):
        som = fit(large, n_epochs=1, **params)
        for lookup in (som.transform, som.impute, som.topographic_error):
            lookup(large)

    monkeypatch.setattr(files, "BLOCK_VALUES", 2**19)
    X = np.random.default_rng(0).random((400_000, 64), np.float32)
    X[:10_000:1000, 3] = X[77] = np.nan
    large = store(X, kind, chunk=3000)
    use(store(X[:30_000], kind, chunk=3000))  # compiling takes memory too
    tracemalloc.start()
    use(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_the_next_block_is_read_while_this_one_is_in_use(store, monkeypatch):
    X, checked, has_read_on = blobs(), files.FileSource._checked, threading.Event()

    def spy(rows, part):
        if part.start > 0:
            has_read_on.set()
        return checked(rows, part)

    monkeypatch.setattr(files.FileSource, "_checked", spy)
    assert fit(X)._source(store(X)).reduce(lambda *block: has_read_on.wait(10), min)


def test_importing_fastsom_imports_no_storage_library():
    code = "import sys, fastsom; sys.exit(bool({'dask', 'zarr', 'h5py'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
