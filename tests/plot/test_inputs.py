"""Every picture of rows, on each form of data and on an estimator that is no SOM."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastsom import SOM, Grid, LayeredSOM, plot
from fastsom.base import FittedMap
from fastsom.plot import palette
from fastsom.plot.scene import map_scene
from tests.plot.cases import colors_at, flat_map, legend_texts

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).random((60, 4))
X[X < 0.3] = 0
LABELS = np.arange(60) % 3
PICTURES = {
    "u_matrix": plot.u_matrix,
    "hits": plot.hits,
    "classes": lambda som, X: plot.classes(som, X, LABELS[: X.shape[0]], shares=True),
    "rows": lambda som, X: plot.rows(som, X, LABELS[: X.shape[0]]),
    "names": lambda som, X: plot.names(som, X, np.arange(X.shape[0])),
    "mesh": lambda som, X: plot.mesh(som, X, features=[0, 3]),
}
each_picture = pytest.mark.parametrize("picture", PICTURES.values(), ids=PICTURES)


class BareMap(FittedMap):
    def __init__(self, som):
        self.som = som
        vars(self).update({name: value for name, value in vars(som).items() if "_" in name})

    def fit(self, X):
        return self

    def transform(self, X):
        return pd.DataFrame(self.som.transform(X))


def pixels(ax):
    ax.figure.set(dpi=40, layout_engine="none")
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba(), float)


@each_picture
def test_sparse_rows_and_other_estimators_give_the_same_picture(picture):
    som = SOM((5, 6)).fit(X)
    expected = pixels(picture(som, X))
    assert_allclose(pixels(picture(som, sparse.csr_array(X))), expected, atol=2)
    assert_allclose(pixels(picture(BareMap(som), X)), expected, atol=2)


@each_picture
def test_a_row_with_nothing_observed_changes_nothing(picture):
    holed = X.copy()
    holed[::7, 1] = holed[-1] = np.nan
    som = SOM((5, 6)).fit(holed)
    assert_allclose(pixels(picture(som, holed)), pixels(picture(som, holed[:-1])), atol=2)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("rows", [sparse.csr_array(X), np.where(X == 0, np.nan, X)])
def test_snapshots_and_the_page_take_sparse_and_incomplete_rows(rows, metric):
    if metric == "correlation" and sparse.issparse(rows):
        rows = rows.toarray()
    som = SOM((3, 3), metric=metric, n_epochs=2).fit(rows)
    (ax,) = plot.snapshots(som, rows, epochs=[2])
    for seen, expected in zip(ax.lines, plot.mesh(som, rows).lines, strict=True):
        assert np.isfinite(seen.get_xydata()).all()
        assert len(seen.get_xydata()) == len(expected.get_xydata())
    items = plot.interactive(som, rows).layout.select_one({"name": "items"}).data_source.data
    assert_allclose(items["x"], som.transform(rows)[som.labels_ >= 0, 0])


@pytest.mark.parametrize("picture", [*PICTURES.values(), plot.path])
def test_a_pipeline_gives_the_picture_of_its_map(picture):
    pipeline = make_pipeline(StandardScaler(), SOM((3, 3))).fit(X)
    expected = pixels(picture(pipeline[-1], pipeline[0].transform(X)))
    assert_allclose(pixels(picture(pipeline, X)), expected)


def test_a_pipeline_shows_features_with_their_own_names_and_units():
    frame = pd.DataFrame(X * [1, 10, 100, 1000], columns=list("abcd"))
    steps = SimpleImputer(), StandardScaler(copy=False), PCA(3), SOM((2, 2), n_epochs=1)
    pipeline = make_pipeline(*steps).fit(frame)
    expected = pipeline[1:3].inverse_transform(pipeline[-1].codebook_)[:, 3]
    (ax,) = plot.components(pipeline, "d")
    assert_allclose(ax.collections[0].get_array(), expected)
    layer = map_scene(pipeline, frame).cells.layers[-1]
    assert layer.name == "d"
    assert_allclose(layer.values, expected)
    (ax,) = plot.snapshots(pipeline, frame, epochs=[1])
    assert_allclose(ax.lines[1].get_xydata(), plot.mesh(pipeline, frame).lines[1].get_xydata())
    with pytest.raises(TypeError, match="ends in one, got PCA"):
        plot.history(pipeline[:-1])


def test_component_planes_take_the_names_of_a_cod_file():
    som = flat_map(Grid(2, 2))
    som.component_names_ = np.array(["width", "height"], object)
    assert plot.components(som, 1)[0].get_title() == "height"


@each_picture
def test_columns_in_another_order_are_refused(picture):
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        picture(SOM((2, 2)).fit(frame), frame[list("dcba")])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_mesh_scales_rows_by_the_fitted_metric_of_each_layer(form):
    rows = X + 1
    som = SOM((2, 2), metric="cosine").fit(rows).set_params(metric="euclidean")
    seen = plot.mesh(som, form(rows), features=[0, 3]).lines[0].get_xydata()
    assert_allclose(seen, rows[:, [0, 3]] / np.linalg.norm(rows, axis=1, keepdims=True))

    som = LayeredSOM((2, 2), layers={"a": [3, 1], "b": [0, 2]}, layer_metrics={"a": "cosine"})
    seen = plot.mesh(som.fit(rows), form(rows), features=[0, 3]).lines[0].get_xydata()
    assert_allclose(seen.T, [rows[:, 0], rows[:, 3] / np.hypot(rows[:, 1], rows[:, 3])])


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["b", np.nan, None, "a", np.nan], ["a", "b"]),
        (pd.Series(["b", None, None, "a", None], dtype="string"), ["a", "b"]),
        (np.array([10, None, pd.NA, 2, None]), ["2", "10"]),
        (np.array([10, np.nan, np.nan, 2, np.nan]), ["2.0", "10.0"]),
        (pd.Categorical(["high", None, None, "low", None], ["low", "high"]), ["low", "high"]),
    ],
)
def test_labels_keep_their_order_and_missing_ones_outvote_none(labels, names):
    som, rows = flat_map(Grid(1, 3)), np.array([[0, 0], [0, 0], [0, 0], [1, 0], [2, 0]])
    assert legend_texts(plot.rows(som, rows, labels)) == [*names, "no label"]
    ax = plot.classes(som, rows, labels)
    expected = [to_rgb(color) for color in ("#e69f00", "#0072b2", palette.FAINT)]
    assert_allclose(colors_at(ax, som.grid_.positions), expected, atol=0.01)


def test_a_row_whose_number_is_missing_is_drawn_grey():
    points = np.array([[0, 0], [1, 1], [2, 2]])
    ax = plot.scatter(points, [0.5, np.nan, 2], s=200)
    assert_allclose(colors_at(ax, points[1:2]), [to_rgb(palette.FAINT)], atol=0.01)


@pytest.mark.parametrize(
    ("winners", "counts"),
    [([2, 2, 2, 1, 1, 0], [1, 2, 3]), ([2, 2, -1, -1, -1, 0], [1, np.nan, 2])],
)
def test_a_series_is_matched_to_the_nodes_by_its_index(winners, counts):
    ax = plot.values(flat_map(Grid(1, 3)), pd.Series(winners).value_counts())
    assert_allclose(np.ma.filled(ax.collections[0].get_array(), np.nan), counts)


def test_a_failed_write_keeps_the_old_page(tmp_path, monkeypatch):
    page, path = plot.interactive_scatter(X[:, :2]), tmp_path / "page.html"
    path.write_text("old")
    monkeypatch.setattr(page, "to_html", lambda: "\ud800")  # cannot be encoded
    with pytest.raises(UnicodeError):
        page.save(path)
    assert path.read_text() == "old"
