"""Threads, start-up, memory and growth."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial

from bench.harness import (
    CASES,
    CROPS,
    FASHION,
    PIXELS,
    Case,
    Row,
    at_least,
    at_most,
    figure,
    quality,
    race,
    section,
)
from bench.workloads import is_toy

_HUGE = Case("pixels3", 500)
_IMPORTS = "import numba, sklearn.cluster"
_FIRST_FIT = """
import numpy, fastsom
rng = numpy.random.default_rng(0)
X = numpy.where(rng.random((2000, 20)) < {}, numpy.nan, rng.normal(size=(2000, 20)))
fastsom.SOM().fit(X).transform(X)
"""
_COMPILING_FIT = "import numpy, fastsom; fastsom.SOM().fit(numpy.random.rand(50_000, 20))"


@section("Two threads")
def threads() -> Iterator[Row]:
    """The standard fit with `n_jobs=2` against `n_jobs=1`."""
    for case in CASES:
        X = case.load()
        one, two = race({n: partial(case.som(n_jobs=n).fit, X) for n in (1, 2)}).values()
        yield {"data, map": case, "one": one, "two": two} | at_least(one.seconds / two.seconds, 1.7)


def _run_python(code: str, caches: str, is_cache_empty: bool = False) -> None:
    cache = tempfile.mkdtemp(dir=caches) if is_cache_empty else caches
    # Without cached bytecode, both processes would mostly time Python's compiler.
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


@section("Start-up")
def startup() -> Iterator[Row]:
    """A new process that makes a default `fit` and `transform` of 2,000 × 20 rows; best of three.

    It is set against a process that only imports numba and `sklearn.cluster`.
    """
    with tempfile.TemporaryDirectory() as caches:
        run = partial(_run_python, caches=caches)
        processes = {
            "imports": partial(run, _IMPORTS),
            "empty": partial(run, _FIRST_FIT.format(0), is_cache_empty=True),
            "empty, 10% gaps": partial(run, _FIRST_FIT.format(0.1), is_cache_empty=True),
            "warm": partial(run, _FIRST_FIT.format(0)),
        }
        if not is_toy():
            run(_COMPILING_FIT)
            processes["warm"]()
        timings = race(processes, warm=processes, rounds=3, patience=60)
    for cache, target in {"empty": 3, "empty, 10% gaps": 3, "warm": 1.6}.items():
        cells = {"JIT cache": cache, "first fit": timings[cache], "imports": timings["imports"]}
        yield cells | at_most(timings[cache].seconds / timings["imports"].seconds, target)


@section("Memory")
def memory() -> Iterator[Row]:
    """The most that a warm standard fit holds beyond X, as a multiple of an allowance.

    The allowance is X's size plus four float64 codebooks. `tracemalloc` counts every NumPy array,
    and the kernels allocate nothing.
    """
    for case in CASES:
        X = case.load()
        case.som().fit(X)
        tracemalloc.start()
        codebook = case.som().fit(X).codebook_
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        allowance = X.nbytes + 4 * 8 * codebook.size
        sizes = {"X": X.nbytes, "peak": peak, "allowance": allowance}
        cells = {name: f"{figure(size / 1e6)} MB" for name, size in sizes.items()}
        yield {"data, map": case} | cells | at_most(peak / allowance, 1)


@section("Ten times the rows")
def rows() -> Iterator[Row]:
    """The standard fit on all rows, as a multiple of its time on every tenth row."""
    for case in (PIXELS, CROPS, FASHION):
        X = case.load()
        parts = {"a tenth": X[::10].copy(), "all": X}
        timings = race({name: partial(case.som().fit, part) for name, part in parts.items()})
        growth = timings["all"].seconds / timings["a tenth"].seconds
        yield {"data, map": case} | timings | at_most(growth, 11)


@section("A map of 250,000 nodes")
def huge() -> Iterator[Row]:
    """The standard fit; best of two."""
    X = _HUGE.load()
    (timing,) = race({"ours": partial(_HUGE.som().fit, X)}, rounds=2).values()
    yield {"data, map": _HUGE, "time": timing, "errors": quality(X, timing.result.codebook_)}
