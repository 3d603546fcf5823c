"""`partial_fit` learns from chunks nearly as well as `fit` does from the whole."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM, load
from tests import naive
from tests.cases import ALGORITHMS, assert_close, low_rank, normal, with_holes
from tests.io.maps import VERSION_1, table

pytestmark = pytest.mark.parametrize("algorithm", ALGORITHMS)

X = low_rank(6000, 8)
CLASSES = np.arange(6000) // 1500
SORTED = normal(6000, 8) + 4 * normal(4, 8, seed=1)[CLASSES]
FORMS = {"dense": np.array, "sparse": sparse.csr_array, "gaps": lambda X: with_holes(X, 0.1)}


def streamed(som, X, size):
    for first in range(0, X.shape[0], size):
        som.partial_fit(X[first : first + size])
    return som


def new(algorithm, grid=(8, 8), **params):
    return SOM(grid, algorithm=algorithm, random_state=0, **params)


@pytest.mark.parametrize(
    ("form", "size", "metric"),
    [
        *(("dense", size, "euclidean") for size in (50, 500, 6000)),
        *(("dense", 500, metric) for metric in ("cosine", "manhattan")),
        *((form, 500, "euclidean") for form in ("sparse", "gaps")),
    ],
)
@pytest.mark.slow
def test_shuffled_chunks_end_near_fit(algorithm, form, size, metric):
    rows = FORMS[form](X)
    som, whole = new(algorithm, metric=metric), new(algorithm, metric=metric).fit(rows)
    assert streamed(som, rows, size).quantization_error(X) < 1.05 * whole.quantization_error(X)
    assert som.topographic_error(X) < whole.topographic_error(X) + 0.1


@pytest.mark.slow
def test_chunks_of_one_row_unfold_a_map(algorithm):
    rows = X[:400]
    som, whole = streamed(new(algorithm, (3, 4)), rows, 1), new(algorithm, (3, 4)).fit(rows)
    assert som.quantization_error(X) < 1.05 * whole.quantization_error(X)


@pytest.mark.parametrize("size", [100, 1500])
def test_chunks_sorted_by_class_keep_the_earlier_classes(algorithm, size):
    som, whole = streamed(new(algorithm), SORTED, size), new(algorithm).fit(SORTED)
    for rows in np.split(SORTED, 4)[:-1]:
        assert som.quantization_error(rows) < 1.5 * whole.quantization_error(rows)


@pytest.mark.parametrize("weight", [None, 2])
def test_the_first_chunk_after_a_fit_gets_room_for_a_new_class(algorithm, weight):
    som = new(algorithm).fit(SORTED[:4500], sample_weight=weight)
    som.partial_fit(SORTED[4500:], sample_weight=weight)
    whole = new(algorithm).fit(SORTED)
    for rows in np.split(SORTED, 4):
        assert som.quantization_error(rows) < 1.2 * whole.quantization_error(rows)


def test_ordinary_rows_do_not_reshuffle_a_map_that_has_more_nodes_than_rows(algorithm):
    rows = normal(190, 30)
    som = new(algorithm, (15, 15), sigma=(5, 0.3)).fit(rows[:150])
    before = som.labels_
    assert (som.partial_fit(rows[150:]).predict(rows[:150]) == before).mean() > 0.9


@pytest.mark.parametrize("dtypes", [(np.float32, np.float64), (np.float64, np.float32)], ids=str)
def test_the_first_call_fixes_grid_precision_and_metric(algorithm, dtypes):
    som = new(algorithm, "auto").partial_fit(X[:40].astype(dtypes[0]))
    grid, chunk = som.grid_, X[:900].astype(dtypes[1])
    som.set_params(grid=(2, 2), metric="cosine").partial_fit(chunk)
    assert (som.grid_, som.codebook_.dtype, som.n_epochs_) == (grid, dtypes[0], 2)
    assert_array_equal(som.labels_, naive.winners(chunk, som.codebook_))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
def test_chunks_may_differ_in_storage(algorithm, metric):
    mixed, plain = (new(algorithm, metric=metric).partial_fit(X[:99]) for _ in range(2))
    for chunk, form in zip(np.split(X[:600], 3), ["sparse", "dense", "sparse"], strict=True):
        mixed.partial_fit(FORMS[form](chunk))
        assert_close(mixed.codebook_, plain.partial_fit(chunk).codebook_)


def test_schedules_go_on_and_then_hold(algorithm):
    params = {"sigma": (4, 1), "learning_rate": (0.4, 0.1), "schedule": "linear", "n_epochs": 4}
    som = streamed(new(algorithm, **params), X[:120], 20)
    assert_close(som.history_["sigma"], [4, 3, 2, 1, 1, 1])
    assert_close(som.history_["learning_rate"], [0.4, 0.3, 0.2, 0.1, 0.1, 0.1])
    assert_close(som.fit(X[:20]).partial_fit(X[:20]).history_["sigma"], [4, 3, 2, 1, 1])


@pytest.mark.parametrize("weight", [None, 1e-3, 50])
def test_a_few_rows_barely_move_a_fitted_map(algorithm, weight):
    som = new(algorithm).fit(X, sample_weight=weight)
    before = som.quantization_error(X)
    for size in 1, 30:
        som.partial_fit(X[:size] + 3, sample_weight=weight)
    assert som.quantization_error(X) < 1.02 * before


def test_a_given_codebook_is_refined(algorithm):
    start = new("cmeans").fit(X[:100])
    som = SOM.from_codebook(start.codebook_, (8, 8), algorithm=algorithm, random_state=0)
    assert streamed(som, X, 1000).quantization_error(X) < start.quantization_error(X)
    assert som.history_["sigma"].max() < 1


def test_rows_without_weight_or_values_change_nothing(algorithm):
    som, expected = new(algorithm), new(algorithm)
    for chunk in np.split(X[:300], 3):
        padded = np.vstack([chunk, chunk[:2] * 99, chunk[:1] * np.nan])
        som.partial_fit(padded, sample_weight=[1] * 100 + [0, 0, 1])
        assert_close(som.codebook_, expected.partial_fit(chunk).codebook_)
    assert_array_equal(som.labels_, som.predict(padded))


def test_a_later_chunk_may_lack_a_column(algorithm):
    som = new(algorithm).partial_fit(X[:99])
    before = som.codebook_
    som.partial_fit(np.where(np.arange(8) == 7, np.nan, X[99:300]))
    assert_array_equal((som.codebook_ == before).all(axis=0), np.arange(8) == 7)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_a_copy_goes_on_as_the_original(algorithm, start, tmp_path):
    som = getattr(new(algorithm), start)(X[:200])
    som.save(tmp_path / "map.som")
    copies = load(tmp_path / "map.som"), pickle.loads(pickle.dumps(som)), copy.copy(som)
    streamed(som, X[200:600], 200)
    for other in copies:
        assert_array_equal(streamed(other, X[200:600], 200).codebook_, som.codebook_)


def test_a_version_1_file_goes_on(algorithm):
    som = load(VERSION_1).set_params(algorithm=algorithm)
    before, n_epochs = som.quantization_error(table()), som.n_epochs_
    assert som.partial_fit(table()).n_epochs_ == n_epochs + 1
    assert som.quantization_error(table()) == pytest.approx(before, rel=0.1)


def test_a_small_first_chunk_does_not_give_a_tiny_automatic_grid(algorithm):
    assert 90 <= len(new(algorithm, "auto").partial_fit(X[:10]).grid_) <= 110


def test_fit_starts_afresh(algorithm):
    som = new(algorithm).partial_fit(X[:99, :3]).fit(X[:99]).partial_fit(X[:99])
    assert_array_equal(som.codebook_, new(algorithm).fit(X[:99]).partial_fit(X[:99]).codebook_)


def test_a_failed_call_changes_nothing(algorithm):
    rows = X[:200].astype(np.float32)
    som, expected = new(algorithm), new(algorithm).partial_fit(rows)
    with pytest.raises(ValueError, match="infinity"):
        som.partial_fit([[np.inf]])
    assert not hasattr(som, "n_features_in_")
    som.partial_fit(rows)
    failures = {"expecting 8": rows[:, :3], "only NaN": rows * np.nan, "float32": X[:200] * 1e60}
    for message, chunk in failures.items():
        with pytest.raises(ValueError, match=message), np.errstate(over="ignore"):
            som.partial_fit(chunk)
    with pytest.raises(ZeroDivisionError):
        som.set_params(sigma=lambda progress: 1 / (float(progress) < 0.4)).partial_fit(rows)
    som.set_params(sigma="auto")
    assert_array_equal(som.partial_fit(rows).codebook_, expected.partial_fit(rows).codebook_)
    assert som.n_epochs_ == 2
