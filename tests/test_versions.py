"""What differs between versions of scikit-learn."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from fastsom import SOM, GrowingSOM, SOMClassifier, SOMClustering, SOMRegressor
from tests.cases import HAS_CALLBACKS, ROOT, Watcher, needs_callbacks, normal

X, Y, WEIGHTS = normal(90, 3), np.arange(90) % 2, 1 + np.arange(90) % 3
each_model = pytest.mark.parametrize(
    "model", [SOM(), SOMClustering(), SOMClassifier(), SOMRegressor(), GrowingSOM()], ids=repr
)


@each_model
@pytest.mark.parametrize("is_watched", [False, pytest.param(True, marks=needs_callbacks)])
@pytest.mark.slow
def test_metadata_routing(model, is_watched):
    model = clone(model).set_params(random_state=0)
    expected = clone(model).fit(X, Y, WEIGHTS).codebook_
    if is_watched:
        model.set_callbacks(Watcher())
    with config_context(enable_metadata_routing=True):
        assert_array_equal(model.fit(X, Y, WEIGHTS).codebook_, expected)
        pipeline = make_pipeline(FunctionTransformer(), model.set_fit_request(sample_weight=True))
        assert_array_equal(pipeline.fit(X, Y, sample_weight=WEIGHTS)[-1].codebook_, expected)


@pytest.mark.skipif(HAS_CALLBACKS, reason="needs a scikit-learn before 1.9")
@each_model
def test_callbacks_name_the_version_that_they_need(model):
    with pytest.raises(ImportError, match=r"scikit-learn 1\.9"):
        model.set_callbacks(Watcher())


def test_one_module_has_the_private_and_version_bound_imports():
    fragile = re.compile(r"(from|import) sklearn(\.callback|[\w.]*\._|[\w.]* import .*\b_)")
    sources = (ROOT / "fastsom").rglob("*.py")
    assert [it.name for it in sources if fragile.search(it.read_text("utf-8"))] == ["compat.py"]
