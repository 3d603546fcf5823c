"""Data in files and on Dask."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.harness import (
    CROPS,
    IMAGES,
    N_EPOCHS,
    Case,
    Row,
    Timing,
    at_least,
    at_most,
    figure,
    race,
    section,
)
from bench.workloads import is_toy, scaled

_BLOCK_ROWS = 500_000
_CAP = 2**29  # bytes
_CAPPED_FIT = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
import numpy, fastsom
X = numpy.load(sys.argv[1], mmap_mode="r")
som = fastsom.SOM((30, 30), sigma=(7.5, 1), n_epochs=2, tol=0, n_jobs=2)
som.fit(numpy.array(X[:5000]))
start = time.perf_counter()
som.fit(X)
seconds, error = time.perf_counter() - start, som.quantization_error(X)
try:
    can_load = numpy.array(X) is not None
except MemoryError:
    can_load = False
print(json.dumps([seconds, error, can_load]))
"""


def _repeated(case: Case, n_rows: int) -> np.ndarray:
    """Return a workload over and over, with a little noise so that no two rows are equal."""
    X = case.load()
    out = np.resize(X, (scaled(n_rows, 2 * len(X)), X.shape[1]))
    rng, scale = np.random.default_rng(0), 0.01 * X.std()
    for first in range(0, len(out), len(X)):
        part = out[first : first + len(X)]
        part += scale * (rng.random(part.shape, np.float32) - 0.5)
    return out


def _label(case: Case, X: np.ndarray) -> str:
    return f"{case.workload} as {len(X):,} rows, {case.side} × {case.side}"


