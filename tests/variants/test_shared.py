"""What holds for every variant."""

import inspect
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsom
from fastsom import (
    SOM,
    Grid,
    GrowingSOM,
    LayeredSOM,
    SOMClassifier,
    SOMClustering,
    SOMOutlierDetector,
    SOMRegressor,
    plot,
)
from fastsom.data import files
from tests.cases import Watcher, needs_callbacks

KINDS = [SOMClustering, SOMClassifier, SOMRegressor, LayeredSOM, GrowingSOM, SOMOutlierDetector]
LAYERS = {"a": [0, 3], "b": range(1, 3)}
MODELS = [
    SOMClustering((4, 5), n_clusters=3),
    SOMClassifier((4, 5)),
    SOMClassifier((4, 5), metric="cosine"),
    SOMRegressor((4, 5)),
    SOMRegressor((4, 5), metric="manhattan"),
    LayeredSOM((4, 5), layers=LAYERS),
    LayeredSOM((4, 5), layers=LAYERS, layer_metrics={"a": "cosine", "b": "manhattan"}),
    GrowingSOM(max_nodes=12),
    SOMOutlierDetector((4, 5)),
    SOMOutlierDetector((4, 5), metric="manhattan", contamination=0.1),
]
RNG = np.random.default_rng(0)
Y = np.arange(120) % 3
X = RNG.normal(size=(120, 4)) + 4 * np.eye(4)[Y]


@pytest.fixture(params=MODELS, ids=lambda model: "".join(repr(model).split()))
def model(request):
    return clone(request.param)


@parametrize_with_checks([kind() for kind in KINDS])
@pytest.mark.slow
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_signature_holds_every_parameter_of_the_map(kind):
    ours, (_, *keywords) = (
        inspect.signature(kind).parameters,
        inspect.signature(SOM).parameters.values(),
    )
    assert next(iter(ours)) == "grid"
    assert [ours[param.name] for param in keywords] == keywords
    assert set(kind().get_params()) == set(ours) == set(kind._parameter_constraints)
    assert clone(kind(tol=0.5)).tol == 0.5
    with pytest.raises(TypeError, match=f"{kind.__name__} has no parameter 'epochs'"):
        kind(epochs=3)


def test_a_subclass_inherits_the_signature():
    class Mine(SOMClustering):
        def __init__(self, grid=(3, 3), *, extra=1, **params):
            super().__init__(grid, **params)
            self.extra = extra

    copy = clone(Mine(extra=2, n_clusters=4, tol=0))
    assert (copy.extra, copy.n_clusters, copy.tol) == (2, 4, 0)


def test_sparse_equals_dense(model):
    holed = np.where(X > -0.5, X, 0)
    dense, thin = clone(model).fit(holed, Y), model.fit(sparse.csc_matrix(holed), Y)
    assert_allclose(thin.codebook_, dense.codebook_, atol=1e-6)
    assert_allclose(thin.predict(sparse.csr_array(holed)), dense.predict(holed), atol=1e-6)


def test_missing_values(model):
    gapped = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    gapped[5] = np.nan
    model.fit(gapped, Y)
    assert np.isfinite(model.codebook_).all()
    assert np.flatnonzero(model.winners(gapped) < 0).tolist() == [5]
    assert np.isfinite(model.predict(gapped)).all()
    filled, is_gap = model.impute(gapped), np.isnan(gapped)
    assert_array_equal(filled[~is_gap], X[~is_gap])
    assert np.abs(filled - X)[is_gap].mean() < np.abs(X.mean(axis=0) - X)[is_gap].mean() * 1.2


@pytest.mark.parametrize("library", [pd, pl])
def test_frames(model, library):
    frame = library.DataFrame(dict(zip("wxyz", X.T, strict=True)))
    plain = clone(model).fit(X, Y)
    model.set_output(transform="pandas").fit(frame, library.Series(Y))
    assert list(model.feature_names_in_) == list("wxyz")
    assert_array_equal(model.predict(frame), plain.predict(X))
    assert_array_equal(model.transform(frame), plain.transform(X))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("zyxw")])
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_a_file_that_is_read_in_blocks(model, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_VALUES", 200)
    gapped = np.where(np.eye(*X.shape), np.nan, X)
    np.save(tmp_path / "X.npy", gapped)
    file, plain = np.load(tmp_path / "X.npy", mmap_mode="r"), clone(model).fit(gapped, Y)
    model.fit(file, Y)
    for method in ("predict", "transform", "hits", "impute"):
        assert_allclose(getattr(model, method)(file), getattr(plain, method)(gapped))


@pytest.mark.slow
def test_answers_on_dask_are_lazy(model):
    answers = model.fit(X, Y).predict(da.from_array(X, chunks=50))
    assert_array_equal(answers.compute(), model.predict(X))


def test_float32_and_threads(model):
    single = X.astype(np.float32)
    one, two = (clone(model).set_params(n_jobs=n).fit(single, Y) for n in (1, 2))
    assert one.codebook_.dtype == np.float32
    assert_array_equal(one.codebook_, two.codebook_)
    assert_array_equal(single, X.astype(np.float32))


@pytest.mark.parametrize(
    "params", [{"algorithm": "minibatch"}, {"batch_size": 50}, {"grid": Grid(2, 4, "hex")}]
)
def test_other_ways_to_train(model, params):
    model.set_params(random_state=0, **params).fit(X, Y)
    assert (model.hits(X) > 0).sum() >= 6


def test_start_from_an_array(model):
    model.set_params(grid=(3, 4), n_epochs=0, init=X[:12].reshape(3, 4, 4)).fit(X, Y)
    assert_array_equal(model.winners(X[:12]), np.arange(12))


def test_save_and_load(model, tmp_path):
    model.fit(X, Y).save(tmp_path / "map.som")
    loaded = fastsom.load(tmp_path / "map.som")
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert_array_equal(clone(loaded).fit(X, Y).codebook_, model.codebook_)


def test_a_failed_fit_changes_nothing(model):
    before = model.fit(X, Y).predict(X)
    with pytest.raises(ValueError, match="init"):
        model.set_params(init=np.zeros((2, 2))).fit(X, Y)
    with pytest.raises(ValueError):
        model.fit(X[:, :3], Y)
    assert_array_equal(model.predict(X), before)


@needs_callbacks
def test_callbacks_see_the_variant_and_can_stop_it(model):
    watcher = Watcher(lambda n_epochs: n_epochs == 7)
    model.set_callbacks(watcher).fit(X, Y)
    epochs = ["begin epoch", "end epoch"] * 7
    assert watcher.events == ["setup", "begin fit", *epochs, "end fit", "teardown"]
    assert model.n_epochs_ == 7
    assert_array_equal(watcher.snapshots[-1].predict(X), model.predict(X))


@pytest.mark.slow
def test_plots(model):
    model.fit(X, Y)
    counts = plot.hits(model, X).collections[0].get_array()
    assert_array_equal(
        np.ma.filled(counts, 0), np.bincount(model.winners(X), minlength=len(counts))
    )
    for draw in (plot.u_matrix, plot.rows, plot.mesh):
        assert draw(model, X).has_data()
    assert plot.classes(model, X, Y).has_data()
    assert len(plot.history(model)) == len(model.history_)
    assert len(plot.snapshots(model, X, Y, epochs=[0, 9])) == 2
    plt.close("all")


@pytest.mark.slow
def test_importing_fastsom_leaves_slow_parts_until_they_are_used():
    code = "import sys, fastsom; assert 'sklearn.cluster' not in sys.modules; fastsom.embed.TSNE"
    subprocess.run([sys.executable, "-c", code], check=True)
