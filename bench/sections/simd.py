"""How near the exhaustive search comes to the processor's arithmetic limit."""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
from llvmlite import binding
from numba import njit

from bench.harness import Row, figure, race, section, verdict
from bench.workloads import scaled
from fastsom import SOM
from fastsom.kernels.vector import LANES, fma, load, store

_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+sse4.2,+popcnt,+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+lzcnt",
}
_N_SUMS = 6
_SPAWN = multiprocessing.get_context("spawn")


@njit
def _multiply_add(values: np.ndarray, n_steps: int) -> None:
    """Run independent chains of multiply-adds that never leave the registers."""
    x = load(values, _N_SUMS * LANES)
    a, b, c = load(values, 0), load(values, LANES), load(values, 2 * LANES)
    d, e, f = load(values, 3 * LANES), load(values, 4 * LANES), load(values, 5 * LANES)
    for _ in range(n_steps):
        a, b, c = fma(a, x, x), fma(b, x, x), fma(c, x, x)
        d, e, f = fma(d, x, x), fma(e, x, x), fma(f, x, x)
    store(values, 0, a + b + c + d + e + f)


def _measure_rates() -> list[float]:
    """Return the GFLOP/s of the search in float32, of the bare loop, and of the default search."""
    rng, side = np.random.default_rng(0), scaled(50, 6)
    X = rng.standard_normal((scaled(50_000, 600), 64), np.float32)
    codebook = rng.standard_normal((side**2, X.shape[1]), np.float32)
    som = SOM.from_codebook(codebook, (side, side), n_jobs=1)
    n_products = len(X) * codebook.size
    values = np.full((_N_SUMS + 1) * LANES, 0.5, np.float32)
    loop = partial(_multiply_add, values, n_products // (_N_SUMS * LANES))
    default = partial(som.predict, X)
    fine = mock.patch("fastsom.search.tiled.HAS_QUICK_PAIRS", False)(lambda: default())
    timings = race({"fine": fine, "limit": loop, "default": default}, rounds=6)
    return [2e-9 * n_products / timing.seconds for timing in timings.values()]


@section("The exhaustive search and the arithmetic limit")
def simd() -> Iterator[Row]:
    """`predict` on one thread, with 50,000 rows and 2,500 nodes of isotropic noise in 64 features.

    Nothing can be pruned there. The limit is a loop of as many float32 multiply-adds that never
    leaves the registers, so the search is held to float32 too; best of six. The AVX2 row sets
    `NUMBA_CPU_NAME=haswell` and matching features.
    """
    builds = {"AVX2": _AVX2} if binding.get_host_cpu_features().get("avx2") else {}
    for code, variables in (builds | {"native": {}}).items():
        # Numba reads its target once, on import.
        with mock.patch.dict(os.environ, variables), ProcessPoolExecutor(1, _SPAWN) as process:
            search, limit, coarse = process.submit(_measure_rates).result()
        rates = {"search": f"{figure(search)} GFLOP/s", "limit": f"{figure(limit)} GFLOP/s"}
        target = {"target": "≥ 70%", "": verdict(search / limit >= 0.7)} if variables else {}
        faster = {"with coarse scores": f"{figure(coarse / search)}× as fast"}
        yield {"code": code} | rates | {"share": f"{search / limit:.0%}"} | target | faster