@section("Files in the page cache", "h5py", "zarr")
def files() -> Iterator[Row]:
    """The standard fit on a file, as a multiple of its time in memory; best of two.

    The workloads are repeated, with a little noise. Zarr's chunks are 8 MB of whole rows, stored as
    they are or with its default compressor, which the target does not cover.
    """
    import h5py
    import zarr

    for case, n_rows in ((CROPS, 3 * _BLOCK_ROWS), (IMAGES, 60_000)):
        X = _repeated(case, n_rows)
        with tempfile.TemporaryDirectory() as name, h5py.File(Path(name, "X.h5"), "w") as hdf5:
            np.save(Path(name, "X.npy"), X)
            to_zarr = partial(zarr.create_array, data=X, chunks=(2**21 // X.shape[1], X.shape[1]))
            stores = {"memory": X, "memory map": np.load(Path(name, "X.npy"), mmap_mode="r")}
            if case is CROPS:
                stores["HDF5"] = hdf5.create_dataset("X", data=X)
                stores["Zarr"] = to_zarr(Path(name, "plain"), compressors=None)
                stores["Zarr, Zstandard"] = to_zarr(Path(name, "packed"))
            fits = {store: partial(case.som().fit, data) for store, data in stores.items()}
            timings = race(fits, rounds=2)
        held = timings.pop("memory")
        for store, timing in timings.items():
            cost = at_most(timing.seconds / held.seconds, 1.5)
            cost |= {"target": "", "": ""} if "Zstandard" in store else {}
            cells = {"data, map": _label(case, X), "store": store}
            yield cells | {"file": timing, "memory": held} | cost


@section("A file past a memory cap")
def capped() -> Iterator[Row]:
    """A fit of two epochs on two threads, and then `quantization_error`, on a memory map.

    The process may allocate no more than the cap (`RLIMIT_DATA`, on Linux), its libraries included.
    The page cache does not count. The ratio is the file's size over the cap.
    """
    X, cap = CROPS.load(), 8 * _CAP if is_toy() else _CAP
    n_copies = scaled(-(-4 * cap // X.nbytes), 10)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "X.npy")
        out = np.lib.format.open_memmap(path, "w+", X.dtype, (n_copies * len(X), X.shape[1]))
        out.reshape(n_copies, *X.shape)[:] = X
        command = [sys.executable, "-c", _CAPPED_FIT, str(path), str(cap)]
        # Each BLAS thread would reserve a buffer, which counts though it is never touched.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        seconds, error, can_load = json.loads(subprocess.check_output(command, env=environment))
    cells = {"rows": f"{len(out):,} × {X.shape[1]}", "file": _size(out.nbytes), "cap": _size(cap)}
    cells |= {"`numpy.array(X)`": "loads" if can_load else "MemoryError"}
    cells |= {"fit": Timing(seconds, None), "quantization error": figure(error, 4)}
    yield cells | at_least(out.nbytes / cap, 4)


def _size(n_bytes: float) -> str:
    return f"{figure(n_bytes / 1e6)} MB"


@contextmanager
def _cluster() -> Iterator[Any]:
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None}
    local |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        patch.dict(os.environ),  # a cluster sets OMP_NUM_THREADS in this process too
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _scattered(client: Any, X: np.ndarray) -> Any:
    """Return X as a Dask array whose blocks are on the workers."""
    import dask.array as da

    blocks = np.array_split(X, max(2, len(X) // _BLOCK_ROWS))
    workers = list(client.nthreads())
    held = [client.scatter(block, workers[at % 2], hash=False) for at, block in enumerate(blocks)]
    parts = map(partial(da.from_delayed, dtype=X.dtype), held, [block.shape for block in blocks])
    return da.concatenate(list(parts)).persist()


def _bytes_between_workers(client: Any) -> int:
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


@section("Dask", "distributed")
def dask() -> Iterator[Row]:
    """The standard fit on two one-thread worker processes, against two threads in memory.

    Best of two. The workload is repeated, with a little noise, and held by the workers in blocks of
    500,000 rows. The bytes are those that workers fetch from each other in a whole fit, by Dask's
    count, over the epochs.
    """
    X = _repeated(CROPS, 10 * _BLOCK_ROWS)
    with _cluster() as client:
        large = _scattered(client, X)
        CROPS.som(n_epochs=2).fit(large)
        before, rounds = _bytes_between_workers(client), scaled(2, 1)
        fits = {
            "Dask": partial(CROPS.som().fit, large),
            "memory": partial(CROPS.som(n_jobs=2).fit, X),
        }
        timings = race(fits, rounds=rounds)
        moved = (_bytes_between_workers(client) - before) / (rounds * N_EPOCHS)
    cells = {"data, map": _label(CROPS, X), "X": _size(X.nbytes), "moved an epoch": _size(moved)}
    yield cells | timings | at_most(timings["Dask"].seconds / timings["memory"].seconds, 1.5)


@section("An estimate for a billion rows", "distributed")
def billion() -> Iterator[Row]:
    """An **estimate**, not a measurement, of the standard fit of 10⁹ × 50 rows on 32 × 32.

    Its measured parts are a fit on two one-thread Dask workers, of fashion50 repeated to 2 million
    rows, and the scheduler's time for each block in such a fit, from 100 blocks of 50 rows. The
    estimate for 2,000 blocks of 500,000 rows adds the first, in proportion to the rows for each
    core, and the second, which is not shared out. It takes the cores to be as fast as these, the
    200 GB to be in the workers' memory, and the network to be no limit.
    """
    import dask.array as da

    case, n_blocks = Case("fashion50", 32), scaled(100, 4)
    X = _repeated(case, 4 * _BLOCK_ROWS)
    with _cluster() as client:
        large, crumbs = _scattered(client, X), da.from_array(X[: 50 * n_blocks], 50).persist()
        case.som(n_epochs=2).fit(large)
        fits = {"rows": partial(case.som().fit, large), "blocks": partial(case.som().fit, crumbs)}
        rows, blocks = race(fits, rounds=1).values()
    for n_cores in (2, 16, 64, 256):
        work, overhead = rows.seconds * 2 / n_cores * 1e9 / len(X), blocks.seconds / n_blocks * 2000
        cells = {"cores": n_cores, "measured, 2 million rows": rows, "measured, 100 blocks": blocks}
        yield cells | {"estimate": f"{figure((work + overhead) / 60, 2)} min"}
