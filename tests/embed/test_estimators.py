"""What all four embeddings promise."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsom
from fastsom.embed import MDS, TSNE, Isomap, LocallyLinearEmbedding
from fastsom.metrics import neighbors_kept
from tests.cases import FLOATS, ROOT, normal
from tests.embed.cases import EMBEDDINGS, misfit, sheet

pytestmark = pytest.mark.filterwarnings("ignore:.*(separate parts|groups of rows):UserWarning")
each_embedding = pytest.mark.parametrize("cls", EMBEDDINGS)
X = sheet(320)


def make(cls, **params):
    quick = {TSNE: {"max_iter": 300}, MDS: {}}.get(cls, {"n_neighbors": 10})
    return cls(random_state=0, **quick | params)


def assert_same_layout(cls, layout, expected, tolerance=1e-5):
    if cls is TSNE:  # it is chaotic, so rounding changes the picture but not the neighbours
        assert neighbors_kept(expected, layout) > 0.75
    else:
        assert misfit(layout, expected) < tolerance


@parametrize_with_checks(
    [
        *(MDS(max_iter=20), MDS(max_iter=20, n_landmarks=8), MDS(max_iter=5, metric="precomputed")),
        *(Isomap(), Isomap(n_landmarks=8), LocallyLinearEmbedding(), TSNE(max_iter=250)),
    ]
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@each_embedding
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_are_like_dense_ones(cls, metric):
    rows = np.maximum(np.hstack([X, -X]), 0)
    dense, packed = (
        make(cls, metric=metric).fit(f(rows[:300])) for f in (np.array, sparse.csc_array)
    )
    assert_same_layout(cls, packed.embedding_, dense.embedding_)
    packed.embedding_ = dense.embedding_
    for model in (dense, packed):
        for new in (rows[300:], sparse.csr_matrix(rows[300:])):
            assert misfit(model.transform(new), dense.transform(rows[300:])) < 1e-5


@each_embedding
def test_cosine_takes_no_notice_of_length(cls):
    lengths = 2.0 ** np.random.default_rng(0).integers(-9, 9, (len(X), 1))
    model = make(cls, metric="cosine")
    assert_array_equal(clone(model).fit_transform(X * lengths), model.fit_transform(X))
    assert_array_equal(model.transform(X * lengths), model.transform(X))


@pytest.mark.parametrize("cls", [MDS, Isomap, TSNE])
def test_a_table_is_like_the_rows(cls):
    table, rows = make(cls, metric="precomputed").fit(cdist(X, X)), make(cls).fit(X)
    assert_same_layout(cls, table.embedding_, rows.embedding_)
    table.embedding_, new = rows.embedding_, sheet(20, seed=1)
    assert misfit(table.transform(cdist(new, X)), rows.transform(new)) < 1e-5


@each_embedding
def test_new_rows_land_beside_their_like(cls):
    model = make(cls).fit(X)
    assert_array_equal(model.transform(X), model.embedding_)
    placed = model.transform(X + 0.01 * normal(*X.shape))
    assert 0 < misfit(placed, model.embedding_) < 0.06


@each_embedding
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_extreme_scales(cls, dtype, scale):
    layout = make(cls).fit_transform((X * scale).astype(dtype))
    assert layout.dtype == dtype
    unit = scale if cls in (MDS, Isomap) else 1
    assert_same_layout(cls, layout.astype(float) / unit, make(cls).fit_transform(X), 2e-3)


@each_embedding
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [12, 400])
@pytest.mark.parametrize("value", [0, 0.1])
def test_constant_data_is_finite(cls, layout, n_rows, value):
    model = make(cls).fit(layout(np.full((n_rows, 3), value)))
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.transform(X)).all()


@each_embedding
def test_threads_change_no_bit(cls):
    rows = sheet(2100 if cls is TSNE else 900)
    assert_array_equal(*(make(cls, n_jobs=n_jobs).fit_transform(rows) for n_jobs in (1, 3)))


@pytest.mark.parametrize(
    ("model", "data"),
    [
        *((make(cls, metric="cosine"), sparse.csr_array(X)) for cls in EMBEDDINGS),
        (make(Isomap, n_landmarks=30, metric="seuclidean"), X),
        (make(MDS, n_landmarks=30, metric="precomputed"), cdist(X, X)),
    ],
)
def test_a_saved_embedding_places_rows_as_before(model, data, tmp_path):
    model.fit(data).save(tmp_path / "model")
    loaded, new = fastsom.load(tmp_path / "model"), np.abs(normal(9, data.shape[1]))
    assert_array_equal(loaded.embedding_, model.embedding_)
    assert_array_equal(loaded.transform(new), model.transform(new))


def test_a_state_that_kernels_could_not_read_is_refused(tmp_path):
    model = make(MDS).fit(X)
    model._reference = X[:, :2]
    with pytest.raises(ValueError, match="do not match"):
        model.save(tmp_path / "model")


@pytest.mark.slow
def test_embeddings_are_imported_only_for_a_file_that_needs_them(tmp_path):
    make(Isomap).fit(X).save(tmp_path / "model")
    code = """
import sys, fastsom
assert not {"fastsom.embed", "fastsom.metrics"} & set(sys.modules)
assert fastsom.load(sys.argv[1]).embedding_.shape == (320, 2)
assert "matplotlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model"], cwd=ROOT, check=True)


@each_embedding
def test_a_fit_keeps_its_own_rows_and_survives_a_failed_one(cls):
    rows, new = X.copy(), sheet(9, seed=1)
    model = make(cls).fit(rows)
    assert_array_equal(rows, X)
    expected, rows[:] = model.transform(new), 0
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((30, 7), np.nan))
    assert_allclose(model.transform(new), expected)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (Isomap(n_neighbors=320), X, "Use fewer neighbours"),
        (Isomap(n_landmarks=None), np.zeros((50_000, 1)), "Use a smaller n_landmarks"),
        (MDS(n_landmarks=None), np.zeros((50_000, 1)), "Use a smaller n_landmarks"),
        (MDS(metric="precomputed"), np.triu(cdist(X, X)), "symmetric"),
        (MDS(metric="precomputed"), np.exp(-cdist(X, X)), "zeros on its diagonal"),
        (MDS(init=X), X, r"shape \(320, 2\)"),
        (TSNE(4), X, "n_components"),
        (TSNE(learning_rate=1e30, max_iter=250), X, "diverged"),
        (TSNE(metric="cosine"), X * (np.arange(320) != 7)[:, None], "Row 7 of X has no direction"),
        (LocallyLinearEmbedding(metric="precomputed"), cdist(X, X), "takes no precomputed"),
        (LocallyLinearEmbedding(n_components=6), X[:6], "less than the 6 samples"),
    ],
)
def test_bad_input_is_named(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(data)
