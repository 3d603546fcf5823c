"""Fitted attributes that users replace or edit are checked before a kernel reads them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastsom import SOM, Grid, SOMClassifier, SOMClustering, SOMRegressor, embed, metrics
from tests.cases import assert_close, assert_same_readings, normal

X = normal(1200, 6)
CALLS = [
    *(SOM.predict, SOM.transform, SOM.kneighbors, SOM.hits, SOM.score_samples, SOM.impute),
    *(SOM.quantization_error, SOM.topographic_error, SOM.partial_fit),
    *(metrics.distortion, metrics.rows_per_node),
    lambda som, X: som.u_matrix(),
    lambda som, X: som.inverse_transform([[0, 0]]),
    lambda som, X: metrics.topographic_product(som),
]


def with_node(value):
    def edit(som):
        som.codebook_[7, 2] = value

    return edit


FAULTS = {
    "fewer-features": lambda som: setattr(som, "codebook_", som.codebook_[:, :3].copy()),
    "more-nodes": lambda som: setattr(som, "codebook_", np.vstack([som.codebook_] * 2)),
    "fewer-nodes": lambda som: setattr(som, "codebook_", som.codebook_[:5]),
    "laid-out": lambda som: setattr(som, "codebook_", som.grid_.reshape(som.codebook_)),
    "masked": lambda som: setattr(som, "codebook_", np.ma.masked_greater(som.codebook_, 0)),
    "other-grid": lambda som: setattr(som, "grid_", Grid(3, 3)),
    "nan": with_node(np.nan),
    "infinite": with_node(-np.inf),
    "huge": with_node(1e200),
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_codebook_is_refused_by_every_call(fault, metric):
    som = SOM((15, 15), n_epochs=1, metric=metric).fit(X)
    FAULTS[fault](som)
    for call in CALLS:
        for rows in X, sparse.csr_array(X):
            with pytest.raises(ValueError, match="codebook_"):
                call(som, rows)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.ndarray.tolist, np.float32])
def test_other_nodes_answer_as_a_map_made_of_them(form, metric):
    som, nodes = SOM((4, 5), n_epochs=0, metric=metric).fit(X), form(3 * normal(20, 6, seed=1))
    som.codebook_, expected = nodes, SOM.from_codebook(nodes, (4, 5), metric=metric)
    assert_same_readings(som, X, expected, X)
    assert_close(som.u_matrix(), expected.u_matrix())
    assert_array_equal(som.codebook_, nodes)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SOMClustering((4, 4)), "node_labels_"),
        (SOMClassifier((4, 4)), "node_proba_"),
        (SOMRegressor((4, 4)), "node_targets_"),
    ],
)
def test_answers_for_another_number_of_nodes_are_refused(model, name):
    model.fit(X, X[:, 0] > 0)
    setattr(model, name, np.concatenate([getattr(model, name)] * 2))
    with pytest.raises(ValueError, match=name):
        model.predict(X)


def test_a_shortened_embedding_is_refused():
    model = embed.MDS(max_iter=2).fit(X[:50])
    model.embedding_ = model.embedding_[:9]
    with pytest.raises(ValueError, match="embedding_"):
        model.transform(X)
