import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score

from fastsom import SOM, SOMOutlierDetector
from fastsom.variants.crowd import Crowd
from tests.cases import assert_close, low_rank, normal

X = make_blobs(2000, 6, centers=3, random_state=0)[0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_scores_and_shares_are_those_of_the_nearest_tenth(metric):
    detector = SOMOutlierDetector(metric=metric).fit(X)
    crowd, rows = Crowd(*detector._crowd), 2 * X[:50]
    assert (crowd.whitening is None) == (metric != "euclidean")
    whitening = np.eye(6) if crowd.whitening is None else crowd.whitening
    rows_seen, nodes = rows @ whitening, crowd.nodes @ whitening
    squared = cdist(rows_seen, nodes, metric.replace("manhattan", "cityblock")) ** 2 + crowd.spreads
    found = zip(detector.score_samples(rows), detector.explain(rows), strict=True)
    for row, distances, (score, shares) in zip(rows_seen, squared, found, strict=True):
        order = distances.argsort()
        taken = np.diff(np.minimum(np.cumsum(crowd.shares[order]), 0.1), prepend=0)
        assert_close(-score, np.average(np.sqrt(distances[order]), weights=taken))
        parts = taken @ (row - nodes[order]) ** 2
        assert_close(shares, parts / parts.sum())


def test_a_knot_of_outliers_is_found_although_it_wins_nodes():
    rows = np.vstack([X, X[0] + 9 + 0.05 * normal(60, 6)])
    is_outlier = np.arange(len(rows)) >= len(X)
    assert roc_auc_score(is_outlier, -SOM().fit(rows).score_samples(rows)) < 0.5
    assert roc_auc_score(is_outlier, -SOMOutlierDetector().fit(rows).score_samples(rows)) == 1


def test_a_row_that_breaks_a_correlation_is_found_and_explained():
    frame = pd.DataFrame(low_rank(1000, 12) + 0.3 * normal(1000, 12, seed=7)).add_prefix("x")
    detector, odd = SOMOutlierDetector().fit(frame), frame[:20].copy()
    odd["x3"] += 2 * frame["x3"].std()
    assert (detector.predict(odd) == -1).all()
    assert (detector.explain(odd).idxmax(axis=1) == "x3").all()


@pytest.mark.parametrize("width", [2, 30, 200, 400])
def test_fresh_rows_raise_few_alarms(width):
    rows = normal(5000, width)
    detector = SOMOutlierDetector(contamination=0.01).fit(rows[:1000])
    assert np.count_nonzero(detector.predict(rows[:1000]) < 0) == 10
    assert 0.003 < np.mean(detector.predict(rows[1000:]) < 0) < 0.025


def test_an_outlier_is_scored_as_if_it_had_not_been_trained_on():
    odd = X[:5] + 6 * np.eye(5, 6)
    with_them, without = (SOMOutlierDetector().fit(it) for it in (np.vstack([X, odd]), X))
    assert_close(with_them.score_samples(odd), without.score_samples(odd), 0.05)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_gaps(metric):
    detector, rows = SOMOutlierDetector(metric=metric).fit(X), X[:3].copy()
    rows[0], rows[1, 2] = np.nan, np.nan
    assert_array_equal(np.isnan(detector.score_samples(rows)), [True, False, False])
    assert_array_equal(detector.predict(rows), 1)
    shares = detector.explain(rows)
    assert np.isnan(shares[0]).all() and shares[1, 2] == 0
    assert_close(shares[1:].sum(axis=1), 1)


def test_on_dask():
    lazy, model = da.from_array(X, (700, 6)), SOMOutlierDetector(contamination=0.05)
    expected = model.fit_predict(X), model.explain(X)
    assert_array_equal(model.fit_predict(lazy).compute(), expected[0])
    assert_close(model.explain(lazy).compute(), expected[1])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_explain_heeds_the_metrics_scale(metric):
    detector = SOMOutlierDetector(metric=metric).fit(normal(300, 4) * [1000, 1, 1, 1])
    assert detector.explain([[500, 20, 0, 0]])[0, 1] > 0.9
