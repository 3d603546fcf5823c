"""The kernels for other processors, without the JIT, and without a cache: each in a new process."""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from numba.core.codegen import get_host_cpu_features
from scipy import sparse

import fastsom
from fastsom.search import tiled
from fastsom.search.sketch import Choice
from tests import naive
from tests.cases import (
    GRIDS,
    assert_close,
    assert_exact_search,
    hard_data,
    low_rank,
    normal,
    run_alone,
    trained,
    with_holes,
)

pytestmark = pytest.mark.slow

HASWELL = "+64bit,+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx,+avx2,+fma,+bmi,+bmi2"


def check_search(*all_sizes, names=("tight-clusters", "1e37-in-both", "integer-ties", "1e-25")):
    for sizes in all_sizes:
        for name in names:
            assert_exact_search(*(part.astype(np.float32) for part in hard_data(name, *sizes)))


def check_training():
    for case in GRIDS["rect"], GRIDS["hex-torus"]:
        X, C = np.split(normal(15 + len(case.grid), 3).astype(np.float32), [15])
        pulls = naive.pulls(case.geometry, "gaussian", 0.9)
        arguments = X, C.astype(float), pulls, 0.3, np.ones(15)
        rules = {"cmeans": naive.cmeans_step, "stochastic": naive.stochastic_epoch}
        for algorithm, rule in rules.items():
            after = trained(X, C, case.grid, algorithm=algorithm, sigma=0.9, learning_rate=0.3)
            assert_close(after, rule(*arguments), 1e-5)


def check_other_input(n_rows):
    X, C = (part.astype(np.float32) for part in hard_data("tight-clusters", n_rows, 101, 7))
    assert_exact_search(sparse.csr_array(with_holes(X, 0.5, 0)), C, (2,))
    for metric in "euclidean", "manhattan":
        assert_exact_search(with_holes(X, 0.3), C, (2,), metric)


def check_coarse_scores(n_rows):
    tiled.HAS_QUICK_PAIRS, tiled._ROWS_FOR_COARSE = True, 1
    check_search((n_rows, 503, 9), names=["rows-midway"])
    with patch.object(tiled, "choose_scores", return_value=Choice(in_bytes=True)):
        check_search((n_rows, 503, 9), names=["rows-midway"])


def check_compiled():
    check_other_input(333)
    check_search((11, 50, 9), (333, 101, 7), (1031, 403, 2), (2051, 163, 101, low_rank))
    check_training()
    check_coarse_scores(333)


def check_interpreted():
    check_other_input(40)
    check_search((5, 20, 3), (170, 101, 2), (1025, 163, 2), names=["tight-clusters"])
    check_training()
    check_coarse_scores(32)


def check_without_cache():
    assert Path(fastsom.__file__).parents[1] == Path.cwd().resolve()
    check_search((5, 20, 3))


@pytest.mark.skipif(
    not set(HASWELL.split(",")) <= set(get_host_cpu_features().split(",")), reason="needs AVX2"
)
def test_avx2():
    run_alone(check_compiled, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=HASWELL)


def test_generic_processor():
    run_alone(check_compiled, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_without_the_jit():
    run_alone(check_interpreted, NUMBA_DISABLE_JIT="1")


def test_without_a_writable_cache_folder(tmp_path):
    """Files stand where the folders would go, which stops even a superuser."""
    package, blocker = tmp_path / "fastsom", tmp_path / "blocker"
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fastsom.__file__).parent, package, ignore=skipped)
    for path in [
        blocker,
        *(init.with_name("__pycache__") for init in package.rglob("__init__.py")),
    ]:
        path.touch()
    names = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"
    run_alone(check_without_cache, tmp_path, **dict.fromkeys(names, str(blocker / "cache")))
    assert not list(tmp_path.rglob("*.nbc"))
