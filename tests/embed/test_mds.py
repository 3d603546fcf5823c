"""Multidimensional scaling."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.manifold import smacof

from fastsom.embed import MDS, Isomap, scaling
from tests.cases import FLOATS, normal
from tests.embed.cases import misfit, sheet

X, PLANE = normal(150, 6), normal(150, 2, seed=1)


@pytest.mark.parametrize("n_components", [1, 2, 5])
@pytest.mark.parametrize("max_iter", [1, 7, 300])
@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="it reports the stress of the step before"
)
def test_steps_and_stop_are_scikit_learns(n_components, max_iter):
    options = {"init": normal(150, n_components, seed=2), "max_iter": max_iter, "eps": 1e-5}
    layout, stress, n_iter = smacof(cdist(X, X), **options, n_init=1, return_n_iter=True)
    model = MDS(n_components, **options).fit(X)
    assert_allclose(model.embedding_, layout, atol=1e-7)
    assert (model.stress_, model.n_iter_) == pytest.approx((stress, n_iter))


@pytest.mark.parametrize(("n_landmarks", "tolerance"), [(None, 1e-9), (30, 1e-3)])
def test_a_planar_layout_comes_back_from_its_distances(n_landmarks, tolerance):
    model = MDS(metric="precomputed", n_landmarks=n_landmarks, random_state=0)
    assert misfit(model.fit_transform(cdist(PLANE, PLANE)), PLANE) < tolerance


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("max_iter", [1, 3, 300])
def test_the_stress_is_that_of_the_returned_layout(dtype, max_iter):
    model = MDS(max_iter=max_iter, init="random", random_state=0).fit(X.astype(dtype))
    shown = pdist(model.embedding_)
    stress = ((shown - pdist(X)) ** 2).sum()
    assert model.stress_ == pytest.approx(stress, rel=1e-5)
    model.set_params(normalized_stress=True).fit(X.astype(dtype))
    assert model.stress_ == pytest.approx(np.sqrt(stress / (shown**2).sum()), rel=1e-5)


def test_the_stress_with_landmarks_is_over_their_pairs():
    model = MDS(n_landmarks=40, random_state=0).fit(X)
    is_landmark = np.isin(np.arange(150), model.landmarks_)
    errors = cdist(model.embedding_, model.embedding_) - cdist(X, X)
    counted = errors[is_landmark | is_landmark[:, None]]
    assert model.stress_ == pytest.approx((counted**2).sum() / 2)


def test_new_rows_rest_where_their_stress_is_least():
    model, new = MDS().fit(X), normal(30, 6, seed=3)
    placed, wanted = model.transform(new), cdist(new, X)
    nudges = 0.02 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    stresses = [((cdist(placed + by, model.embedding_) - wanted) ** 2).sum(axis=1) for by in nudges]
    assert not np.argmin(stresses, axis=0).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("init", ["classical_mds", "random"])
def test_the_scale_does_not_change_the_number_of_iterations(dtype, init):
    model = MDS(init=init, max_iter=3000, random_state=0)
    small, large = (clone(model).fit(X.astype(dtype) * scale) for scale in (1, 1000))
    assert 5 < small.n_iter_ == large.n_iter_ < 3000
    assert large.stress_ == pytest.approx(1e6 * small.stress_, rel=1e-4)


def test_more_starts_keep_the_best():
    one, many = (MDS(init="random", n_init=n, random_state=0).fit(X).stress_ for n in (1, 8))
    assert many < one


@pytest.mark.parametrize(("cls", "count"), [(MDS, 1000), (Isomap, 500)])
def test_many_rows_get_landmarks(cls, count, monkeypatch):
    monkeypatch.setattr(scaling, "MOST_EXACT_ROWS", 1100)
    points = np.random.default_rng(0).random((1101, 2))
    assert len(cls().fit(points[1:]).landmarks_) == 1100
    assert len(cls().fit(points).landmarks_) == count


def test_a_very_far_float32_row_is_placed_as_far():
    model = MDS().fit(sheet(40).astype(np.float32))
    assert np.hypot(*model.transform(np.float32([[1e30, 0, 0]]))[0]) == pytest.approx(
        1e30, rel=1e-3
    )
