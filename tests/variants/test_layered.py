import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance

import fastsom
from fastsom import SOM, LayeredSOM

RNG = np.random.default_rng(0)
X = RNG.random((150, 9)) * [1, 50, 1, 50, 1, 50, 3, 3, 3]
LAYERS = {"a": [4, 0, 2], "b": range(1, 6, 2), "c": range(6, 9)}
WEIGHTS = {"a": 2, "b": 1, "c": 0.5}
COMPILED = ["euclidean", "manhattan", "chebyshev", "tanimoto", "cosine", "correlation"]


def layered(metric="euclidean", **params):
    return LayeredSOM((4, 5), layers=LAYERS, layer_metrics={"b": metric}, **params)


def naive_squared(x, node, metric):
    """One layer's squared distance, scaled up for what the row lacks."""
    seen, boost = ~np.isnan(x), len(x) / np.isfinite(x).sum()
    if metric in ("cosine", "correlation"):
        x = x - np.nanmean(x) * (metric == "correlation")
        x, metric = x / np.sqrt(np.nansum(x**2) * boost), "euclidean"
    x, node = x[seen], node[seen]
    if metric == "tanimoto":
        return (1 - x @ node / (x @ x + node @ node - x @ node)) ** 2
    if metric in ("euclidean", "manhattan"):
        return (
            boost * ((x - node) ** 2).sum()
            if metric == "euclidean"
            else (boost * abs(x - node).sum()) ** 2
        )
    return getattr(distance, metric)(x, node) ** 2


def naive_distances(som, rows, metric):
    out = np.zeros((len(rows), len(som.grid_)))
    for row, x in zip(out, rows, strict=True):
        present = 0
        for name, columns in som.layers_.items():
            if share := np.isfinite(x[columns]).mean():
                own = metric if name == "b" else "euclidean"
                squared = [naive_squared(x[columns], it, own) for it in som.codebook_[:, columns]]
                row += som.layer_factors_[name] * share * np.array(squared)
                present += WEIGHTS[name] * share
        row *= sum(WEIGHTS.values()) / present
    return np.sqrt(out)


@pytest.mark.parametrize("form", ["dense", "sparse", "gaps"])
@pytest.mark.parametrize("metric", [*COMPILED, "canberra"])
def test_distances_and_winners(metric, form):
    rows = X.copy()
    if form == "gaps":
        rows[::3, LAYERS["b"]] = rows[1::7, LAYERS["a"]] = rows[2::5, 6] = np.nan
        if metric in COMPILED:
            rows[1::4, 3] = np.nan
    given = sparse.csr_array(rows) if form == "sparse" else rows
    som = layered(metric, layer_weights=WEIGHTS, n_epochs=4).fit(given)
    expected = naive_distances(som, rows[:40], metric)
    distances, nodes = som.kneighbors(given[:40], 3)
    assert_array_equal(nodes, expected.argsort(axis=1)[:, :3])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :3])
    assert_array_equal(som.labels_, som.predict(given))


def test_a_mixed_epoch_moves_nodes_to_the_means_of_their_rows():
    rows = X.copy()
    rows[::3, LAYERS["b"]] = np.nan
    params = {"layer_weights": WEIGHTS, "neighborhood": None, "init": X[1:60:3]}
    start = layered("manhattan", n_epochs=0, **params).fit(rows)
    distances = naive_distances(start, rows, "manhattan")
    means = [np.nanmean(rows[distances.argmin(axis=1) == node], axis=0) for node in range(20)]
    som = layered("manhattan", n_epochs=1, **params).fit(rows)
    assert_allclose(som.codebook_, means)
    assert_allclose(som.history_["quantization_error"], distances.min(axis=1).mean())


@pytest.mark.parametrize("algorithm", ["cmeans", "stochastic"])
def test_euclidean_layers_are_scaled_columns(algorithm):
    params = {"algorithm": algorithm, "random_state": 0}
    scales = np.empty(9)
    for name, columns in LAYERS.items():
        scales[columns] = np.sqrt(WEIGHTS[name] / 3.5 / X[:, columns].var(axis=0).sum())
    plain, som = (
        SOM((4, 5), **params).fit(X * scales),
        layered(layer_weights=WEIGHTS, **params).fit(X),
    )
    assert_allclose(som.codebook_ * scales, plain.codebook_)
    assert_allclose(som.transform(X), plain.transform(X * scales))
    assert_allclose(som.u_matrix(), plain.u_matrix())


@pytest.mark.parametrize("metric", [*COMPILED, "seuclidean"])
def test_units_do_not_count(metric):
    in_other_units = X * [1e-9, 1e6, 1e-9, 1e6, 1e-9, 1e6, 1, 1, 1]
    assert_array_equal(layered(metric).fit_predict(in_other_units), layered(metric).fit_predict(X))


