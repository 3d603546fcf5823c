"""The search in NumPy, which serves until there is work to pay for compiling the kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsom import SOM
from fastsom.kernels.search import search_blocks
from fastsom.search import plain, tiled
from tests.cases import FLOATS, HARD, assert_exact_search, hard_data, normal, run_alone, with_holes
from tests.conftest import DEFAULT_PATIENCE


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setattr(plain, "_patience", {})
    monkeypatch.setattr(plain, "PATIENCE", DEFAULT_PATIENCE)
    monkeypatch.setattr(tiled, "is_compiled", lambda *_: False)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", HARD)
def test_hard_data(name, dtype, uncompiled, monkeypatch):
    monkeypatch.setattr(tiled, "search_blocks", None)
    monkeypatch.setattr(tiled, "scan", None)
    monkeypatch.setattr("fastsom.search.plain._CHUNK_VALUES", 2**15)
    X, C = (part.astype(dtype) for part in hard_data(name, 150, 60, 19))
    assert_exact_search(X, C)
    assert_exact_search(with_holes(X, 0.3), C, (1, 3))


@pytest.mark.parametrize("scale", [1e-320, 1e-162, 1e148])
def test_any_scale(scale, uncompiled):
    X, C = hard_data("plain", 100, 50, 7)
    assert_exact_search(X * scale, C * scale, (2,))


def test_only_blank_rows(uncompiled):
    assert_array_equal(
        SOM.from_codebook(normal(4, 3), (2, 2)).predict(np.full((1, 3), np.nan)), [-1]
    )


def test_a_fit_has_the_same_bits_either_way(request):
    compiled = SOM().fit(X := normal(2000, 10))
    request.getfixturevalue("uncompiled")
    assert_array_equal(SOM().fit(X).codebook_, compiled.codebook_)
    assert all(plain._patience.values())


def test_much_work_or_many_small_jobs_end_the_wait(uncompiled, monkeypatch):
    SOM((20, 20), n_epochs=1).fit(normal(100_000, 3))
    assert list(plain._patience.values()) == [0]
    plain._patience.clear()
    monkeypatch.setattr(plain, "PATIENCE", 0.01)
    som, X = SOM.from_codebook(normal(9, 3), (3, 3)), normal(5, 3)
    som.predict(X)
    assert all(plain._patience.values())
    for _ in range(100):
        som.predict(X)
    assert not any(plain._patience.values())


def check_first_fits():
    plain.PATIENCE = DEFAULT_PATIENCE
    for X in normal(2000, 20), with_holes(normal(2000, 20), 0.1):
        assert np.isfinite(SOM().fit(X).transform(X)).all()
    assert not search_blocks.signatures
    assert not tiled.scan.signatures


def check_cached_kernels_are_used():
    plain.PATIENCE = DEFAULT_PATIENCE
    SOM().fit(normal(2000, 20))
    assert search_blocks.stats.cache_hits


@pytest.mark.slow
def test_first_fits_compile_no_search(tmp_path):
    run_alone(check_first_fits, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.slow
def test_a_new_process_finds_the_compiled_search():
    SOM().fit(normal(2000, 20))
    run_alone(check_cached_kernels_are_used)
