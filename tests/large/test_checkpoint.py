"""A fit that is cut off goes on from its checkpoint to the same bits."""

import signal
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM, Grid, load
from fastsom.data import files
from fastsom.training.run import Run
from tests.large.cases import blobs, holed, weights_for

pytestmark = pytest.mark.slow

X = blobs(1500)
WORDS = sparse.random_array((300, 1200), density=0.03, format="csr", rng=0)
END_EPOCH = Run.end_epoch


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress.som"


@pytest.fixture
def epochs(monkeypatch):
    """Return the list of epochs that ran. Appending None makes the second next one fail."""
    ran = []

    def end_epoch(run, error):
        if ran[-3:-2] == [None]:
            ran.append("failed")
            raise KeyboardInterrupt
        ran.append(run.n_epochs)
        END_EPOCH(run, error)

    monkeypatch.setattr(Run, "end_epoch", end_epoch)
    return ran


def make(**params):
    return SOM(**{"grid": (5, 6), "n_epochs": 7, "tol": 0, "random_state": 0} | params)


def cut_off(som, data, path, epochs, weights=None):
    """Run two more epochs."""
    epochs.append(None)
    with pytest.raises(KeyboardInterrupt):
        som.fit(data, sample_weight=weights, checkpoint=path)


def assert_same_bits(som, expected):
    assert_array_equal(som.codebook_, expected.codebook_)
    assert_array_equal(som.labels_, expected.labels_)
    for name, values in expected.history_.items():
        assert_array_equal(som.history_[name], values)


@pytest.mark.parametrize(
    ("data", "params"),
    [
        (X.astype(np.float32), {"learning_rate": 0.5, "grid": "auto"}),
        (X, {"init": "random", "batch_size": 400, "grid": Grid(4, 6, "hex", "both")}),
        (X, {"algorithm": "minibatch", "grid": (3, 3)}),
        (X.astype(np.float32), {"algorithm": "stochastic"}),
        (X.astype(np.float32), {"algorithm": "stochastic", "metric": "cosine"}),
        (holed(X), {"algorithm": "stochastic", "metric": "correlation"}),
        (holed(X), {"metric": "cosine", "sigma": lambda progress: 2 - progress}),
        (X[:40], {"metric": lambda a, b: abs(a - b).sum(), "init": X[:30]}),
        (X, {"metric": "minkowski", "metric_params": {"p": 3}}),
        (WORDS, {"metric": "cosine", "learning_rate": 0.7}),
        (WORDS.toarray(), {"leave_one_out": True}),
        (WORDS, {"metric": "cosine", "algorithm": "stochastic"}),
    ],
)
def test_a_fit_cut_off_twice_ends_with_the_same_bits(path, epochs, data, params):
    weights = weights_for(data)
    cut_off(make(**params), data, path, epochs, weights)
    cut_off(make(**params), data, path, epochs, weights)
    som = make(**params, n_jobs=1).fit(data, sample_weight=weights, checkpoint=path)
    assert [epoch for epoch in epochs if isinstance(epoch, int)] == list(range(7))
    assert_same_bits(som, make(**params).fit(data, sample_weight=weights))


def test_without_a_seed_the_fit_goes_on_with_the_first_ones_numbers(path, epochs, tmp_path):
    som = make(algorithm="stochastic", init="random", random_state=None)
    cut_off(som, X, path, epochs)
    (twin := tmp_path / "twin.som").write_bytes(path.read_bytes())
    cut_off(som, X, twin, epochs)
    other = make(**som.get_params()).fit(X, checkpoint=twin)
    assert_same_bits(som.fit(X, checkpoint=path), other)


def test_a_fit_on_a_file(path, epochs, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 3000)
    np.save(tmp_path / "X.npy", X)
    large, som = np.load(tmp_path / "X.npy", mmap_mode="r"), make(algorithm="stochastic")
    cut_off(som, large, path, epochs)
    assert_same_bits(som.fit(large, checkpoint=path), make(algorithm="stochastic").fit(large))