def test_width_does_not_count():
    wide = np.hstack([X, *[X[:, 6:]] * 5])
    som = LayeredSOM((4, 5), layers=LAYERS | {"c": range(6, 24)}).fit(wide)
    assert_array_equal(som.labels_, layered().fit_predict(X))


def test_missing_rows_do_not_shrink_a_layers_variance():
    rows = X.copy()
    rows[::2, LAYERS["b"]] = rows[::3, 1] = np.nan
    variance = np.nanvar(rows[:, LAYERS["b"]], axis=0).sum()
    assert_allclose(layered().fit(rows).layer_factors_["b"], 1 / 3 / variance)


def test_without_balance_the_weights_are_the_factors():
    assert layered(balance=False, layer_weights=WEIGHTS).fit(X).layer_factors_ == WEIGHTS
    assert_allclose(layered(balance=False).fit(X).codebook_, SOM((4, 5)).fit(X).codebook_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_imputes_a_layer_from_the_others(metric):
    turn = np.linspace(0.1, 1.4, 300)[:, None]
    full = np.hstack([turn, 40 * np.cos(turn), 40 * np.sin(turn), 40 + 0 * turn])
    rows = full.copy()
    rows[::5, 1 if metric == "cosine" else slice(1, 4)] = np.nan
    layers = {"layers": {"a": 0, "b": [1, 2, 3]}, "layer_metrics": {"b": metric}}
    som = LayeredSOM((1, 30), sigma=(15, 0.6), **layers)
    assert np.abs(som.fit(rows).impute(rows) - full)[np.isnan(rows)].mean() < 4


def test_imputes_a_frame_with_a_cosine_layer_as_it_does_an_array():
    rows = np.where(np.eye(*X.shape), np.nan, X)
    frame = pd.DataFrame(rows, columns=list("rstuvwxyz"))
    params = {"layers": {"a": slice(4), "b": slice(4, None)}, "layer_metrics": {"b": "cosine"}}
    filled = LayeredSOM((4, 5), **params).fit(frame).impute(frame)
    assert list(filled) == list(frame)
    assert_allclose(filled, LayeredSOM((4, 5), **params).fit(rows).impute(rows))


def test_history_counts_a_missing_layer_by_its_weight_and_not_its_width():
    rows = np.hstack([X[:, :1], np.tile(X[:, 1:3], 50)])
    rows[::2, 1:] = np.nan
    som = LayeredSOM((3, 3), layers={"a": 0, "b": range(1, 101)}, sigma=1).fit(rows)
    assert_allclose(som.history_["quantization_error"][-1], som.quantization_error(rows), 0.01)


def test_columns_by_name():
    frame = pd.DataFrame(X, columns=list("rstuvwxyz"))
    layers = {"a": ["v", "r", 2], "b": frame.columns[1:6:2], "c": list("xyz")}
    assert_array_equal(
        LayeredSOM((4, 5), layers=layers).fit(frame).labels_, layered().fit(X).labels_
    )


def test_a_function_as_metric(tmp_path):
    som = layered(distance.cityblock, n_epochs=2).fit(X)
    assert_allclose(som.codebook_, layered("manhattan", n_epochs=2).fit(X).codebook_)
    som.save(tmp_path / "map.som")
    loaded = fastsom.load(tmp_path / "map.som", metric=distance.cityblock)
    assert_array_equal(loaded.predict(X), som.labels_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"layers": {"a": range(8)}}, "Column 8 of X is listed 0 times"),
        ({"layers": {"a": range(9), "b": [2]}}, "Column 2 of X is listed 2 times"),
        ({"layers": {}}, "Column 0 of X is listed 0 times"),
        ({"layers": {"a": range(10)}}, "'a' has the column 9, which X lacks"),
        ({"layers": {"a": ["x"]}}, "'a' has the column 'x', which X lacks"),
        ({"layers": {"a": 2.5}}, "'a' needs a list or range"),
        ({"layer_weights": {"d": 1}}, "names 'd'"),
        ({"layer_weights": {"a": 0}}, "must be above 0"),
        ({"layer_metrics": {"a": "nearest"}}, "'nearest'"),
        ({"layer_metrics": {"a": 3}}, "a name or a function"),
        ({"metric": "cosine", "algorithm": "stochastic"}, "only Euclidean layers"),
    ],
)
def test_refusals(params, message):
    with pytest.raises(ValueError, match=message):
        LayeredSOM((3, 3), **{"layers": LAYERS} | params).fit(X)
