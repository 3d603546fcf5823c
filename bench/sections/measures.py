"""The quality measures, and what they say of maps."""

from collections.abc import Iterator
from functools import partial

from sklearn import manifold
from sklearn.base import clone

from bench.harness import Case, Row, race, section, speed_up, verdict
from bench.workloads import load
from fastsom import SOM, metrics


@section("Trustworthiness beside scikit-learn")
def trustworthiness() -> Iterator[Row]:
    """10 neighbours of the first 10,000 rows, placed by a 20 × 20 map of three epochs.

    Words that share no entry are all equally far apart, and the libraries order these ties
    differently.
    """
    for workload, metric in {"fashion50": "euclidean", "termdoc": "cosine"}.items():
        X = load(workload)[:10_000]
        Y = SOM((20, 20), metric=metric, n_epochs=3).fit_transform(X)
        options = {"n_neighbors": 10, "metric": metric}
        calls = {m: partial(m.trustworthiness, X, Y, **options) for m in (metrics, manifold)}
        ours, theirs = race(calls, warm=[manifold], rounds=3).values()
        values = {"values": f"{ours.result:.5f} / {theirs.result:.5f}"}
        yield {"data": f"{workload}, {metric}"} | speed_up(ours, theirs, "scikit-learn", 5) | values


@section("Neighbours that a map keeps")
def neighbors() -> Iterator[Row]:
    """The share of 10 nearest neighbours that `fit_transform` keeps; timed once.

    Parameters that are not named have their defaults.
    """
    words = {"metric": "cosine", "n_epochs": 50}
    runs = [
        (Case("digits", 15), {}, 0.43),
        (Case("termdoc", 50), words, 0.28),
    ]
    for case, params, target in runs:
        X, som = case.load(), SOM((case.side, case.side), random_state=0, **params)
        clone(som).set_params(n_epochs=4).fit_transform(X[:1500])
        (timing,) = race({"ours": partial(som.fit_transform, X)}, rounds=1).values()
        kept = metrics.neighbors_kept(X, timing.result, metric=som.metric)
        setting = ", ".join(f"`{name}={value!r}`" for name, value in params.items())
        cells = {"data, map": case, "parameters": setting, "time": timing, "kept": f"{kept:.3f}"}
        yield cells | {"target": f"≥ {target}", "": verdict(kept >= target)}
