"""Every picture of rows, on each form of data and on an estimator that is no SOM."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastsom import SOM, plot
from fastsom.base import FittedMap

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