def test_a_checkpoint_is_a_map_that_loads(path, epochs):
    cut_off(som := make(sigma=1.0), X, path, epochs)
    assert not hasattr(som, "codebook_")
    assert_array_equal(load(path).predict(X), make(sigma=1.0, n_epochs=2).fit(X).labels_)
    assert not hasattr(load(path).partial_fit(X), "checkpoint_")


def test_a_fit_that_has_come_to_rest_runs_no_further(path, epochs):
    params = {"sigma": 0.5, "tol": 1e-2, "n_epochs": 100}
    first = make(**params).fit(X, checkpoint=path)
    assert_same_bits(make(**params).fit(X, checkpoint=path), first)
    assert len(epochs) == first.n_epochs_ < 100


@pytest.mark.parametrize(
    ("data", "params", "message"),
    [
        (X[1:], {}, "other data"),
        (X * 1.001, {}, "other data"),
        (np.c_[X[:, :-1], X[::-1, -1]], {}, "other data"),
        (X[::-1], {}, "other data"),
        (X[:, ::-1], {}, "other data"),
        (X.astype(np.float32), {}, "other data"),
        (X, {"n_epochs": 8}, "another n_epochs"),
        (X, {"grid": (6, 5)}, "another grid"),
        (X, {"init": X[:30]}, "another init"),
        (X, {"random_state": 1}, "another random_state"),
        (X, {"sigma": lambda progress: 3 - progress}, "another sigma"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(path, data, params, message):
    own = {"sigma": lambda progress: 2 - progress}
    make(**own).fit(X, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        make(**own | params).fit(data, checkpoint=path)
    assert path.read_bytes() == before


def test_one_changed_value_outside_the_sample_is_noticed(path):
    rows, som = np.random.default_rng(0).random((50_000, 2)), SOM((2, 2), n_epochs=1)
    som.fit(rows, checkpoint=path)
    for row in 777, 778:
        changed = rows.copy()
        changed[row, 1] += 1e-3
        with pytest.raises(ValueError, match="other data"):
            som.fit(changed, checkpoint=path)


def test_weights_are_known_row_by_row(path):
    make().fit(X, sample_weight=weights_for(X), checkpoint=path)
    with pytest.raises(ValueError, match="other data or weights"):
        make().fit(X, sample_weight=weights_for(X)[::-1], checkpoint=path)


def test_sparse_rows_are_known_as_their_dense_form(path):
    expected = make().fit(WORDS, checkpoint=path).codebook_
    assert_array_equal(make().fit(WORDS.toarray(), checkpoint=path).codebook_, expected)
    with pytest.raises(ValueError, match="other data"):
        make().fit(WORDS[:, ::-1], checkpoint=path)


def test_the_same_rows_in_other_blocks_are_known_again(path):
    rows, som = np.random.default_rng(0).normal(size=(200_000, 3)), SOM((2, 2), n_epochs=1)
    rows[:, 2], rows[[5, 150_005], 0] = 48.137, (1e12, -1e12)
    expected = som.fit(rows, checkpoint=path).codebook_
    assert_array_equal(som.fit(da.from_array(rows, 20_000), checkpoint=path).codebook_, expected)


def test_other_files_and_bad_paths_are_refused_before_any_epoch(path, epochs):
    make().save(path)
    with pytest.raises(ValueError, match="not a checkpoint"):
        make().fit(X, checkpoint=path)
    path.write_text("notes")
    with pytest.raises(ValueError, match="not a fastsom file"):
        make().fit(X, checkpoint=path)
    assert path.read_text() == "notes"
    with pytest.raises(FileNotFoundError):
        make().fit(X, checkpoint=path.parent / "absent" / "progress.som")
    with pytest.raises(TypeError, match="path of a file"):
        make().fit(X, checkpoint=True)
    assert epochs == []


KILLED = """
import os, signal, sys
from tests.large.test_checkpoint import END_EPOCH, Run, X, make

Run.end_epoch = lambda run, it: END_EPOCH(run, it) if run.n_epochs < 3 else signal.raise_signal(9)
make().fit(X, checkpoint=sys.argv[1])
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_process(path, epochs):
    command = [sys.executable, "-c", KILLED, path]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    som = make().fit(X, checkpoint=path)
    assert epochs == [3, 4, 5, 6]
    assert_same_bits(som, make().fit(X))
