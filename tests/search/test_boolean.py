"""Boolean metrics: SciPy's distances between rows, and on a map a useful result or a refusal."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.preprocessing import OneHotEncoder

from fastsom import SOM, LayeredSOM, SOMClassifier, embed, metrics
from tests.cases import ALGORITHMS, assert_close, line_of, normal

BINARY = "dice", "hamming", "jaccard", "rogerstanimoto", "sokalsneath"
BOOLEAN = *BINARY, "russellrao", "yule"
X, C = abs(normal(60, 5)), abs(normal(12, 5, seed=1))
RNG = np.random.default_rng(0)
GROUPS = np.repeat(np.arange(4), 100)
# Even a group's own features are mostly no, so nodes that are cut at 0.5 would all be empty.
FLAGS = RNG.random((400, 120)) < np.where(np.arange(120) // 30 == GROUPS[:, None], 0.35, 0.02)
USUAL, STRAY = RNG.integers(1, 6, (4, 8))[GROUPS], RNG.integers(1, 6, (400, 8))
CODES = np.where(RNG.random((400, 8)) < 0.9, USUAL, STRAY)


@pytest.mark.parametrize("params", [{}, {"w": [1, 2, 0, 1, 5]}], ids=["plain", "weighted"])
@pytest.mark.parametrize("metric", BINARY)
def test_to_nodes_of_yes_and_no_the_distance_is_scipys(metric, params):
    rows, nodes = X > 0.6, C > 0.6
    rows[:, 0] = True  # SciPy leaves some distances between empty rows undefined
    som = line_of(nodes, metric=metric, metric_params=params)
    for form in np.array, sparse.csr_array:
        found = som.kneighbors(form(rows), 12)[0]
        assert_close(found, np.sort(cdist(rows, nodes, metric, **params)))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", BINARY)
def test_a_map_of_rare_yeses_finds_the_groups(metric, algorithm):
    som = SOM((4, 4), metric=metric, algorithm=algorithm, n_epochs=8, random_state=0).fit(FLAGS)
    assert metrics.purity(som, FLAGS, GROUPS) > 0.95
    assert_close(som.history_["quantization_error"][-1], som.quantization_error(FLAGS), 0.05)


@pytest.mark.parametrize("metric", ["jaccard", "dice"])
def test_counts_are_read_as_yes_and_no(metric):
    counts = FLAGS * RNG.integers(1, 9, FLAGS.shape)
    layers = {"a": range(60), "b": range(60, 120)}
    for model in SOM((3, 3)), SOMClassifier((3, 3)), LayeredSOM((3, 3), layers=layers):
        expected = model.set_params(metric=metric, n_epochs=3).fit(FLAGS, GROUPS).codebook_
        for form in np.array, sparse.csr_array:
            assert_close(model.fit(form(counts), GROUPS).codebook_, expected)
            assert_close(model.transform(form(counts)), model.transform(FLAGS))


@pytest.mark.parametrize("metric", BINARY)
def test_codes_are_refused_with_the_way_to_map_them(metric):
    for model in SOM(metric=metric), LayeredSOM(metric=metric), SOMClassifier(metric=metric):
        with pytest.raises(ValueError, match="OneHotEncoder"):
            model.fit(CODES, GROUPS)
    one_hot = OneHotEncoder().fit_transform(CODES)
    assert metrics.purity(SOM(metric=metric).fit(one_hot), one_hot, GROUPS) > 0.95


def test_a_new_kind_of_chunk_gets_room_although_nodes_are_shares():
    som = SOM((4, 4), metric="hamming", random_state=0).fit(FLAGS[:200])
    som.partial_fit(~FLAGS[:100])
    assert not set(som.labels_) & set(som.predict(FLAGS[:200]))


@pytest.mark.parametrize("metric", ["russellrao", "yule"])
def test_metrics_without_a_form_for_shares_are_refused(metric):
    with pytest.raises(ValueError, match=r"'jaccard' or 'hamming'.*threshold"):
        SOM(metric=metric).fit(FLAGS)


@pytest.mark.parametrize("metric", BOOLEAN)
def test_a_threshold_cuts_rows_and_nodes(metric):
    rows, nodes = np.round(X * 4) / 8, np.round(C * 4) / 8
    rows[:, :2] = nodes[:, :2] = [0.5, 0.49]
    expected = cdist(rows >= 0.5, nodes >= 0.5, metric)
    som = line_of(nodes, metric=metric, metric_params={"threshold": 0.5})
    distances, found = som.kneighbors(rows, 12)
    assert_array_equal(found, expected.argsort(kind="stable"))
    assert_close(distances, np.sort(expected))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", [*BOOLEAN, "braycurtis", "jensenshannon", "tanimoto"])
def test_a_map_of_flags_with_empty_rows_is_finite(metric, algorithm):
    flags = (X > 1) & (np.arange(60) % 9 > 0)[:, None]
    params = {"threshold": 0.5} if metric in ("russellrao", "yule") else None
    som = SOM((3, 4), algorithm=algorithm, metric=metric, metric_params=params, n_epochs=3)
    som.set_params(random_state=0).fit(flags)
    assert np.isfinite(som.partial_fit(flags).partial_fit(flags).codebook_).all()
    assert np.isfinite(som.transform(flags)).all()
    assert not np.isnan([*som.u_matrix(), *som.history_["quantization_error"]]).any()
    assert not np.isnan(som.score(flags, sample_weight=flags.any(axis=1)))


@pytest.mark.parametrize("metric", BOOLEAN)
def test_between_rows_the_distance_is_scipys(metric):
    rows = CODES[::8] if metric == "hamming" else FLAGS[::8] * (0.2 if metric == "jaccard" else 1)
    table = cdist(rows, rows, metric)
    np.fill_diagonal(table, 0)  # Russell and Rao's is not
    ours = embed.Isomap(n_neighbors=49, metric=metric).fit(rows)
    theirs = embed.Isomap(n_neighbors=49, metric="precomputed").fit(table)
    assert table.max() > 0
    assert_close(ours.dist_matrix_, theirs.dist_matrix_)
