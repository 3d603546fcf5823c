"""The comparison, its pictures and its page."""

from functools import partialmethod

import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA

from fastsom import SOM, Grid, SOMClassifier, metrics
from fastsom.embed import TSNE, Isomap, compare
from fastsom.search.neighbors import DenseSpace, SparseSpace
from tests.embed.cases import sheet

pytestmark = pytest.mark.filterwarnings("ignore:.*groups of rows:UserWarning")
X = sparse.csr_array(sheet(150))
NAMES = ["</script><b>", "$x_1$", *(f"word {row}" for row in range(2, 150))]


@pytest.fixture(scope="module")
def result():
    return compare(X, names=NAMES, labels=np.arange(150) % 3, metric="cosine", random_state=0)


def test_the_table_is_that_of_separate_runs(result):
    assert result.table["method"] == ["SOM", "MDS", "LLE", "Isomap", "t-SNE"]
    for name, seconds, kept, trust in zip(*result.table.values(), strict=True):
        estimator = result.estimators[name]
        layout = clone(estimator).fit_transform(X)
        assert_array_equal(result.embeddings[name], layout)
        assert_array_equal(estimator.transform(X), layout)
        assert kept == metrics.neighbors_kept(X, layout, metric="cosine")
        assert trust == metrics.trustworthiness(X, layout, 10, metric="cosine")
        assert seconds > 0
        assert f"{kept:.3f}" in next(line for line in repr(result).splitlines() if name in line)


def test_the_data_is_searched_once(monkeypatch):
    widths = []

    def counted(space, queries, k, search):
        widths.append(queries.shape[1])
        return search(space, queries, k)

    for kind in DenseSpace, SparseSpace:
        monkeypatch.setattr(kind, "nearest", partialmethod(counted, search=kind.nearest))
    compare(X)
    assert widths.count(3) == 1


def test_given_estimators_keep_their_parameters_and_stay_unfitted():
    methods = {"flat": PCA(2), "paths": Isomap(n_neighbors=9, metric="manhattan")}
    result = compare(X.toarray(), methods, som=SOM((4, 5)))
    assert result.estimators["SOM"].grid_.shape == (4, 5)
    assert not hasattr(methods["paths"], "embedding_")
    assert_array_equal(result.embeddings["paths"], methods["paths"].fit_transform(X.toarray()))
    assert compare(X, "MDS", som=False).table["method"] == ["MDS"]


def test_a_classifier_learns_the_labels_and_is_measured_and_drawn_as_a_map():
    rows, labels, som = X.toarray(), np.arange(150) % 3, SOMClassifier(Grid(4, 5, wrap="both"))
    result = compare(rows, [], labels=labels, som=som)
    fitted = clone(som).fit(rows, labels)
    assert_array_equal(result.embeddings["SOM"], fitted.transform(rows))
    assert result.table["neighbors_kept"] == [metrics.neighbors_kept(rows, fitted)]
    assert result.interactive().layout.select_one({"name": "cells"})
    with pytest.raises(TypeError, match="som must be a map"):
        compare(rows, som=(4, 5))


def test_each_method_gets_a_panel(result):
    plt.switch_backend("agg")
    axes = result.plot()
    axes[0].figure.canvas.draw()
    plt.close("all")
    assert [ax.get_title().partition(":")[0] for ax in axes] == result.table["method"]
    drawn = np.vstack([dots.get_offsets() for dots in axes[-1].collections])
    assert_array_equal(np.sort(drawn, axis=0), np.sort(result.embeddings["t-SNE"], axis=0))


def test_each_panel_of_the_page_has_the_names(result):
    page = result.interactive()
    dots = list(page.layout.select({"name": "items"}))
    assert [list(each.data_source.data["name"]) for each in dots] == [NAMES] * 5
    assert NAMES[0] not in page.to_html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["UMAP"]}, "methods must be"),
        ({"methods": [], "som": False}, "nothing to compare"),
        ({"methods": {"wrong": TSNE(perplexity=-1)}}, "perplexity"),
        ({"names": NAMES[1:]}, "names must have one entry"),
        ({"som": SOMClassifier()}, "Pass that as labels"),
        ({"n_neighbors": 75}, "less than half"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        compare(X, **options)
